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

# It runs an export as `python EXPORT` does, and fails if any module comes from where it should not.
ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "datasets", "huggingface_hub", "pyarrow"]))
del sys.argv[0]
sys.path.insert(0, folder := sys.argv[0])
try:
    runpy.run_path(f"{folder}/__main__.py", run_name="__main__")
finally:
    ours = [module.__file__ for name, module in sys.modules.items() if "globalpointer" in name.partition(".")[0]]
    assert all(file.startswith(folder) or "__editable__" in file for file in ours), ours
"""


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
