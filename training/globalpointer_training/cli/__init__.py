"""The `globalpointer` command. It parses and prints; the package's functions do the work."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import InputError
from . import commands
from .parser import build_parser

USER_ERROR = 2


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}"


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.setLevel(logging.INFO if commands.is_first_process() else logging.ERROR)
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


def main(arguments: Sequence[str] | None = None) -> int:
    options = {name: value for name, value in vars(build_parser().parse_args(arguments)).items() if value is not None}
    command = getattr(commands, f"run_{options.pop('command')}")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with _logging_to_stderr():
            command(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would flush into the closed pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, FloatingPointError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
