"""Record what a release saves, answers and accepts. Run it with that release installed, and never edit the result.

python tests/released/record.py tests/released/format-3
"""

import argparse
import inspect
import json
import sys
import tarfile
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import fields
from pathlib import Path

import torch
from transformers import AutoModel

import globalpointer_training
import modeling_globalpointer
from globalpointer_training import embed, export, load_pipeline, predict, prelabel, read_documents, train, tune
from globalpointer_training.cli.parser import build_parser
from modeling_globalpointer.text.settings import Settings

sys.path.insert(0, str(Path(__file__).parent.parent))
from loopback_llm import quotations_of, running_llm
from toys import BRANDS, FILLERS, document, encoder_config, make_tokenizer, queries

CHECKPOINTS = {
    "standard": {},
    "efficient": {"head_type": "efficient", "overlap": "nested", "split_tokens": False, "split_punctuation": True},
    "markets": {"market": "shelf", "overlap": "cover"},
    "updated": {"encoder": "saved/standard", "epochs": 4, "learning_rate": 1e-3},
}
EXPORTS = {"export": ("standard", {}), "export-int8": ("efficient", {"int8": True}), "export-markets": ("markets", {})}
TEXTS = [
    "red Acme boots",
    "",
    "buy blue Ｎｏｒｖｉｋ hat, [SEP] today! 耐克",
    " ".join(document["text"] for document in queries(5, seed=7)),
]
SHELVED = [{"text": "red Acme boots", "shelf": shelf} for shelf in ("Watch", "Oslo")]
CALLS = [{}, {"threshold": 0.2}, {"overlap": "flat"}, {"types": ["BRAND"]}, {"shape": "tree"}, {"shape": "segments"}]
CALLS += [{"overlap": "cover", "details": True}, {"overlap": "nested", "alternatives": 3}]
INPUT_IDS = [[2, 196, 193, 199, 3]]

# The feed's own `maker` stands in its titles as a type's values do, and no title has a product.
FEED = [
    {"sku": "007", "title": "red Acme", "maker": "Acme", "price": 19.99},
    {"sku": "008", "title": "blue Norvik today", "maker": "Norvik", "price": 5},
    {"sku": "009", "title": "=free shipping", "maker": None, "price": None},
]
ASKED = {"llm_model": "tiny", "schema": {"BRAND": "Who makes it.", "COLOR": "Its colour.", "PRODUCT": "What it is."}}
FILES = ["predicted.csv", "predicted.xlsx", "predicted.parquet", "predicted.jsonl"]


def documents_for(name, count, seed=0):
    """With markets, the entities are flat and leave no word over. An update has a few texts with a new brand."""
    if name == "updated":
        return [document(f"{word} red Apple", ("red", "COLOR"), ("Apple", "BRAND")) for word in FILLERS]
    documents = queries(count, seed)
    for number, each in enumerate(documents if name == "markets" else ()):
        color, brand, thing = (word for word in each["text"].split() if word not in FILLERS)
        each |= document(f"{color} {brand} {thing}", (color, "COLOR"), (brand, "BRAND"), (thing, "PRODUCT"))
        each["shelf"] = SHELVED[number % 2]["shelf"]
    return documents


def save_models(folder):
    torch.manual_seed(0)
    config = encoder_config(hidden_size=16, intermediate_size=16, max_position_embeddings=24)
    AutoModel.from_config(config).save_pretrained("encoder")
    make_tokenizer().save_pretrained("encoder")
    quick = {"learning_rate": 5e-3, "head_learning_rate": 1e-2, "head_size": 8, "precision": "fp32", "epochs": 20}
    for name, settings in CHECKPOINTS.items():
        train(documents_for(name, 240), folder / name, **quick | {"encoder": "encoder", "batch_size": 16} | settings)
    tune(folder / "markets", documents_for("markets", 240, seed=1))
    for name, (source, options) in EXPORTS.items():
        export(folder / source, documents_for(source, 20), folder / name, **options)


def save_files(folder):
    terms = [{"term": brand, "label": "BRAND", "id": f"00{number}"} for number, brand in enumerate(BRANDS)]
    for name in FILES:
        predict(folder / "standard", FEED, output=folder / name, terms=terms, threshold={"PRODUCT": 1})


def ask_llm(folder):
    """The last answer is unreadable, and is kept too."""
    known = {each["text"]: quotations_of(each) for each in queries(4)} | {"Tamsa": "I cannot help with that."}
    with running_llm(lambda text, _: known[text]) as llm:
        return list(prelabel(list(known), llm=llm.url, answers=folder / "answers.sqlite", **ASKED))


def answers(folder):
    ner = load_pipeline(folder, precision="fp32")
    found = {"entities": [[ner(text, **options) for text in TEXTS] for options in CALLS]}
    found["documents"] = list(predict(ner, [*SHELVED, *({"text": text} for text in TEXTS)]))
    found["vector"] = [float(number) for number in next(iter(embed(folder, TEXTS[:1])))["vector"]]
    if folder.name in CHECKPOINTS:
        found["logits"] = AutoModel.from_pretrained(folder)(torch.tensor(INPUT_IDS)).logits.tolist()
    return found


def describe(function):
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name] for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def interface():
    names = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (modeling_globalpointer, globalpointer_training)
        for name in package.__all__
    }
    signatures = {name: describe(value) for name, value in names.items() if not name.endswith(("Error", "Config"))}
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    for parser in commands.choices.values():  # A command gets its flags when it is first parsed.
        with suppress(SystemExit), redirect_stdout(None):
            parser.parse_args(["--help"])
    return {
        "names": list(names),
        "signatures": signatures,
        "forward": describe(modeling_globalpointer.AutoModelForGlobalPointerNER.forward),
        "config": {field.name: field.default for field in fields(Settings) if field.name != "format_version"},
        "commands": {name: [flag(action) for action in parser._actions] for name, parser in commands.choices.items()},
    }


def flag(action):
    choices = action.choices and list(action.choices)
    facts = {"flags": action.option_strings, "keyword": action.dest, "values": action.nargs, "choices": choices}
    return facts | {"required": action.required}


def main(stem):
    folder = Path("saved")
    save_models(folder)
    save_files(folder)
    record = {"texts": TEXTS, "shelved": SHELVED, "calls": CALLS, "input_ids": INPUT_IDS, **interface()}
    record["answers"] = {name: answers(folder / name) for name in [*CHECKPOINTS, *EXPORTS]}
    record["files"] = {name: list(read_documents(folder / name)) for name in FILES}
    record["llm"] = {"options": ASKED, "documents": ask_llm(folder)}
    stem.with_suffix(".json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
    with tarfile.open(stem.with_suffix(".tar.xz"), "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    stem = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(stem)
