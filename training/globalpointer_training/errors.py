"""The errors that the command line shows with no traceback."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A mistake in a user's data, options or paths. The message names the place and the cause."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. Install globalpointer-transformers with its [{extra}] extra.") from None
