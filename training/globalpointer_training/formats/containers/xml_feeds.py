"""Feeds in RSS and Atom, as Google Merchant Center takes them. Each item is a row, and each of its elements a cell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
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
_MAX_ATTRIBUTE, _MAX_DECLARED = 10_000_000, 100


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
    """The parser fetches nothing, and holds only the current item."""
    parser: Any = XMLPullParser(["start", "end"])
    prolog, opened, item, is_feed = _prolog_checker(), list[Element](), None, False
    characters = tags = 0
    try:
        chunk = file.read(_CHUNK).lstrip()
        while chunk:
            characters, tags = characters + len(require_decoded(chunk)), tags + sum(map(chunk.count, "<=&"))
            if characters > MAX_RECORD_CHARACTERS or tags > MAX_RECORD_TAGS:
                raise BadRecord(TOO_MANY_TAGS if tags > MAX_RECORD_TAGS else TOO_LONG)
            if not (opened or is_feed):
                prolog.Parse(chunk)
            parser.feed(chunk)
            size = min(2 * len(chunk), _LARGEST_CHUNK)  # The parser starts an unfinished tag anew with each chunk.
            for event, element in parser.read_events():
                if event == "start":
                    _check(element, depth=len(opened))
                    opened.append(element)
                    if item is None:
                        is_feed |= _name(element.tag) in (*_ITEMS, *_FEEDS)
                        item = element if _name(element.tag) in _ITEMS else None
                    size = _CHUNK
                    continue
                if opened.pop() is item:
                    yield _row(element, file.context.notes)
                    item, characters, tags = None, 0, 0
                if item is None and opened:
                    del opened[-1][:]
            chunk = file.read(size)
        parser.close()
    except (ParseError, expat.ExpatError) as error:
        raise BadRecord(f"is not valid XML: {error}") from None
    if not is_feed:
        raise BadRecord("is XML, but no feed in RSS or Atom. If it is a workbook, save it as .xlsx")


def _prolog_checker() -> Any:
    """A feed may give a name to a character or an address, but declare nothing that multiplies."""

    def check(value: str | None) -> None:
        if value and (len(value) > _MAX_DECLARED or re.search(r"<|&(?!#|amp;|lt;|gt;|quot;|apos;)", value)):
            raise BadRecord(f"declares a value with markup, or of more than the limit of {_MAX_DECLARED} characters")

    prolog = expat.ParserCreate()
    prolog.EntityDeclHandler = lambda name, is_parameter, value, *ids: check(value)
    prolog.AttlistDeclHandler = lambda element, name, kind, default, is_required: check(default)
    return prolog


def _check(element: Element, depth: int) -> None:
    if depth >= MAX_JSON_DEPTH:
        raise BadRecord(TOO_DEEP)
    for _, value in element.items():
        if len(value) > _MAX_ATTRIBUTE:
            raise BadRecord(f"has an attribute of more than the limit of {_MAX_ATTRIBUTE:,} characters")


def _row(item: Element, notes: Notes) -> dict[str, Any]:
    cells = _cells(item)
    if "title" not in cells:
        cells["title"] = cells.get(find_name(cells, "title") or "", "")
    if not (cells["title"] or cells.get("structured_title")):
        notes["items have no title"] += 1
    return cells


def _name(tag: str) -> str:
    """Without its namespace."""
    return tag.rpartition("}")[2]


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
