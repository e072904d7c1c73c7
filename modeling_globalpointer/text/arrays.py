"""Tables of flat arrays. A table is a named tuple of equally long columns, as Arrow holds a list of records."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

Table = TypeVar("Table", bound=tuple[np.ndarray, ...])


def take(table: Table, rows: Any) -> Table:
    return type(table)(*[column[rows] for column in table])


def joined(tables: Sequence[Table]) -> Table:
    """There must be at least one."""
    return tables[0] if len(tables) == 1 else type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def sums_before(values: np.ndarray) -> np.ndarray:
    """The sum before each value, and last that of all."""
    sums = np.zeros(len(values) + 1, np.result_type(values, np.int64))
    np.cumsum(values, out=sums[1:])
    return sums


def ranges(firsts: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
    """Each `range(first, first + count)`, end to end."""
    before = sums_before(counts)
    return np.arange(before[-1]) + (firsts - before[:-1]).repeat(counts)


def begins_run(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return begins


def order_by(*columns: np.ndarray) -> np.ndarray:
    """The rows' order by the first column, then by the second, and so on. It is many times quicker than `lexsort`."""
    return _joint_keys(columns).argsort()


def longest_first(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A column for `order_by`."""
    lengths = ends - starts
    return lengths.max(initial=0) - lengths


def are_among(columns: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> np.ndarray:
    """Whether each row is also one of the others."""
    keys = _joint_keys([np.append(*both) for both in zip(columns, others, strict=True)])
    own, known = keys[: columns[0].size], np.sort(np.append(keys[columns[0].size :], -1))
    return (known[known.searchsorted(own, "right") - 1] == own).reshape(columns[0].shape)


def _joint_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])


def slices_of_size(sizes: np.ndarray, size: int) -> list[slice]:
    """Runs of items whose sizes add up to about `size`. One item may make a run larger."""
    firsts = np.flatnonzero(begins_run(sums_before(sizes)[:-1] // size)).tolist()
    return list(map(slice, firsts, [*firsts[1:], len(sizes)]))
