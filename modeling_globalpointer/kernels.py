"""Where torch's own choice of kernel is slow on batches that are sorted by length, or on one short text."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

FEW_TOKENS = 32


@contextmanager
def attention_for_any_shape() -> Iterator[None]:
    """Without cuDNN's, which torch prefers in half precision on recent GPUs. It takes up to 2 s to plan a new shape."""
    kernels = torch.backends.cuda
    is_ours_to_change = kernels.cudnn_sdp_enabled() and kernels.math_sdp_enabled()  # Or the caller has chosen.
    if is_ours_to_change:
        kernels.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        if is_ours_to_change:
            kernels.enable_cudnn_sdp(True)


@contextmanager
def products_for_few_tokens(model: nn.Module) -> Iterator[None]:
    """On a CPU, BLAS shares a product of `FEW_TOKENS` rows badly. So each thread gets a block of a layer's weights."""
    layers: list[Any] = [layer for layer in model.modules() if _is_plain_linear(layer)]
    for layer in layers:
        vars(layer)["forward"] = partial(_in_blocks, layer)
    try:
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _is_plain_linear(layer: nn.Module) -> bool:
    """Quantizers, adapters and hooks may make a layer do more than multiply."""
    if type(layer) is not nn.Linear or "forward" in vars(layer):
        return False
    return type(layer.weight) is nn.Parameter and layer.weight.dtype == torch.float32


def _in_blocks(layer: nn.Linear, inputs: Tensor) -> Tensor:
    blocks = layer.weight.unflatten(0, (math.gcd(torch.get_num_threads(), layer.out_features), -1))
    rows = inputs.reshape(1, -1, layer.in_features).expand(len(blocks), -1, -1)
    outputs = torch.bmm(rows, blocks.mT).transpose(0, 1).reshape(*inputs.shape[:-1], layer.out_features)
    return outputs if layer.bias is None else outputs.add_(layer.bias)
