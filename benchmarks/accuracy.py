"""Train and score the models whose figures are in the manual. Finished runs are skipped, and killed ones resume.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/accuracy.py [RUN ...]
"""

import argparse
import json
import logging
import os
import random
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from globalpointer_training import evaluate, export, load_pipeline, read_documents, train, tune

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BERT, MPNET = "google-bert/bert-base-cased", "sentence-transformers/all-mpnet-base-v2"
DISTILBERT = "distilbert/distilbert-base-multilingual-cased"  # Made for 512 tokens, where MULTILINGUAL is for 128.
NO_AIDS = {"token_loss": 0, "nested_margin": 0}
# These stay fixed in most runs, whatever `train` would choose for the data, so that the runs compare.
PLAIN = {"overlap": "all", "window_length": 512, "fold_widths": False} | NO_AIDS
RATES = ("precision", "recall", "f1")


class Run(NamedTuple):
    train: Any
    dev: Any
    test: Any
    options: dict[str, Any]


@cache
def define_runs() -> dict[str, Run]:
    data = Path(os.environ["GLOBALPOINTER_DATA"])

    def splits(corpus: str, suffix: str) -> list[Path]:
        return [data / corpus / f"{split}{suffix}" for split in ("train", "dev", "test")]

    japanese = list(read_documents(data / "stockmark-ja/ner.json"))
    random.Random(0).shuffle(japanese)
    sample = (japanese[:2000], None, japanese[-1000:])
    english, multilingual = {"encoder": ENGLISH} | PLAIN, {"encoder": MULTILINGUAL} | PLAIN
    default = {"encoder": ENGLISH}
    german = [
        list(islice(read_documents(data / f"germeval2014/germ.{split}.iob2"), count))
        for split, count in (("train", 3000), ("dev", 500), ("test", None))
    ]
    brief = multilingual | {"epochs": 2, "freeze_embeddings": True}
    one_epoch = brief | {"epochs": 1, "max_batch_tokens": 768}
    cluener = [data / "cluener" / name for name in ("train.json", "dev.json", "dev.json")]  # Test has no labels.
    like_su = {"encoder": CHINESE, "head_type": "efficient", "lowercase": True, "batch_size": 16} | PLAIN
    small_batches = {"epochs": 10, "batch_size": 16, "freeze_embeddings": True}
    news = small_batches | {"encoder": MULTILINGUAL, "epochs": 4}
    linked = small_batches | {"relations": True}

    def with_dev(source: Path, share: float, test: str = "test") -> list[Any]:
        """These corpora have no dev set to spare, so a share of a seeded shuffle of the training set is one."""
        documents = list(read_documents(source, split="train"))
        random.Random(0).shuffle(documents)
        cut = int(share * len(documents))
        return [documents[cut:], documents[:cut], list(read_documents(source, split=test))]

    return {
        "cluener": Run(*cluener, like_su | {"epochs": 3}),
        "cluener-brief": Run(*with_dev(data / "cluener", 0.03, test="dev"), like_su | {"epochs": 1}),
        "queryner": Run(*splits("queryner", ".jsonl"), default),
        "queryner-plain": Run(*splits("queryner", ".jsonl"), english),
        "genia": Run(*splits("genia", ".jsonl"), english),
        "genia-default": Run(*splits("genia", ".jsonl"), default),
        "mit-restaurant": Run(*with_dev(data / "mit-restaurant", 0.1), default),
        "mit-movie": Run(*with_dev(data / "mit-movie", 0.1), default),
        "oa-mine": Run(data / "oa-mine", None, data / "oa-mine", default),
        "conll04-entities": Run(*splits("conll04", ".json"), small_batches | default),
        "conll04": Run(*splits("conll04", ".json"), linked | default),
        "conll04-bert": Run(*splits("conll04", ".json"), linked | {"encoder": BERT, "learning_rate": 6e-5}),
        "scierc": Run(*splits("scierc", ".json"), linked | {"encoder": MPNET, "learning_rate": 8e-5, "epochs": 8}),
        "queryner-best": Run(*splits("queryner", ".jsonl"), english | {"recipe": "best"}),
        "genia-best": Run(*splits("genia", ".jsonl"), default | {"recipe": "best"}),
        "queryner-best-longer": Run(*splits("queryner", ".jsonl"), default | {"recipe": "best", "epochs": 10}),
        "genia-margin": Run(*splits("genia", ".jsonl"), default | {"nested_margin": 4}),
        "genia-smoothing": Run(*splits("genia", ".jsonl"), default | {"boundary_smoothing": 0.1}),
        "germeval": Run(*german, news),
        "germeval-best": Run(*german, news | {"recipe": "best"}),
        "queryner-smoothing": Run(*splits("queryner", ".jsonl"), english | {"boundary_smoothing": 0.1}),
        "nerel": Run(*splits("nerel", ""), multilingual),
        "nerel-512": Run(*splits("nerel", ""), one_epoch),
        "nerel-128": Run(*splits("nerel", ""), one_epoch | {"window_length": 128}),
        "nerel-distilbert-512": Run(*splits("nerel", ""), one_epoch | {"encoder": DISTILBERT}),
        "nerel-distilbert-128": Run(*splits("nerel", ""), one_epoch | {"encoder": DISTILBERT, "window_length": 128}),
        "stockmark": Run(japanese[:-1500], japanese[-1500:-1000], japanese[-1000:], multilingual),
        "stockmark-split": Run(*sample, brief | {"batch_size": 16, "split_tokens": True}),
        "stockmark-whole": Run(*sample, brief | {"batch_size": 16, "split_tokens": False}),
    }


def trained(name: str, output: Path) -> Path:
    """The run's model, which is trained if it is missing."""
    run, folder = define_runs()[name], output / name
    if not (folder / "README.md").exists():
        train(run.train, folder, eval_data=run.dev, **run.options)
    return folder


def in_int8(model: Path, texts: Any) -> Path:
    """The model's export, which is made if it is missing."""
    folder = model.with_name(f"{model.name}-int8")
    if not (folder / "config.json").exists():
        print(folder.name, export(model, texts, folder, int8=True), flush=True)
    return folder


def measure(run: Run, model: Path) -> dict[str, Any]:
    """Test scores as trained and, where there is a dev split, with each `overlap` and with thresholds tuned on it."""
    variants: dict[str, dict[str, Any]] = {"as trained": {}}
    if run.dev and run.options["encoder"] == ENGLISH:
        variants |= {overlap: {"overlap": overlap} for overlap in ("nested", "flat")}
        for name, per_type in (("tuned", False), ("tuned per type", True)):
            variants[name] = {"threshold": tune(model, run.dev, per_type=per_type, save=False)["threshold"]}
    return {name: evaluate(load_pipeline(model, **options), run.test) for name, options in variants.items()}


def main() -> None:
    runs = define_runs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RUN", default=list(runs), help=", ".join(runs))
    parser.add_argument("--output", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    for name in arguments.names:
        result = arguments.output / f"{name}.scores.json"
        if not result.exists():
            result.write_text(json.dumps(measure(runs[name], trained(name, arguments.output))))
        for variant, scores in json.loads(result.read_text()).items():
            rates = ", ".join(f"{rate} {100 * scores[rate]:.2f}" for rate in RATES)
            low, high = (100 * bound for bound in scores["f1_interval"])
            nested = 100 * scores["nested"]["recall"]
            line = f"{name}, {variant}: {rates} ({low:.1f} to {high:.1f}), nested recall {nested:.2f}"
            if "relations" in scores:
                line += "".join(f", relation {rate} {100 * scores['relations'][rate]:.2f}" for rate in RATES)
            print(line, flush=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
