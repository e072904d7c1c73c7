"""The report of `evaluate --against`, as text for a terminal."""

from collections import Counter
from typing import Any

from .answer_reports import describe_calibration, describe_rules
from .reports import describe_evaluation, table

_ENTITIES_SHOWN = 5


def describe_with_difference(scores: dict[str, Any]) -> str:
    parts = {"calibration": describe_calibration, "rules": describe_rules, "against": _describe_difference}
    further = [describe(scores[key]) for key, describe in parts.items() if key in scores]
    return "\n\n".join([describe_evaluation(scores), *further])


def _describe_difference(against: dict[str, Any]) -> str:
    rows = [_row(name, row) for name, row in (*against["per_type"].items(), ("all (micro)", against))]
    blocks = [table([("type", "old F1", "new F1", "difference", "95% interval", "fixed", "broken"), *rows])]
    for kind in ("fixed", "broken"):
        if counts := Counter(f"{e['text']!r:.60} ({e['label']})" for e in against[f"{kind}_entities"]):
            blocks.append(table([(f"most often {kind}", "count"), *counts.most_common(_ENTITIES_SHOWN)]))
    blocks += [old_and_new(against)] if against["markets"] else []
    return "\n\n".join([*map("\n".join, blocks), _verdict(against)])


def old_and_new(against: dict[str, Any]) -> list[str]:
    """A table of both F1s, for each market and overall."""
    rows = [
        (name, row["texts"], *_percents(row), "worse beyond chance" * row["is_worse"])
        for name, row in (*against["markets"].items(), ("all", against))
    ]
    return table([("market", "texts", "old F1", "new F1", "difference", ""), *rows])


def _percents(row: dict[str, Any]) -> tuple[str, ...]:
    old, new, difference = (100 * row[key] for key in ("old_f1", "new_f1", "difference"))
    return f"{old:.2f}", f"{new:.2f}", f"{difference:+.2f}"


def _row(name: str, row: dict[str, Any]) -> tuple[Any, ...]:
    return name, *_percents(row), _interval(row), row["fixed"], row["broken"]


def _interval(row: dict[str, Any]) -> str:
    return " to ".join(f"{100 * end:+.2f}" for end in row["interval"])


def _verdict(against: dict[str, Any]) -> str:
    low, high = against["interval"]
    verdict = "better" if low > 0 else "worse" if high < 0 else "not clearly better or worse"
    return (
        f"The new model is {verdict}: F1 changes by {_interval(against)} (95% paired bootstrap interval).\n"
        f"It fixed {against['fixed']:,} entities and broke {against['broken']:,}. "
        f"It removed {against['wrong_removed']:,} wrong predictions and added {against['wrong_added']:,}."
        + "".join(f"\nIt is worse beyond chance in {place}." for place in against["worse"])
    )
