"""Positions inside the span head."""

import torch
from torch import Tensor


def rotate(vectors: Tensor) -> Tensor:
    """RoPE on ...×n×d: at position p, turn entries (2m, 2m+1) by the angle p · 10000^(−2m/d)."""
    length, size = vectors.shape[-2:]
    # Not a buffer: that would be cast with the model, and half precision cannot tell far positions apart.
    frequencies = 10000.0 ** (-torch.arange(0, size, 2, device=vectors.device, dtype=torch.float32) / size)
    angles = torch.arange(length, device=vectors.device, dtype=torch.float32)[:, None] * frequencies
    cos, sin = angles.cos(), angles.sin()
    pairs = vectors.unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # Compilers and ONNX lack complex numbers.
        even, odd = pairs.unbind(-1)
        return torch.stack([even * cos - odd * sin, odd * cos + even * sin], dim=-1).flatten(-2)
    return torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.complex(cos, sin)).flatten(-2)
