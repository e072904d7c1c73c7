"""Feeds in RSS and Atom, as Google Merchant Center takes them. Each item is a row, and each of its elements a cell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from ..records import MAX_JSON_DEPTH, MAX_RECORD_CHARACTERS, TOO_DEEP, BadRecord, free_name
from .files import TOO_LONG, File, require_decoded
from .rows import Rows, from_objects

_XML = re.compile(r"\s*<(\?xml|!--|rss\b|feed\s+xmlns|feed>\s*<|rdf:RDF)")
_HTML = re.compile(
    r"(?is)\s*(MIME-Version:.*text/html|(<[?!][^>]*>\s*)*"
    r"<(!doctype html|html|head>|meta\s|style\b|table[^>]*>\s*<|(body|div)\b.*<table))"
)
_ITEMS, _FEEDS = ("item", "entry"), ("rss", "feed", "RDF")
_CHUNK = 1 << 16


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
    """The parser fetches nothing, and refuses entities that would swell the file."""
    parser: Any = XMLPullParser(["start", "end"])
    opened, held, is_feed = list[Element](), 0, False
    try:
        chunk = file.read(_CHUNK).lstrip()
        while chunk:
            parser.feed(require_decoded(chunk))
            for event, element in parser.read_events():
                if event == "start":
                    opened.append(element)
                    is_feed |= _name(element.tag) in (*_ITEMS, *_FEEDS)
                    if len(opened) > MAX_JSON_DEPTH:
                        raise BadRecord(TOO_DEEP)
                elif _name(opened.pop().tag) in _ITEMS and not any(_name(each.tag) in _ITEMS for each in opened):
                    yield (cells := _cells(element)) | {"title": cells.get("title", "")}
                    held = 0
                    if opened:
                        opened[-1].remove(element)
            if (held := held + len(chunk)) > MAX_RECORD_CHARACTERS:
                raise BadRecord(TOO_LONG)
            chunk = file.read(_CHUNK)
        parser.close()
    except ParseError as error:
        raise BadRecord(f"is not valid XML: {error}") from None
    if not is_feed:
        raise BadRecord("is XML, but no feed in RSS or Atom. If it is a workbook, save it as .xlsx")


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
    cells: dict[str, Any] = {}
    for tag, values in found.items():
        cells[free_name(_name(tag), cells, "_2")] = values if len(values) > 1 else values[0]
    return cells
