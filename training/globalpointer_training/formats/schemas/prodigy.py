"""Prodigy's `db-out`: {"text", "spans": [{"start", "end", "label"}], "answer"}."""

from typing import Any

from ..records import Mention, Notes, Record, without


def recognises(record: dict[str, Any]) -> bool:
    return "_input_hash" in record or record.get("answer") in ("accept", "reject", "ignore")


def read(record: dict[str, Any], notes: Notes) -> Record:
    spans = record.get("spans") or []
    # Merged binary annotations carry an answer for each span.
    accepted = [span for span in spans if span.get("answer", "accept") == "accept"]
    if len(accepted) < len(spans):
        notes["rejected spans were left out"] += len(spans) - len(accepted)
    answer = record.get("answer", "accept" if spans else None)
    return Record(
        record["text"],
        [Mention(span["start"], span["end"], span["label"], span.get("text")) for span in accepted],
        without(record, "text", "spans", "tokens"),
        rejection=None if answer == "accept" else "rejected, ignored or unanswered tasks were left out",
    )
