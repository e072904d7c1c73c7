"""The `globalpointer` command. It parses and prints; the package's functions do the work."""

import logging
import os
import signal
import sys
from collections.abc import Sequence

from ..errors import InputError
from . import commands
from .parser import build_parser

USER_ERROR = 2


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}"


def main(arguments: Sequence[str] | None = None) -> int:
    options = {name: value for name, value in vars(build_parser().parse_args(arguments)).items() if value is not None}
    command = getattr(commands, options.pop("command"))
    handler, logger = logging.StreamHandler(), logging.getLogger("globalpointer_training")
    handler.setFormatter(_Formatter())
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO if commands.is_first_process() else logging.ERROR)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would flush into the closed pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
