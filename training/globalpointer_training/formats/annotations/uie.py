"""PaddleNLP's UIE: {"content", "prompt", "result_list": [{"start", "end", "text"}]}, for each text and type."""

from typing import Any

from ..records import NOT_SPANS, Mention, Record, Task, without
from .conventions import Conventions


def recognises(record: dict[str, Any], file: Conventions) -> bool:
    return "result_list" in record and "prompt" in record


def read(record: dict[str, Any], file: Conventions) -> Record:
    text_key, prompt = file.text_key_of(record), record["prompt"]
    text = record[text_key]
    spans = [Mention(item["start"], item["end"], prompt, item.get("text")) for item in record["result_list"]]
    # The prompt of a relation names its subject, and that of a classification lists the classes.
    subject = prompt.rpartition("的")[0] or "".join(prompt.split(" of ", 1)[1:])
    if spans and (prompt.endswith("]") or (subject and subject in text)):
        file.context.notes[NOT_SPANS] += len(spans)
        spans = []
    file.context.took(labels=f"{file.describe('result_list')}, of the type in 'prompt'")
    return Record(text, spans, without(record, text_key, "prompt", "result_list"), task=Task(text))
