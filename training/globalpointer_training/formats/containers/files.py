"""Text files, read once and a line at a time, so that a pipe works like a file."""

import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...core.errors import InputError
from ..records import MAX_RECORD_CHARACTERS, BadRecord

STDIN = "-"
NOT_UTF8 = "is not UTF-8 text. Save the file as UTF-8 (not UTF-16, a legacy code page or an archive)"
TOO_LONG = f"is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters for one record"

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_CHARACTERS = 1_000_000


class Line(NamedTuple):
    number: int
    text: str


@contextmanager
def open_bytes(path: str | Path) -> Iterator[Any]:
    """A stream that can `peek`, and is unpacked if it is gzipped."""
    is_stdin = path == STDIN
    with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as stream:
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{'standard input' if is_stdin else path} is not a whole gzip file: {error}.") from None


def decoded(stream: Any, encoding: str = "utf-8-sig") -> TextIO:
    """Line ends stay as they are, since offsets count them. Bytes that are not UTF-8 are left to `require_utf8`."""
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


@contextmanager
def open_text(path: Path, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
    with open_bytes(path) as stream, decoded(stream, encoding) as text:
        yield text


def read_whole(path: Path, encoding: str = "utf-8-sig") -> str:
    with open_text(path, encoding) as stream:
        text = stream.read(MAX_RECORD_CHARACTERS + 1)
    if len(text) > MAX_RECORD_CHARACTERS or _ESCAPED_BYTE.search(text):
        raise BadRecord(f"{path.name} {TOO_LONG if len(text) > MAX_RECORD_CHARACTERS else NOT_UTF8}")
    return text


def suffix_of(name: object) -> str:
    """In lower case, and without any .gz."""
    return Path(str(name).lower().removesuffix(".gz")).suffix


def require_utf8(text: str) -> str:
    if _ESCAPED_BYTE.search(text):
        raise BadRecord(NOT_UTF8)
    return text


class TextFile:
    """A stream whose start can be looked at before it is read."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.name = name
        self._stream = stream
        self._ahead: deque[str] = deque()

    def place(self, line_number: int) -> str:
        return f"{self.name}, line {line_number}"

    def peek(self, count: int) -> list[Line]:
        """The first lines, with no line ends. The last may be cut short."""
        size = sum(map(len, self._ahead))
        while len(self._ahead) < count and (text := self._stream.readline(_SAMPLE_CHARACTERS - size)):
            self._ahead.append(text)
            size += len(text)
        return [Line(number, text.rstrip("\r\n")) for number, text in enumerate(self._ahead, 1)]

    def read(self, size: int) -> str:
        ahead = "".join(self._ahead)
        self._ahead.clear()
        return ahead + self._stream.read(size)

    def raw_lines(self) -> Iterator[Line]:
        """Lines with their ends."""
        number = 0
        while True:
            text = self._ahead.popleft() if self._ahead else ""
            if not text.endswith(("\n", "\r")):
                text += self._stream.readline(MAX_RECORD_CHARACTERS + 1 - len(text))
            if not text:
                return
            number += 1
            if len(text) > MAX_RECORD_CHARACTERS:
                raise InputError(f"{self.place(number)}: {TOO_LONG}.")
            yield Line(number, text)

    def __iter__(self) -> Iterator[Line]:
        return (Line(number, text.rstrip("\r\n")) for number, text in self.raw_lines())
