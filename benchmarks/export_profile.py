"""Where an export's time goes, and what workers gain over threads. Run it on an idle machine.

python benchmarks/export_profile.py EXPORT TEXTS
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import onnxruntime

from globalpointer_training import load_pipeline, read_documents
from timing import race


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

        ner.model._run, ner.model.map = run, map
        total = race({"all": lambda: ner(texts)}, "cpu", rounds=1)["all"]
        events = json.loads(Path(session.end_profiling()).read_text())
    seconds: Counter[str] = Counter()
    for event in (event for event in events if event["cat"] == "Node"):
        seconds[event["args"]["op_name"]] += event["dur"] / 1e6
    return seconds, total - sum(inside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    parser.add_argument("texts")
    arguments = parser.parse_args()
    texts = [document["text"] for document in islice(read_documents(arguments.texts), 6000)]
    workers, threads = load_pipeline(arguments.export), load_pipeline(arguments.export)
    threads.model.map = map
    work = {"a worker per core": lambda: workers(texts), "threads within each product": lambda: threads(texts)}
    for name, seconds in race(work, "cpu", rounds=5).items():
        print(f"{name}: {len(texts) / seconds:,.0f} texts per second")
    operators, outside = by_operator(threads, texts)
    for name, seconds in (("outside the graph", outside), *operators.most_common(8)):
        print(f"{name}: {seconds / (outside + operators.total()):.0%}")


if __name__ == "__main__":
    main()
