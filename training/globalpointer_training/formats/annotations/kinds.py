"""The kinds of annotation that a JSON record or a table's row can hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..containers.rows import Rows
from ..records import Record, in_format
from . import generated, label_studio, span_lists, tagged, tasks, triples


class Kind(NamedTuple):
    recognises: Callable[[dict[str, Any], Rows], object]
    read: Callable[[dict[str, Any], Rows], Record]


_SPAN_LISTS = Kind(span_lists.find_list, span_lists.read)
# The first to recognise a record reads it. Records are told apart singly, as many hold no entity to go by.
_IN_ORDER = {
    "label-studio": Kind(label_studio.recognises, label_studio.read),
    "prodigy": Kind(tasks.is_prodigy, tasks.read_prodigy),
    "uie": Kind(tasks.is_uie, tasks.read_uie),
    "chat": Kind(generated.is_chat, generated.read_chat),
    "langextract": Kind(generated.is_langextract, generated.read_langextract),
    "gplinker": Kind(triples.recognises, triples.read),
    "tags": Kind(tagged.recognises, tagged.read),
    "globalpointer": _SPAN_LISTS,
}
_TOOLS = ("cluener", "cmeee", "doccano", "gliner", "mentions", "spacy", "stockmark", "w2ner")
KINDS = _IN_ORDER | dict.fromkeys(_TOOLS, _SPAN_LISTS)


def kind_of(record: dict[str, Any], rows: Rows) -> str | None:
    """`None` if the record has no labels of a known kind."""
    if rows.context.options.format in KINDS:
        return rows.context.options.format
    names = ["globalpointer"] if rows.fields else _IN_ORDER
    return next((name for name in names if KINDS[name].recognises(record, rows)), None)


def holds_text(record: dict[str, Any], rows: Rows) -> bool:
    """Whether only the record's kind can say where its text is."""
    return label_studio.recognises(record, rows) or generated.is_chat(record, rows)


def read(record: dict[str, Any], rows: Rows) -> Record:
    name = kind_of(record, rows) or "globalpointer"
    with in_format(name, ". --field-names gives other names"):
        return KINDS[name].read(record, rows)
