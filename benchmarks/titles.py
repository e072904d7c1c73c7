"""Real shop titles: a model of BERT-base, its student, what `adapt` gains, and one model against a cascade of two.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/titles.py [PART ...]

Finished models are kept. The parts that give times need an idle machine.
"""

from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import AutoModelForMaskedLM, AutoTokenizer

from cascade import Cascade
from globalpointer_training import adapt, distill, evaluate, find_labels, load_pipeline
from globalpointer_training.analysis.scores import rates_of
from harness import (
    CHINESE,
    SEEDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    in_int8,
    is_finished,
    machine,
    mean_and_spread,
    table,
    texts_of,
    texts_per_second,
    train_once,
)
from stock import stock_pipeline

TEACHER = {"encoder": CHINESE, "epochs": 4, "batch_size": 16, "learning_rate": 8e-5}
STUDENT = {"made_up_texts": 0, "epochs": 2, "batch_size": 32, "learning_rate": 2e-4}
BRIEF = {"epochs": 2, "learning_rate": 2e-4, "seed": 0}  # For the encoder of two layers.
BRIEF_ADAPTING = {"epochs": 1, "learning_rate": 2e-4}
ADAPTING = {"epochs": 8, "learning_rate": 1e-4, "batch_size": 128, "max_batch_tokens": 8192}
TRIAL_TITLES, TRIAL = 2000, TEACHER | {"epochs": 5}  # They measure what adapting gains.
RATES = ("precision", "recall", "f1", "macro_f1")


def titles(split: str) -> Path:
    return corpus("jd-titles") / ("raw.txt" if split == "raw" else f"{split}.jsonl")


def percents(scores: dict[str, Any]) -> list[str]:
    return [f"{100 * scores[rate]:.1f}" for rate in RATES]


def means(runs: list[Any]) -> list[str]:
    return [mean_and_spread(run[rate] for run in runs) for rate in RATES]


class Parts:
    """Each public method gives the rows of a table."""

    def __init__(self, folder: Path, split: str) -> None:
        self._folder, self._split = folder, split

    def teacher(self) -> list[list[Any]]:
        return self._by_frequency(self._teacher())

    def best(self) -> list[list[Any]]:
        return self._by_frequency(train_once(titles("train"), self._folder / "best", recipe="best", **TEACHER))

    def student(self) -> list[list[Any]]:
        teacher, student = self._teacher(), self._student()
        models = {"teacher": teacher, "student": student, "student, int8": in_int8(student, titles("dev"))}
        stock = stock_pipeline(CHINESE, list(find_labels(documents_of(titles("train"))).values()))
        speeds = self._speeds({"stock": stock} | {name: load_pipeline(model) for name, model in models.items()})
        scores = {"stock": [""] * len(RATES)} | {name: percents(self._scores(model)) for name, model in models.items()}
        rows = (
            [name, *scores[name], f"{speed:.1f} ({speed / speeds['stock']:.1f}×)"] for name, speed in speeds.items()
        )
        return [["model", *RATES, "titles per second"], *rows]

    def default(self) -> list[list[Any]]:
        """It wants a GPU."""
        models = (train_once(titles("train"), self._folder / f"default-{s}", encoder=CHINESE, seed=s) for s in SEEDS)
        return [["", *RATES], ["default options", *means(list(map(self._scores, models)))]]

    def adapt(self) -> list[list[Any]]:
        """It wants a GPU. The dev set is too small to show the gain, so some training titles join it."""
        documents = documents_of(titles("train"))
        labelled, held_out = documents[:TRIAL_TITLES], documents[TRIAL_TITLES:] + documents_of(titles("dev"))
        adapted, losses = self._adapted("adapted-whole", encoder=CHINESE, **ADAPTING)
        rows = [["encoder", "loss on held-out tokens", *RATES]]
        for name, encoder, loss in (("plain", CHINESE, "loss_before"), ("adapted", adapted, "loss_after")):
            options = TRIAL | {"encoder": encoder}
            models = (train_once(labelled, self._folder / f"{name}-{s}", seed=s, **options) for s in SEEDS)
            rows.append([name, f"{losses[loss]:.2f}", *means([evaluate(model, held_out) for model in models])])
        return rows

    def cascade(self) -> list[list[Any]]:
        one, two, gold = load_pipeline(self._brief()), self._cascade(), documents_of(titles(self._split))
        scores = {"one model": self._scores(self._brief()), "cascade": two.scores(gold)}
        speeds = self._speeds({"one model": one, "cascade": two})
        return [["", *RATES, "titles per second"], *([n, *percents(s), f"{speeds[n]:.0f}"] for n, s in scores.items())]

    def _teacher(self) -> Path:
        return train_once(titles("train"), self._folder / "teacher", **TEACHER)

    def _student(self) -> Path:
        """The teacher's export labels the raw titles in about half of the time."""
        if not is_finished(folder := self._folder / "student"):
            teacher, start = in_int8(self._teacher(), titles("dev")), str(self._brief_adapted())
            distill(
                teacher, [titles("train"), titles("raw")], folder, encoder=start, eval_data=titles("dev"), **STUDENT
            )
        return folder

    def _two_layers(self) -> str:
        if not (folder := self._folder / "two-layers").exists():
            AutoModelForMaskedLM.from_pretrained(CHINESE, num_hidden_layers=2).save_pretrained(folder)
            AutoTokenizer.from_pretrained(CHINESE).save_pretrained(folder)
        return str(folder)

    def _brief(self) -> Path:
        return train_once(titles("train"), self._folder / "brief", encoder=self._two_layers(), **BRIEF)

    def _adapted(self, name: str, **options: Any) -> tuple[str, Any]:
        folder = self._folder / name
        return str(folder), cached(folder.with_suffix(".json"), adapt, titles("raw"), folder, **options)

    def _brief_adapted(self) -> Path:
        encoder, _ = self._adapted("adapted", encoder=self._two_layers(), **BRIEF_ADAPTING)
        return train_once(titles("train"), self._folder / "brief-adapted", encoder=encoder, **BRIEF)

    def _cascade(self) -> Cascade:
        options = BRIEF | {"encoder": self._two_layers(), "threshold": 0.5}  # On dev, it cuts better than at 0.3.
        return Cascade(documents_of(titles("train")), self._folder / "cascade", **options)

    def _by_frequency(self, model: Path) -> list[list[Any]]:
        scores = self._scores(model)
        counts = Counter(entity["label"] for item in documents_of(titles("train")) for entity in item["entities"])
        rows = [
            ["types", "count", "entities", *RATES],
            ["all", len(scores["per_type"]), scores["gold"], *percents(scores)],
        ]
        for least, most in ((1000, counts.total()), (100, 999), (10, 99), (0, 9)):
            group = [row for label, row in scores["per_type"].items() if least <= counts[label] <= most]
            pooled = rates_of(*(sum(row[name] for row in group) for name in ("correct", "predicted", "gold")))
            pooled["macro_f1"] = fmean(row["f1"] for row in group)
            rows.append([f"{least} to {most} training entities", len(group), pooled["gold"], *percents(pooled)])
        return rows

    def _scores(self, model: Path) -> Any:
        return cached(model.with_suffix(f".{self._split}.json"), evaluate, model, titles(self._split))

    def _speeds(self, pipelines: dict[str, Any]) -> dict[str, float]:
        """One round over the whole split takes minutes."""
        return texts_per_second(pipelines, texts_of(titles(self._split)), rounds=1)


def main() -> None:
    parser = argument_parser(__doc__, [name for name in vars(Parts) if not name.startswith("_")], output="runs/titles")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.names:
        print(table(getattr(Parts(arguments.output, arguments.split), name)()), flush=True)


if __name__ == "__main__":
    main()
