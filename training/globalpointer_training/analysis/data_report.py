"""The report of `check`, as text for a terminal."""

import math
from collections.abc import Iterator
from typing import Any

from .reports import table

# Counts in the report of `check`, each with what it means. Faults draw a warning before training.
_FACTS = {
    "documents_without_entities": "documents hold no entity",
    "nested_entities": "spans lie inside another",
    "crossing_entities": "spans cross another",
    "spans_with_several_types": "spans have several types",
    "entities_with_edge_whitespace": "entities start or end with whitespace, which is trimmed",
    "duplicate_texts": "texts repeat an earlier one",
    "documents_with_unread_relations": 'documents have "relations" of another shape than {head, tail, label}',
    "relations_to_themselves": "relations join an entity to itself, which no model predicts",
    "relations_in_no_window": "relations have ends that share no window or match no tokens, and cannot be learned",
}
_FAULTS = {
    "duplicate_entities": "entities are listed twice, and count once",
    "conflicting_texts": "texts repeat an earlier one with other entities",
    "texts_shared_with_eval": "evaluation texts are also in this data, which inflates scores",
    "entities_with_unknown_tokens": "entities hold a token that the vocabulary lacks",
    "missing_markets": "documents have no market",
    "missing_contexts": "documents have no context, and are read without one",
    "cut_contexts": "contexts are longer than --context-length, and are cut",
}


def describe_data(report: dict[str, Any]) -> str:
    lines = [summarise_data(report), report["interpretation"], ""]
    lines += [*table([("type", "entities"), *report["per_type"].items()]), ""]
    if "markets" in report:
        sizes = [(name, m["documents"], m["entities"], len(m["per_type"])) for name, m in report["markets"].items()]
        lines += [*table([("market", "documents", "entities", "types"), *sizes]), ""]
    if report["relations"]:
        lines += [*table([("relation", "count"), *report["per_relation"].items()]), ""]
    lengths = [name for name in ("text_characters", "span_characters", "span_tokens") if name in report]
    rows = [(name.replace("_", " "), *report[name].values()) for name in lengths]
    lines += [*table([("length", *report["text_characters"]), *rows]), "", *_counts(report, _FACTS)]
    lines += _values(report, "values_found_twice", "occur more than once in their texts")
    if report["unaligned"] is None:
        lines.append("Pass --encoder to see which entities its tokens can express.")
    else:
        lines += [
            f"{report['windows']:,} windows hold {report['tokens']:,} tokens, {report['unknown_tokens']:,} unknown.",
            describe_window(report),
            f"Cutting each text off after one window would lose {report['lost_by_truncation']:,} entities.",
            f"The best recall that this tokenizer and window allow is {report['best_recall']:.2%}.",
        ]
    faults = [f"Warning: {fault}" for fault in find_faults(report, None)]
    return "\n".join([*lines, "", *(faults or ["No faults found."])])


def summarise_data(report: dict[str, Any]) -> str:
    return f"{report['documents']:,} documents, {report['entities']:,} entities, {len(report['per_type']):,} types"


def describe_window(report: dict[str, Any]) -> str:
    length, made_for = report["window_length"], report["encoder_made_for"]
    if made_for and length > made_for:
        return (
            f"A window holds {length} tokens, as the entities need more than the {made_for} the encoder was made for."
        )
    return f"A window holds {length} tokens{', as the encoder was made for that many' * (length == made_for)}."


def find_faults(report: dict[str, Any], most_listed: int | None) -> Iterator[str]:
    if report.get("suspect_offsets"):
        yield report["suspect_offsets"]
    if "interpretation" in report and not report["entities"]:
        yield "no entities were read. --label-columns or --field-names says where they are."
    yield from _values(
        report, "values_not_found", "were not found in their texts, so their types are unannotated there"
    )
    yield from _counts(report, _FAULTS)
    for group in report["labels_differing_in_case"]:
        yield f"these labels differ only in case or form: {', '.join(map(repr, group))}."
    if report["types_only_in_eval"]:
        yield f"these types are only in the evaluation data, and count as missed: {report['types_only_in_eval']}."
    if report["unaligned"]:
        listed = report["unaligned_entities"][:most_listed]
        yield "\n  ".join(
            [
                f"{report['unaligned']:,} entities match no token span, so they cannot be learned and count as missed:",
                *(
                    f"{e['place']}: {e['text']!r:.80} ({e['label']}, {e['start']}-{e['end']}) {e['reason']}"
                    for e in listed
                ),
                *["... `globalpointer check` lists them all."] * (len(listed) < report["unaligned"]),
            ]
        )
    if report.get("unaligned_if_split", math.inf) < (report["unaligned"] or 0):
        yield (
            f"--split-tokens would leave only {report['unaligned_if_split']:,} of those. It is off for this data, "
            "as it spells out words, which can cost more F1 than it gains."
        )


def _counts(report: dict[str, Any], meanings: dict[str, str]) -> Iterator[str]:
    for name, meaning in meanings.items():
        if report.get(name):
            example = f" (first in {report['examples'][name][0]})" if name in report["examples"] else ""
            yield f"{report[name]:,} {meaning}{example}."


def _values(report: dict[str, Any], name: str, meaning: str) -> Iterator[str]:
    if report.get(name):
        examples = [f"{e['place']}: {e['value']!r:.80} ({e['label']})" for e in report["value_examples"][name][:5]]
        yield "\n  ".join([f"{report[name]:,} values {meaning}, such as:", *examples])
