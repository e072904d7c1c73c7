"""Quantities: from an entity's text to a value and a unit. Its modules need pint and Babel."""

from collections import Counter

BASES = {"volume": "l", "mass": "kg", "length": "m"}
NEEDS_LOCALE, UNREADABLE = "needs_locale", "unreadable"  # Why an entity got no quantity.


def type_and_base(name: str) -> tuple[str, str | None]:
    """From a user's SIZE, or SIZE:l."""
    label, _, base = name.rpartition(":")
    return (label, base) if label and base in BASES.values() else (name, None)


def describe_unread(notes: Counter[str]) -> str:
    causes = {
        UNREADABLE: "hold no volume, mass or length that is certain (8 oz or 5g needs a dimension, as in SIZE:l)",
        NEEDS_LOCALE: "have a number like 1.250, which needs --locale or a market that is a locale",
    }
    counts = ", and ".join(f"{notes[note]:,} {cause}" for note, cause in causes.items() if notes[note])
    return f"{notes.total():,} entities got no quantity: {counts}."
