"""Positions inside the span head."""

import torch
from torch import Tensor, nn


def rotate(vectors: Tensor, first: int = 0) -> Tensor:
    """RoPE on ...×n×d: at position p, counted from `first`, turn entries (2m, 2m+1) by the angle p · 10000^(−2m/d)."""
    cos, sin = waves(vectors, first)
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return _rotate_reals(vectors, cos, sin)
    pairs = torch.view_as_complex(vectors.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.complex(cos, sin)).flatten(-2)


def waves(vectors: Tensor, first: int = 0) -> tuple[Tensor, Tensor]:
    """The n×d/2 cosines and sines of RoPE's angles."""
    length, size = vectors.shape[-2:]
    # Not a buffer: that would be cast with the model, and half precision cannot tell far positions apart.
    frequencies = 10000.0 ** (-torch.arange(0, size, 2, device=vectors.device, dtype=torch.float32) / size)
    angles = torch.arange(first, first + length, device=vectors.device, dtype=torch.float32)[:, None] * frequencies
    return angles.cos(), angles.sin()


def _rotate_reals(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The same for compilers and ONNX, which lack complex numbers and are slow to take every other entry."""
    zero = torch.zeros_like(sin)
    own, from_next, from_previous = (
        torch.stack(pair, -1).flatten(-2) for pair in ((cos, cos), (-sin, zero), (zero, sin))
    )
    return vectors * own + vectors.roll(-1, -1) * from_next + vectors.roll(1, -1) * from_previous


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
        sinusoids = rotate((torch.arange(size, device=key.device) % 2 == 0).float().expand(length, size))
        return (
            torch.cat([query + self.content_bias, rotate(by_distance, first_query)], dim=-1),
            torch.cat([key, sinusoids.expand_as(key)], dim=-1),
        )
