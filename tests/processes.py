"""Real processes, for what cannot be shown inside the test's own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent
CONFIGS = TESTS.parent / "training"
COMMAND = ["-m", "globalpointer_training"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
ENVIRONMENT["PYTHONPATH"] = os.pathsep.join(map(str, (TESTS, TESTS.parent, CONFIGS)))

# Put before a script, this makes it run as if the package were not installed.
WITHOUT_PACKAGE = "import sys; sys.modules['modeling_globalpointer'] = sys.modules['globalpointer_training'] = None\n"


def start(*arguments, env=None, has_gpus=False, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    environment = os.environ | ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()}
    if not has_gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **pipes | options)


def python(*arguments, stdin="", **options):
    """Returns what it prints, if it succeeds."""
    with start(*arguments, **options) as process:
        out, err = process.communicate(stdin)
    assert process.returncode == 0, err[-4000:]
    return out


def on_two_processes(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--config_file", CONFIGS / "several_gpus.yaml"]
    return python(*launch, "--main_process_ip", "127.0.0.1", "--main_process_port", port, *arguments)
