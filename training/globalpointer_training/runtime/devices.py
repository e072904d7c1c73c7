"""The choice of device and of floating-point precision."""

import torch

from modeling_globalpointer.nn.kernels import cpu_capabilities

from ..core.errors import InputError
from .processes import processes

HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or processes().device).device
    except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for a device.
        raise InputError(f"Cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


def pick_precision(wanted: str, device: torch.device) -> str:
    """Resolve "auto" to half precision only where the hardware has it: emulated, it is many times slower."""
    if wanted == "fp16" and device.type == "cpu":
        raise InputError("fp16 needs a GPU. On a CPU, use bf16 or fp32.")
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and cpu_capabilities().get("avx512_bf16") else "fp32"


def gpus_of_process() -> int:
    """How many devices `Trainer` shares a batch among. A process that runs alone takes every GPU."""
    return max(1, torch.cuda.device_count()) if processes().num_processes == 1 else 1
