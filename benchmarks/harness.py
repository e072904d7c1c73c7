"""What the benchmarks share: their arguments and corpora, results and models that are kept, clocks, and tables."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import globalpointer_training

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NO_AIDS = {"token_loss": 0, "nested_margin": 0}
SEEDS = (0, 1, 2)

_CPU_FEATURES = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_bf16")


# Arguments and corpora


def argument_parser(
    description: str | None, names: Collection[str] = (), default: Sequence[str] = (), output: str = "runs"
) -> argparse.ArgumentParser:
    """A parser with `--output`. With `names`, it also takes those to run: `default` if none is given, or else all."""

    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path(output), help="where models and results are kept")
    if names:
        chosen = list(default or names)
        parser.add_argument("names", nargs="*", type=known, metavar="NAME", default=chosen, help=", ".join(names))
    return parser


def corpus(name: str = "") -> Path:
    """A file or folder among the public corpora."""
    if "GLOBALPOINTER_DATA" not in os.environ:
        sys.exit("Set GLOBALPOINTER_DATA to the folder of the public corpora.")
    return Path(os.environ["GLOBALPOINTER_DATA"], name)


def documents_of(source: Any, **options: Any) -> list[Any]:
    return list(globalpointer_training.read_documents(source, **options))


def texts_of(source: Any, **options: Any) -> list[str]:
    return [document["text"] for document in documents_of(source, **options)]


# Work that is done only once


def cached(path: Path, measure: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """The result in a JSON file, which is measured if it is missing."""
    if not path.exists():
        result = json.dumps(measure(*arguments, **keywords))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def is_finished(model: Path) -> bool:
    return (model / "README.md").exists()


def train_once(data: Any, folder: Path, **options: Any) -> Path:
    """A model that is trained if it is missing. A killed run resumes."""
    if not is_finished(folder):
        globalpointer_training.train(data, folder, **options)
    return folder


@contextmanager
def temporary_model(data: Any, **options: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield train_once(data, Path(folder, "model"), **options)


def in_int8(model: Path, texts: Any) -> Path:
    """The model's export, which is made if it is missing."""
    folder = model.with_name(f"{model.name}-int8")
    if not (folder / "config.json").exists():
        print(folder.name, globalpointer_training.export(model, texts, folder, int8=True), flush=True)
    return folder


# Time and memory


def machine(device: str = "cpu") -> str:
    """The CPU, with what decides its speed in int8 and bf16, and any GPU. It needs Linux."""
    facts = Path("/proc/cpuinfo").read_text()
    name = next(line.partition(": ")[2] for line in facts.splitlines() if line.startswith("model name"))
    features = ", ".join(feature for feature in _CPU_FEATURES if feature in facts.split())
    gpu = f"; {_torch().cuda.get_device_name(device)}" if device.startswith("cuda") else ""
    return f"{name}, {len(os.sched_getaffinity(0))} cores ({features}){gpu}"


def seconds(work: Callable[[], Any], device: str = "cpu") -> float:
    start = time.perf_counter()
    work()
    if device != "cpu":
        _torch().accelerator.synchronize()
    return time.perf_counter() - start


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int, device: str = "cpu") -> dict[str, float]:
    """Median seconds. The contenders take turns, so that a drift in the machine's speed hits all alike."""
    times = [{name: seconds(work, device) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in times) for name in contenders}


def texts_per_second(pipelines: Mapping[str, Callable[[Any], Any]], texts: list[str], rounds: int) -> dict[str, float]:
    """A race of pipelines on the same texts."""
    times = race({name: lambda ner=ner: ner(texts) for name, ner in pipelines.items()}, rounds)
    return {name: len(texts) / time for name, time in times.items()}


def milliseconds_alone(pipelines: Mapping[str, Callable[[Any], Any]], texts: list[str], turn: int) -> dict[str, float]:
    """The median for one text. A `turn` of several suits an export, as torch's threads spin on after their own."""
    times: dict[str, list[float]] = {name: [] for name in pipelines}
    for first in range(0, len(texts), turn):
        for name, ner in pipelines.items():
            times[name] += [seconds(partial(ner, text)) for text in texts[first : first + turn]]
    return {name: 1000 * statistics.median(own) for name, own in times.items()}


def extra_megabytes(work: Callable[[], Any], device: str = "cpu") -> float:
    """How far the peak rises above the memory in use now. On a CPU it needs Linux, and a fresh process."""
    if device != "cpu":
        _torch().accelerator.reset_peak_memory_stats()
        before = _torch().accelerator.memory_allocated()
        work()
        return (_torch().accelerator.max_memory_allocated() - before) / 1e6
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _kilobytes("VmRSS")
    work()
    return (_kilobytes("VmHWM") - before) / 1e3


def _torch() -> Any:
    import torch  # A benchmark of an export should not wait for it.

    return torch


def _kilobytes(name: str) -> int:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if name in line)


# Reports


def table(rows: Iterable[Sequence[Any]]) -> str:
    """Markdown, with the first row as its header."""
    header, *body = rows
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *body))


def rates(scores: Mapping[str, Any]) -> str:
    """The precision, recall and F1 from `evaluate`, in percent, and the F1's interval if there is one."""
    line = ", ".join(f"{rate} {100 * scores[rate]:.2f}" for rate in ("precision", "recall", "f1"))
    if "f1_interval" not in scores:
        return line
    low, high = scores["f1_interval"]
    return f"{line} ({100 * low:.1f} to {100 * high:.1f})"


def mean_and_spread(scores: Iterable[float]) -> str:
    percents = [100 * score for score in scores]
    mean = f"{statistics.fmean(percents):.1f}"
    return f"{mean} ± {statistics.stdev(percents):.1f}" if len(percents) > 1 else mean
