"""Records that are tasks, and not simply labelled texts: Prodigy's have an answer, and PaddleNLP's UIE's a prompt."""

from typing import Any

from ..containers.rows import Rows
from ..records import NOT_SPANS, Arrow, BadRecord, Record, Task, without
from .span_lists import mentions


def is_prodigy(record: dict[str, Any], rows: Rows) -> bool:
    if isinstance(record.get("entities"), list) and "spans" not in record:
        return record.get("answer") in ("reject", "ignore")  # Else it is one of our documents, and was a task once.
    return "_input_hash" in record or record.get("answer") in ("accept", "reject", "ignore")


def read_prodigy(record: dict[str, Any], rows: Rows) -> Record:
    """{"text", "spans": [{"start", "end", "label"}], "relations", "answer"}, as `db-out` writes it."""
    spans = record.get("spans") or []
    rows.context.took(text=rows.describe("text"), labels="Prodigy's accepted spans")
    answer = record.get("answer", "accept" if spans else None)
    is_one = len(spans) == 1 and record.get("answer") in ("accept", "reject")
    if is_one and (record["_view_id"] in ("ner", "spans") if "_view_id" in record else "rank" in spans[0]):
        raise BadRecord(
            "is a binary task, which judges one span and says nothing of the rest of its text. "
            "Complete such tasks with Prodigy's ner.silver-to-gold, or leave them out with --skip-bad"
        )
    if answer != "accept":
        return Record(record["text"], [], rejection="rejected, ignored or unanswered tasks were left out")
    arrows = [Arrow(_key(r["head_span"]), _key(r["child_span"]), r["label"]) for r in record.get("relations") or []]
    return Record(
        record["text"],
        [span._replace(key=span[:2]) for span in mentions(spans, rows)[0]],
        without(record, "text", "spans", "tokens", "relations"),
        arrows=arrows if "relations" in record else None,
    )


def _key(span: dict[str, Any]) -> tuple[int, int]:
    return span["start"], span["end"]


def is_uie(record: dict[str, Any], rows: Rows) -> bool:
    return "result_list" in record and "prompt" in record and "entities" not in record


def read_uie(record: dict[str, Any], rows: Rows) -> Record:
    """{"content", "prompt", "result_list": [{"start", "end", "text"}]}, for each text and type."""
    text_key, prompt = rows.text_key_of(record), record["prompt"]
    text = record[text_key]
    spans, _ = mentions([item | {"label": prompt} for item in record["result_list"]], rows)
    # The prompt of a relation names its subject, and that of a classification lists the classes.
    subject = prompt.rpartition("的")[0] or "".join(prompt.split(" of ", 1)[1:])
    if spans and (prompt.endswith("]") or (subject and subject in text)):
        rows.context.notes[NOT_SPANS] += len(spans)
        spans = []
    rows.context.took(labels=f"{rows.describe('result_list')}, of the type in 'prompt'")
    return Record(text, spans, without(record, text_key, "prompt", "result_list"), task=Task(text))
