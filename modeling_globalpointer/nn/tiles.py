"""A walk over the upper triangle of the score grid that holds one tile at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .scores import Candidates, Cells

# Added to a score to rule its span out. It is finite, so that a row with no candidate gives no NaN.
MASKED = -1e30

CPU_TILE_CELLS = 2**20  # 4 MB. Larger tiles leave the cache; smaller ones wait on Python.
CPU_TILE_ROWS = 64  # More rows waste work below the diagonal; fewer slow the matrix products.
ACCELERATOR_TILE_CELLS = 2**24  # 64 MB, to launch few kernels.
ACCELERATOR_TILE_ROWS = 512


class Tile(NamedTuple):
    """A block of the grid, over all types. Its first cell lies on the diagonal."""

    texts: slice
    starts: slice
    ends: slice

    @property
    def at_starts(self) -> tuple[slice, ...]:
        """Its part of a B×T×n tensor, or of one with more dimensions."""
        return self.texts, slice(None), self.starts

    @property
    def at_ends(self) -> tuple[slice, ...]:
        return self.texts, slice(None), self.ends


def tile_cells(device: torch.device) -> int:
    return CPU_TILE_CELLS if device.type == "cpu" else ACCELERATOR_TILE_CELLS


def plan_tiles(shape: Sequence[int], max_length: int, device: torch.device) -> list[Tile]:
    """Tiles that cover the band 0 ≤ j − i < `max_length` of a B×T×n×n grid, given B, T and n. The first is widest."""
    batch_size, num_types, length = shape
    cells = tile_cells(device)
    height = min(length, CPU_TILE_ROWS if device.type == "cpu" else ACCELERATOR_TILE_ROWS)
    width = min(length, height + max_length - 1)
    # Long rows may overrun the budget eightfold before the tile gets flatter, as flat products are slow.
    height = max(1, min(height, 8 * cells // (num_types * width)))
    tiles = []
    for start in range(0, length, height):
        starts, ends = (slice(start, min(length, start + extent)) for extent in (height, width))
        # Narrower tiles take more texts, as each tile has a fixed cost in Python.
        depth = max(1, cells // (num_types * height * (ends.stop - start)))
        tiles += [Tile(slice(text, text + depth), starts, ends) for text in range(0, batch_size, depth)]
    return tiles


def walk(
    query: Tensor, key: Tensor, candidates: Candidates, layers: int, hidden: Cells | None = None
) -> Iterator[tuple[Tile, Tensor]]:
    """Yield each tile with its query · key, which is `MASKED` or less outside the candidates and at `hidden` cells.

    The caller may overwrite the products. `layers` is how many grids deep it will make them, which sizes the tiles.
    """
    batch_size, _, length, _ = query.shape
    tiles = plan_tiles((batch_size, layers, length), candidates.max_length, query.device)
    rows, columns = (torch.arange(edges.stop, device=query.device) for edges in tiles[0][1:])
    distance = columns - rows[:, None]
    outside_band = MASKED * ((distance < 0) | (distance >= candidates.max_length))
    no_start, no_end = MASKED * ~candidates.start_mask[:, :, None], MASKED * ~candidates.end_mask[:, None]

    for tile in tiles:
        mask = no_start[tile.texts, tile.starts] + no_end[tile.texts, :, tile.ends]
        _, height, width = mask.shape
        mask += outside_band[:height, :width]
        if hidden is not None:
            # Cells of other tiles add 0 to the first. So no shape depends on the data, and the host never waits.
            row, column = hidden.start[tile.texts] - tile.starts.start, hidden.end[tile.texts] - tile.ends.start
            here = hidden.used[tile.texts] & (row >= 0) & (row < height)
            mask.flatten(1).scatter_add_(1, (row * width + column) * here, MASKED * here)
        yield tile, (query[tile.at_starts] @ key[tile.at_ends].mT).add_(mask[:, None])
