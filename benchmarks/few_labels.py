"""The figures of the manual: few labels, raw texts, a list of terms, `suggest` and `audit`.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/few_labels.py STUDY CORPUS [--labels N] [--seeds 0 1 2] [--dev]
"""

import argparse
import random
import tempfile
from pathlib import Path
from typing import Any

from globalpointer_training import audit, evaluate, prelabel, suggest, train, write_documents
from harness import ENGLISH, SEEDS, corpus, documents_of

DEV_SIZE, ROUND = 1000, 50


class Studies:
    """Each public method gives F1 in percent, or a share, by name. Labels are a seeded sample of the training set."""

    def __init__(self, arguments: argparse.Namespace, seed: int, folder: Path) -> None:
        data = corpus(arguments.corpus)
        documents = documents_of(data, split="train")
        self._test = documents_of(data, split="test")
        if len(documents) > 2 * DEV_SIZE:  # These have no dev set, so one is set aside for choosing the recipe.
            random.Random(0).shuffle(documents)
            self._test, documents = documents[:DEV_SIZE] if arguments.dev else self._test, documents[DEV_SIZE:]
        elif arguments.dev:
            self._test = documents_of(data, split="dev")
        self._random, self._folder = random.Random(seed), folder
        self._count, self._pool = arguments.labels, arguments.pool
        self._random.shuffle(documents)
        self._documents, self._options = documents, {"encoder": arguments.encoder, "seed": seed}

    def labels(self) -> dict[str, float]:
        return {"labels alone": self._trained(self._documents[: self._count]), "at 0.5": self._f1(threshold=0.5)}

    def unlabelled(self) -> dict[str, float]:
        raw = [document["text"] for document in self._documents[self._count :][: self._pool]]
        return {"with raw texts": self._trained(self._documents[: self._count], unlabelled=raw)}

    def terms(self) -> dict[str, float]:
        """The list has half of the training set's distinct entities."""
        entities = sorted(
            {(d["text"][e["start"] : e["end"]], e["label"]) for d in self._documents for e in d["entities"]}
        )
        terms = [{"term": term, "label": label} for term, label in self._random.sample(entities, len(entities) // 2)]
        write_documents(prelabel(self._test, terms), self._folder / "marked.jsonl")
        own = 100 * evaluate(self._folder / "marked.jsonl", self._test)["f1"]
        return {"the list": own, "the model": self._trained(prelabel(self._documents[: self._pool], terms))}

    def suggest(self) -> dict[str, float]:
        labelled, by_text = self._documents[:ROUND], {document["text"]: document for document in self._documents}
        scores = {str(ROUND): self._trained(labelled)}
        while len(labelled) < self._count:
            picks = suggest(self._folder / "model", list(by_text)[: self._pool], count=ROUND, labelled=labelled)
            labelled = labelled + [by_text[pick["text"]] for pick in picks]
            scores[str(len(labelled))] = self._trained(labelled)
        return scores

    def audit(self) -> dict[str, float]:
        """One label is changed, moved or dropped in a twentieth of the documents."""
        documents = self._documents[: self._count]
        types = sorted({entity["label"] for document in documents for entity in document["entities"]})
        spoilt = self._random.sample([n for n, d in enumerate(documents) if d["entities"]], len(documents) // 20)
        for number in spoilt:
            self._spoil(documents[number], types)
        first = {record["document"] for record in audit(documents, **self._options)[: len(documents) // 10]}
        return {"in the first tenth": 100 * len(first.intersection(spoilt)) / len(spoilt)}

    def _spoil(self, document: Any, types: list[str]) -> None:
        entity = document["entities"].pop(self._random.randrange(len(document["entities"])))
        start, end, text = entity["start"], entity["end"], document["text"]
        if (kind := self._random.choice(["change", "move", "drop"])) == "change":
            document["entities"].append(
                entity | {"label": self._random.choice([t for t in types if t != entity["label"]])}
            )
        elif kind == "move":  # An edge goes a word further out.
            edges = (
                (text.rfind(" ", 0, start - 1) + 1, end)
                if start
                else (start, f"{text} ".find(" ", end + 1) % (len(text) + 1))
            )
            document["entities"].append({"start": edges[0], "end": edges[1], "label": entity["label"]})

    def _trained(self, documents: Any, **options: Any) -> float:
        train(documents, self._folder / "model", overwrite=True, **self._options, **options)
        return self._f1()

    def _f1(self, **options: Any) -> float:
        return 100 * evaluate(self._folder / "model", self._test, **options)["f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=[name for name in vars(Studies) if not name.startswith("_")])
    parser.add_argument("corpus", help="such as mit-movie or crossner/ai")
    parser.add_argument("--labels", type=int, nargs="+", default=[100])
    parser.add_argument("--pool", type=int, default=3000, help="the most raw texts to learn or pick from")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--encoder", default=ENGLISH)
    parser.add_argument("--dev", action="store_true", help="score on dev, or on the training texts set aside for it")
    arguments = parser.parse_args()
    counts = arguments.labels
    for arguments.labels in counts:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                scores = getattr(Studies(arguments, seed, Path(folder)), arguments.study)()
            rounded = {name: round(score, 1) for name, score in scores.items()}
            print(arguments.study, arguments.corpus, f"{arguments.labels} labels, seed {seed}:", rounded, flush=True)


if __name__ == "__main__":
    main()
