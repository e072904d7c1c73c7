"""Measure the head, the loss, training and large inputs for the manual. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/speed.py

Finished parts are kept in the output folder and skipped.
"""

import sys
from pathlib import Path
from typing import Any

import torch

from globalpointer_training.runtime.devices import pick_precision
from harness import argument_parser, cached, machine
from peers import python_with, run_script
from speed_report import draw_growth, tables

LENGTHS, TYPES = (64, 256, 1024, 2048, 4096, 8192), (4, 32, 256, 2000)
LONGEST_DENSE = 2048  # Beyond this, the dense code needs more memory than most machines have.


class Parts:
    """Each public method measures one part."""

    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder, device

    def machine(self) -> str:
        return f"{machine(self._device)}; torch {torch.__version__} with {torch.get_num_threads()} threads"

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
        precisions = dict.fromkeys(("fp32", pick_precision("auto", torch.device(self._device))))
        return {name: self._with_bert4torch("training_speed.py", name) for name in precisions}

    def scaling(self) -> dict[str, Any]:
        works = ("predict one text", "predict lines", "convert lines")
        return {
            work: {size: run_script(sys.executable, "scaling.py", work, size) for size in (1, 10)} for work in works
        }

    def _with_bert4torch(self, script: str, *arguments: Any) -> Any:
        return run_script(python_with("bert4torch", self._folder), script, *arguments, "--device", self._device)


def main() -> None:
    parser = argument_parser(__doc__, [name for name in vars(Parts) if not name.startswith("_")])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    parts, folder = Parts(arguments.output, arguments.device), arguments.output / f"speed-{arguments.device}"
    results = {name: cached(folder / f"{name}.json", getattr(parts, name)) for name in arguments.names}
    if "growth" in results:
        draw_growth(results["growth"], arguments.output / "growth.png")
    print(tables(results))


if __name__ == "__main__":
    main()
