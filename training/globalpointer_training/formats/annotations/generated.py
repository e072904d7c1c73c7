"""Labels from language models and for them: chats for fine-tuning, and LangExtract's output."""

import re
from typing import Any

from ..containers.rows import Rows
from ..records import BadRecord, Mention, Record, first_item, first_key, without
from ..values import values_by_type
from .answers import has_types, parsed, typed_values

_TURNS = ("messages", "conversations", "conversation", "contents")
_USERS, _MODELS = ("user", "human"), ("assistant", "gpt", "model")
THOUGHTS = re.compile(r"(?is).*(</think(ing)?>|</thought>|\[/THINK\])")


def is_chat(record: dict[str, Any], rows: Rows) -> bool:
    turn = first_item(record, first_key(record, *_TURNS))
    is_turn = isinstance(turn, dict) and ("role" in turn or "from" in turn)
    return is_turn and "entities" not in record and not (rows.wanted_text and rows.text_key in record)


def read_chat(record: dict[str, Any], rows: Rows) -> Record:
    """The user's last turn is the text, and the answer to it holds the labels. Earlier turns are examples."""
    key = first_key(record, *_TURNS)
    rows.context.took(text="the user's turn", labels="the values in the assistant's answer")
    turns = [(turn[first_key(turn, "role", "from")], turn) for turn in record[key]]
    if not (asked := [index for index, (role, _) in enumerate(turns) if role in _USERS]):
        raise BadRecord("is a chat with no turn of the user's")
    found = Record(_content(turns[asked[-1]][1]), [], without(record, key))
    answer = next((turn for role, turn in turns[asked[-1] :] if role in _MODELS), None)
    if answer is None or not rows.context.reads_labels:
        return found._replace(rejection="chats with no answer were left out")
    if len(asked) > 1:
        rows.context.notes["earlier turns of a chat were left out, for its last"] += len(asked) - 1
    said = answer["tool_calls"][0]["function"]["arguments"] if answer.get("tool_calls") else _content(answer)
    labels = json_in(said) if isinstance(said, str) else said
    if labels != [] and not has_types(labels):
        raise BadRecord(f"has an answer that is not JSON with types and their values: {said!r:.80}")
    return found._replace(values=typed_values("", labels or {}))


def _content(turn: dict[str, Any]) -> Any:
    content = turn[first_key(turn, "content", "value", "parts")]
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content


def json_in(answer: str) -> Any:
    """A model may think aloud first, and put words around its JSON."""
    found = parsed(answer := answer[thoughts.end() :] if (thoughts := THOUGHTS.match(answer)) else answer)
    if isinstance(found, str) and (opening := re.search(r"[\[{]", answer)):
        return parsed(answer[opening.start() : max(answer.rfind("}"), answer.rfind("]")) + 1])
    return found


def is_langextract(record: dict[str, Any], rows: Rows) -> bool:
    if "extractions" not in record or "entities" in record:
        return False
    return not record["extractions"] or "extraction_class" in first_item(record, "extractions")


def read_langextract(record: dict[str, Any], rows: Rows) -> Record:
    """LangExtract gives no place to what it could not align. The record is then read as values."""
    text_key, items = rows.text_key_of(record), record["extractions"] or []
    rows.context.took(labels="LangExtract's extractions")
    text, extras = record[text_key], without(record, text_key, "extractions")
    spans, quotes = [], dict[str, list[str]]()
    for item in items:
        label, quote, place = item["extraction_class"], item["extraction_text"], item.get("char_interval") or {}
        start, end = place.get("start_pos"), place.get("end_pos")
        if start is not None and end is not None:
            is_loose = item.get("alignment_status") not in (None, "match_exact")
            quote = text[start:end] if is_loose or text[start:end].lower() == quote.lower() else quote
            attributes = {"attributes": item["attributes"]} if item.get("attributes") else {}
            spans.append(Mention(start, end, label, quote, attributes))
        quotes.setdefault(label, []).append(quote)
    if len(spans) < len(items):
        return Record(text, [], extras, values=values_by_type("", quotes))
    return Record(text, spans, extras)
