"""Compare `train` with `AutoModelForTokenClassification`, on the same encoder and texts, for as many steps.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/tagger.py [CORPUS ...] [--texts 1000 --epochs 3]

Each side tries every rate with the first seed. The rate that scores best on held-out texts is then run with the other
seeds, and scored on the whole test split after the last epoch. Finished runs are skipped.

The tagger gets what `train` gives itself: rates that rise to its head, warm-up, weight decay, and batches of similar
lengths. It also gets the corpus's own words, and the better of two ways to read an I tag that follows no B.
"""

import argparse
import random
import re
import statistics
import tempfile
from functools import cache
from typing import Any

import torch
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

from globalpointer_training import evaluate, train
from globalpointer_training.fitting.trainer import WARMUP_SHARE, WEIGHT_DECAY, RatesByLayer
from harness import (
    ENGLISH,
    SEEDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    mean_and_spread,
    table,
    temporary_model,
)

CORPORA = {  # The files for training, for choosing a rate, and for the score. MIT Movie lends training texts.
    "queryner": ("train.jsonl", "dev.jsonl", "test.jsonl"),
    "mit-movie": ("train.json", None, "test.json"),
    "wnut17": ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"),
}
RATES = (6e-5, 1.6e-4, 4e-4)
HELD_OUT = 500
IGNORED = -100

Splits = dict[str, list[dict[str, Any]]]


@cache
def read_splits(name: str, texts: int | None) -> Splits:
    training, dev, test = (documents_of(corpus(name) / file) if file else [] for file in CORPORA[name])
    for documents in (training, dev):
        random.Random(0).shuffle(documents)
    if not dev:
        training, dev = training[HELD_OUT:], training
    return {"train": training[:texts], "dev": dev[:HELD_OUT], "test": test}


def span_model(splits: Splits, rate: float, seed: int, sizes: argparse.Namespace) -> dict[str, float]:
    options = {"epochs": sizes.epochs, "batch_size": sizes.batch_size, "freeze_embeddings": sizes.freeze_embeddings}
    options["max_batch_tokens"] = 512 * sizes.batch_size  # No batch is cut short, so both sides take as many steps.
    with temporary_model(splits["train"], encoder=ENGLISH, learning_rate=rate, seed=seed, **options) as model:
        return {name: evaluate(model, splits[name])["f1"] for name in ("dev", "test")}


def tagger(splits: Splits, rate: float, seed: int, sizes: argparse.Namespace) -> dict[str, float]:
    recipe = train(splits["train"], encoder=ENGLISH, dry_run=True)
    set_seed(seed)
    types = sorted({entity["label"] for document in splits["train"] for entity in document["entities"]})
    tags = ["O", *(f"{prefix}-{label}" for label in types for prefix in "BI")]
    tokenizer = AutoTokenizer.from_pretrained(ENGLISH)
    model = AutoModelForTokenClassification.from_pretrained(ENGLISH, id2label=dict(enumerate(tags)))
    model.get_input_embeddings().requires_grad_(not sizes.freeze_embeddings)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_train_epochs=sizes.epochs,
            per_device_train_batch_size=sizes.batch_size,
            train_sampling_strategy="group_by_length",
            learning_rate=rate,
            weight_decay=WEIGHT_DECAY,
            warmup_steps=WARMUP_SHARE,
            bf16=recipe.precision == "bf16",
            use_cpu=not torch.cuda.is_available(),
            seed=seed,
            save_strategy="no",
            disable_tqdm=True,
        )
        Trainer(
            model,
            arguments,
            DataCollatorForTokenClassification(tokenizer),
            [tagged(document, tokenizer, tags) for document in splits["train"]],
            optimizers=(RatesByLayer(arguments, set(model.classifier.parameters()), recipe)(model), None),
        ).train()
    found = {name: predicted_tags(model, tokenizer, splits[name]) for name in ("dev", "test")}
    scores = [{name: f1(splits[name], found[name], strict) for name in found} for strict in (False, True)]
    return max(scores, key=lambda each: each["dev"])


def words_of(document: dict[str, Any]) -> list[re.Match[str]]:
    return list(re.finditer(r"\S+", document["text"]))


def tokenized(document: dict[str, Any], tokenizer: Any) -> tuple[dict[str, Any], dict[int, int]]:
    """The model's inputs, and the first token of each word."""
    inputs = tokenizer([word[0] for word in words_of(document)], is_split_into_words=True)
    return dict(inputs), {word: inputs.word_to_tokens(word).start for word in set(inputs.word_ids()) - {None}}


def tagged(document: dict[str, Any], tokenizer: Any, tags: list[str]) -> dict[str, Any]:
    (inputs, firsts), words = tokenized(document, tokenizer), words_of(document)
    labels = [IGNORED] * len(inputs["input_ids"])
    for word, token in firsts.items():
        start, end = words[word].span()
        entity = next((e for e in document["entities"] if e["start"] < end and start < e["end"]), None)
        labels[token] = tags.index(f"{'B' if start <= entity['start'] else 'I'}-{entity['label']}" if entity else "O")
    return inputs | {"labels": labels}


@torch.inference_mode()
def predicted_tags(model: Any, tokenizer: Any, documents: list[dict[str, Any]]) -> list[dict[int, str]]:
    """For each text, the tag of each word."""
    encoded, found = [tokenized(document, tokenizer) for document in documents], {}
    order = sorted(range(len(encoded)), key=lambda number: len(encoded[number][0]["input_ids"]))
    for batch in (order[first : first + 32] for first in range(0, len(order), 32)):
        inputs = tokenizer.pad([encoded[number][0] for number in batch], return_tensors="pt").to(model.device)
        for number, best in zip(batch, model.eval()(**inputs).logits.argmax(-1).tolist(), strict=True):
            found[number] = {word: model.config.id2label[best[token]] for word, token in encoded[number][1].items()}
    return [found[number] for number in range(len(encoded))]


def f1(documents: list[dict[str, Any]], found: list[dict[int, str]], strict: bool) -> float:
    """An I tag that follows no B begins an entity, as in seqeval, or with `strict` is passed over."""
    correct = total = 0
    for document, tags in zip(documents, found, strict=True):
        spans, current = [], None
        for number, word in enumerate(words_of(document)):
            prefix, _, label = tags.get(number, "O").partition("-")
            if prefix == "I" and label == current:
                spans[-1] = (spans[-1][0], word.end(), label)
            elif current := label if prefix == "B" or not strict else None:
                spans.append((*word.span(), label))
        gold = {(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]}
        correct, total = correct + len(gold.intersection(spans)), total + len(gold) + len(spans)
    return 2 * correct / total


def best_runs(name: str, side: Any, arguments: argparse.Namespace) -> tuple[float, list[float]]:
    """The rate that was chosen, and the test F1 of each seed."""
    splits = read_splits(name, arguments.texts)
    size = f"{len(splits['train'])}x{arguments.epochs}x{arguments.batch_size}{'-frozen' * arguments.freeze_embeddings}"

    def run(rate: float, seed: int) -> dict[str, float]:
        path = arguments.output / size / f"{name}.{side.__name__}.{rate}.{seed}.json"
        return cached(path, side, splits, rate, seed, arguments)

    best = max(arguments.rates, key=lambda rate: run(rate, SEEDS[0])["dev"])
    return best, [run(best, seed)["test"] for seed in SEEDS]


def main() -> None:
    parser = argument_parser(__doc__, CORPORA, output="runs/tagger")
    parser.add_argument("--texts", type=int, help="train on a seeded sample of this many (default: all)")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--rates", type=float, nargs="+", default=RATES)
    parser.add_argument("--freeze-embeddings", action="store_true", help="on both sides, which is quicker")
    arguments = parser.parse_args()
    rows = [("corpus", "tagger's F1", "its rate", "GlobalPointer's F1", "its rate", "difference")]
    for name in arguments.names:
        (their_rate, theirs), (our_rate, ours) = (best_runs(name, side, arguments) for side in (tagger, span_model))
        lead = f"{100 * (statistics.fmean(ours) - statistics.fmean(theirs)):+.1f}"
        rows.append((name, mean_and_spread(theirs), f"{their_rate:g}", mean_and_spread(ours), f"{our_rate:g}", lead))
    print(table(rows))


if __name__ == "__main__":
    main()
