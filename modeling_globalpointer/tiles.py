"""A walk over the upper triangle of the score grid that holds one tile at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

# Added to a score to rule its span out. It is finite, so that a row with no candidate gives no NaN.
MASKED = -1e30

CPU_TILE_CELLS = 2**19  # 2 MB, to stay in cache.
CPU_TILE_ROWS = 64  # More rows waste work below the diagonal; fewer slow the matrix products.
ACCELERATOR_TILE_CELLS = 2**24  # 64 MB, to launch few kernels.
ACCELERATOR_TILE_ROWS = 512


class Tile(NamedTuple):
    """A block of the grid, over all types. Its first cell lies on the diagonal."""

    texts: slice
    starts: slice
    ends: slice


def tile_cells(device: torch.device) -> int:
    return CPU_TILE_CELLS if device.type == "cpu" else ACCELERATOR_TILE_CELLS


def walk(query: Tensor, key: Tensor, end_bias: Tensor, max_length: int) -> Iterator[tuple[Tile, Tensor]]:
    """Yield tiles that cover the band 0 ≤ j − i < `max_length`, each with its query · key + end_bias.

    Cells outside the band are `MASKED`. The caller may overwrite the scores.
    """
    batch_size, num_types, length = end_bias.shape
    cells = tile_cells(query.device)
    height = min(length, CPU_TILE_ROWS if query.device.type == "cpu" else ACCELERATOR_TILE_ROWS)
    width = min(length, height + max_length - 1)
    # Long rows may overrun the budget eightfold before the tile gets flatter, as flat products are slow.
    height = max(1, min(height, 8 * cells // (num_types * width)))
    depth = max(1, cells // (num_types * height * width))

    distance = torch.arange(width, device=query.device) - torch.arange(height, device=query.device)[:, None]
    outside_band = MASKED * ((distance < 0) | (distance >= max_length))
    end_bias = end_bias.contiguous()

    for first_text in range(0, batch_size, depth):
        texts = slice(first_text, first_text + depth)
        for first in range(0, length, height):
            rows = min(height, length - first)
            columns = min(rows + max_length - 1, length - first)
            tile = Tile(texts, slice(first, first + rows), slice(first, first + columns))
            scores = query[texts, :, tile.starts] @ key[texts, :, tile.ends].mT
            # The band cuts off only a triangle at each side of the tile.
            scores[..., :rows] += outside_band[:rows, :rows]
            if columns > max_length:
                scores[..., max_length:] += outside_band[:rows, max_length:columns]
            bias = end_bias[texts, :, None, tile.ends]
            yield tile, scores.add_(bias) if scores.shape[1] == num_types else scores + bias
