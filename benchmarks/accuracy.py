"""Train and score the models whose figures are in the manual. Finished runs are skipped, and killed ones resume.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/accuracy.py [RUN ...]
"""

import argparse
import json
import logging
import os
import random
from pathlib import Path
from typing import Any, NamedTuple

from globalpointer_training import evaluate, read_documents, train

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Run(NamedTuple):
    train: Any
    dev: Any
    test: Any
    options: dict[str, Any]


def define_runs(data: Path) -> dict[str, Run]:
    def splits(corpus: str, suffix: str) -> list[Path]:
        return [data / corpus / f"{split}{suffix}" for split in ("train", "dev", "test")]

    japanese = list(read_documents(data / "stockmark-ja/ner.json"))
    random.Random(0).shuffle(japanese)
    stockmark = (japanese[:2000], None, japanese[-1000:])
    brief = {"encoder": MULTILINGUAL, "epochs": 2, "freeze_embeddings": True}
    return {
        "queryner": Run(*splits("queryner", ".jsonl"), {"encoder": ENGLISH}),
        "genia": Run(*splits("genia", ".jsonl"), {"encoder": ENGLISH}),
        "nerel": Run(*splits("nerel", ""), brief | {"epochs": 1, "max_batch_tokens": 768}),
        "stockmark-split": Run(*stockmark, brief | {"batch_size": 16, "split_tokens": True}),
        "stockmark-whole": Run(*stockmark, brief | {"batch_size": 16, "split_tokens": False}),
    }


def main() -> None:
    runs = define_runs(Path(os.environ["GLOBALPOINTER_DATA"]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RUN", default=list(runs), help=", ".join(runs))
    parser.add_argument("--output", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    for name in arguments.names:
        run, folder, result = runs[name], arguments.output / name, arguments.output / f"{name}.json"
        if not (folder / "README.md").exists():
            train(run.train, folder, eval_data=run.dev, **run.options)
        if not result.exists():
            result.write_text(json.dumps(evaluate(folder, run.test)))
        scores = json.loads(result.read_text())
        rates = ", ".join(f"{rate} {100 * scores[rate]:.2f}" for rate in ("precision", "recall", "f1"))
        print(f"{name}: {rates}, recall on nested entities {100 * scores['nested']['recall']:.2f}", flush=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
