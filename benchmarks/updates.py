"""Six months of corrections, for the tables of the manual.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/updates.py [NAME ...] [--corpus jd-titles] [--split dev]

The training set is shuffled and cut in three: the first model's titles, a dev set, and a pool. Each month corrects
the next 30 titles of the pool that the model gets wrong.

kept      Six updates with default options.
not-kept  The same with --no-keep-labels throughout, as for a model from the Hub.
anew      A model that is trained on the first titles and all the corrections of `kept`.
spread    One word gets another type in two titles. How many other titles with that word follow?

Finished runs are skipped.
"""

import random
import shutil
from argparse import Namespace
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from globalpointer_training import evaluate, predict
from harness import (
    CHINESE,
    ENGLISH,
    SEEDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    mean_and_spread,
    table,
    train_once,
)

ENCODERS = {"oa-mine": ENGLISH, "jd-titles": CHINESE}
MONTHS, CORRECTIONS, DEV_TITLES, COMMON_TYPE = 6, 30, 200, 20


def spans(document: Any) -> set[tuple[int, int, str]]:
    return {(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]}


def words(document: Any) -> set[tuple[str, str]]:
    return {(document["text"][start:end], label) for start, end, label in spans(document)}


def are_right(model: Path, documents: list[Any]) -> list[bool]:
    return [spans(gold) == spans(found) for gold, found in zip(documents, predict(model, documents), strict=True)]


class Shop:
    """Each public method gives the rows of a table."""

    def __init__(self, run: Namespace) -> None:
        name = "-".join([run.corpus, *[f"{run.layers}-layers"] * bool(run.layers), str(run.first)])
        self._run, self._folder = run, run.output / name
        titles = documents_of(corpus(f"{run.corpus}/train.jsonl"))
        random.Random(0).shuffle(titles)
        self._titles, dev = titles[: run.first], titles[run.first : run.first + DEV_TITLES]
        self._pool = [title for title in titles[run.first + DEV_TITLES :] if "annotated_labels" not in title]
        self._held_out = dev if run.split == "dev" else documents_of(corpus(f"{run.corpus}/test.jsonl"))

    def kept(self) -> list[list[Any]]:
        return self._by_month(keep_labels=True)

    def not_kept(self) -> list[list[Any]]:
        return self._by_month(keep_labels=False)

    def anew(self) -> list[list[Any]]:
        updated, trained = [], []
        for seed in self._run.seeds:
            model, corrections = self._months(seed, keep_labels=True)[-1]
            anew = train_once(
                self._titles + corrections, self._folder / f"anew-{seed}", encoder=self._encoder(), seed=seed
            )
            updated.append(self._scores(model)["f1"])
            trained.append(self._scores(anew)["f1"])
        return [["model", "F1"], ["six updates", mean_and_spread(updated)], ["trained anew", mean_and_spread(trained)]]

    def spread(self) -> list[list[Any]]:
        """Each seed takes another of the commonest words that have one type, and gives it the commonest other type."""
        first, rows = (
            self._first(),
            [["word", "from", "to", "other titles that follow", "F1 on the rest, before", "after"]],
        )
        counts = Counter(word for title in self._titles for word in words(title))
        types, meanings = (
            Counter(label for _, label in counts.elements()),
            Counter(text.casefold() for text, _ in counts),
        )
        common = [word for word, _ in counts.most_common() if meanings[word[0].casefold()] == 1]
        for seed in self._run.seeds:
            text, label = common[seed]
            new = next(other for other, _ in types.most_common() if other != label)
            chosen = [title for title in predict(first, self._pool) if (text, label) in words(title)][:2]
            for entity in (entity for title in chosen for entity in title["entities"] if entity["text"] == text):
                entity["label"] = new
            model = train_once(chosen, self._folder / f"spread-{seed}", encoder=first, seed=seed)
            others = [title for title in self._held_out if (text, label) in words(title)]
            follow = sum((text, new) in words(title) for title in predict(model, others))
            rest = [title for title in self._held_out if title not in others]
            scores = (f"{100 * evaluate(each, rest)['f1']:.1f}" for each in (first, model))
            rows.append([text, label, new, f"{follow} of {len(others)}", *scores])
        return rows

    def _encoder(self) -> str:
        from transformers import AutoModel, AutoTokenizer

        name, folder = ENCODERS[self._run.corpus], self._folder / "encoder"
        if self._run.layers and not folder.exists():
            AutoModel.from_pretrained(name, num_hidden_layers=self._run.layers).save_pretrained(folder)
            AutoTokenizer.from_pretrained(name).save_pretrained(folder)
        return str(folder) if self._run.layers else name

    def _first(self, keep_labels: bool = True) -> Path:
        first = train_once(self._titles, self._folder / "first", encoder=self._encoder(), seed=0)
        return first if keep_labels else shutil.copytree(first, self._folder / "first-alone", dirs_exist_ok=True)

    def _months(self, seed: int, keep_labels: bool) -> list[tuple[Path, list[Any]]]:
        """Each month's model, and all the corrections so far."""
        model, pool = self._first(keep_labels), random.Random(seed).sample(self._pool, len(self._pool))
        corrections, months = [], []
        for month in range(1, MONTHS + 1):
            folder = self._folder / f"{'kept' if keep_labels else 'not-kept'}-{seed}-month-{month}"
            wrong = cached(folder.with_suffix(".json"), _first_wrong, model, pool)
            new, pool = [pool[number] for number in wrong], pool[wrong[-1] + 1 :]
            model = train_once(new, folder, encoder=model, seed=seed, keep_labels=keep_labels)
            months.append((model, corrections := corrections + new))
        return months

    def _scores(self, model: Path) -> Any:
        return cached(model.with_suffix(f".{self._run.split}.json"), evaluate, model, self._held_out)

    def _by_month(self, keep_labels: bool) -> list[list[Any]]:
        first = self._scores(self._first())
        common = {label: row["f1"] for label, row in first["per_type"].items() if row["gold"] >= COMMON_TYPE}
        rows = [
            [
                "month",
                "F1",
                "lowest",
                "corrections that hold",
                "lowest",
                f"most lost by a type of {COMMON_TYPE} entities",
            ],
            [0, mean_and_spread([first["f1"]]), "", "", "", ""],
        ]
        for month, runs in enumerate(zip(*(self._months(s, keep_labels) for s in self._run.seeds), strict=True), 1):
            scores = [self._scores(model) for model, _ in runs]
            held = [fmean(cached(run[0].with_suffix(".held.json"), are_right, *run)) for run in runs]
            f1s = [each["f1"] for each in scores]
            loss = max(f1 - each["per_type"][label]["f1"] for each in scores for label, f1 in common.items())
            lowest_f1, lowest_held, most_lost = (f"{100 * value:.1f}" for value in (min(f1s), min(held), loss))
            rows.append([month, mean_and_spread(f1s), lowest_f1, mean_and_spread(held), lowest_held, most_lost])
        return rows


def _first_wrong(model: Path, pool: list[Any]) -> list[int]:
    wrong = (number for number, is_right in enumerate(are_right(model, pool[: 5 * CORRECTIONS])) if not is_right)
    return list(islice(wrong, CORRECTIONS))


def main() -> None:
    names = [name.replace("_", "-") for name in vars(Shop) if not name.startswith("_")]
    parser = argument_parser(__doc__, names, output="runs/updates")
    parser.add_argument("--corpus", choices=ENCODERS, default="oa-mine")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--first", type=int, default=700, help="how many titles the first model learns from")
    parser.add_argument("--layers", type=int, help="keep only the encoder's first layers, to save time")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="of the months; the first model has 0")
    run = parser.parse_args()
    shop = Shop(run)
    for name in run.names:
        print(table(getattr(shop, name.replace("-", "_"))()), flush=True)


if __name__ == "__main__":
    main()
