"""Prodigy's `db-out`: {"text", "spans": [{"start", "end", "label"}], "relations", "answer"}."""

from typing import Any

from ..records import Arrow, BadRecord, Mention, Record, without
from .conventions import Conventions


def recognises(record: dict[str, Any], file: Conventions) -> bool:
    if isinstance(record.get("entities"), list) and "spans" not in record:
        return False  # One of our documents, with the keys that it had as a task.
    return "_input_hash" in record or record.get("answer") in ("accept", "reject", "ignore")


def read(record: dict[str, Any], file: Conventions) -> Record:
    spans, notes = record.get("spans") or [], file.context.notes
    file.context.took(text=file.describe("text"), labels="Prodigy's accepted spans")
    if file.context.annotated and _is_binary(record, spans):
        raise BadRecord(
            "is a binary task, which judges one span and says nothing of the rest of its text. "
            "Complete such tasks with Prodigy's ner.silver-to-gold, or leave them out with --skip-bad"
        )
    # Merged binary annotations carry an answer for each span.
    accepted = [span for span in spans if span.get("answer", "accept") == "accept"]
    if len(accepted) < len(spans):
        notes["rejected spans were left out"] += len(spans) - len(accepted)
    answer = record.get("answer", "accept" if spans else None)
    return Record(
        record["text"],
        [Mention(span["start"], span["end"], span["label"], span.get("text"), key=_key(span)) for span in accepted],
        without(record, "text", "spans", "tokens", "relations"),
        arrows=[Arrow(_key(r["head_span"]), _key(r["child_span"]), r["label"]) for r in record.get("relations") or []],
        rejection=None if answer == "accept" else "rejected, ignored or unanswered tasks were left out",
    )


def _key(span: dict[str, Any]) -> tuple[int, int]:
    return span["start"], span["end"]


def _is_binary(record: dict[str, Any], spans: list[dict[str, Any]]) -> bool:
    if len(spans) != 1 or record.get("answer") not in ("accept", "reject"):
        return False
    return record["_view_id"] in ("ner", "spans") if "_view_id" in record else "rank" in spans[0]
