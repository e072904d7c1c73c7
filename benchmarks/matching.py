"""How often the nearest vector in a catalogue of brands is the right one, for brands found in QueryNER's test queries.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/matching.py
"""

import argparse
import os
import random
from pathlib import Path
from typing import Any

import numpy as np

from accuracy import ENGLISH, trained
from globalpointer_training import embed, read_documents

BRAND = "creator"


def vectors(model: Any, texts: list[str]) -> np.ndarray:
    return np.array([row["vector"] for row in embed(model, texts, normalize=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    model, data = trained("queryner", parser.parse_args().output), Path(os.environ["GLOBALPOINTER_DATA"], "queryner")
    catalogue = sorted(
        {d["text"][e["start"] : e["end"]] for d in read_documents(data) for e in d["entities"] if e["label"] == BRAND}
    )
    rows = embed(model, data, split="test", per="entity", normalize=True)
    found = [row for row in rows if row["label"] == BRAND and row["text"] in catalogue]
    names, rng = [row["text"] for row in found], random.Random(0)
    misspelt = [name[:cut] + name[cut + 1 :] for name in names for cut in [rng.randrange(len(name))]]
    trials = {
        "entity vectors, in context": (model, np.array([row["vector"] for row in found])),
        "sentence encoder, a letter dropped": (ENGLISH, vectors(ENGLISH, misspelt)),
    }
    print(f"{len(found)} found brands, among {len(catalogue):,} in the catalogue")
    for trial, (encoder, queries) in trials.items():
        nearest = np.array(catalogue)[(queries @ vectors(encoder, catalogue).T).argmax(1)]
        print(f"{trial}: {np.mean(nearest == names):.1%}")


if __name__ == "__main__":
    main()
