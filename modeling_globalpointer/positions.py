"""Positions inside the span head."""

import torch
from torch import Tensor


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
