"""A student beside its teacher, as a table."""

from typing import Any

from .reports import table


def comparison_rows(result: dict[str, Any]) -> list[tuple[str, ...]]:
    score = "F1" if result["measured_against"] == "eval_data" else "agreement"
    rows: list[tuple[str, ...]] = [("model", score, "texts per second", "MB")]
    for name in ("teacher", "student"):
        f1, speed, size = result[name].values()
        rows.append((name, "no entities" if f1 is None else f"{100 * f1:.2f}", f"{speed:,.0f}", f"{size:,.1f}"))
    return rows


def describe_distilling(result: dict[str, Any]) -> str:
    return "\n".join(table(comparison_rows(result)))
