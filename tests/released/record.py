"""Record what a release saves, answers and accepts. Run it with that release installed, and never edit the result.

python tests/released/record.py tests/released/format-1
"""

import argparse
import inspect
import json
import sys
import tarfile
import tempfile
from dataclasses import fields
from pathlib import Path

import torch
from transformers import AutoModel

import globalpointer_training
import modeling_globalpointer
from globalpointer_training import export, load_pipeline, train, tune
from globalpointer_training.cli.parser import build_parser

sys.path.insert(0, str(Path(__file__).parent.parent))
from toys import encoder_config, make_tokenizer, queries

CHECKPOINTS = {
    "standard": {},
    "efficient": {"head_type": "efficient", "overlap": "nested", "max_span_length": 4},
    "relative-memory": {"position_encoding": "relative", "memory_layers": 1},
}
TEXTS = [
    "red Acme boots",
    "",
    "buy blue Norvik hat, [SEP] today! 耐克",
    " ".join(document["text"] for document in queries(9, seed=7)),
]
CALLS = [{}, {"threshold": 0.05}, {"overlap": "flat"}, {"types": ["BRAND"]}, {"shape": "tree"}, {"shape": "segments"}]
INPUT_IDS = [[2, 196, 193, 199, 3]]


def save_models(folder):
    torch.manual_seed(0)
    config = encoder_config(hidden_size=16, intermediate_size=16, max_position_embeddings=24)
    AutoModel.from_config(config).save_pretrained("encoder")
    make_tokenizer().save_pretrained("encoder")
    quick = {"learning_rate": 5e-3, "head_learning_rate": 1e-2, "head_size": 8, "precision": "fp32", "epochs": 20}
    for name, settings in CHECKPOINTS.items():
        train(queries(240), folder / name, encoder="encoder", batch_size=16, **quick, **settings)
    tune(folder / "efficient", queries(150, seed=1), per_type=True)
    export(folder / "standard", queries(20), folder / "export")
    export(folder / "efficient", queries(20), folder / "export-int8", int8=True)


def answers(folder):
    ner = load_pipeline(folder, precision="fp32")
    found = {"entities": [[ner(text, **options) for text in TEXTS] for options in CALLS]}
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
    model = modeling_globalpointer.AutoModelForGlobalPointerNER
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    return {
        "names": list(names),
        "signatures": signatures,
        "forward": describe(model.forward),
        "config": {field.name: field.default for field in fields(model.config_class) if field.name in OWN_FIELDS},
        "commands": {name: [flag(action) for action in parser._actions] for name, parser in commands.choices.items()},
    }


def flag(action):
    choices = action.choices and list(action.choices)
    facts = {"flags": action.option_strings, "keyword": action.dest, "values": action.nargs, "choices": choices}
    return facts | {"required": action.required}


OWN_FIELDS = set(modeling_globalpointer.configuration.OWN_SETTINGS)

if __name__ == "__main__":
    from contextlib import chdir

    stem = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        save_models(Path("models"))
        folders = sorted(Path("models").iterdir())
        record = {"texts": TEXTS, "calls": CALLS, "input_ids": INPUT_IDS, **interface()}
        record["answers"] = {folder.name: answers(folder) for folder in folders}
        stem.with_suffix(".json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
        with tarfile.open(stem.with_suffix(".tar.xz"), "w:xz") as archive:
            for folder in folders:
                archive.add(folder, folder.name)
