"""The relative positions of Transformer-XL (Dai et al. 2019), as plain dot products."""

import torch
from torch import Tensor, nn

from .positions import rotate


class RelativePositions(nn.Module):
    """Gives queries and keys of twice the size, whose products are q·k + q·r + u·k + v·r.

    Here r = W_R · sinusoid(j − i), and sinusoid(p) holds the cosine and sine of each of RoPE's angles: it is
    (1, 0, 1, 0, ...) turned to position p. So a · sinusoid(j − i) = (a turned to i) · sinusoid(j), which needs no
    n×n×d tensor.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(size, size, bias=False)  # W_R
        self.content_bias = nn.Parameter(torch.zeros(size))  # u
        self.position_bias = nn.Parameter(torch.zeros(size))  # v

    def forward(self, query: Tensor, key: Tensor, first_query: int = 0) -> tuple[Tensor, Tensor]:
        """Both are ...×n×d in float32. Keys stand at positions from 0, and queries from `first_query`."""
        length, size = key.shape[-2:]
        by_distance = ((query + self.position_bias) @ self.projection.weight.float()).float()
        sinusoids = rotate(key.new_tensor([1, 0] * (size // 2)).expand(length, size))
        return (
            torch.cat([query + self.content_bias, rotate(by_distance, first_query)], dim=-1),
            torch.cat([key, sinusoids.expand_as(key)], dim=-1),
        )
