"""What prediction must know of the training data. Each is a maximum over all batches, and stays on the device."""

import torch
from torch import Tensor

from .objective import Gold
from .scores import Candidates


def longest_span(candidates: Candidates) -> Tensor:
    """In tokens. Distances that training never saw were never pushed down, so prediction must stay within these."""
    after_first_start = candidates.start_mask.cumsum(1) > 0
    before_last_end = candidates.end_mask.flip(1).cumsum(1).flip(1) > 0
    return (after_first_start & before_last_end).sum(1).max().clamp_max(candidates.max_length)


def label_shape(gold: Gold) -> Tensor:
    """2 if any labels overlap, 1 if they are flat, and 0 if they do not tell, as a list's marks or one type's."""
    targets, (batch_size, length) = gold.spans, gold.linkable.shape
    entities_on_token = targets.by_token((targets.weights >= 0.5).sum(1, keepdim=True), length)
    is_telling = gold.linkable.new_ones(batch_size) if gold.incomplete is None else ~gold.incomplete.bool()
    if gold.annotated_types is not None:
        is_telling = is_telling & (gold.annotated_types.sum(1) >= min(2, targets.weights.shape[1]))
    return torch.maximum(2 * (entities_on_token > 1).any(), is_telling.any().long())


def highest_of_all_processes(values: Tensor) -> Tensor:
    """It cannot wait until a model is saved: only the first process saves, and its buffers overwrite the others'."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.all_reduce(values, torch.distributed.ReduceOp.MAX)
    return values
