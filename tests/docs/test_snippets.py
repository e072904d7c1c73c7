"""Every `python` and `sh` block of the manual, run as it is written."""

import json
import shutil
import threading
from itertools import product
from pathlib import Path

import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List, Value
from manual import PAGES, ROOT, blocks, name_of
from transformers import AutoModel, AutoModelForTokenClassification

from globalpointer_training import evaluate, write_documents
from loopback_hub import LOOPBACK_ONLY, Hub
from loopback_llm import quotations_of, running_llm
from processes import python
from toys import BRANDS, COLORS, THINGS, document, encoder_config, queries, write_jsonl

ENCODERS = ("microsoft/mdeberta-v3-base", "google-bert/bert-base-multilingual-cased", "google-bert/bert-base-chinese")
TAGS = ["O", "B-BRAND", "B-COLOR"]
TITLES = queries(40, 2)
WITH_SNIPPETS = [name_of(page) for page in PAGES if blocks(page, "python", "sh") and page != ROOT / "README.md"]

# Parts of what a page prints, where it promises a result.
PRINTED = {
    "docs/tutorial.md": ["COLOR red\nPRODUCT Acme boots\nBRAND Acme\n", '"word":"ブーツ"'],
    "docs/token-classification.md": ["['B-COLOR', 'B-BRAND', 'O']", "'entity_group': 'BRAND'"],
    "docs/updates.md": ["'word': 'ブーツ'"],
    "docs/prediction.md": [
        "COLOR red\nPRODUCT Acme boots\nBRAND Acme\n",
        "'BRAND': ['Acme']",
        "Acme is nearest to Acme",
    ],
    "docs/deploying.md": ['"id":"007"', '"word":"Acme","start":7', '"label": "BRAND"'],
    "docs/reference/graph.md": ["All checks pass."],
    "docs/reference/other-tools.md": ["('Acme', 'BRAND')"],
}


def write_label_studio_export(path, documents):
    write_documents(documents, path, to="label-studio")
    tasks = json.loads(path.read_text())
    path.write_text(json.dumps([{"data": task["data"], "annotations": task["predictions"]} for task in tasks]))


def write_markets(folder):
    """The tiny encoder knows no Japanese, so it tells those words by their places."""
    german = [document(f"{c} {b} {t}", (c, "COLOR"), (b, "BRAND")) for c, b, t in product(COLORS, BRANDS, THINGS)]
    japanese = [document(f"赤い {b} {t}", (b, "BRAND"), (t, "PRODUCT")) for b in BRANDS for t in ("ブーツ", "コート")]
    de, ja = ([item | {"market": name} for item in items] for name, items in (("de", german), ("ja", japanese * 6)))
    for name, items in {"de": de, "ja": ja, "held-out": de[::5] + ja[:6], "tuning": de[1::5] + ja[:6]}.items():
        write_jsonl(folder / f"{name}.jsonl", items * 3)
    (folder / "feed.csv").write_text("title,market\nred Acme hat,de\n赤い Tamsa コート,ja\n", "utf-8")


def write_tagged(folder):
    """A data set of words with their tags, and its test split as CoNLL too."""
    tags = dict.fromkeys(BRANDS, 1) | dict.fromkeys(COLORS, 2)
    features = Features(tokens=List(Value("string")), ner_tags=List(ClassLabel(names=TAGS)))
    for seed, (split, count) in enumerate({"train": 130, "validation": 20, "test": 20}.items()):
        texts = [item["text"].split() for item in queries(count, seed)]
        rows = [{"tokens": words, "ner_tags": [tags.get(word, 0) for word in words]} for words in texts]
        Dataset.from_list(rows, features).to_parquet(folder / f"my-data/{split}.parquet")
    lines = (f"{word} {TAGS[tags.get(word, 0)]}" if word else "" for words in texts for word in [*words, ""])
    (folder / "test.conll").write_text("\n".join(lines))


def write_foreign_weights(folder, encoder):
    """As bert4torch saves a model with the standard head."""
    weights = {f"bert.{name}": value for name, value in AutoModel.from_pretrained(encoder).state_dict().items()}
    head = torch.nn.Linear(32, 2 * 2 * 64).state_dict(prefix="global_pointer.dense.")
    torch.save(weights | head, folder / "best_model.pt")
    (folder / "ent2id.json").write_text('["BRAND", "COLOR"]')


def write_first_files(folder, texts):
    """Those that the README needs."""
    write_jsonl(folder / "train.jsonl", queries(texts))
    write_jsonl(folder / "dev.jsonl", queries(20, 1))
    (folder / "titles.txt").write_text("".join(f"{item['text']}\n" for item in TITLES))


def write_other_files(folder, encoder, trained):
    for seed, name in enumerate(("test", "checked", "corrections", "articles"), 5):
        write_jsonl(folder / f"{name}.jsonl", queries(30, seed))
    related = {"category": "Shoes", "relations": [{"head": 0, "tail": 1, "label": "COLOR_OF"}]}
    write_jsonl(folder / "products.jsonl", [item | related for item in queries(20)])
    for name, documents in (("dev", queries(20, 1)), ("round-1", queries(60, 3)), ("round-2", queries(60, 4))):
        write_label_studio_export(folder / f"{name}.json", documents)
    for _, file, content in blocks("docs/answers.md", "csv"):
        (folder / file).write_text(content, "utf-8")
    for name in ("my-model", "old-model"):
        shutil.copytree(trained, folder / name)
        shutil.copytree(f"{trained}.labels", folder / f"{name}.labels")
    (folder / "examples").symlink_to(ROOT / "examples")
    write_markets(folder)
    write_tagged(folder)
    write_foreign_weights(folder, encoder)


def run(pages, scratch, repositories):
    """With an LLM and a Hub on loopback. Each page's folder is then under `scratch`, by the page's name."""
    answers = {item["text"]: quotations_of(item) for item in TITLES}
    script = f"{LOOPBACK_ONLY}sys.path += {[str(ROOT / 'tests' / name) for name in ('docs', 'serving')]}\n"
    script += "from manual import run_pages\nrun_pages(*sys.argv[1:])"
    with Hub() as hub, running_llm(lambda text, _: answers[text]) as llm:
        for name, folder in repositories.items():
            hub.repositories[name] = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = hub.environment(scratch / "home") | {"HF_UPDATE_DOWNLOAD_COUNTS": 0}
        try:
            python("-c", script, scratch / "files", scratch, llm.url, *pages, env=environment)
        finally:
            hub.shutdown()


def printed_in(folder):
    assert not (folder / "error").exists(), (folder / "error").read_text("utf-8")
    return (folder / "printed").read_text("utf-8")


def test_the_readme(encoder, tmp_path):
    (tmp_path / "files").mkdir()
    write_first_files(tmp_path / "files", 80)
    run(["README.md"], tmp_path, {ENCODERS[0]: encoder})
    printed = printed_in(tmp_path / "README.md")
    assert "'entity_group': 'BRAND'" in printed
    assert '"label": "BRAND"' in printed
    assert evaluate(tmp_path / "README.md/out", queries(20, 1), precision="fp32")["f1"] > 0.5  # From `prepare`.


@pytest.fixture(scope="module")
def folders(request, tmp_path_factory, encoder, tokenizer, trained):
    """It runs only the pages whose tests were selected."""
    scratch = tmp_path_factory.mktemp("manual")
    (scratch / "files").mkdir()
    write_first_files(scratch / "files", 130)
    write_other_files(scratch / "files", encoder, trained)
    torch.manual_seed(0)
    tagger = AutoModelForTokenClassification.from_config(encoder_config(id2label=dict(enumerate(TAGS))))
    for part in (tagger, tokenizer):
        part.save_pretrained(scratch / "tagger")
    pages = [item.callspec.params["page"] for item in request.session.items if item.originalname == "test_a_page"]
    run(pages, scratch, dict.fromkeys(ENCODERS, encoder) | {"you/tagger": scratch / "tagger"})
    return scratch


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_SNIPPETS)
def test_a_page(page, folders):
    printed = printed_in(folders / page)
    assert [part for part in PRINTED.get(page, ()) if part not in printed] == [], printed[-3000:]
