"""Entities as segments of their text, or as a tree. They come in order of start, the longer first."""

from typing import Any

SHAPES = ("entities", "segments", "tree")

Entity = dict[str, Any]


def overlap_for(shape: str, overlap: str) -> str:
    """The overlap that a shape can hold, if it cannot hold the one that was asked for."""
    if shape not in SHAPES:
        raise ValueError(f"shape must be one of {', '.join(SHAPES)}, not {shape!r}.")
    return "flat" if shape == "segments" else "nested" if (shape, overlap) == ("tree", "all") else overlap


def as_segments(text: str, entities: list[Entity]) -> list[Entity]:
    """Fill the gaps between flat entities with unlabelled pieces."""
    segments, position = [], 0
    for entity in [*entities, None]:
        start = entity["start"] if entity else len(text)
        if position < start:
            gap = {"entity_group": None, "score": None, "word": text[position:start], "start": position, "end": start}
            segments.append(gap)
        if entity:
            segments.append(entity)
            position = entity["end"]
    return segments


def as_tree(entities: list[Entity]) -> list[Entity]:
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
