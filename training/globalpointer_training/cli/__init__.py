"""The `globalpointer` command. It parses and prints; the package's functions do the work."""

import json
import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..core.errors import InputError
from ..core.outputs import STANDARD_STREAM
from ..core.signatures import groups_of
from ..formats.options import WritingOptions
from ..runtime.processes import is_first_process
from .commands import COMMANDS, Command, resolve
from .parser import build_parser

FAILED_GATE, USER_ERROR = 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(COMMANDS, build_parser().parse_args(arguments))


def run_command(commands: Mapping[str, Command], parsed: Namespace) -> int:
    options = {name: value for name, value in vars(parsed).items() if value is not None}
    command = commands[options.pop("command")]
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with _logging_to_stderr(), _cleaning_up_on_sigterm():
            result = _run(command, options)
        sys.stdout.flush()
        if isinstance(result, dict) and result.get("failed"):
            print(f"Failed: the new model is worse in {' and in '.join(result['against']['worse'])}.", file=sys.stderr)
            return FAILED_GATE
    except BrokenPipeError:  # As under `| head`. Python would flush into the closed pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, FloatingPointError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + (interrupt.args or [signal.SIGINT])[0]
    return 0


def _run(command: Command, options: dict[str, Any]) -> Any:
    as_json, function = options.pop("json", False), resolve(command.function)
    if any(group.kind is WritingOptions for group in groups_of(function)):
        options.setdefault("output", STANDARD_STREAM)
    result = function(**options)
    if result is not None and is_first_process():
        if as_json:
            print(json.dumps(result, ensure_ascii=False, indent=2, default=lambda recipe: recipe.as_dict()))
        elif command.describe:
            print(resolve(command.describe)(result))
        elif isinstance(result, str):
            print(result)
    return result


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
