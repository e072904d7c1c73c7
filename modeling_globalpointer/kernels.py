"""Where torch's own choice of kernel is slow on batches that are sorted by length, or on one short text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

_FEW_TOKENS = 32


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


def gains_from_halves(input_ids: Tensor) -> bool:
    """On AMD's CPUs, MKL shares a product of few rows badly between two threads. On Intel's, halves are slower."""
    return input_ids.is_cpu and input_ids.numel() <= _FEW_TOKENS and torch.get_num_threads() == 2 and _is_mkl_on_amd()


def cpu_capabilities() -> dict[str, Any]:
    """It is empty with older releases of torch, which do not say."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


@cache
def _is_mkl_on_amd() -> bool:
    return torch.backends.mkl.is_available() and "AMD" in cpu_capabilities().get("cpu_name", "")


@contextmanager
def products_in_halves(model: nn.Module) -> Iterator[None]:
    """Each thread gets half of every linear layer's weights. The results are the same, but for rounding."""
    layers: list[Any] = [layer for layer in model.modules() if _is_plain_linear(layer)]
    for layer in layers:
        vars(layer)["forward"] = partial(_in_halves, layer)
    try:
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _is_plain_linear(layer: nn.Module) -> bool:
    """Quantizers, adapters and hooks may make a layer do more than multiply."""
    if type(layer) is not nn.Linear or "forward" in vars(layer):
        return False
    return type(layer.weight) is nn.Parameter and layer.weight.dtype == torch.float32 and layer.out_features % 2 == 0


def _in_halves(layer: nn.Linear, inputs: Tensor) -> Tensor:
    halves, rows = layer.weight.unflatten(0, (2, -1)), inputs.reshape(1, -1, layer.in_features).expand(2, -1, -1)
    outputs = torch.bmm(rows, halves.mT).transpose(0, 1).reshape(*inputs.shape[:-1], layer.out_features)
    return outputs if layer.bias is None else outputs.add_(layer.bias)
