"""Looking ahead in a stream that can be read only once, without holding it in memory."""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from tempfile import TemporaryFile
from typing import TypeVar

T = TypeVar("T")

_SAMPLE_ITEMS, _SAMPLE_CHARACTERS = 1000, 1_000_000


def sampled(items: Iterable[T]) -> tuple[list[T], Iterator[T]]:
    """The first items, and all of them."""
    rest, sample, size = iter(items), [], 0
    for item in rest:
        sample.append(item)
        size += len(str(item))
        if len(sample) == _SAMPLE_ITEMS or size > _SAMPLE_CHARACTERS:
            break
    return sample, chain(sample, rest)


def spooled(items: Iterable[T], look: Callable[[T], object] = id) -> Iterator[T]:
    """Read all items now, show each to `look`, and return them again."""

    def replay() -> Iterator[T]:
        with TemporaryFile() as file:
            count = 0
            for item in items:
                look(item)
                pickle.dump(item, file)
                count += 1
            file.seek(0)
            yield None  # type: ignore[misc]
            yield from (pickle.load(file) for _ in range(count))

    again = replay()
    next(again)
    return again


def grouped(items: Iterable[T], key: Callable[[T], str | None]) -> Iterator[list[T]]:
    """The items of each key, in order of first appearance. One with no key stays alone."""
    with closing(sqlite3.connect("", check_same_thread=False)) as database:  # With no name, a temporary file.
        database.execute("CREATE TABLE items (key, item)")
        rows = ((key(item) or number, pickle.dumps(item)) for number, item in enumerate(items))
        database.executemany("INSERT INTO items VALUES (?, ?)", rows)
        query = "SELECT min(rowid) OVER (PARTITION BY key) AS first, item FROM items ORDER BY first, rowid"
        for _, group in groupby(database.execute(query), lambda row: row[0]):
            yield [pickle.loads(item) for _, item in group]
