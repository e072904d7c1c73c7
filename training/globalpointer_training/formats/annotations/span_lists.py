"""A text or its words, and a list of entities. Most tools write this, and differ only in their names for the parts."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from modeling_globalpointer.pairs import value_at

from ..records import NOT_SPANS, Arrow, BadRecord, Mention, Record, first_key, has_item_with, without
from ..values import Values, values_by_type
from ..words import lay_out
from .conventions import Conventions

NO_ANNOTATION = 'records have no "entities" or other known annotation, and were read as holding no entity'


class Offsets(NamedTuple):
    start: str
    end: str | None = None  # With none, `start` holds both.
    inclusive: bool = False
    is_length: bool = False


_OWN = Offsets("start", "end")
_OFFSETS = (
    _OWN,
    Offsets("start_offset", "end_offset"),  # doccano
    Offsets("start_idx", "end_idx", inclusive=True),  # CMeEE
    Offsets("start_position", "end_position"),  # Presidio
    Offsets("startOffset", "endOffset"),  # SageMaker Ground Truth, Vertex AI
    Offsets("BeginOffset", "EndOffset"),  # Amazon Comprehend
    Offsets("start_char", "end_char"),
    Offsets("begin", "end"),
    Offsets("offset", "length", is_length=True),
    Offsets("span"),  # Stockmark
    Offsets("pos"),  # CrossNER
    Offsets("points", inclusive=True),  # Dataturks
)
_OWN_LISTS = ("entities", "spans", "label", "labels", "annotations", "ents")
LISTS = ("entity_mentions", *_OWN_LISTS, "mentions", "ner", "annotation", "Entities", "textSegmentAnnotations")
WORDS = ("tokenized_text", "tokens", "words", "sentences", "sentence")
_OWN_LABELS = ("label", "type", "entity_group", "entity_type", "tag")
_LABELS = (*_OWN_LABELS, "Type", "displayName", "category", "entity")
_QUOTES = ("text", "word", "name", "entity", "entity_value", "Text")
_VALUES = (*_QUOTES, "value", "span", "mention")


def words_key(record: Mapping[str, Any]) -> str | None:
    for key in (*WORDS, "text"):
        if isinstance(words := record.get(key), list) and all(isinstance(word, str | list) for word in words[:1]):
            return key
    return None


def has_spans(items: Any) -> bool:
    match _as_list(items):
        case [dict(item), *_]:
            return _offsets(item) is not None and not {*_LABELS, "labels", "taxonomy"}.isdisjoint(item)
        case [[int() | float(), int() | float(), str() | int(), *_], *_]:
            return True
    return False


def find_list(record: dict[str, Any], file: Conventions) -> str | None:
    """The key of the entities. An empty list is an annotation too: it says that there are none."""
    if "entities" in file.fields:
        return file.fields["entities"]
    known = [key for key in (*LISTS, file.list_key) if key in record]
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
    listed = (key for key in known if isinstance(record[key], list) and all(map(_is_entity, record[key][:1])))
    unknown = (key for key in record if has_spans(record[key]) and _is_labelled(record[key]) and key not in WORDS)
    return next(chain(listed, unknown), None)


def _is_entity(item: Any) -> bool:
    return isinstance(item, dict | list)


def _is_labelled(items: Any) -> bool:
    """Under an unknown key, three numbers are not enough."""
    first = _as_list(items)[0]
    return isinstance(first, dict) or isinstance(first[2], str)


def read(record: dict[str, Any], file: Conventions) -> Record:
    key = find_list(record, file)
    listed = file.fields.get("words") or words_key(record)
    # Beside a text, most lists count characters.
    counts_words = listed == "tokenized_text" or key in ("entity_mentions", "ner") or "words" in file.fields
    if listed and (counts_words or not isinstance(record.get(file.text_key or "text"), str)):
        return _in_words(record, listed, key, file)

    text_key = file.text_key_of(record)
    _refuse_other_case(record, key, file)
    items = _items(record, key, file)
    text, extras = record[text_key], without(record, text_key, *_containers(record, key))
    if (values := _values(items, file)) is not None:
        file.context.took(labels=f"the values in {file.describe(str(key))}")
        return Record(text, [], extras, values=values)
    is_doccano = "Comments" in record or _is_doccano(key, items)
    arrows = []
    if has_item_with(extras, "relations", "from_id", "to_id"):  # doccano
        arrows = [Arrow(r["from_id"], r["to_id"], r[first_key(r, "type", "label")]) for r in extras.pop("relations")]
    if key and items:
        file.context.took(labels=f"the offsets in {file.describe(key)}")
    spans, inclusive = _spans(items, file, is_own=text_key == "text" and key in _OWN_LISTS)
    rejection = _rejection(record, key, items)
    return Record(
        text, spans, _with_labels(extras), inclusive, rejection=rejection, is_doccano=is_doccano, arrows=arrows
    )


def _in_words(record: dict[str, Any], listed: str, key: str | None, file: Conventions) -> Record:
    words, items = record[listed], _items(record, key, file)
    extras = without(record, listed, "text", *_containers(record, key))
    if key is None and file.context.annotated:
        raise BadRecord(f"has words, but no known list of tags or entities among its keys {list(record)!r:.200}")
    arrows = []
    if listed == "sentences":  # DyGIE's offsets run through all sentences.
        words, items = [*chain.from_iterable(words)], [*chain.from_iterable(items)]
        arrows = [Arrow(row[:2], row[2:4], row[4]) for row in chain.from_iterable(extras.pop("relations", None) or [])]
        if events := sum(map(len, extras.pop("events", None) or [])):
            file.context.notes[NOT_SPANS] += events
    file.context.took(text=f"the words in {file.describe(listed)}")
    text, bounds = lay_out(words, None if listed == "text" else record.get("text"), file.context.notes)
    if (values := _values(items, file)) is not None:
        return Record(text, [], extras, values=values)
    file.context.took(labels=f"the word numbers in {file.describe(str(key))}")
    spans, inclusive = _spans(items, file, is_own=False)
    is_gliner = key == "ner" and any(isinstance(item, list) for item in items)
    return Record(text, spans, _with_labels(extras), inclusive or is_gliner, bounds, arrows=arrows)


def _with_labels(extras: dict[str, Any]) -> dict[str, Any]:
    """SpERT's relations are ours, but for the name of their label."""
    if not has_item_with(extras, "relations", "head", "tail", "type") or "label" in extras["relations"][0]:
        return extras
    return extras | {"relations": [without(each, "type") | {"label": each["type"]} for each in extras["relations"]]}


def _items(record: dict[str, Any], key: str | None, file: Conventions) -> Any:
    if key is None:
        file.context.notes[NO_ANNOTATION] += 1
        return []
    if "entities" in file.fields and key.partition(".")[0] not in {*file.keys, *record} and key not in record:
        raise KeyError(key)
    items = _as_list(value_at(record, key) or [])
    if not isinstance(items, list | dict):
        raise TypeError(f'"{key}" is not a list')
    return items


def _as_list(items: Any) -> Any:
    """Data sets may hold a list of entities as lists of their starts, ends and labels."""
    if not isinstance(items, dict) or not all(isinstance(column, list) for column in items.values()):
        return items
    if len(set(map(len, items.values()))) != 1 or not (_offsets(items) or {"text", "label"} <= items.keys()):
        return items
    return [dict(zip(items, each, strict=True)) for each in zip(*items.values(), strict=True)]


def _containers(record: dict[str, Any], key: str | None) -> list[str]:
    return [] if key is None else [key if key in record else key.partition(".")[0]]


def _refuse_other_case(record: dict[str, Any], key: str | None, file: Conventions) -> None:
    misspelt = [name for name in record if str(name).lower() in _OWN_LISTS and name not in _OWN_LISTS]
    if (
        misspelt
        and not file.names
        and "text" in record
        and not has_spans(record.get(key or ""))
        and key in (None, *misspelt)
    ):
        raise BadRecord(f'has the key "{misspelt[0]}", which must be in lower case')


def _is_doccano(key: str | None, items: list[Any]) -> bool:
    first = items[0] if items else []
    return "start_offset" in first if isinstance(first, dict) else key in ("label", "labels")


def _rejection(record: dict[str, Any], key: str | None, items: list[Any]) -> str | None:
    """LightTag says who has seen a text. Dataturks and SageMaker give no list for one that was not labelled."""
    is_failed = key is None and (
        record.get("annotation", "") is None or any(str(name).endswith("-metadata") for name in record)
    )
    return "unannotated tasks were left out" if is_failed or (record.get("seen_by") == [] and not items) else None


def _offsets(item: Mapping[str, Any]) -> Offsets | None:
    for names in _OFFSETS:
        if names.end is None and isinstance(item.get(names.start), list):
            return names
        # Vertex AI leaves out a start of 0.
        if item.get(names.end or "") is not None and (item.get(names.start) is not None or "displayName" in item):
            return names
    return None


def _values(items: Any, file: Conventions) -> Values | None:
    """The entities' texts by type, if they have no offsets."""
    if isinstance(items, dict):
        return values_by_type("", items)
    texts: dict[str, list[Any]] = {}
    for item in items:
        match item:
            case [str(value), str(label)]:
                pass
            case dict() if "start" not in file.fields and not any(map(_is_place, item.values(), item)):
                label_key = file.fields.get("label") or first_key(item, *_LABELS, "attribute")
                quote_key = file.fields.get("quote") or first_key(without(item, label_key), *_VALUES)
                value, label = item[quote_key], item[label_key]
            case _:
                return None
        texts.setdefault(label, []).append(value)
    return values_by_type("", texts) if texts else None


def _is_place(value: Any, key: str) -> bool:
    """Offsets under unknown names are not to be ignored."""
    return (
        isinstance(value, list)
        or (type(value) is int and key not in ("id", *_LABELS, *_VALUES))
        or (value is not None and any(key in names[:2] for names in _OFFSETS if names.end))
    )


def _spans(items: list[Any], file: Conventions, is_own: bool) -> tuple[list[Mention], bool]:
    """The entities, and whether their ends are inclusive."""
    spans, inclusive, fields = [], False, file.fields
    for item in items:
        if not isinstance(item, dict):
            start, end, label, *_ = item  # Some tools add a colour or the entity's text.
            spans.append(Mention(start, end, label, key=[start, end]))
            continue
        if item.get("correct") is False:
            file.context.notes["rejected spans were left out"] += 1
            continue
        names = _offsets(item) or _OWN
        if not fields.keys().isdisjoint({"start", "end", "length"}):
            end_key = fields.get("length") or fields.get("end")
            names = Offsets(fields.get("start", "start"), end_key, is_length="length" in fields)
        inclusive |= names.inclusive
        label_key = fields.get("label") or first_key(item, *_LABELS)
        if names.start == "points":
            labels = item[label_key] if isinstance(item[label_key], list) else [item[label_key]]
            spans += [Mention(p["start"], p["end"], label, p.get("text")) for p in item["points"] for label in labels]
            continue
        keeps_keys = is_own and names == _OWN and label_key in _OWN_LABELS
        quotes = _QUOTES[:2] if names == _OWN else _QUOTES
        quote = item.get(fields.get("quote") or first_key(without(item, label_key), *quotes))
        extras = without(item, "start", "end", label_key) if keeps_keys else {}
        spans.append(Mention(*_bounds(item, names), _field(item, label_key), quote, extras, item.get("id")))
    return spans, inclusive


def _bounds(item: dict[str, Any], names: Offsets) -> tuple[Any, Any]:
    if names.end is None and isinstance(_field(item, names.start), list):
        start, end = _field(item, names.start)
    else:
        start = item.get(names.start, 0) if "displayName" in item else _field(item, names.start)
        end = _field(item, names.end or "end")
    if names != _OWN:  # Google's JSON has 64-bit numbers as strings.
        start, end = (int(value) if isinstance(value, str) else value for value in (start, end))
    return start, start + end if names.is_length else end


def _field(item: dict[str, Any], key: str) -> Any:
    value = value_at(item, key)
    return item[key] if value is None else value
