"""Relations between entities, as GPLinker has them: a link between two starts, and another between two ends.

The full square of pairs of tokens is two triangles of the kind that the loss and the decoders already walk. So each of
the R labels has four pointers, numbered 4 × label + 2 × edge, plus 1 for the triangle in which the tail comes first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.spans import Scored, Span, outer_first, sigmoid, spans_of
from ..text.windows import Window

START, END = 0, 1
POINTERS_PER_LABEL = 4
FAINTEST_LINK = -6.0  # The logit below which a link is not decoded, however strong its partner may be.

RelationTypes = Mapping[str, Sequence[Sequence[str]]]  # For each label, the pairs of a head's and a tail's type.


class Relation(NamedTuple):
    head: Span
    tail: Span
    label: str


class Link(NamedTuple):
    edge: int  # START or END
    head: int  # The characters at that edge of the head and of the tail.
    tail: int
    label: str


def is_relation(item: Any, entity_count: int) -> bool:
    ends = (item.get("head"), item.get("tail")) if isinstance(item, Mapping) else (None,)
    return all(type(end) is int and 0 <= end < entity_count for end in ends) and isinstance(item.get("label"), str)


def relations_of(text: str, entities: Sequence[Mapping[str, Any]], relations: Iterable[Any]) -> dict[Relation, Any]:
    """A document's relations: checked and distinct, each with its score if it has one."""
    distinct = {}
    for item in relations:
        if not is_relation(item, len(entities)):
            raise ValueError(
                f'{item!r:.80} is no relation. That has a "label", and a "head" and a "tail" that number two of its '
                f"document's {len(entities)} entities from 0."
            )
        [head], [tail] = (spans_of(text, [entities[item[end]]]) for end in ("head", "tail"))
        distinct[Relation(head, tail, item["label"])] = item.get("score")
    return distinct


def numbered(spans: Iterable[Span], relations: Mapping[Relation, float]) -> list[dict[str, Any]]:
    """The relations, with the numbers that their ends have among the entities in order of start."""
    numbers = {span: number for number, span in enumerate(sorted(spans, key=outer_first))}
    rows = sorted((numbers[head], numbers[tail], label, score) for (head, tail, label), score in relations.items())
    return [dict(zip(("head", "tail", "label", "score"), row, strict=True)) for row in rows]


def place_relations(window: Window, relations: Iterable[Relation]) -> Iterator[tuple[Relation, tuple[int, ...]]]:
    """Those that lie whole in this window, each with the head's first and last token and then the tail's."""
    first, last = ({edge: i for i, edge in enumerate(edges)} for edges in (window.all_starts, window.ends))
    for relation in relations:
        ends = relation.head, relation.tail
        if all(span.start in first and span.end in last for span in ends):
            yield relation, tuple(token for span in ends for token in (first[span.start], last[span.end]))


def links_of(rows: np.ndarray, logits: np.ndarray, labels: Sequence[str]) -> dict[Link, float]:
    """From rows of (2 × label + edge, head, tail)."""
    links = (Link(kind % 2, head, tail, labels[kind // 2]) for kind, head, tail in rows.tolist())
    return dict(zip(links, logits.tolist(), strict=True))


def relate(
    spans: Scored, windows: Iterable[Mapping[Link, float]], allowed: RelationTypes, threshold: float
) -> dict[Relation, float]:
    """Join the chosen entities by each window's links. A score is that of the mean logit, in the best window."""
    starting, found = defaultdict(list), dict[Relation, float]()
    for span in spans:
        starting[span.start].append(span)
    for links in windows:
        for link, logit in links.items():
            for head in starting.get(link.head, ()) if link.edge == START else ():
                for tail in starting.get(link.tail, ()):
                    partner = links.get(Link(END, head.end, tail.end, link.label))
                    if partner is not None and head != tail and [head.label, tail.label] in allowed[link.label]:
                        relation, score = Relation(head, tail, link.label), float(sigmoid((logit + partner) / 2))
                        if score > found.get(relation, threshold):
                            found[relation] = score
    return found
