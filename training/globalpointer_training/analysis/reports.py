"""A model's scores as text for a terminal: the reports of `evaluate`, `tune` and `export`."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .scores import RATES
from .verdicts import CHANGES

_ENTITIES_SHOWN, _TEXTS_SHOWN, _RULES_SHOWN = 5, 10, 50


def table(rows: Sequence[Sequence[Any]], justify: Callable[[str, int], str] = str.rjust) -> list[str]:
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    first, *others = (max(map(_width, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([name + " " * (first - _width(name)), *map(justify, values, others)]).rstrip()
        for name, *values in cells
    ]


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def rate_rows(
    heading: str, named: Iterable[tuple[str, dict[str, Any]]], unit: str = "entities"
) -> list[tuple[Any, ...]]:
    rows = [(name, *(f"{100 * row[rate]:.2f}" for rate in RATES), row.get("gold", "")) for name, row in named]
    return [(heading, "precision", "recall", "F1", unit), *rows]


def score_rows(scores: dict[str, Any], heading: str = "type", unit: str = "entities") -> list[tuple[Any, ...]]:
    """A header, then each type's scores in percent, then the overall ones."""
    macro = {rate: scores[f"macro_{rate}"] for rate in RATES}
    return rate_rows(heading, [*scores["per_type"].items(), ("all (macro)", macro), ("all (micro)", scores)], unit)


def describe_scores(scores: dict[str, Any]) -> str:
    relations = ["", *table(score_rows(scores["relations"], "relation", "relations"))] if "relations" in scores else []
    return "\n".join(table(score_rows(scores)) + relations)


def describe_evaluation(scores: dict[str, Any]) -> str:
    parts = {"calibration": _describe_calibration, "rules": _describe_rules, "against": _describe_difference}
    further = [describe(scores[key]) for key, describe in parts.items() if key in scores]
    return "\n\n".join([_describe_errors(scores), *further, *_gate_verdict(scores)])


def _gate_verdict(scores: dict[str, Any]) -> list[str]:
    """A gate that fails says so on stderr."""
    if "failed" in scores:
        return [] if scores["failed"] else ["Passed: the new model is nowhere worse by more than chance."]
    return [f"It is worse in {' and in '.join(worse)}."] if (worse := scores.get("against", {}).get("worse")) else []


def _describe_errors(scores: dict[str, Any]) -> str:
    low, high = scores["f1_interval"]
    subject = "The entities' F1" if "relations" in scores else "F1"
    blocks = [
        [describe_scores(scores)],
        [f"{subject} lies between {100 * low:.2f} and {100 * high:.2f} (95% bootstrap interval)."],
    ]
    if scores["wholly_right"] is not None:
        blocks[-1].append(f"{scores['wholly_right']:.1%} of the texts are wholly right.")
    for heading, key in (("market", "markets"), ("group", "by")):
        if key in scores:
            blocks.append(table(rate_rows(heading, scores[key].items())))
    blocks.append(table([("error", "count"), *((kind.replace("_", " "), n) for kind, n in scores["errors"].items())]))
    pairs = [(f"{gold} as {found}", n) for gold, row in scores["confusion"].items() for found, n in row.items()]
    if pairs:
        blocks.append(table([("most confused", "count"), *sorted(pairs, key=lambda pair: -pair[1])[:10]]))
    for heading, key in (("characters", "recall_by_length"), ("nesting depth", "recall_by_depth")):
        rows = [(name, f"{100 * row['recall']:.2f}", row["gold"]) for name, row in scores[key].items()]
        blocks.append(table([(heading, "recall", "entities"), *rows]))
    return "\n\n".join(map("\n".join, blocks))


def _describe_calibration(report: dict[str, Any]) -> str:
    errors = (("A text's confidence", report["text_error"]), ("An entity's probability", report["entity_error"]))
    lines = [f"{name} is {error:.3f} off the true rate on average." for name, error in errors if error is not None]
    rows: list[tuple[Any, ...]] = [_accepted_row(row, "texts", "min_confidence") for row in report["accepted"]]
    if rows:
        lines += ["", *table([("accuracy", "texts to accept unread", "share", "from confidence"), *rows])]
    per_type = report["accepted_per_type"].items()
    if rows := [(label, *_accepted_row(row, "entities", "min_probability")) for label, own in per_type for row in own]:
        lines += ["", *table([("type", "precision", "entities to accept unread", "share", "from probability"), *rows])]
    return "\n".join(lines)


def _accepted_row(row: dict[str, Any], count: str, least: str) -> tuple[Any, ...]:
    return f"{row['accuracy']:.0%}", row[count], f"{row['share']:.1%}", f"{row[least]:.4f}" if row[count] else ""


def _describe_rules(report: dict[str, Any]) -> str:
    """Those that did the most harm come first."""
    fired = sorted(report["fired"], key=lambda row: (-row["broken"] - row["wrong_added"], -row["fixed"]))
    header = ("rule", "matches", *(kind.replace("_", " ") for kind in CHANGES))
    rows = [(_rule_name(row), row["matches"], *(row[kind] for kind in CHANGES)) for row in fired]
    lines = _shortened(table([header, *rows])) if rows else ["No rule fired."]
    if idle := report["never_fired"]:
        lines += [
            "",
            *_shortened([f"Rules that never fired: {len(idle):,}", *(f"  {_rule_name(row)}" for row in idle)]),
        ]
    return "\n".join(lines)


def _rule_name(row: dict[str, Any]) -> str:
    market = f" in {row['market']}" if row["market"] else ""
    return f"{row['rule']:.60} ({row['action']} {row['label'] or 'any type'}{market})"


def _shortened(lines: list[str]) -> list[str]:
    """A heading and its rows."""
    hidden = len(lines) - 1 - _RULES_SHOWN
    return [*lines[:-hidden], f"... and {hidden:,} more, which --json lists."] if hidden > 0 else lines


def _describe_difference(against: dict[str, Any]) -> str:
    rows = [_type_row(name, row) for name, row in (*against["per_type"].items(), ("all (micro)", against))]
    blocks = [table([("type", "old F1", "new F1", "difference", "95% interval", "fixed", "broken"), *rows])]
    for kind in ("fixed", "broken"):
        if counts := Counter(f"{e['text']!r:.60} ({e['label']})" for e in against[f"{kind}_entities"]):
            blocks.append(table([(f"most often {kind}", "count"), *counts.most_common(_ENTITIES_SHOWN)]))
    blocks += [old_and_new(against)] if against["markets"] else []
    blocks += [_named_texts("Texts with more errors than before", against["broken_texts"])] * bool(against["worse"])
    if kept := against.get("corrections"):
        blocks.append([f"Of {kept['texts']:,} corrections, {kept['hold']:,} hold; {kept['held']:,} did before."])
        blocks[-1] += _named_texts("Corrections that were lost", kept["lost"])
    return "\n\n".join([*map("\n".join, filter(None, blocks)), _verdict(against)])


def _named_texts(heading: str, texts: list[dict[str, Any]]) -> list[str]:
    lines = [f"{heading}: {len(texts):,}"] if texts else []
    for text in texts[:_TEXTS_SHOWN]:
        changed = [f"{kind} {e['text']!r:.40} ({e['label']})" for kind in ("lost", "added") for e in text[kind]]
        lines.append(f"  {text['place']}: {text['text']!r:.80} {', '.join(changed[:_ENTITIES_SHOWN])}")
    return lines + [f"... and {len(texts) - _TEXTS_SHOWN:,} more, which --json lists."] * (len(texts) > _TEXTS_SHOWN)


def old_and_new(against: dict[str, Any]) -> list[str]:
    """A table of both F1s, for each market, for each type that is worse, and overall."""
    worse_types = [(f"type {label}", row) for label, row in against["types"].items() if row["is_worse"]]
    rows = [
        (name, row["texts"], *_percents(row), "worse beyond chance" * row["is_worse"])
        for name, row in (*against["markets"].items(), *worse_types, ("all", against))
    ]
    return table([("market", "texts", "old F1", "new F1", "difference", ""), *rows])


def _percents(row: dict[str, Any]) -> tuple[str, ...]:
    old, new, difference = (100 * row[key] for key in ("old_f1", "new_f1", "difference"))
    return f"{old:.2f}", f"{new:.2f}", f"{difference:+.2f}"


def _type_row(name: str, row: dict[str, Any]) -> tuple[Any, ...]:
    return name, *_percents(row), _interval(row), row["fixed"], row["broken"]


def _interval(row: dict[str, Any]) -> str:
    return " to ".join(f"{100 * end:+.2f}" for end in row["interval"])


def _verdict(against: dict[str, Any]) -> str:
    low, high = against["interval"]
    verdict = "better" if low > 0 else "worse" if high < 0 else "not clearly better or worse"
    return (
        f"The new model is {verdict}: F1 changes by {100 * against['difference']:+.2f} "
        f"(95% paired bootstrap interval: {_interval(against)}).\n"
        f"It fixed {against['fixed']:,} entities and broke {against['broken']:,}. "
        f"It removed {against['wrong_removed']:,} wrong predictions and added {against['wrong_added']:,}."
    )


def describe_tuning(report: dict[str, Any]) -> str:
    threshold = report["threshold"]
    rows = threshold.items() if isinstance(threshold, dict) else [("all", threshold)]
    chosen = table([("type", "threshold"), *((label, f"{value:g}") for label, value in rows)])
    if markets := report.get("markets"):
        shown = [(name, "by type" if isinstance(value, dict) else f"{value:g}") for name, value in markets.items()]
        chosen += ["", *table([("market", "threshold"), *shown])]
    lines = [*chosen, "", *table(rate_rows("", [(name, report[name]) for name in ("before", "after")]))]
    if calibration := report["calibration"]:
        lines += [
            "",
            f"Entities' probability and texts' confidence are calibrated on {calibration['overall']['texts']:,} texts.",
        ]
    return "\n".join(lines)


def describe_export(report: dict[str, Any]) -> str:
    lines = [
        f"Agreement with the original: {report['agreement']:.2%} on {report['texts']:,} texts. "
        f"The export finds {report['exported']:,} entities, and the original {report['original']:,}."
    ]
    if (calibration := report.get("calibration")) and calibration["kept"]:
        lines.append(f"It keeps the calibration, as the texts' confidence shifts by only {calibration['shift']:.3f}.")
    if report["carries"]:
        lines.append(f"Wherever it runs, it uses {report['carries']}.")
    return "\n".join(lines)
