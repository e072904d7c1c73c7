"""Replies that were paid for, each as the server sent it. SQLite keeps them whenever the command is killed."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import constants

from ...core.errors import InputError
from ...core.outputs import Source, file_to_replace
from .options import LlmOptions
from .replies import Reply, reply_with


def answers_path(options: LlmOptions, output: Source | None) -> Path:
    """Beside the output. If that is no file, each server has one in Hugging Face's cache."""
    if options.answers is not None:
        if output is not None and Path(output).resolve() == Path(options.answers).resolve():
            raise InputError(f"{output} also keeps the LLM's answers, which would be lost. Write to another file.")
        return Path(options.answers)
    if file_to_replace(output) is None:
        server = hashlib.sha256(str(options.llm).encode()).hexdigest()[:16]
        return Path(constants.HF_ASSETS_CACHE, "globalpointer", f"{server}.answers.sqlite")
    return Path(f"{output}.answers.sqlite")


class KeptAnswers:
    """It holds the file for itself, so that two commands never pay for the same texts. With `None`, it has no file."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._in_use():
            if path:
                (path := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path or ":memory:", 0, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, reply TEXT); COMMIT"
            )

    def get(self, key: str) -> Reply | None:
        with self._in_use():
            row = self._database.execute("SELECT reply FROM answers WHERE key = ?", [key]).fetchone()
        reply = row and json.loads(row[0])
        return reply if row is None or "choices" in reply else reply_with(**reply)  # Older files have only these parts.

    def put(self, key: str, reply: Reply) -> None:
        with self._in_use():
            self._database.execute("REPLACE INTO answers VALUES (?, ?)", [key, json.dumps(reply)])

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            cause = "another command is using it" if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY" else error
            raise InputError(f"{self._path} cannot keep the LLM's answers, so no more are asked: {cause}.") from None
