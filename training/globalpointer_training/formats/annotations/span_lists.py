"""A text or its words, and a list of entities under any of the names in `tools.py`."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from modeling_globalpointer.text.pairs import value_at

from ..containers.rows import Rows
from ..context import once_per_file
from ..records import DISCONTINUOUS, NOT_SPANS, Arrow, BadRecord, Mention, Record, first_key, has_item_with, without
from ..values import Values, values_by_type
from ..words import lay_out
from .answers import CONFIDENCE, parsed, typed_values
from .tools import (
    LABELS,
    LISTS,
    OFFSETS,
    OWN_LABELS,
    OWN_LISTS,
    OWN_OFFSETS,
    QUOTES,
    VALUE_LABELS,
    VALUES,
    WORDS,
    Offsets,
)

NO_ANNOTATION = 'records have no "entities" or other known annotation, and were read as holding no entity'


def words_key(record: Mapping[str, Any]) -> str | None:
    for key in (*WORDS, "text"):
        if isinstance(words := record.get(key), list) and all(isinstance(word, str | list) for word in words[:1]):
            return key
    return None


def has_spans(items: Any, label_kinds: Any = str | int) -> bool:
    match _as_list(items):
        case [dict(item), *_]:
            return _offsets(item) is not None and not {*LABELS, "labels", "taxonomy"}.isdisjoint(item)
        case [[int() | float(), int() | float(), label, *_], *_]:
            return isinstance(label, label_kinds)
    return False


def find_list(record: dict[str, Any], rows: Rows) -> str | None:
    """The key of the entities. An empty list is an annotation too: it says that there are none."""
    return rows.fields.get("entities") or _list_in(record, _usual_list(rows))


@once_per_file
def _usual_list(rows: Rows) -> str | None:
    return next(filter(None, map(_list_in, rows.sample)), None)


def _list_in(record: dict[str, Any], usual: str | None = None) -> str | None:
    known = [key for key in (*LISTS, usual) if key is not None and key in record]
    for key in known:
        if has_spans(record[key]) or (key == "ner" and "sentences" in record):
            return key
    if "entities" in record:
        return "entities"
    # Inside a cell of spaCy's annotations, or under the name of a SageMaker job.
    for key in (key for key, value in record.items() if isinstance(value, dict)):
        if isinstance(value_at(record, f"{key}.annotations.entities"), list):
            return f"{key}.annotations.entities"
        if key in LISTS and isinstance(record[key].get("entities"), list):
            return f"{key}.entities"
    for key in known:
        if isinstance(items := _as_list(record[key]), list) and all(isinstance(i, dict | list) for i in items[:1]):
            return key
    # Under an unknown key, three numbers are not enough.
    return next((key for key in record if has_spans(record[key], str) and key not in WORDS), None)


def read(record: dict[str, Any], rows: Rows) -> Record:
    key, context = find_list(record, rows), rows.context
    items = _items(record, key, rows)
    extras = without(record, key if key in record else (key or "").partition(".")[0]) if key else dict(record)
    listed = rows.fields.get("words") or words_key(record)
    # Beside a text, most lists count characters.
    counts_words = listed == "tokenized_text" or key in ("entity_mentions", "ner") or "words" in rows.fields
    if listed and (counts_words or not isinstance(record.get(rows.text_key or "text"), str)):
        if key is None and context.reads_labels:
            raise BadRecord(f"has words, but no known list of tags or entities among its keys {list(record)!r:.200}")
        words, text_key = extras.pop(listed), None
        if listed == "sentences":  # DyGIE's offsets run through all sentences.
            words, items = [*chain.from_iterable(words)], [*chain.from_iterable(items)]
            if events := sum(map(len, extras.pop("events", None) or [])):
                context.notes[NOT_SPANS] += events
        context.took(text=f"the words in {rows.describe(listed)}")
        text, bounds = lay_out(words, extras.pop("text", None), context.notes)
    else:
        text, bounds = extras.pop(text_key := rows.text_key_of(record)), None
    if (values := _values(items, rows)) is not None:
        context.took(labels=f"the values in {rows.describe(str(key))}")
        return Record(text, [], extras, values=values)
    if items:
        context.took(labels=f"the {'offsets' if text_key else 'word numbers'} in {rows.describe(str(key))}")
    spans, inclusive = mentions(items, rows, is_own=text_key == "text" and key in OWN_LISTS)
    inclusive |= not text_key and key == "ner" and any(isinstance(item, list) for item in items)  # GLiNER
    arrows = _take_arrows(extras, is_dygie=not text_key and listed == "sentences")
    is_doccano = bool(text_key) and ("Comments" in record or _is_doccano(key, items))
    rejection = _rejection(record, key, items)
    return Record(text, spans, extras, inclusive, bounds, rejection=rejection, is_doccano=is_doccano, arrows=arrows)


def _items(record: dict[str, Any], key: str | None, rows: Rows) -> Any:
    misspelt = [name for name in record if str(name).lower() in OWN_LISTS and name not in OWN_LISTS]
    is_ours = not rows.names and "text" in record and key in (None, *misspelt)
    if misspelt and is_ours and not has_spans(record.get(key or "")):
        raise BadRecord(f'has the key "{misspelt[0]}", which must be in lower case')
    if key is None:
        rows.context.notes[NO_ANNOTATION] += 1
        return []
    if "entities" in rows.fields and key.partition(".")[0] not in {*rows.keys, *record} and key not in record:
        raise KeyError(key)
    items = _as_list(parsed(value_at(record, key)) or [])
    if not isinstance(items, list | dict):
        raise TypeError(f'"{key}" is not a list')
    return items


def _as_list(items: Any) -> Any:
    """Two kinds of object stand for a list of entities."""
    if not isinstance(items, dict):
        return items
    if all(isinstance(each, dict) and all(map(_are_pairs, each.values())) for each in items.values()):  # CLUENER
        return [
            {"start_idx": first, "end_idx": last, "type": label, "entity": quote}
            for label, quotes in items.items()
            for quote, places in quotes.items()
            for first, last in places
        ]
    are_columns = all(isinstance(each, list) for each in items.values()) and len(set(map(len, items.values()))) == 1
    if are_columns and (_offsets(items) or {"text", "label"} <= items.keys()):  # As data sets hold them.
        return [dict(zip(items, each, strict=True)) for each in zip(*items.values(), strict=True)]
    return items


def _are_pairs(places: Any) -> bool:
    return isinstance(places, list) and all(isinstance(place, list) and len(place) == 2 for place in places)


def _take_arrows(extras: dict[str, Any], is_dygie: bool) -> list[Arrow] | None:
    if is_dygie and "relations" in extras:
        return [Arrow(row[:2], row[2:4], row[4]) for row in chain.from_iterable(extras.pop("relations") or [])]
    if has_item_with(extras, "relations", "from_id", "to_id"):  # doccano
        return [Arrow(r["from_id"], r["to_id"], r[first_key(r, "type", "label")]) for r in extras.pop("relations")]
    if has_item_with(extras, "relations", "head", "tail", "type") and "label" not in extras["relations"][0]:
        # SpERT's relations are ours, but for the name of their label.
        extras["relations"] = [without(each, "type") | {"label": each["type"]} for each in extras["relations"]]
    return None


def _is_doccano(key: str | None, items: list[Any]) -> bool:
    first = items[0] if items else []
    return "start_offset" in first if isinstance(first, dict) else key in ("label", "labels")


def _rejection(record: dict[str, Any], key: str | None, items: list[Any]) -> str | None:
    """LightTag says who has seen a text. Dataturks and SageMaker give no list for one that was not labelled."""
    is_job = record.get("annotation", "") is None or any(str(name).endswith("-metadata") for name in record)
    is_unseen = record.get("seen_by") == [] and not items
    return "unannotated tasks were left out" if (key is None and is_job) or is_unseen else None


def _offsets(item: Mapping[str, Any]) -> Offsets | None:
    for names in OFFSETS:
        if names.end is None and isinstance(item.get(names.start), list):
            return names
        # Vertex AI leaves out a start of 0.
        if item.get(names.end or "") is not None and (item.get(names.start) is not None or "displayName" in item):
            return names
    return None


def _values(items: Any, rows: Rows) -> Values | None:
    """The entities' texts by type, if they have no offsets."""
    if isinstance(items, dict):
        return typed_values("", items)
    texts: dict[str, list[Any]] = {}
    for item in items:
        match item:
            case [str(value), str(label)] | [str(value), str(label), float()]:
                pass
            case dict() if "start" not in rows.fields and not any(map(_is_place, item.values(), item)):
                label_key = rows.fields.get("label") or first_key(item, *VALUE_LABELS)
                quote_key = rows.fields.get("quote") or first_key(without(item, label_key), *VALUES, "values")
                value, label = item[quote_key], item[label_key]
            case _:
                return None
        texts.setdefault(label, []).extend(value if isinstance(value, list) else [value])
    return values_by_type("", texts) if texts else None


def _is_place(value: Any, key: str) -> bool:
    """Offsets under unknown names are not to be ignored."""
    return (
        (isinstance(value, list) and not all(isinstance(each, str) for each in value))
        or (type(value) is int and key not in ("id", *LABELS, *VALUES) and not CONFIDENCE.fullmatch(key))
        or (value is not None and any(key in names[:2] for names in OFFSETS if names.end))
    )


def mentions(items: list[Any], rows: Rows, is_own: bool = False) -> tuple[list[Mention], bool]:
    """The entities, and whether their ends are inclusive. In our own format, they keep their other keys."""
    spans, inclusive, fields = [], False, rows.fields
    for item in items:
        if not isinstance(item, dict):
            start, end, label, *_ = item  # Some tools add a colour or the entity's text.
            spans.append(Mention(start, end, label, key=[start, end]))
            continue
        names = _offsets(item) or OWN_OFFSETS
        if not fields.keys().isdisjoint({"start", "end", "length"}):
            end_key = fields.get("length") or fields.get("end")
            names = Offsets(fields.get("start", "start"), end_key, is_length="length" in fields)
        inclusive |= names.inclusive
        label_key = fields.get("label") or first_key(item, *LABELS)
        if item.get("correct") is False or item.get("answer") in ("reject", "ignore"):  # LightTag, Prodigy
            rows.context.notes["rejected spans were left out"] += 1
        elif names.start == "points":
            labels = item[label_key] if isinstance(item[label_key], list) else [item[label_key]]
            spans += [Mention(p["start"], p["end"], label, p.get("text")) for p in item["points"] for label in labels]
        elif names.start == "index" and max(item["index"]) - min(item["index"]) >= len(set(item["index"])):
            rows.context.notes[DISCONTINUOUS] += 1
        else:
            keeps_keys = is_own and names == OWN_OFFSETS and label_key in OWN_LABELS
            quotes = QUOTES[:2] if names == OWN_OFFSETS else QUOTES
            quote = item.get(fields.get("quote") or first_key(without(item, label_key), *quotes))
            extras = without(item, "start", "end", label_key) if keeps_keys else {}
            spans.append(Mention(*_bounds(item, names), _field(item, label_key), quote, extras, item.get("id")))
    return spans, inclusive


def _bounds(item: dict[str, Any], names: Offsets) -> tuple[Any, Any]:
    if names.end is None and isinstance(both := _field(item, names.start), list):
        start, end = (min(both), max(both)) if names.start == "index" else both
    else:
        start = item.get(names.start, 0) if "displayName" in item else _field(item, names.start)
        end = _field(item, names.end or "end")
    if names != OWN_OFFSETS:  # Google's JSON has 64-bit numbers as strings.
        start, end = (int(value) if isinstance(value, str) else value for value in (start, end))
    return start, start + end if names.is_length else end


def _field(item: dict[str, Any], key: str) -> Any:
    value = value_at(item, key)
    return item[key] if value is None else value
