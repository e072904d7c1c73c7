"""What folding widths gains on full-width titles, and what it, or the whole of NFKC, changes in other text.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/widths.py
"""

import unicodedata

from accuracy import trained
from globalpointer_training import evaluate, load_pipeline
from harness import argument_parser, corpus, documents_of, texts_of
from modeling_globalpointer import GlobalPointerPipeline
from modeling_globalpointer.text.tokens import with_plain_widths

FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {0x20: 0x3000}
CORPORA = ("queryner/dev.jsonl", "genia/dev.jsonl", "nerel/dev", "cluener/dev.json", "stockmark-ja/ner.json")


def main() -> None:
    output = argument_parser(__doc__).parse_args().output
    loaded = load_pipeline(trained("queryner", output), precision="fp32")
    plain = documents_of(corpus("queryner/dev.jsonl"))
    wide = [document | {"text": document["text"].translate(FULL_WIDTH)} for document in plain]
    for loaded.model.config.fold_widths in (False, True):
        ner = GlobalPointerPipeline(loaded.model, loaded.tokenizer)
        scores = ", ".join(f"{100 * evaluate(ner, documents)['f1']:.1f}" for documents in (plain, wide))
        print(f"fold_widths={ner.model.config.fold_widths}: dev F1 as written, and in full width: {scores}")
    for name in CORPORA:
        texts = texts_of(corpus(name))
        folded = sum(with_plain_widths(text) != text for text in texts) / len(texts)
        normalized = sum(not unicodedata.is_normalized("NFKC", text) for text in texts) / len(texts)
        print(f"{name}: folding changes {folded:.1%} of the texts, and NFKC {normalized:.1%}")


if __name__ == "__main__":
    main()
