"""Measure the head, the loss, training and large inputs for docs/speed.md. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/speed.py

Finished parts are kept in the output folder and skipped.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch

from globalpointer_training.runtime.devices import pick_precision
from peers import python_with, run_script
from speed_report import draw_growth, tables

FEATURES = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_bf16")
LENGTHS, TYPES = (64, 256, 1024, 2048, 4096, 8192), (4, 32, 256, 2000)
LONGEST_DENSE = 2048  # Beyond this, the dense code needs more memory than most machines have.


class Parts:
    """Each public method measures one part."""

    def __init__(self, data: Path, folder: Path, device: str) -> None:
        self._data, self._folder, self._device = data, folder, ["--device", device]

    def machine(self) -> dict[str, Any]:
        cpu, device = Path("/proc/cpuinfo").read_text(), self._device[1]
        return {
            "cpu": next(line.partition(": ")[2] for line in cpu.splitlines() if line.startswith("model name")),
            "features": [flag for flag in FEATURES if flag in cpu],
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
            "torch": torch.__version__,
        }

    def head(self) -> Any:
        return self._with_bert4torch("head_speed.py")

    def growth(self) -> list[dict[str, Any]]:
        sizes = [(10, length) for length in LENGTHS] + [(types, 128) for types in TYPES]
        cases = [("ours", head, *size) for head in ("standard", "efficient") for size in sizes]
        cases += [("bert4torch", "standard", *size) for size in sizes if size[1] <= LONGEST_DENSE]
        names = ("side", "head", "types", "length")
        return [
            dict(zip(names, case, strict=True)) | self._with_bert4torch("head_speed.py", "--alone", *case)
            for case in cases
        ]

    def training(self) -> dict[str, Any]:
        precisions = dict.fromkeys(("fp32", pick_precision("auto", torch.device(self._device[1]))))
        return {name: self._with_bert4torch("training_speed.py", self._data, name) for name in precisions}

    def scaling(self) -> dict[str, Any]:
        works = ("predict one text", "predict lines", "convert lines")
        return {
            work: {size: run_script(sys.executable, "scaling.py", work, size) for size in (1, 10)} for work in works
        }

    def _with_bert4torch(self, script: str, *arguments: Any) -> Any:
        return run_script(python_with("bert4torch", self._folder), script, *arguments, *self._device)


def main() -> None:
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=names, help=", ".join(names))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    parts = Parts(Path(os.environ["GLOBALPOINTER_DATA"]), arguments.output, arguments.device)
    path = arguments.output / f"speed-{arguments.device}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in arguments.parts:
        if name not in results:
            results[name] = getattr(parts, name)()
            path.write_text(json.dumps(results, indent=1))
    if "growth" in results:
        draw_growth(results["growth"], arguments.output / "growth.png")
    print(tables(results))


if __name__ == "__main__":
    main()
