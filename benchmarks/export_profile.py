"""Where an export's time goes, and what workers gain over threads. Run it on an idle machine.

python benchmarks/export_profile.py EXPORT TEXTS [--overlap flat]
"""

import argparse
import cProfile
import json
import pstats
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import onnxruntime

from globalpointer_training import load_pipeline
from harness import seconds, texts_of, texts_per_second


def by_operator(ner: Any, texts: list[str]) -> tuple[Counter[str], float]:
    """On one thread: the seconds in each kind of operator, and those spent outside the graph."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_profiling, options.profile_file_prefix = 1, True, f"{folder}/run"
        session, inside = onnxruntime.InferenceSession(ner.model.path, options), []

        def run(outputs: Any, batch: Any) -> Any:
            start = time.perf_counter()
            result = session.run(list(outputs), {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask})
            inside.append(time.perf_counter() - start)
            return result

        ner.model._run = run
        # In blocks, so that nothing runs beside the graph.
        total = seconds(lambda: [ner(texts[first : first + 2000]) for first in range(0, len(texts), 2000)])
        events = json.loads(Path(session.end_profiling()).read_text())
    spent: Counter[str] = Counter()
    for event in (event for event in events if event["cat"] == "Node"):
        spent[event["args"]["op_name"]] += event["dur"] / 1e6
    return spent, total - sum(inside)


def calls_per_text(ner: Any, texts: list[str]) -> float:
    with cProfile.Profile() as profile:
        ner(texts)
    return vars(pstats.Stats(profile))["total_calls"] / len(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("texts")
    parser.add_argument("--overlap", help="in place of the export's own")
    arguments = parser.parse_args()
    texts = texts_of(arguments.texts)[:6000]
    workers, threads = (load_pipeline(arguments.export, overlap=arguments.overlap) for _ in range(2))
    threads.model.workers = 1
    pipelines = {"a worker per core": workers, "threads within each product": threads}
    for name, speed in texts_per_second(pipelines, texts, rounds=5).items():
        print(f"{name}: {speed:,.0f} texts per second")
    print(f"calls in a profile: {calls_per_text(threads, texts[:2000]):.0f} for each text")
    operators, outside = by_operator(threads, texts)
    for name, spent in (("outside the graph", outside), *operators.most_common(8)):
        print(f"{name}: {spent / (outside + operators.total()):.0%}")


if __name__ == "__main__":
    main()
