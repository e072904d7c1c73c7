"""The server and the standalone export, as Markdown tables. It needs Linux, and wrk for the load.

python benchmarks/serving.py MODEL TEXTS [--export DIR] [--parts load hostile overhead soak standalone bulk]
"""

import argparse
import asyncio
import json
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from globalpointer_training import read_documents
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from harness import seconds, table
from modeling_globalpointer.answers.pipeline_options import PipelineOptions
from modeling_globalpointer.answers.shapes import in_shape
from serving_abuse import COSTLY_CLIENTS, STALLED_CLIENTS, abusing

COMMAND = [sys.executable, "-m", "globalpointer_training"]
BASELINE = Path(__file__).with_name("serving_baseline.py")
CLIENTS = 64
PARAMETERS = [{}, {"threshold": 0.2}, {"overlap": "flat"}]
BAD_BODIES = [
    (b'{"inputs": "cut sho', 400),
    (b'{"inputs": "\\ud800"}', 400),
    (b"[" * 2000, 400),
    (b'{"inputs": 7}', 422),
    (b'{"inputs": "a", "parameters": {"threshold": NaN}}', 422),
    (b'{"inputs": "a", "parameters": {"treshold": 0.1}}', 422),
    (json.dumps({"inputs": [""] * 2000}).encode(), 413),
]
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", "/", {["Content-Type"] = "application/json"}, body)
  end
end
function request() sent = sent + 1 return requests[sent % #requests + 1] end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    print(table([header, *rows]), flush=True)


@contextmanager
def running(*command: Any) -> Iterator[tuple[int, psutil.Process]]:
    """The command takes a port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)]) as process:
        try:
            while not is_healthy(port):
                assert process.poll() is None, "The server did not start."
                time.sleep(0.02)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def is_healthy(port: int) -> bool:
    with suppress(ConnectionError):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def wrk(port: int, clients: int, duration: int, run: argparse.Namespace) -> list[float]:
    """Requests a second, the median and the 99th percentile in milliseconds, and errors."""
    (script := run.scratch / "post.lua").write_text(WRK_SCRIPT)
    (bodies := run.scratch / "bodies").write_text("".join(json.dumps({"inputs": text}) + "\n" for text in run.texts))
    flags = ["-t1", f"-c{clients}", f"-d{duration}s", "--timeout", "60s", "-s", script]
    printed = subprocess.check_output(["wrk", *flags, f"http://127.0.0.1:{port}", "--", bodies], text=True)
    return list(map(float, printed.splitlines()[-1].split()))


def load(run: argparse.Namespace) -> None:
    servers = {
        "FastAPI and the stock pipeline": [sys.executable, BASELINE, run.model],
        "`serve`, checkpoint": [*COMMAND, "serve", run.model, "--port"],
        "`serve`, int8 export": [*COMMAND, "serve", run.export, "--port"],
    }
    rows, first = [], {}
    for name, command in servers.items():
        with running(*command) as (port, _):
            wrk(port, 1, 1, run)
            for clients in (1, CLIENTS):
                rate, median, tail, errors = wrk(port, clients, run.seconds, run)
                ratio = rate / first.setdefault(clients, rate or math.nan)
                rows.append(
                    [name, clients, f"{rate:,.0f}", f"{ratio:.1f}", f"{median:.1f}", f"{tail:.1f}", int(errors)]
                )
    header = ["server", "clients", "requests/s", "× the first", "median, ms", "99th percentile, ms", "errors"]
    print_table(header, sorted(rows, key=lambda row: row[1]))


def hostile(run: argparse.Namespace) -> None:
    """The honest clients' figures while others stall or ask for too much, and then a SIGTERM amid those."""
    loads = {}
    with running(sys.executable, BASELINE, run.model) as (port, _):
        wrk(port, 1, 1, run)
        loads["FastAPI and the stock pipeline"] = wrk(port, CLIENTS, 2 * run.seconds, run)
    with running(*COMMAND, "serve", run.export, "--port") as (port, process), ThreadPoolExecutor() as pool:
        wrk(port, 1, 1, run)
        loads["`serve`, int8 export"] = wrk(port, CLIENTS, 2 * run.seconds, run)
        before = process.memory_info().rss / 1e6
        with abusing(port, run.texts) as outcomes:
            honest, waits, memory = pool.submit(wrk, port, CLIENTS, run.hostile_seconds, run), [], []
            while not honest.done():
                waits.append(seconds(lambda: is_healthy(port) or sys.exit("/health failed.")))
                memory.append(process.memory_info().rss / 1e6)
                time.sleep(0.1)
            loads[f"the same, beside {STALLED_CLIENTS} stalled and {COSTLY_CLIENTS} costly clients"] = honest.result()
            counts = sorted(outcomes.items())
            process.terminate()
            start, status = time.perf_counter(), process.wait()
            stopping = time.perf_counter() - start

    first = next(iter(loads.values()))[0]
    rows = [
        [name, f"{rate:,.0f}", f"{rate / first:.1f}", f"{median:.1f}", f"{tail:.1f}", int(errors)]
        for name, (rate, median, tail, errors) in loads.items()
    ]
    print_table(
        [f"{CLIENTS} clients", "requests/s", "× the first", "median, ms", "99th percentile, ms", "errors"], rows
    )
    print_table(["hostile client", "outcome", "times"], [[*key, count] for key, count in counts])
    peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(memory), 9))
    print(f"Memory was {before:.0f} MB before they came. Its peak in each ninth of the run was {peaks} MB.")
    print(f"The slowest of {len(waits)} calls of /health took {max(waits):.2f} s.")
    print(f"The server exited {stopping:.1f} s after SIGTERM, with status {int(status)}.\n")


def overhead(run: argparse.Namespace) -> None:
    predictor, times = load_predictor(run.export), []
    texts, end = cycle(run.texts), time.perf_counter() + run.seconds
    while (start := time.perf_counter()) < end:
        in_shape("entities", next(predictor([next(texts)])))
        times.append(time.perf_counter() - start)
    with running(*COMMAND, "serve", run.export, "--port") as (port, _):
        direct, served = 1e3 * statistics.median(times), wrk(port, 1, run.seconds, run)[1]
    row = ["median, ms", f"{direct:.2f}", f"{served:.2f}", f"{served - direct:.2f}"]
    print_table(["a lone query, int8", "in Python", "through the server", "added"], [row])


def soak(run: argparse.Namespace) -> None:
    predictor, good = load_predictor(run.export), []
    for first, parameters in enumerate(PARAMETERS):
        plan, _ = PipelineOptions.parse(parameters).plan(predictor)
        for found in predictor(run.texts[first :: len(PARAMETERS)], plan):
            text = found.pair.text
            good.append((text, json.dumps({"inputs": text, "parameters": parameters}).encode(), found))
    cases, bad = cycle(sorted(good, key=lambda case: hash(case[0]))), cycle(BAD_BODIES)
    numbers, counts, memory = iter(range(1, run.requests + 1)), Counter(), []

    async def client(port: int, process: psutil.Process) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def post(body: bytes) -> tuple[int, Any]:
            writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            head = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)).split()
            return int(head[1]), json.loads(await reader.readexactly(int(head[head.index(b"content-length:") + 1])))

        for number in numbers:
            if number % 10:
                _, body, found = next(cases)
                status, answer = await post(body)
                counts["right" if status == 200 and is_same(answer, in_shape("entities", found)) else "wrong"] += 1
            else:
                body, expected = next(bad)
                status, answer = await post(body)
                counts["refused" if status == expected and answer["error"] else "wrong"] += 1
            if number % (run.requests // 10) == 0:
                memory.append(f"{process.memory_info().rss / 1e6:.0f}")
        writer.close()

    async def clients(port: int, process: psutil.Process) -> None:
        await asyncio.gather(*(client(port, process) for _ in range(CLIENTS)), return_exceptions=True)

    with running(*COMMAND, "serve", run.export, "--port") as server:
        asyncio.run(clients(*server))
    figures = [run.requests, counts["right"], counts["refused"], counts["wrong"], run.requests - counts.total()]
    header = ["requests", "answered rightly", "refused rightly", "wrong", "lost", "MB after each tenth"]
    print_table(header, [[*(f"{figure:,}" for figure in figures), ", ".join(memory)]])


def is_same(ours: list[dict], theirs: list[dict]) -> bool:
    return len(ours) == len(theirs) and all(
        one | {"score": 0} == other | {"score": 0} and abs(one["score"] - other["score"]) < 1e-4
        for one, other in zip(ours, theirs, strict=True)
    )


def standalone(run: argparse.Namespace) -> None:
    venv.create(environment := run.scratch / "venv", symlinks=True)
    python = environment / "bin/python"
    install = ["-m", "pip", "--python", python, "install", "--quiet", "-r", run.export / "requirements.txt"]
    subprocess.run([sys.executable, *install], check=True)
    size = sum(path.lstat().st_blocks * 512 for path in environment.rglob("*"))
    (text := run.scratch / "one.txt").write_text(run.texts[0] + "\n")
    commands = {
        "`globalpointer predict`, checkpoint": [*COMMAND, "predict", run.model, text],
        "`globalpointer predict`, export": [*COMMAND, "predict", run.export, text],
        "`python EXPORT predict`": [python, run.export, "predict", text],
    }
    rows = []
    for name, command in commands.items():
        taken, peak = sorted(seconds_and_megabytes(command) for _ in range(3))[1]
        rows.append([name, f"{taken:.2f}", f"{peak:.0f}"])
    start = time.perf_counter()
    with running(python, run.export, "serve", "--port") as (_, process):
        taken, used = time.perf_counter() - start, process.memory_info().rss / 1e6
    rows.append(["`python EXPORT serve`, until healthy", f"{taken:.2f}", f"{used:.0f}"])
    print_table(["from start to the first answer", "seconds", "memory, MB"], rows)
    print(f"The export's environment takes {size / 1e6:.0f} MB.\n")


def seconds_and_megabytes(command: list[Any]) -> tuple[float, float]:
    """A small process starts the command, as a child's peak memory is at least its parent's."""
    script = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"""
    taken, peak = map(float, subprocess.check_output([sys.executable, "-S", "-c", script, *command]).split())
    return taken, peak


def bulk(run: argparse.Namespace) -> None:
    """What one worker of Ray or Spark does."""
    import pyarrow

    from globalpointer_training.interop.arrow_batches import load_on_cores, with_entities

    predictor = load_on_cores(run.export, RunOptions(), cores=1)
    texts = pyarrow.table({"text": list(islice(cycle(run.texts), run.requests // 10))})
    start = time.perf_counter()
    with_entities(predictor, texts, "text")
    rate = len(texts) / (time.perf_counter() - start)
    print_table(
        ["texts/s on one core, int8", "cores for 100 million in 8 hours"],
        [[f"{rate:,.0f}", math.ceil(1e8 / 28800 / rate)]],
    )


PARTS = {part.__name__: part for part in (load, hostile, overhead, soak, standalone, bulk)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint's folder")
    parser.add_argument("data", help="a .txt file of one text a line, or documents")
    parser.add_argument("--export", type=Path, help="its int8 export (default: one is made)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seconds", type=int, default=8, help="of each load")
    parser.add_argument("--hostile-seconds", type=int, default=90, help="of the load beside hostile clients")
    parser.add_argument("--requests", type=int, default=100_000, help="of the soak")
    run = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if run.data.endswith(".txt"):
        texts = Path(run.data).read_text("utf-8").splitlines()
    else:
        texts = [document["text"] for document in read_documents(run.data)]
    run.texts = texts[:: len(texts) // 3000 + 1]
    with tempfile.TemporaryDirectory() as scratch:
        run.scratch = Path(scratch)
        if not run.export:
            run.export = run.scratch / "export"
            export = ["export", run.model, run.data, "--int8", "--output", run.export]
            subprocess.run([*COMMAND, *export], check=True, stdout=sys.stderr)
        for name in PARTS:
            if name in run.parts:
                PARTS[name](run)


if __name__ == "__main__":
    main()
