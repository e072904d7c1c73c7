"""Train and score the models whose figures are in the manual. Finished runs are skipped, and killed ones resume.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/accuracy.py [RUN ...]
"""

import logging
import random
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from globalpointer_training import evaluate, load_pipeline, tune
from harness import (
    CHINESE,
    ENGLISH,
    MPNET,
    MULTILINGUAL,
    NO_AIDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    rates,
    train_once,
)

BERT = "google-bert/bert-base-cased"
DISTILBERT = "distilbert/distilbert-base-multilingual-cased"  # Made for 512 tokens, where MULTILINGUAL is for 128.
# These stay fixed in most runs, whatever `train` would choose for the data, so that the runs compare.
PLAIN = {"overlap": "all", "window_length": 512, "fold_widths": False} | NO_AIDS


class Run(NamedTuple):
    train: Any
    dev: Any
    test: Any
    options: dict[str, Any]


@cache
def define_runs() -> dict[str, Run]:
    data = corpus()

    def splits(name: str, suffix: str) -> list[Path]:
        return [data / name / f"{split}{suffix}" for split in ("train", "dev", "test")]

    japanese = documents_of(data / "stockmark-ja/ner.json")
    random.Random(0).shuffle(japanese)
    sample = (japanese[:2000], None, japanese[-1000:])
    english, multilingual = {"encoder": ENGLISH} | PLAIN, {"encoder": MULTILINGUAL} | PLAIN
    default = {"encoder": ENGLISH}
    german = [
        documents_of(data / f"germeval2014/germ.{split}.iob2")[:count]
        for split, count in (("train", 3000), ("dev", 500), ("test", None))
    ]
    brief = multilingual | {"epochs": 2, "freeze_embeddings": True}
    one_epoch = brief | {"epochs": 1, "max_batch_tokens": 768}
    cluener = [data / "cluener" / name for name in ("train.json", "dev.json", "dev.json")]  # Test has no labels.
    like_su = {"encoder": CHINESE, "head_type": "efficient", "batch_size": 16} | PLAIN
    small_batches = {"epochs": 10, "batch_size": 16, "freeze_embeddings": True}
    news = small_batches | {"encoder": MULTILINGUAL, "epochs": 4}
    linked = small_batches | {"relations": True}

    def with_dev(source: Path, share: float, test: str = "test") -> list[Any]:
        """These corpora have no dev set to spare, so a share of a seeded shuffle of the training set is one."""
        documents = documents_of(source, split="train")
        random.Random(0).shuffle(documents)
        cut = int(share * len(documents))
        return [documents[cut:], documents[:cut], documents_of(source, split=test)]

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
        "germeval": Run(*german, news),
        "germeval-best": Run(*german, news | {"recipe": "best"}),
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
    run = define_runs()[name]
    return train_once(run.train, output / name, eval_data=run.dev, **run.options)


def measure(name: str, output: Path) -> dict[str, Any]:
    """Test scores as trained and, where there is a dev split, with each `overlap` and with thresholds tuned on it."""
    run, model = define_runs()[name], trained(name, output)
    variants: dict[str, dict[str, Any]] = {"as trained": {}}
    if run.dev and run.options["encoder"] == ENGLISH:
        variants |= {overlap: {"overlap": overlap} for overlap in ("nested", "flat")}
        for variant, per_type in (("tuned", False), ("tuned per type", True)):
            variants[variant] = {"threshold": tune(model, run.dev, per_type=per_type, save=False)["threshold"]}
    return {key: evaluate(load_pipeline(model, **options), run.test) for key, options in variants.items()}


def main() -> None:
    arguments = argument_parser(__doc__, define_runs()).parse_args()
    for name in arguments.names:
        results = cached(arguments.output / f"{name}.scores.json", measure, name, arguments.output)
        for variant, scores in results.items():
            line = f"{name}, {variant}: {rates(scores)}, nested recall {100 * scores['nested']['recall']:.2f}"
            if "relations" in scores:
                line += f"; relations: {rates(scores['relations'])}"
            print(line, flush=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
