"""The results of speed.py as Markdown tables and a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from harness import table

Rows = Iterator[list[Any]]


def tables(results: dict[str, Any]) -> str:
    parts = {"head": _head, "growth": _growth, "training": _training, "scaling": _scaling}
    blocks = [table(rows(results)) for name, rows in parts.items() if name in results]
    return "\n".join([results.get("machine", ""), "", *blocks])


def _head(results: dict[str, Any]) -> Rows:
    yield ["work", "ours", "bert4torch", "ratio"]
    for work, times in results["head"].items():
        ours, theirs = times["ours"], times["bert4torch"]
        products = f"; {ours / times['products']:.1f}× its matrix products" if "products" in times else ""
        yield [work, f"{1000 * ours:,.1f} ms", f"{1000 * theirs:,.1f} ms", f"{theirs / ours:.1f}×{products}"]


def _growth(results: dict[str, Any]) -> Rows:
    yield ["types", "tokens", "standard", "efficient", "bert4torch, standard"]
    cells: dict[tuple[int, int], list[str]] = {}
    for row in results["growth"]:
        cell = f"{1000 * row['seconds']:,.0f} ms, {row['megabytes']:,.0f} MB"
        cells.setdefault((row["types"], row["length"]), []).append(cell)
    for (types, length), row in cells.items():
        yield [f"{types:,}", f"{length:,}", *[*row, "not run"][:3]]


def _training(results: dict[str, Any]) -> Rows:
    yield ["precision of `train`", "usual loop", "`train`", "ratio"]
    for precision, sides in results["training"].items():
        cells = [f"{side['seconds'] / 60:.1f} min, {side['padding']:.0%} padding" for side in sides.values()]
        yield [precision, *cells, f"{sides['usual']['seconds'] / sides['ours']['seconds']:.2f}×"]


def _scaling(results: dict[str, Any]) -> Rows:
    yield ["work", "1 MB of text", "10 MB of text"]
    for work, sizes in results["scaling"].items():
        yield [work, *(f"{size['seconds']:.1f} s, {size['megabytes']:,.0f} MB" for size in sizes.values())]


def draw_growth(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, measure, title in zip(
        figure.subplots(1, 2), ("seconds", "megabytes"), ("seconds", "extra MB"), strict=True
    ):
        for side, head in dict.fromkeys((row["side"], row["head"]) for row in rows):
            line = [row for row in rows if (row["side"], row["head"], row["types"]) == (side, head, 10)]
            lengths = [row["length"] for row in line]
            label = f"{'tiled' if side == 'ours' else side}, {head}"
            axes.loglog(lengths, [row[measure] or None for row in line], marker="o", label=label)
        ticks = sorted({row["length"] for row in rows if row["types"] == 10})
        axes.set_xticks(ticks, map(str, ticks))
        axes.set(xlabel="tokens", ylabel=title)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    figure.suptitle("Head and loss, forward and backward: one text, 10 types")
    figure.savefig(path, dpi=110)
