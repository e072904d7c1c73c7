"""Where torch's own choice of kernel is slow on batches that are sorted by length."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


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
