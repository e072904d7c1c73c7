"""The choice of floating-point precision."""

import torch

from .errors import InputError
from .options import PRECISIONS

HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def pick_precision(wanted: str, device: torch.device) -> str:
    """Resolve "auto" to half precision only where the hardware has it: emulated, it is many times slower."""
    if wanted not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {wanted!r}.")
    if wanted == "fp16" and device.type == "cpu":
        raise InputError("fp16 needs a GPU. On a CPU, use bf16 or fp32.")
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
