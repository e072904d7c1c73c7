"""How often a brand gets the right id from a catalogue of the brands in QueryNER's training data.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/matching.py [--vectors]
"""

import random
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from accuracy import trained
from globalpointer_training import embed, read_documents
from globalpointer_training.formats.matching import fold
from globalpointer_training.runtime.rules.catalogue import Catalogue
from harness import ENGLISH, argument_parser, corpus

BRAND = "creator"
CUTOFFS = (0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1)


def brands(data: Path, split: str) -> list[str]:
    documents = read_documents(data, split=split)
    return [d["text"][e["start"] : e["end"]] for d in documents for e in d["entities"] if e["label"] == BRAND]


def misspell(names: list[str]) -> list[str]:
    rng = random.Random(0)
    return [name[:cut] + name[cut + 1 :] for name in names for cut in [rng.randrange(len(name))]]


def by_spelling(names: list[str], mentions: list[str]) -> None:
    """Names that differ only in case or spacing are one brand."""
    ids = {fold(name) for name in names}
    known, unknown = ([name for name in mentions if (fold(name) in ids) == is_known] for is_known in (True, False))
    print(f"{len(known)} mentions of brands in the catalogue, and {len(unknown)} of others")
    print("least similarity, then with a letter dropped: right id, wrong id; then not in the catalogue: any id")
    for cutoff in CUTOFFS:
        catalogue = Catalogue([{"term": name, "label": BRAND, "id": fold(name)} for name in names], cutoff)
        found = [catalogue.match(name, BRAND)[0] for name in misspell(known)]
        right = fmean(each == fold(name) for each, name in zip(found, known, strict=True))
        wrong = fmean(each is not None for each in found) - right
        invented = fmean(catalogue.match(name, BRAND)[0] is not None for name in unknown)
        print(f"{cutoff:.2f} {right:7.1%} {wrong:7.1%} {invented:7.1%}")


def by_vectors(names: list[str], data: Path, model: Any, encoder: str) -> None:
    def vectors(model: Any, texts: list[str]) -> np.ndarray:
        return np.array([row["vector"] for row in embed(model, texts, normalize=True)])

    rows = embed(model, data, split="test", per="entity", normalize=True)
    found = [row for row in rows if row["label"] == BRAND and row["text"] in names]
    mentions = [row["text"] for row in found]
    trials = {
        "entity vectors, in context": (model, np.array([row["vector"] for row in found])),
        "sentence encoder, a letter dropped": (encoder, vectors(encoder, misspell(mentions))),
    }
    print(f"\n{len(found)} brands that the model found in test")
    for trial, (reader, queries) in trials.items():
        nearest = np.array(names)[(queries @ vectors(reader, names).T).argmax(1)]
        print(f"{trial}: {np.mean(nearest == mentions):.1%}")
    catalogue = Catalogue([{"term": name, "label": BRAND, "id": fold(name)} for name in names], 0.8)
    pairs = zip(misspell(mentions), mentions, strict=True)
    print(f"spelling, a letter dropped: {fmean(catalogue.match(a, BRAND)[0] == fold(b) for a, b in pairs):.1%}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--splits", nargs="+", default=["dev", "test"])
    parser.add_argument("--vectors", action="store_true", help="also match by vectors, which needs a trained model")
    parser.add_argument("--model", help="default: the one that accuracy.py trains")
    arguments, data = parser.parse_args(), corpus("queryner")
    names = sorted(set(brands(data, "train")))
    print(f"{len(names):,} brands in the catalogue")
    for split in arguments.splits:
        print(f"\n{split}: ", end="")
        by_spelling(names, brands(data, split))
    if arguments.vectors:
        by_vectors(names, data, arguments.model or trained("queryner", arguments.output), ENGLISH)


if __name__ == "__main__":
    main()
