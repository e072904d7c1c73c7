"""GPLinker's and DuIE's `spo_list`: relations whose ends are named, and have no offsets."""

from collections.abc import Iterator
from typing import Any

from ..containers.rows import Rows
from ..records import Arrow, Record, without
from ..tags import UNTYPED
from ..values import values_by_type

_MAIN_SLOT = "@value"


def recognises(record: dict[str, Any], rows: Rows) -> bool:
    return isinstance(record.get("spo_list"), list) and "entities" not in record


def read(record: dict[str, Any], rows: Rows) -> Record:
    text_key = rows.text_key_of(record)
    rows.context.took(labels=f"the subjects and objects in {rows.describe('spo_list')}")
    arrows = [arrow for triple in record["spo_list"] for arrow in _arrows(triple)]
    names: dict[str, list[str]] = {}
    for label, name in dict.fromkeys(end for arrow in arrows for end in (arrow.head, arrow.tail)):
        names.setdefault(label, []).append(name)
    extras = without(record, text_key, "spo_list")
    return Record(record[text_key], [], extras, values=values_by_type("", names), arrows=arrows)


def _arrows(triple: Any) -> Iterator[Arrow]:
    """An object may have further slots, such as the work in which a role is played. Each is a relation of its own."""
    if isinstance(triple, list):
        triple = dict(zip(("subject", "predicate", "object"), triple, strict=True))
    head, predicate = (triple.get("subject_type", UNTYPED), triple["subject"]), triple["predicate"]
    slots = triple["object"] if isinstance(triple["object"], dict) else {_MAIN_SLOT: triple["object"]}
    types = triple.get("object_type", UNTYPED)
    for slot, name in slots.items():
        tail = (types[slot] if isinstance(types, dict) else types, name)
        yield Arrow(head, tail, predicate if slot == _MAIN_SLOT else f"{predicate}_{slot}")
