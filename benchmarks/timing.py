"""Clocks and memory gauges."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def seconds(work: Callable[[], Any], device: str) -> float:
    start = time.perf_counter()
    work()
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def race(contenders: dict[str, Callable[[], Any]], device: str, rounds: int) -> dict[str, float]:
    """Median seconds. The contenders take turns, so that a drift in the machine's speed hits all alike."""
    times = [{name: seconds(work, device) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in times) for name in contenders}


def extra_megabytes(work: Callable[[], Any], device: str) -> float:
    """How far the peak rises above the memory in use now. On a CPU it needs Linux, and a fresh process."""
    if device != "cpu":
        torch.accelerator.reset_peak_memory_stats()
        before = torch.accelerator.memory_allocated()
        work()
        return (torch.accelerator.max_memory_allocated() - before) / 1e6
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _kilobytes("VmRSS")
    work()
    return (_kilobytes("VmHWM") - before) / 1e3


def _kilobytes(name: str) -> int:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if name in line)
