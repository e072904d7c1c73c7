"""Train each variant of the model with three seeds, and print the tables and draw the plot of the manual.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/study.py [VARIANT ...]

Finished runs are skipped. Several copies may run at once, on different corpora or variants.
"""

import json
import random
import tempfile
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import AutoTokenizer, Trainer, set_seed

from baselines import Tagger, WeightAverage, use_binary_cross_entropy
from globalpointer_training import SpanMetrics, evaluate, find_labels, train, write_documents
from harness import ENGLISH, SEEDS, argument_parser, cached, corpus, documents_of
from modeling_globalpointer import AutoModelForGlobalPointerNER, DocumentEncoder
from own_model import recipe_trainer
from study_report import draw_curves, tables


class Corpus(NamedTuple):
    documents: int  # A seeded sample of the training split, so that the study fits in two hours on a CPU.
    batch_size: int
    long_text: int  # In words.


CORPORA = {"queryner": Corpus(2400, 32, 5), "genia": Corpus(800, 8, 36)}
EPOCHS = 3
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-positions": {"position_encoding": "none"},
    "relative": {"position_encoding": "relative"},
    "efficient": {"head_type": "efficient"},
    "cross-entropy": {},
    "tagger": {},
    "adversary": {"adversarial_noise": 0.25},
}


@cache
def read_splits(name: str) -> dict[str, list[dict[str, Any]]]:
    folder, sizes = corpus(name), CORPORA[name]
    splits = {split: documents_of(folder, split=split) for split in ("train", "dev", "test")}
    splits["train"] = random.Random(0).sample(splits["train"], sizes.documents)
    for split in ("dev", "test"):
        splits[split].sort(key=lambda document: len(document["text"]))
        for document in splits[split]:
            document["length"] = "long" if len(document["text"].split()) >= sizes.long_text else "short"
    return splits


def run(data: str, variant: str, seed: int, folder: Path) -> dict[str, dict[str, Any]]:
    """The scores after the last epoch. The default's run also gives those of its averaged weights."""
    splits, tokenizer = read_splits(data), AutoTokenizer.from_pretrained(ENGLISH)
    set_seed(seed)
    labels = find_labels(splits["train"] + splits["dev"])
    model = AutoModelForGlobalPointerNER.from_pretrained(ENGLISH, id2label=labels, **VARIANTS[variant])
    if variant == "cross-entropy":
        use_binary_cross_entropy(model)
    elif variant == "tagger":
        tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
        model = Tagger(ENGLISH, model.config, torch.tensor([token.startswith("##") for token in tokens]))
    encode = DocumentEncoder(tokenizer, model.config, warn=False)
    windows = {
        name: Dataset.from_dict(encode({key: [item[key] for item in documents] for key in ("text", "entities")}))
        for name, documents in splits.items()
    }
    options = {"epochs": EPOCHS, "batch_size": CORPORA[data].batch_size, "freeze_embeddings": True, "seed": seed}
    recipe = train(splits["train"], encoder=ENGLISH, dry_run=True, **options)
    trainer = recipe_trainer(model, tokenizer, windows["train"], recipe, folder, per_device_eval_batch_size=64)
    trainer.eval_dataset, trainer.compute_metrics = windows["dev"], SpanMetrics(model.config)
    trainer.args.eval_strategy = "epoch"
    trainer.add_callback(average := WeightAverage())
    seconds = trainer.train().metrics["train_runtime"]
    curve = [log["eval_f1"] for log in trainer.state.log_history if "eval_f1" in log]

    results = {variant: {"dev": curve, "seconds": seconds, "test": score(trainer, windows, splits, "test", folder)}}
    if variant == "default":
        average.apply()
        dev, test = (score(trainer, windows, splits, name, folder) for name in ("dev", "test"))
        results["averaged"] = {"dev": [dev["f1"]], "seconds": seconds, "test": test}
    return results


def score(trainer: Trainer, windows: dict[str, Dataset], splits: dict[str, Any], name: str, folder: Path) -> Any:
    """Each of these texts is one window, which `zip` checks."""
    names, spans = trainer.model.config.id2label, trainer.predict(windows[name]).predictions[0].tolist()
    predictions = (
        item | {"entities": [{"start": start, "end": end, "label": names[t]} for t, start, end in rows if t >= 0]}
        for item, rows in zip(splits[name], spans, strict=True)
    )
    write_documents(predictions, folder / "predictions.jsonl")
    return evaluate(folder / "predictions.jsonl", splits[name], by="length", offsets="characters", ends="exclusive")


def main() -> None:
    parser = argument_parser(__doc__, VARIANTS, output="runs/study")
    parser.add_argument("--corpus", choices=CORPORA, action="append")
    arguments = parser.parse_args()
    for data, variant, seed in product(arguments.corpus or CORPORA, arguments.names, SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            cached(arguments.output / f"{data}.{variant}.{seed}.json", run, data, variant, seed, Path(folder))

    results: dict[str, dict[str, list[Any]]] = {}
    for variant in VARIANTS:
        for path in sorted(arguments.output.glob(f"*.{variant}.*.json")):
            for name, result in json.loads(path.read_text()).items():
                results.setdefault(path.name.partition(".")[0], {}).setdefault(name, []).append(result)
    draw_curves(results, arguments.output / "curves.png")
    print(tables(results))


if __name__ == "__main__":
    main()
