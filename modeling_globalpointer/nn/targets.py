"""Gold spans in one form, whether they came as a grid or as rows."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..text.spans import PADDING
from .kernels import is_free_to_read, require
from .scores import Candidates, Cells

NOT_A_CANDIDATE = (
    "A target is not a candidate span: its type is unknown, or it lies on padding, on a masked token, "
    "below the diagonal or beyond max_span_length."
)


class Targets(NamedTuple):
    cells: Cells
    weights: Tensor  # B×T×m, from 0 to 1
    is_grid: bool = False  # Whether `cells` are all n² of the grid, and not only those with a target.

    def are_inner(self, length: int) -> Tensor:
        """B×m, true for an entity that lies within a longer one. A soft target below a half is no entity."""
        start, end, used = self.cells
        is_entity = used & (self.weights.amax(1) >= 0.5)
        furthest = end.new_full((len(end), length), -1)  # Of the entities that start at each token.
        furthest.scatter_reduce_(1, start, end.where(is_entity, -1), "amax")
        furthest_before = pad(furthest.cummax(1).values, (1, 0), value=-1)
        return is_entity & ((furthest.gather(1, start) > end) | (furthest_before.gather(1, start) >= end))

    def by_token(self, values: Tensor, length: int) -> Tensor:
        """From B×T×m values of the cells, each token's sum over the cells that hold it, as B×T×n."""
        start, end = (edge[:, None].expand_as(values) for edge in self.cells[:2])
        steps = values.new_zeros(*values.shape[:2], length + 1).scatter_add(2, start, values)
        return steps.scatter_add(2, end + 1, -values).cumsum(-1)[..., :-1]


def read_targets(targets: Tensor, num_types: int, candidates: Candidates) -> Targets:
    """From a B×T×n×n grid, or B×m×3 rows of (type, first token, last token), or B×m×4 with a soft target."""
    if targets.dim() == 4:
        return _of_grid(targets, candidates)
    check_rows(targets, num_types, candidates)
    return _of_rows(targets, num_types, candidates.start_mask.shape[1])


def check_rows(rows: Tensor, num_types: int, candidates: Candidates) -> None:
    kind, spans = rows[..., 0], rows[..., 1:3].long()
    inside = spans.clamp(0, candidates.start_mask.shape[1] - 1)
    text = torch.arange(len(rows), device=rows.device)[:, None]
    is_valid = candidates.contain(text, *inside.unbind(-1)) & (inside == spans).all(-1)
    require((is_valid & (kind >= 0) & (kind < num_types) | (kind == PADDING)).all(), NOT_A_CANDIDATE)


def _of_grid(grid: Tensor, candidates: Candidates) -> Targets:
    batch_size, num_types, length, _ = grid.shape
    is_gold, weights = grid.any(1).flatten(1).bool(), grid.flatten(2)
    if is_few := is_free_to_read(grid):
        used, places = is_gold.byte().topk(max(1, int(is_gold.sum(1).max())))
        weights = weights.gather(2, places[:, None].expand(batch_size, num_types, -1))
    else:
        used, places = is_gold, torch.arange(length**2, device=grid.device).expand(batch_size, -1)
    cells, text = Cells(places // length, places % length, used.bool()), torch.arange(batch_size, device=grid.device)
    require((candidates.contain(text[:, None], cells.start, cells.end) | ~cells.used).all(), NOT_A_CANDIDATE)
    return Targets(cells, weights.float(), is_grid=not is_few)


def _of_rows(rows: Tensor, num_types: int, length: int) -> Targets:
    rows = pad(rows, (0, 0, 0, 1), value=PADDING)  # So that there is at least one.
    is_row = rows[..., 0] != PADDING
    soft = rows[..., 3:].prod(-1)  # The product of nothing is 1.
    kind, start, end = rows[..., :3].long().clamp_min(0).unbind(-1)
    cells, slots = _distinct(Cells(start, end, is_row), length)
    if rows.shape[1] > length and is_free_to_read(rows):  # Spans with many types each need far fewer cells than rows.
        cells = Cells(*(part[:, : int(slots.max()) + 1] for part in cells))
    weights = torch.zeros(len(rows), num_types, cells.used.shape[1], device=rows.device)
    weights[torch.arange(len(rows), device=rows.device)[:, None], kind, slots] = (is_row * soft).float()
    return Targets(cells, weights)


def _distinct(spans: Cells, length: int) -> tuple[Cells, Tensor]:
    """Each text's spans once, and for each of `spans` its place among them."""
    unused = length**2
    places, order = (spans.start * length + spans.end).masked_fill(~spans.used, unused).sort()
    rank = pad(places.diff() > 0, (1, 0)).cumsum(1)
    distinct = torch.full_like(places, unused).scatter_(1, rank, places)
    return Cells(distinct // length % length, distinct % length, distinct < unused), rank.scatter(1, order, rank)
