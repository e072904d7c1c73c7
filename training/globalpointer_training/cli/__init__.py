"""The `globalpointer` command. It parses and prints; the package's functions do the work."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import globalpointer_training

from ..core.errors import InputError
from ..core.outputs import STANDARD_STREAM
from ..demo.running import demo
from ..runtime.processes import is_first_process
from .commands import COMMANDS
from .parser import build_parser

USER_ERROR = 2


def main(arguments: Sequence[str] | None = None, export: str | None = None) -> int:
    parsed = build_parser(export).parse_args(arguments)
    options = {name: value for name, value in vars(parsed).items() if value is not None}
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with _logging_to_stderr(), _cleaning_up_on_sigterm():
            _run(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would flush into the closed pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, FloatingPointError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + (interrupt.args or [signal.SIGINT])[0]
    return 0


def _run(command: str, **options: Any) -> None:
    as_json, describe = options.pop("json", False), COMMANDS[command].describe
    if "to" in COMMANDS[command].options.declared():
        options.setdefault("output", STANDARD_STREAM)
    name = "import_model" if command == "import" else command
    result = (demo if command == "demo" else getattr(globalpointer_training, name))(**options)
    if describe and result is not None and is_first_process():
        print(json.dumps(result, ensure_ascii=False, indent=2) if as_json else describe(result))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}"


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    loggers = [logging.getLogger(name) for name in ("globalpointer_training", "modeling_globalpointer")]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    def interrupt(number: int, frame: Any) -> None:
        raise KeyboardInterrupt(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
