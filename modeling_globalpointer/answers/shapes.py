"""A text's entities as a list, as segments of the text, as a tree, or as a tag for each word."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..text.settings import FLAT_OVERLAPS
from .answer import ID_KEYS, Answer
from .relations import numbered

SHAPES = ("entities", "segments", "tree")

Entity = dict[str, Any]
ScoredSpans = Iterable[tuple[tuple[int, int, str | None], float | None]]
Describe = Callable[[str, ScoredSpans], list[Entity]]


def stock_entities(text: str, spans: ScoredSpans) -> list[Entity]:
    """With the keys of Transformers' token-classification pipeline."""
    return [
        {"entity_group": label, "score": score, "word": text[start:end], "start": start, "end": end}
        for (start, end, label), score in spans
    ]


def overlap_for(shape: str, overlap: str) -> str:
    """The overlap that a shape can hold, if it cannot hold the one that was asked for."""
    if shape in ("segments", "tags") and overlap not in FLAT_OVERLAPS:
        return "flat"
    return "nested" if (shape, overlap) == ("tree", "all") else overlap


def in_shape(shape: str, answer: Answer, describe: Describe = stock_entities) -> list[Entity]:
    """They come in order of start, the longer first."""
    entities = describe(answer.pair.text, answer.spans.items())
    for name, values in answer.entity_keys.items() if answer.entity_keys else ():
        for entity, value in zip(entities, values, strict=True):
            if value is not None or name in ID_KEYS:
                entity[name] = value
    if answer.relations is not None and describe is stock_entities:  # A document has a list of its own for relations.
        for index, entity in enumerate(entities):
            entity |= {"index": index, "relations": []}
        for relation in numbered(answer.spans, answer.relations):
            entities[relation["head"]]["relations"].append(relation)
    if shape == "segments":
        return _as_segments(answer.pair.text, entities, describe)
    return _as_tree(entities) if shape == "tree" else entities


def text_keys(answer: Answer, describe: Describe = stock_entities) -> dict[str, Any]:
    """What an answer says about the text as a whole."""
    keys: dict[str, Any] = {} if answer.confidence is None else {"confidence": answer.confidence}
    if answer.alternatives is not None:
        keys["alternatives"] = [
            {"probability": probability, "entities": in_shape("entities", reading, describe)}
            for probability, reading in answer.alternatives
        ]
    return keys


def as_tags(answer: Answer) -> list[str]:
    """An IOB2 tag for each word that was given. No entities may overlap."""
    starts, ends = ([word[side] for word in answer.pair.words] for side in (0, 1))
    tags = ["O"] * len(starts)
    for start, end, label in answer.spans:
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
    return tags


class Form(NamedTuple):
    """How the pipeline and the server give a text's answer. Hugging Face's clients expect a plain list."""

    shape: str = "entities"
    details: bool = False

    def of(self, answer: Answer) -> Any:
        entities = as_tags(answer) if self.shape == "tags" else in_shape(self.shape, answer)
        return {"entities": entities, **text_keys(answer)} if self.details else entities


def _as_segments(text: str, entities: list[Entity], describe: Describe) -> list[Entity]:
    """Fill the gaps between flat entities with unlabelled pieces."""
    segments, position = [], 0
    for entity in [*entities, None]:
        start = entity["start"] if entity else len(text)
        if position < start:
            segments += describe(text, [((position, start, None), None)])
        if entity:
            segments.append(entity)
            position = entity["end"]
    return segments


def _as_tree(entities: list[Entity]) -> list[Entity]:
    """The outermost entities, each with its `children`. None may cross."""
    roots: list[Entity] = []
    path: list[Entity] = []
    for entity in entities:
        while path and path[-1]["end"] < entity["end"]:
            path.pop()
        node: Entity = entity | {"children": []}
        (path[-1]["children"] if path else roots).append(node)
        path.append(node)
    return roots
