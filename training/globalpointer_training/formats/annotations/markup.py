"""Entities that are marked inside their texts: XML tags, and Rasa's brackets."""

import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..containers import delimited, xml_feeds
from ..containers.files import File, require_decoded
from ..records import MAX_JSON_DEPTH, BadRecord, Mention, Placed, Record, attempt, in_format

_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)((?:\s+[\w:-]+=(?:\"[^\"<>]*\"|'[^'<>]*'))*)\s*>")
_TYPE = re.compile(r"\s(?:type|label|category|class)=[\"']([^\"']+)", re.IGNORECASE)
_REFERENCE = re.compile(r"&#?\w+;")
_HTML = {"html", "body", "div", "p", "b", "i", "u", "em", "strong", "a", "li", "ul", "td", "h1", "h2", "sub", "sup"}
_RASA_ENTITY = r"\[([^][]+)\](?:\(([^():]+)(?::[^)]*)?\)|(\{[^{}]*\}|\[\s*\{[^][]*\]))"


def unmark(marked: str, pattern: str, read: Callable[[re.Match[str]], tuple[str, list[str]]]) -> Record:
    """`read` gives the text and the labels of each match."""
    pieces, spans, length, position = [], [], 0, 0
    for match in re.finditer(pattern, marked):
        text, labels = read(match)
        start = length + match.start() - position
        spans += [Mention(start, start + len(text), label) for label in labels]
        pieces += [marked[position : match.start()], text]
        length, position = start + len(text), match.end()
    return Record("".join([*pieces, marked[position:]]), spans, from_tags=True)


def has_inline_tags(file: File) -> bool:
    closed = {name for _, text in file.head for slash, name, _ in _TAG.findall(text) if slash}
    is_other = not file.context.needs_labels or xml_feeds.fits(file) or delimited.has_header(file)
    return bool(closed) and closed.isdisjoint(_HTML) and not is_other


def read_inline(file: File) -> Iterator[Placed]:
    file.context.took(text="a line without its tags", labels="the XML tags", document="a line")
    return ((file.place(number), attempt(_inline, text)) for number, text in file if text.strip())


def _inline(line: str) -> Record:
    first, *rest = _TAG.split(require_decoded(line))
    pieces, spans, opened = [_unescape(first)], [], list[tuple[str, int, str]]()
    length = len(pieces[0])
    for slash, name, attributes, text in zip(*[iter(rest)] * 4, strict=True):
        if not slash:
            opened.append((name, length, (_TYPE.findall(attributes) or [name])[0]))
        elif not opened or opened[-1][0] != name:
            raise BadRecord(f"has </{name}> where no <{name}> is open")
        else:
            _, start, label = opened.pop()
            spans.append(Mention(start, length, label))
        pieces.append(_unescape(text))
        length += len(pieces[-1])
    if opened:
        raise BadRecord(f"never closes <{opened[0][0]}>. An entity must end in its line")
    return Record("".join(pieces), spans[::-1], from_tags=True)


def _unescape(text: str) -> str:
    """Only whole references: `html.unescape` alone would make "&not" in "this&nothing" a sign."""
    return _REFERENCE.sub(lambda match: html.unescape(match[0]), text)


def is_rasa(file: File) -> bool:
    return any(re.fullmatch(r"nlu:\s*(#.*)?", text) for _, text in file.head)


def read_rasa(file: File) -> Iterator[Placed]:
    file.context.took(
        text="an example without its marks", labels="the marks, as in [text](label)", document="an example"
    )
    with in_format("rasa"):
        for item in _load_yaml(file)["nlu"] or []:
            examples = (item.get("examples") or []) if "intent" in item else []  # Not synonyms or lookup tables.
            if isinstance(examples, str):
                examples = [{"text": line.strip()[1:]} for line in examples.split("\n") if line.strip().startswith("-")]
            for number, example in enumerate(examples, 1):
                place = f"{file.name}, intent {item['intent']!r}, example {number}"
                yield place, attempt(_rasa_example, example["text"].strip(), item["intent"])


def _load_yaml(file: File) -> Any:
    import yaml

    content, depth = file.read_whole(), 0
    try:
        for event in yaml.parse(content, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > MAX_JSON_DEPTH:
                raise BadRecord(f"has an alias, or is nested deeper than the limit of {MAX_JSON_DEPTH} levels")
        return yaml.load(content, yaml.BaseLoader)  # It makes only strings, lists and dicts.
    except yaml.YAMLError as error:
        raise BadRecord(f"is not valid YAML: {error}") from None


def _rasa_example(marked: str, intent: str) -> Record:
    return unmark(marked, _RASA_ENTITY, _rasa_entity)._replace(extras={"intent": intent})


def _rasa_entity(match: re.Match[str]) -> tuple[str, list[str]]:
    with in_format("rasa"):
        described = json.loads(match[3]) if match[3] else {"entity": match[2]}
        return match[1], [each["entity"] for each in (described if isinstance(described, list) else [described])]
