"""Answers that were paid for. SQLite keeps each one whole, whenever the command is killed."""

import hashlib
import json
import os
import sqlite3
import threading
from pathlib import Path

from huggingface_hub import constants

from ...core.errors import InputError
from ...core.outputs import STANDARD_STREAM, Source
from .options import LlmOptions
from .server import Reply


def answers_path(options: LlmOptions, output: Source | None) -> Path:
    """Beside the output. If that is no file, each server has one in Hugging Face's cache."""
    if options.answers is not None:
        if output is not None and Path(output).resolve() == Path(options.answers).resolve():
            raise InputError(f"{output} also keeps the LLM's answers, which would be lost. Write to another file.")
        return Path(options.answers)
    if output is None or output == STANDARD_STREAM or (os.path.exists(output) and not os.path.isfile(output)):
        server = hashlib.sha256(str(options.llm).encode()).hexdigest()[:16]
        return Path(constants.HF_ASSETS_CACHE, "globalpointer", f"{server}.answers.sqlite")
    return Path(f"{output}.answers.sqlite")


class KeptAnswers:
    """It holds the file for itself, so that two commands never pay for the same texts. With `None`, it has no file."""

    def __init__(self, path: Path | None) -> None:
        self._lock = threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(path or ":memory:", 0, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, reply TEXT); COMMIT"
            )
        except sqlite3.Error as error:
            cause = "another command is using it" if error.sqlite_errorname == "SQLITE_BUSY" else error
            raise InputError(f"{path} cannot keep the LLM's answers: {cause}.") from None

    def get(self, key: str) -> Reply | None:
        with self._lock:
            row = self._database.execute("SELECT reply FROM answers WHERE key = ?", [key]).fetchone()
        return row and Reply(**json.loads(row[0]))

    def put(self, key: str, reply: Reply) -> None:
        with self._lock:
            self._database.execute("REPLACE INTO answers VALUES (?, ?)", [key, json.dumps(reply._asdict())])

    def close(self) -> None:
        with self._lock:
            self._database.close()
