"""Adversarial training on the word embeddings: the fast gradient method of Miyato et al. (2017)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


def with_adversary(run: Callable[[], Any], embeddings: nn.Module, size: float) -> Any:
    """`run()`, with its `loss` averaged with the loss on embeddings that were moved to make it worst.

    Each text's move is `size` times as long as an average embedding in the batch.
    It all happens within one `forward`, so accumulation, loss scaling and several processes work unchanged.
    """
    seen: list[Tensor] = []
    with embeddings.register_forward_hook(lambda _, __, vectors: _watch(vectors, seen)):
        output = run()
    [vectors] = seen
    [gradient] = torch.autograd.grad(output.loss, vectors, retain_graph=True)
    direction = normalize(gradient.float().flatten(1)).view_as(gradient)
    move = (size * vectors.detach().norm(dim=-1).mean() * direction).to(vectors.dtype)
    with embeddings.register_forward_hook(lambda _, __, vectors: vectors + move):
        output.loss = (output.loss + run().loss) / 2
    return output


def _watch(vectors: Tensor, seen: list[Tensor]) -> Tensor:
    seen.append(vectors.clone().requires_grad_())  # Also where the embeddings are frozen.
    return seen[-1].clone()  # Some encoders add positions in place.
