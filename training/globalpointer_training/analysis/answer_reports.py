"""The parts of `evaluate`'s report that are about rules and confidence, as text for a terminal."""

from typing import Any

from .reports import table
from .verdicts import CHANGES

_RULES_SHOWN = 50


def describe_calibration(report: dict[str, Any]) -> str:
    errors = (("A text's confidence", report["text_error"]), ("An entity's probability", report["entity_error"]))
    lines = [f"{name} is {error:.3f} off the true rate on average." for name, error in errors if error is not None]
    rows = [
        (
            f"{row['accuracy']:.0%}",
            row["texts"],
            f"{row['share']:.1%}",
            f"{row['min_confidence']:.4f}" if row["texts"] else "",
        )
        for row in report["accepted"]
    ]
    return "\n".join([*lines, "", *table([("accuracy", "texts to accept unread", "share", "from confidence"), *rows])])


def describe_rules(report: dict[str, Any]) -> str:
    """Those that did the most harm come first."""
    fired = sorted(report["fired"], key=lambda row: (-row["broken"] - row["wrong_added"], -row["fixed"]))
    header = ("rule", "matches", *(kind.replace("_", " ") for kind in CHANGES))
    rows = [(_name(row), row["matches"], *(row[kind] for kind in CHANGES)) for row in fired]
    lines = _shortened(table([header, *rows])) if rows else ["No rule fired."]
    if idle := report["never_fired"]:
        lines += ["", *_shortened([f"Rules that never fired: {len(idle):,}", *(f"  {_name(row)}" for row in idle)])]
    return "\n".join(lines)


def _name(row: dict[str, Any]) -> str:
    return f"{row['rule']:.60} ({row['action']} {row['label'] or 'any type'})"


def _shortened(lines: list[str]) -> list[str]:
    """A heading and its rows."""
    hidden = len(lines) - 1 - _RULES_SHOWN
    return [*lines[:-hidden], f"... and {hidden:,} more, which --json lists."] if hidden > 0 else lines
