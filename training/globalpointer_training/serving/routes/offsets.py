"""An answer's offsets in the units that a client's strings count."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

from modeling_globalpointer.answers.shapes import Entity

CODE_POINTS = "characters"

# The length of a part of a text, in each of the other units.
_LENGTHS: dict[str, Callable[[str, int, int], int]] = {
    "utf-16": lambda text, start, end: len(text[start:end].encode("utf-16-le")) // 2,
    "bytes": lambda text, start, end: len(text[start:end].encode()),
    "crlf-once": lambda text, start, end: end - start - text.count("\r\n", max(start - 1, 0), end),
}


def recount(answer: Any, text: str, unit: str) -> Any:
    """Changes one text's answer in place, whatever its shape."""
    entities = {id(entity): entity for entity in _entities_in(answer)}.values()  # Readings may share one.
    edges = sorted({0, *(entity[key] for entity in entities for key in ("start", "end"))})
    lengths = (_LENGTHS[unit](text, start, end) for start, end in pairwise(edges))
    counted = dict(zip(edges, accumulate(lengths, initial=0), strict=True))
    for entity in entities:
        entity["start"], entity["end"] = counted[entity["start"]], counted[entity["end"]]
    return answer


def _entities_in(answer: Any) -> Iterator[Entity]:
    waiting = [answer]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part
        elif isinstance(part, dict):
            waiting += (part[key] for key in ("entities", "alternatives", "children") if key in part)
            if "start" in part:
                yield part
