"""The errors that the command line shows with no traceback."""

from importlib import import_module
from types import ModuleType

from modeling_globalpointer.text.options import InputError as InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. Install globalpointer-transformers with its [{extra}] extra.") from None
