"""A text's entities as a list, as segments of the text, or as a tree."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..text.settings import FLAT_OVERLAPS
from ..text.spans import Scored, outer_first
from .answer import Answer
from .relations import Related, numbered

SHAPES = ("entities", "segments", "tree")

Entity = dict[str, Any]
Describe = Callable[[str, int, int, str | None, float | None], Entity]


def stock_entity(text: str, start: int, end: int, label: str | None, score: float | None) -> Entity:
    """With the keys of Transformers' token-classification pipeline."""
    return {"entity_group": label, "score": score, "word": text[start:end], "start": start, "end": end}


def overlap_for(shape: str, overlap: str) -> str:
    """The overlap that a shape can hold, if it cannot hold the one that was asked for."""
    if shape == "segments" and overlap not in FLAT_OVERLAPS:
        return "flat"
    return "nested" if (shape, overlap) == ("tree", "all") else overlap


def in_shape(shape: str, text: str, spans: Scored, describe: Describe = stock_entity) -> list[Entity]:
    """They come in order of start, the longer first."""
    ordered = sorted(spans, key=outer_first)
    entities = [describe(text, *span, spans[span]) for span in ordered]
    if isinstance(spans, Answer):
        for span, entity in zip(ordered, entities, strict=True):
            entity |= spans.entity_keys.get(span, {})
    if isinstance(spans, Related) and describe is stock_entity:  # A document has a list of its own for relations.
        for index, entity in enumerate(entities):
            entity |= {"index": index, "relations": []}
        for relation in numbered(spans):
            entities[relation["head"]]["relations"].append(relation)
    if shape == "segments":
        return _as_segments(text, entities, describe)
    return _as_tree(entities) if shape == "tree" else entities


def text_keys(text: str, spans: Scored, describe: Describe = stock_entity) -> dict[str, Any]:
    """What an answer says about the text as a whole."""
    if not isinstance(spans, Answer):
        return {}
    if spans.alternatives is None:
        return spans.text_keys
    readings = [
        {"probability": probability, "entities": in_shape("entities", text, reading, describe)}
        for probability, reading in spans.alternatives
    ]
    return spans.text_keys | {"alternatives": readings}


class Form(NamedTuple):
    """How the pipeline and the server give a text's answer. Hugging Face's clients expect a plain list."""

    shape: str = "entities"
    details: bool = False

    def of(self, text: str, spans: Scored) -> Any:
        entities = in_shape(self.shape, text, spans)
        return {"entities": entities, **text_keys(text, spans)} if self.details else entities


def _as_segments(text: str, entities: list[Entity], describe: Describe) -> list[Entity]:
    """Fill the gaps between flat entities with unlabelled pieces."""
    segments, position = [], 0
    for entity in [*entities, None]:
        start = entity["start"] if entity else len(text)
        if position < start:
            segments.append(describe(text, position, start, None, None))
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
