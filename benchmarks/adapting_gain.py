"""F1 on QueryNER from 500 labelled queries, with and without adapting the encoder to the other training texts.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/adapting_gain.py
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path

from accuracy import NO_AIDS
from globalpointer_training import adapt, evaluate, read_documents, train
from study_report import mean_and_spread

LABELLED, SEEDS = 500, (0, 1, 2)
FINE_TUNING = {"epochs": 6, "batch_size": 16, "learning_rate": 1e-4, "freeze_embeddings": True} | NO_AIDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--output", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    data, folder = Path(os.environ["GLOBALPOINTER_DATA"], "queryner"), arguments.output / Path(arguments.encoder).name
    documents = list(read_documents(data))
    random.Random(0).shuffle(documents)

    if not (folder / "adapted.json").exists():
        texts = [document["text"] for document in documents[LABELLED:]]
        report = adapt(texts, folder / "adapted", encoder=arguments.encoder, epochs=2, batch_size=64)
        (folder / "adapted.json").write_text(json.dumps(report))
    print((folder / "adapted.json").read_text())
    for name, encoder in (("as it comes", arguments.encoder), ("adapted", str(folder / "adapted"))):
        results = [folder / f"{name}.{seed}.json" for seed in SEEDS]
        for seed, result in zip(SEEDS, results, strict=True):
            if not result.exists():
                with tempfile.TemporaryDirectory() as model:
                    train(documents[:LABELLED], model, encoder=encoder, seed=seed, **FINE_TUNING)
                    result.write_text(json.dumps(evaluate(model, data)))
        print(f"{name}: F1 {mean_and_spread(json.loads(result.read_text())['f1'] for result in results)}", flush=True)


if __name__ == "__main__":
    main()
