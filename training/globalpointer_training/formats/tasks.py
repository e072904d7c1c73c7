"""Exports that have several records for one text: one for each annotator, or for each type."""

from collections.abc import Iterable, Iterator
from itertools import chain

from .records import Notes, Record
from .spooling import grouped

Item = tuple[str, Record]  # With its place.


def merge_tasks(items: Iterable[Item], notes: Notes) -> Iterator[Item]:
    """Records stream until one belongs to a task. Its others may stand anywhere, so the rest is then read first."""
    stream = iter(items)
    for item in stream:
        if item[1].task is None:
            yield item
        else:
            groups = grouped(chain([item], stream), lambda each: each[1].task and each[1].task.key)
            yield from (_merged(group, notes) for group in groups)


def _merged(group: list[Item], notes: Notes) -> Item:
    place, record = group[0]
    if len(group) == 1:
        return place, record
    if record.task and record.task.rank is None:
        spans = {repr(span[:3]): span for _, each in group for span in each.spans}
        return place, record._replace(spans=list(spans.values()))
    place, record = max(group, key=lambda item: (item[1].task and item[1].task.rank) or ())
    chosen = {repr(span[:3]) for span in record.spans}
    if others := sum(bool(each.spans) and {repr(span[:3]) for span in each.spans} != chosen for _, each in group):
        notes["differing annotations of a text were left out, for its newest or fullest"] += others
    return place, record
