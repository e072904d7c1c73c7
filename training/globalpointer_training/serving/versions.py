"""Digests of all that decides an answer. Label Studio asks about a task again only when its digest has changed."""

import hashlib
import json
import os
import pickle
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.options import Options

from ..core.model_folders import files_that_run

# Every option that is not named here counts, so one that is added later cannot leave stale answers.
_WITHOUT_EFFECT = ("device", "batch_size", "max_batch_tokens")


def model_version(folder: Path, options: Options) -> str:
    """Files count by their content, so a copy under another name has the same version."""
    files = {path.name: _content(path) for path in files_that_run(folder)}
    return digest(version("globalpointer-transformers"), files, _content(options))


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_stand_in).encode()).hexdigest()[:16]


def _content(value: Any) -> Any:
    if isinstance(value, Options):
        return {name: _content(getattr(value, name)) for name in value.declared() if name not in _WITHOUT_EFFECT}
    if isinstance(value, list | tuple):
        return list(map(_content, value))
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):
        with open(value, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return value


def _stand_in(value: Any) -> Any:
    """For what Python callers may give and JSON cannot hold, such as a data frame."""
    if isinstance(value, set | frozenset):
        return sorted(value)
    with suppress(TypeError, AttributeError, pickle.PicklingError):
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    return uuid.uuid4().hex  # A generator cannot be read twice, so it is taken to differ each time.
