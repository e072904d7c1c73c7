"""F1 on QueryNER from 500 labelled queries, with and without adapting the encoder to the other training texts.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/adapting_gain.py
"""

import random
from pathlib import Path
from typing import Any

from globalpointer_training import adapt, evaluate
from harness import NO_AIDS, SEEDS, argument_parser, cached, corpus, documents_of, mean_and_spread, temporary_model

LABELLED = 500
FINE_TUNING = {"epochs": 6, "batch_size": 16, "learning_rate": 1e-4, "freeze_embeddings": True} | NO_AIDS


def score(documents: list[Any], encoder: str, seed: int) -> Any:
    with temporary_model(documents, encoder=encoder, seed=seed, **FINE_TUNING) as model:
        return evaluate(model, corpus("queryner"))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--encoder", default="distilbert/distilbert-base-uncased")
    arguments = parser.parse_args()
    documents, folder = documents_of(corpus("queryner")), arguments.output / Path(arguments.encoder).name
    random.Random(0).shuffle(documents)
    labelled, texts = documents[:LABELLED], [document["text"] for document in documents[LABELLED:]]

    options = {"encoder": arguments.encoder, "epochs": 2, "batch_size": 64}
    print(cached(folder / "adapted.json", adapt, texts, folder / "adapted", **options))
    for name, encoder in (("as it comes", arguments.encoder), ("adapted", str(folder / "adapted"))):
        results = [cached(folder / f"{name}.{seed}.json", score, labelled, encoder, seed) for seed in SEEDS]
        print(f"{name}: F1 {mean_and_spread(result['f1'] for result in results)}", flush=True)


if __name__ == "__main__":
    main()
