"""The choice of device and of floating-point precision."""

import logging
from collections.abc import Mapping
from typing import Any

import torch

from modeling_globalpointer.nn.kernels import cpu_capabilities
from modeling_globalpointer.torch_backend import TorchBackend

from ..core.errors import InputError
from .processes import processes

logger = logging.getLogger(__name__)

HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
MAX_HALF_ERROR = 0.1  # Of any token's vector, as a share of the tokens' spread. Sound encoders stay below 0.04.
_CHECKED_TOKENS, _SPECIAL_TOKENS = 1024, 2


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


def checked_precision(precision: str, encoder: torch.nn.Module, batch: Mapping[str, torch.Tensor]) -> str:
    """Half precision if the encoder's vectors for this batch agree with those in float32, and otherwise "fp32".

    Some encoders have attention scores that overflow in fp16, or that bf16 cannot tell apart.
    """
    if precision not in HALF_DTYPES:
        return precision
    device, was_training = next(encoder.parameters()).device, encoder.training
    texts = slice(max(1, _CHECKED_TOKENS // batch["input_ids"].shape[1]))
    inputs = {name: batch[name][texts].to(device) for name in ("input_ids", "attention_mask")}

    def vectors(is_half: bool) -> torch.Tensor:
        with torch.no_grad(), torch.autocast(device.type, HALF_DTYPES[precision], enabled=is_half):
            return encoder.eval()(**inputs, return_dict=True).last_hidden_state[inputs["attention_mask"] > 0].float()

    exact, half = vectors(False), vectors(True)
    encoder.train(was_training)
    # Attention that goes to the wrong token spoils only some vectors, so their mean would hide it.
    error = float((half - exact).norm(dim=1).max() / (exact - exact.mean(0)).norm(dim=1).mean())
    if error <= MAX_HALF_ERROR:
        return precision
    outcome = f"differ from those in float32 by up to {error:.0%}" if half.isfinite().all() else "overflow"
    logger.warning(f"In {precision} this encoder's vectors {outcome}, so it runs in fp32. --precision overrides that.")
    return "fp32"


def torch_backend(model: Any, wanted: str) -> TorchBackend:
    """In the precision that was asked for. With "auto", the first batch decides."""
    precision = pick_precision(wanted, model.device)
    is_open = wanted == "auto" and precision in HALF_DTYPES
    return _CheckedBackend(model, precision) if is_open else TorchBackend(model, HALF_DTYPES.get(precision))


class _CheckedBackend(TorchBackend):
    def __init__(self, model: Any, precision: str) -> None:
        super().__init__(model, HALF_DTYPES[precision])
        self._unchecked: str | None = precision

    def _run(self, module: torch.nn.Module, arrays: dict[str, Any], **options: Any) -> Any:
        if self._unchecked and arrays["input_ids"].shape[1] > _SPECIAL_TOKENS:
            batch = {name: torch.from_numpy(arrays[name]) for name in ("input_ids", "attention_mask")}
            self.autocast = HALF_DTYPES.get(checked_precision(self._unchecked, self.model.base_model, batch))
            self._unchecked = None
        return super()._run(module, arrays, **options)


def gpus_of_process() -> int:
    """How many devices `Trainer` shares a batch among. A process that runs alone takes every GPU."""
    return max(1, torch.cuda.device_count()) if processes().num_processes == 1 else 1
