"""The choice of attention kernel, where batches are sorted by length and so have many shapes."""

from collections.abc import Iterator
from contextlib import contextmanager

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
