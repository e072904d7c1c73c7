"""The results of study.py as Markdown tables and a plot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from harness import mean_and_spread, table

Results = dict[str, dict[str, list[Any]]]  # By corpus and variant, a result for each seed.


def _recall(*lengths: str) -> Callable[[Any], float]:
    def recall(result: Any) -> float:
        rows = [row for length, row in result["test"]["recall_by_length"].items() if length in lengths]
        return sum(row["correct"] for row in rows) / sum(row["gold"] for row in rows)

    return recall


COLUMNS: dict[str, Callable[[Any], float]] = {
    "dev F1": lambda result: result["dev"][-1],
    "test F1": lambda result: result["test"]["f1"],
    "short texts, F1": lambda result: result["test"]["by"]["short"]["f1"],
    "long texts, F1": lambda result: result["test"]["by"]["long"]["f1"],
    "short spans, recall": _recall("1-2", "3-5", "6-10"),
    "long spans, recall": _recall("11-20", "21-40", "41+"),
}


def tables(results: Results) -> str:
    blocks = []
    for corpus, variants in results.items():
        rows = [[corpus, *COLUMNS]]
        rows += [[name, *(mean_and_spread(map(c, runs)) for c in COLUMNS.values())] for name, runs in variants.items()]
        blocks.append(table(rows))
    return "\n".join(blocks)


def draw_curves(results: Results, path: Path) -> None:
    figure = Figure(figsize=(1 + 4 * len(results), 3.6), layout="constrained")
    [row] = figure.subplots(1, len(results), squeeze=False)
    for axes, (corpus, variants) in zip(row, results.items(), strict=True):
        for name in ("default", "no-positions", "cross-entropy", "efficient", "tagger"):
            if name in variants:
                curves = 100 * np.array([result["dev"] for result in variants[name]])
                epochs = range(1, curves.shape[1] + 1)
                axes.plot(epochs, curves.mean(0), marker="o", label=name)
                axes.fill_between(epochs, curves.min(0), curves.max(0), alpha=0.15)
                axes.set(xticks=epochs, xlabel="epoch", ylabel="F1 on dev", title=corpus)
                axes.legend()
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
