"""The one shape in which a text and its annotations travel. It is a plain dict, which may hold the user's keys too."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any, NotRequired, TypedDict

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.relations import Relation, is_relation, numbered, relations_of
from modeling_globalpointer.answers.shapes import Entity, ScoredSpans, in_shape, text_keys
from modeling_globalpointer.text.pairs import loose_name, market_of
from modeling_globalpointer.text.spans import Span, spans_of

from .errors import InputError

_BLOCK_DOCUMENTS, _BLOCK_CHARACTERS = 2048, 500_000
# These describe a document's entities, so they cannot outlive them.
_ABOUT_ENTITIES = ("relations", "annotated_labels", "incomplete", "labelled_by", "segments", "tree")
_MACHINES = ("terms", "model", "llm")  # Any other `labelled_by` is a name of the user's own.
_YES = ("true", "yes", "y", "1", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина")
_NO = ("false", "no", "n", "0", "", "falsch", "faux", "falso", "onwaar", "ложь")


class Document(TypedDict):
    text: str
    entities: list[Entity]  # Each has `start`, an exclusive `end` and `label`.
    relations: NotRequired[Any]  # Their `head` and `tail` index `entities`.
    context: NotRequired[Any]  # What a model with a context reads beside the text, unless its own key holds that.
    word_bounds: NotRequired[list[list[int]] | None]  # The start and the end of each word, if it came as words.
    annotated_labels: NotRequired[list[str] | None]  # The only types that were labelled.
    incomplete: NotRequired[bool]  # Its entities are right, but it may have more.
    labelled_by: NotRequired[str]  # "terms", "llm" or "model", where no person made the labels.


class BadRecord(ValueError):
    """Why a record makes no document. Whoever knows its place adds that."""


def make_document(text: str, entities: list[Entity], others: Mapping[str, Any]) -> Document:
    """A checked document, with its entities in order of start, the longer first."""
    annotated = others.get("annotated_labels")
    if annotated is not None:
        if not isinstance(annotated, list) or not all(isinstance(label, str) for label in annotated):
            raise BadRecord(f'has "annotated_labels" that are not a list of names: {annotated!r:.60}')
        if unlisted := [entity["label"] for entity in entities if entity["label"] not in annotated]:
            raise BadRecord(f'has an entity of the type {unlisted[0]!r}, which its "annotated_labels" lack')
    document = {"text": text, "entities": entities}
    if "incomplete" in others:
        others = {**others, "incomplete": _as_flag(others["incomplete"])}
    return _sorted(document | {key: value for key, value in others.items() if key not in document})


def _as_flag(cell: Any) -> bool:
    """A table may hold it as text, which Excel writes in its own language."""
    word = "" if cell is None or cell != cell else str(cell).strip().lower().removesuffix(".0")
    if word not in (*_YES, *_NO):
        raise BadRecord(f'has {cell!r:.60} under "incomplete", which is neither true nor false')
    return word in _YES


def _sorted(document: Any) -> Document:
    entities = document["entities"]
    order = sorted(range(len(entities)), key=lambda index: (entities[index]["start"], -entities[index]["end"]))
    try:
        return _rearranged(document, order)
    except (KeyError, TypeError):
        return document  # Relations of another shape stay right if nothing moves.


def _rearranged(document: Any, order: list[int]) -> Document:
    """With the entities that have these numbers, and the relations between them."""
    entities, relations = document["entities"], document.get("relations")
    changed = {"entities": [entities[index] for index in order]}
    if relations:
        places = dict.fromkeys(range(len(entities))) | {old: new for new, old in enumerate(order)}
        moved = [each | {"head": places[each["head"]], "tail": places[each["tail"]]} for each in relations]
        changed["relations"] = [each for each in moved if None not in (each["head"], each["tail"])]
    return document | changed


def gold_spans(document: Document) -> list[Span]:
    return spans_of(document["text"], document["entities"])


def has_relations(document: Mapping[str, Any]) -> bool:
    """Whether it has a list of relations in our shape. One of another shape is the user's own, and is passed on."""
    relations = document.get("relations")
    return isinstance(relations, list) and all(is_relation(each, len(document["entities"])) for each in relations)


def gold_relations(place: str, document: Document) -> dict[Relation, Any] | None:
    """With any scores. `None` if it lacks the key, and so was not labelled for them."""
    listed = document.get("relations")
    if listed is None:
        return None
    try:
        return relations_of(document["text"], document["entities"], listed)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from None


def is_by_person(document: Document) -> bool:
    return document.get("labelled_by") not in _MACHINES


def is_trusted(document: Document) -> bool:
    return is_by_person(document) and not document.get("incomplete")


def is_annotated(document: Document, label: str) -> bool:
    annotated = document.get("annotated_labels")
    return annotated is None or label in annotated


def with_predictions(document: Document, answer: Answer, shape: str = "entities") -> Document:
    """The document with these entities in place of its own. Another shape than "entities" is added under its name."""
    predicted: Any = {key: value for key, value in document.items() if key not in _ABOUT_ENTITIES}
    predicted["entities"] = in_shape("entities", answer, _entities)
    if shape != "entities":
        predicted[shape] = in_shape(shape, answer, _entities)
    if answer.relations is not None:
        predicted["relations"] = numbered(answer.spans, answer.relations)
    return with_keys(predicted, keys) if (keys := text_keys(answer, _entities)) else predicted


def without_labels(document: Document) -> Document:
    return with_predictions(document, Answer.of(document["text"], {}))


def displaced_key(key: str) -> str:
    return f"{key}_input"


def with_keys(document: Document, keys: Mapping[str, Any]) -> Document:
    """With more keys. What the input held under such a name is kept under another."""
    own: Any = document
    displaced = {displaced_key(key): own[key] for key in keys if key in own and displaced_key(key) not in own}
    return own | displaced | dict(keys)


def _entities(text: str, spans: ScoredSpans) -> list[Entity]:
    return [
        {"start": start, "end": end, "label": label, "score": score, "text": text[start:end]}
        for (start, end, label), score in spans
    ]


def with_types(document: Document, labels: Container[str]) -> Document:
    """With only the entities of these types, and the relations between them."""
    kept = [number for number, entity in enumerate(document["entities"]) if entity["label"] in labels]
    return _rearranged(document if has_relations(document) else document | {"relations": None}, kept)


def blocks(documents: Iterable[Document], scale: int = 1) -> Iterator[list[Document]]:
    """Lists of documents that are small enough to hold in memory."""
    block, characters = [], 0
    for document in documents:
        block.append(document)
        characters += len(document["text"])
        if len(block) >= scale * _BLOCK_DOCUMENTS or characters >= scale * _BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


class MarketNames:
    """Gives each document's market under one name, so that "DE" is "de": the `known` one, or else the first met."""

    def __init__(self, key: str | None, known: Collection[str] = ()) -> None:
        self._key, self._names = key, {loose_name(name): name for name in known} | {name: name for name in known}

    def __call__(self, document: Document) -> str:
        name = market_of(document, self._key)
        return self._names.get(name) or self._names.setdefault(loose_name(name), name)
