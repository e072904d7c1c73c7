"""A second loss, for training alone: each token learns the types of the entities that hold it.

The ranking loss reaches only an entity's first and last token. With few labels, that is too little to learn from.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from .scores import Candidates
from .targets import read_targets

TOKEN_PRIOR_LOGIT = -3.0


@torch.compiler.disable  # The shapes of the targets depend on the data.
def token_losses(logits: Tensor, targets: Tensor, candidates: Candidates) -> Tensor:
    """From B×n×T logits, the B×T sums over the tokens that the window owns. `targets` is as for `tiled_loss`."""
    cells, weights = read_targets(targets, logits.shape[-1], candidates)
    token = torch.arange(logits.shape[1], device=logits.device)
    holds = cells.used[..., None] & (cells.start[..., None] <= token) & (token <= cells.end[..., None])  # B×m×n
    with torch.autocast(logits.device.type, enabled=False):
        inside = (weights @ holds.float()).clamp_max(1)
    losses = binary_cross_entropy_with_logits(logits.float().mT + TOKEN_PRIOR_LOGIT, inside, reduction="none")
    return (losses * candidates.start_mask[:, None]).sum(-1)
