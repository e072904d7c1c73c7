"""What differs between devices: which kernels are quick, and whether reading a value makes the host wait."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


def is_free_to_read(tensor: Tensor) -> bool:
    """Whether its values may decide a shape. On another device the host would wait, and a graph would break."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def require(condition: Tensor, message: str) -> None:
    """Fail unless it is true, without waiting for it. On a GPU the failure comes later, as an assertion."""
    try:
        torch._assert_async(condition if condition.device.type in ("cuda", "meta") else condition.cpu(), message)
    except RuntimeError as error:
        if message not in str(error):
            raise
        raise ValueError(message) from None


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Scores and losses are computed in float32."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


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


def cpu_capabilities() -> dict[str, Any]:
    """It is empty with older releases of torch, which do not say."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())
