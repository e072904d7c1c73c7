"""Adversarial training on the word embeddings: the fast gradient method of Miyato et al. (2017)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# Trainer's own loss scaling does not reach this gradient, which would underflow in fp16. Only its direction counts.
_LOSS_SCALE = 2**8


def worst_move(loss: Tensor, embeddings: Tensor, size: float) -> Tensor:
    """The move that raises the loss most. For each text it is `size` times as long as an average embedding."""
    [gradient] = torch.autograd.grad(_LOSS_SCALE * loss, embeddings, retain_graph=True)
    direction = normalize(gradient.float().flatten(1)).view_as(gradient).nan_to_num(0)  # An overflow moves nothing.
    return (size * embeddings.detach().norm(dim=-1).mean() * direction).to(embeddings.dtype)
