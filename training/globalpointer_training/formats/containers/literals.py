"""Lists and objects in a table's cell: as JSON, or as Python and NumPy print them."""

import ast
import json
import re
from typing import Any

from .limits import require_few_values

_MAX_PYTHON_CHARACTERS = 1_000_000
_START = re.compile(r"""\s*(\[\s*([\[{("'\]]|-?\d+\s*[,\s]\s*-?\d)|\{\s*["'}])""")
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""
_NUMPY_ARRAY = re.compile(rf"\[\s*+(?:(?:{_ITEM})\s*+)*+\]")


def looks_like_literal(cell: Any) -> bool:
    """Narrow enough to leave "[NEW] sale" a text."""
    return isinstance(cell, str) and _START.match(cell) is not None


def parse_literal(cell: str) -> Any:
    """The cell's value, or the cell itself if it is none."""
    require_few_values(cell)
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        source = cell.strip()
    if len(source) > _MAX_PYTHON_CHARACTERS:
        return cell
    if _NUMPY_ARRAY.fullmatch(source):  # It has no commas, so Python would join its strings.
        source = f"[{','.join(re.findall(_ITEM, source))}]"
    try:
        return json.loads(json.dumps(ast.literal_eval(source)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
