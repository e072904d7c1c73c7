"""Feeds in RSS and Atom, as Google Merchant Center takes them. Each item is a row, and each of its elements a cell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..records import MAX_JSON_DEPTH, MAX_RECORD_CHARACTERS, TOO_DEEP, BadRecord, Notes, free_name
from .files import File, require_decoded
from .headers import find_name
from .limits import MAX_RECORD_TAGS, TOO_LONG, TOO_MANY_TAGS
from .rows import Rows, from_objects

_XML = re.compile(r"\s*<(\?xml|!--|rss\b|feed\s+xmlns|feed>\s*<|rdf:RDF)")
_HTML = re.compile(
    r"(?is)\s*(MIME-Version:.*text/html|(<[?!][^>]*>\s*)*"
    r"<(!doctype html|html|head>|meta\s|style\b|table[^>]*>\s*<|(body|div)\b.*<table))"
)
_ITEMS, _FEEDS = ("item", "entry"), ("rss", "feed", "RDF")
_CHUNK, _LARGEST_CHUNK = 1 << 16, 1 << 22
_MAX_ATTRIBUTE, _MAX_NAME, _MAX_DECLARED = 10_000_000, 200, 100


def fits(file: File) -> bool:
    return bool(_XML.match(file.start) or _HTML.match(file.start))


def read(file: File) -> Rows:
    if _HTML.match(file.start):
        raise BadRecord("is an HTML page. If it shows a table, open it in a spreadsheet and save it as .xlsx or CSV")
    file.context.took(document="an item of the feed")
    items = ((f"{file.name}, item {number}", item) for number, item in enumerate(_items(file), 1))
    rows = from_objects(file.name, items, file.context)
    rows.text_key = (rows.text_key or "title").removeprefix("g:") if rows.wanted_text else "title"
    return rows


def _items(file: File) -> Iterator[dict[str, Any]]:
    """The parser fetches nothing, and holds only the items of one chunk."""
    parser, size, characters, tags = _Parser(), _CHUNK, 0, 0
    try:
        chunk = file.read(size).lstrip()
        while chunk:
            characters, tags = characters + len(require_decoded(chunk)), tags + sum(map(chunk.count, "<=&"))
            if characters > MAX_RECORD_CHARACTERS or tags > MAX_RECORD_TAGS:
                raise BadRecord(TOO_MANY_TAGS if tags > MAX_RECORD_TAGS else TOO_LONG)
            starts = parser.starts
            for item in parser.feed(chunk):
                yield _row(item, file.context.notes)
                characters = tags = 0
            # The parser begins an unfinished tag anew with each chunk.
            size = _CHUNK if parser.starts > starts else min(2 * size, _LARGEST_CHUNK)
            chunk = file.read(size)
        yield from (_row(item, file.context.notes) for item in parser.feed(""))
    except expat.ExpatError as error:
        raise BadRecord(f"is not valid XML: {error}") from None
    if not parser.is_feed:
        raise BadRecord("is XML, but no feed in RSS or Atom. If it is a workbook, save it as .xlsx")


class _Parser:
    """It leaves prefixes as they are written, as resolving them copies a namespace's address into every name."""

    def __init__(self) -> None:
        self.is_feed, self.starts = False, 0
        self._depth = self._item_depth = 0  # The latter is 0 outside an item.
        self._builder, self._items = TreeBuilder(), list[Element]()
        self._expat = parser = expat.ParserCreate()
        parser.buffer_text, parser.StartElementHandler, parser.EndElementHandler = True, self._start, self._end
        parser.EntityDeclHandler = lambda name, is_parameter, value, *ids: _check_declared(value)
        parser.AttlistDeclHandler = lambda element, name, kind, default, is_required: _check_declared(default)
        parser.SkippedEntityHandler = parser.ExternalEntityRefHandler = self._refuse_entity

    def feed(self, chunk: str) -> list[Element]:
        """The items that end in it. An empty one ends the file."""
        self._expat.Parse(chunk, not chunk)
        items, self._items = self._items, []
        return items

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.starts, self._depth = self.starts + 1, self._depth + 1
        if self._depth > MAX_JSON_DEPTH:
            raise BadRecord(TOO_DEEP)
        if len(tag) > _MAX_NAME:  # It is copied into the key of each of its attributes.
            raise BadRecord(f"has a tag whose name is longer than the limit of {_MAX_NAME} characters")
        if attributes:
            if max(map(len, attributes.values())) > _MAX_ATTRIBUTE:
                raise BadRecord(f"has an attribute of more than the limit of {_MAX_ATTRIBUTE:,} characters")
            attributes = {name: value for name, value in attributes.items() if name.partition(":")[0] != "xmlns"}
        if not self._item_depth:
            self.is_feed |= _name(tag) in (*_ITEMS, *_FEEDS)
            if _name(tag) not in _ITEMS:
                return
            self._item_depth, self._builder = self._depth, TreeBuilder()
            self._expat.CharacterDataHandler = self._builder.data
        self._builder.start(tag, attributes)

    def _end(self, tag: str) -> None:
        if self._item_depth:
            element = self._builder.end(tag)
            if self._depth == self._item_depth:
                self._items.append(element)
                self._item_depth, self._expat.CharacterDataHandler = 0, None
        self._depth -= 1

    def _refuse_entity(self, *about: Any) -> NoReturn:
        """One that is declared elsewhere, or whose text is."""
        raise expat.ExpatError(f"undefined entity: line {self._expat.CurrentLineNumber}")


def _check_declared(value: str | None) -> None:
    """A feed may give a name to a character or an address, but declare nothing that multiplies."""
    if value and (len(value) > _MAX_DECLARED or re.search(r"<|&(?!#|amp;|lt;|gt;|quot;|apos;)", value)):
        raise BadRecord(f"declares a value with markup, or of more than the limit of {_MAX_DECLARED} characters")


def _row(item: Element, notes: Notes) -> dict[str, Any]:
    cells = _cells(item)
    if "title" not in cells:
        cells["title"] = cells.get(find_name(cells, "title") or "", "")
    if not (cells["title"] or cells.get("structured_title")):
        notes["items have no title"] += 1
    return cells


def _name(tag: str) -> str:
    """Without its prefix."""
    return tag.rpartition(":")[2]


def _cells(item: Element) -> dict[str, Any]:
    """An element that is repeated gives a list, and one with elements in it an object. Attributes are cells too."""
    found: dict[str, list[Any]] = defaultdict(list, {name: [value] for name, value in item.items()})
    for child in item:
        is_object = len(child) and not (child.text or "").strip() and child.get("type") != "xhtml"
        found[child.tag].append(_cells(child) if is_object else "".join(child.itertext()).strip())
        for name, value in () if is_object else child.items():
            found[f"{child.tag}_{_name(name)}"].append(value)
    namesakes: dict[str, list[list[Any]]] = defaultdict(list)
    for tag, values in found.items():
        namesakes[_name(tag)].append(values)
    cells: dict[str, Any] = {}
    for name, group in namesakes.items():
        if len(group) > 1:  # Of <title/> and <g:title>, the one that is filled keeps the name.
            group.sort(key=any, reverse=True)
        for number, values in enumerate(group, 1):
            key = name if number == 1 else f"{name}_{number}"
            cells[free_name(key, cells, "_2")] = values if len(values) > 1 else values[0]
    return cells
