"""A file that is read once, and whose start can be looked at first, so that a pipe works like any other."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from ...core.errors import InputError
from ..context import Context
from ..records import MAX_RECORD_CHARACTERS, BadRecord, Placed, Record, attempt
from .limits import HARMLESS_BYTES, MAX_PACKING, TOO_LONG, VALUE_BYTES, refuse_bomb

STDIN = "-"
NOT_DECODED = "is not UTF-8 text, nor in an encoding that --encoding names (such as cp1252, cp932 or gb18030)"
PACKED = "is packed with {}. Unpack it first: only gzip is read as it is"

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32"}
_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_XML_ENCODING = re.compile(rb"""(?i)<\?xml[^>]* encoding=["'](?!utf)([\w.-]+)""")
_PACKERS = {"bzip2": rb"BZh\d(1AY&SY|\x17rE8P)", "xz": rb"\xfd7zXZ", "Zstandard": rb"\x28\xb5\x2f\xfd"}
_PACKERS |= {"7-Zip": rb"7z\xbc\xaf", "RAR": rb"Rar!\x1a", "tar": rb"(?s).{257}ustar(\0|  \0)"}
_HEAD_LINES, _HEAD_CHARACTERS, _START_LINES = 5000, 1_000_000, 20
_MAX_COPIED_BYTES = 2**31


class Line(NamedTuple):
    number: int
    text: str


def name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == STDIN else os.fspath(source)
    return "the data set"


def suffix_of(name: object) -> str:
    """In lower case, and without any .gz."""
    return Path(str(name).lower().removesuffix(".gz")).suffix


def require_decoded(text: str) -> str:
    if not text.isascii() and _ESCAPED_BYTE.search(text):
        raise BadRecord(NOT_DECODED)
    return text


class File:
    """A file that is not text is read from `stream`, and any other through the methods."""

    def __init__(self, path: Any, stream: Any, context: Context) -> None:
        self.path, self.name, self.stream, self.context = Path(path), name_of(path), stream, context
        self.suffix = suffix_of(self.name.removesuffix(".txt"))  # Some systems add .txt to any name.
        self.magic: bytes = stream.peek(8)[:1024]
        if packer := next((name for name, magic in _PACKERS.items() if re.match(magic, self.magic)), None):
            raise BadRecord(PACKED.format(packer))
        self._ahead: deque[str] = deque()
        marked = next((encoding for mark, encoding in _MARKS.items() if self.magic.startswith(mark)), None)
        declared = _XML_ENCODING.match(self.magic)
        encoding = marked or context.options.encoding or (declared[1].decode() if declared else "utf-8")
        try:  # Line ends stay as they are, since offsets count them. Wrong bytes are left to `require_decoded`.
            self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
        except LookupError:
            raise BadRecord(f"cannot be read in {encoding!r}, which is no known name for --encoding") from None

    def place(self, line_number: int) -> str:
        return f"{self.name}, line {line_number}"

    def _peek(self, count: int) -> list[Line]:
        if self.magic.startswith(b"\xd0\xcf\x11\xe0"):
            raise BadRecord("is an .xls file, or a workbook with a password. Save it as .xlsx, with none")
        if self.magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            raise BadRecord(PACKED.format("ZIP"))
        size = sum(map(len, self._ahead))
        while len(self._ahead) < count and (text := self._text.readline(_HEAD_CHARACTERS - size)):
            self._ahead.append(text)
            size += len(text)
        if "".join(islice(self._ahead, 2))[:100].count("\0") > 1:
            raise BadRecord(NOT_DECODED)
        return [Line(number, text.rstrip("\r\n")) for number, text in enumerate(islice(self._ahead, count), 1)]

    @cached_property
    def head(self) -> list[Line]:
        """The first lines, with no line ends. The last may be cut short."""
        return self._peek(_HEAD_LINES)

    @cached_property
    def start(self) -> str:
        """The first few lines, for a format's signature."""
        return "\n".join(text for _, text in self._peek(_START_LINES))

    def read(self, size: int) -> str:
        ahead = "".join(self._ahead)
        self._ahead.clear()
        if len(ahead) > size:
            self._ahead.append(ahead[size:])
        return ahead[:size] + self._text.read(max(size - len(ahead), 0))

    def read_whole(self) -> str:
        text = self.read(MAX_RECORD_CHARACTERS + 1)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise BadRecord(TOO_LONG)
        return require_decoded(text)

    def raw_lines(self) -> Iterator[Line]:
        """Lines with their ends."""
        number = 0
        while True:
            text = self._ahead.popleft() if self._ahead else ""
            if not text.endswith(("\n", "\r")):
                text += self._text.readline(MAX_RECORD_CHARACTERS + 1 - len(text))
            if not text:
                return
            number += 1
            if len(text) > MAX_RECORD_CHARACTERS:
                raise InputError(f"{self.place(number)}: {TOO_LONG}.")
            yield Line(number, text)

    def __iter__(self) -> Iterator[Line]:
        return (Line(number, text.rstrip("\r\n")) for number, text in self.raw_lines())

    def seekable(self) -> IO[bytes]:
        """Workbooks and Parquet have their index at the end, so a pipe or a gzipped file is copied first."""
        if not (hasattr(self.stream, "raw") and self.stream.seekable()):
            packed, self.stream = self.stream, TemporaryFile()  # noqa: SIM115 (`open_file` closes it.)
            while block := packed.read(1 << 20):
                if self.stream.write(block) and self.stream.tell() > _MAX_COPIED_BYTES:
                    raise InputError(f"{self.name} is larger than the limit of 2 GiB for a pipe or gzip. Unpack it.")
        return self.stream


class _Gunzipped(io.RawIOBase):
    """It unpacks the start of the file at once, so that a small bomb is refused before any record is worked on."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._packed, self._unpacked = stream, 0, 0
        self._file = gzip.GzipFile(fileobj=SimpleNamespace(read=self._read_packed), mode="rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        while block := self._file.read(min(1 << 20, len(buffer) - size)):
            buffer[size : size + len(block)] = block
            size += len(block)
            self._unpacked += max(len(block), VALUE_BYTES * max(map(block.count, b"\n\r<")))
            refuse_bomb(self._packed, self._unpacked)
            if self._packed > HARMLESS_BYTES // MAX_PACKING:
                break
        return size

    def _read_packed(self, size: int) -> bytes:
        self._packed += len(block := self._stream.read(size))
        return block


@contextmanager
def open_file(path: Any, context: Context) -> Iterator[File]:
    """A gzipped file is unpacked as it is read. A `BadRecord` that gets this far is about the whole file."""
    with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as stream:
        try:
            is_gzip = stream.peek(2)[:2] == b"\x1f\x8b"
            unpacked = io.BufferedReader(_Gunzipped(stream), HARMLESS_BYTES + 1) if is_gzip else stream
            file = File(path, unpacked, context)
            try:
                yield file
            finally:
                file.stream.close()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name_of(path)} is not a whole gzip file: {error}.") from None
        except UnicodeError:
            raise InputError(f"{name_of(path)}: {NOT_DECODED}.") from None
        except BadRecord as error:
            raise InputError(f"{name_of(path)}: {error}.") from None


def read_whole(path: Path, context: Context) -> str:
    with open_file(path, context) as file:
        text = attempt(File.read_whole, file)
    if isinstance(text, BadRecord):
        raise BadRecord(f"{path.name} {text}")
    return text


def plain_record(text: str) -> Record:
    return Record(require_decoded(text), [])


def read_lines(file: File) -> Iterator[Placed]:
    """One text a line."""
    if file.context.needs_labels and file.context.options.format != "text":
        return refuse_unknown(file)
    file.context.took(text="a whole line", document="a line")
    return ((file.place(number), attempt(plain_record, text)) for number, text in file)


def refuse_unknown(file: File) -> Iterator[Placed]:
    """A blank file is in every format."""
    for number, text in file.head:
        if _ESCAPED_BYTE.search(text):
            raise InputError(f"{file.place(number)}: {NOT_DECODED}.")
    if any(text.strip() for _, text in file.head):
        raise InputError(
            f"{file.name} is in no known format: it is not JSON, has no column of tags such as B-PER and O, and is no "
            "table with a header. For one text a line, pass --format text."
        )
    return iter(())
