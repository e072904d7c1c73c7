"""From a tag per word to spans. One rule covers IOB1, IOB2, BIOES, BILOU, BMES and bare tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .records import BadRecord, Mention

UNTYPED = "ENTITY"  # For corpora of one type, tagged with a prefix alone.

_PREFIXED = re.compile(r"([BIMELSU])[-_](\S.*)|([BI])", re.IGNORECASE)
_SUFFIXED = re.compile(r"(\S.*)[-_]([BIMELSU])")
_STACK = re.compile(r"\s*[|;,+]\s*")
_OUTSIDE_SIGNS, _OUTSIDE_WORDS = {"o", "0", "_", "-", "*", "o-o"}, {"other", "outside", "none"}
_CONTINUES, _CLOSES = "IMEL", "ELSU"


class Scheme(NamedTuple):
    """How a file writes its tags."""

    marks: str  # Where B and I stand: "prefix", "suffix", or "" among bare names.
    other_is_type: bool = False

    def accepts(self, tag: str) -> bool:
        return is_outside(tag) or is_prefixed(self.as_prefixed(tag)) if self.marks else bool(tag)

    def as_prefixed(self, tag: str) -> str:
        match = _SUFFIXED.fullmatch(tag) if self.marks == "suffix" else None
        return f"{match[2]}-{match[1]}" if match else tag

    def describe(self) -> str:
        return {"prefix": "tags like B-PER", "suffix": "tags like PER-B", "": "bare type names"}[self.marks]


def is_prefixed(tag: str) -> bool:
    return _PREFIXED.fullmatch(tag) is not None


def is_outside(tag: str) -> bool:
    return tag.lower() in _OUTSIDE_SIGNS or tag.lower() in _OUTSIDE_WORDS


def is_marked(tag: str) -> bool:
    return is_prefixed(tag) or _SUFFIXED.fullmatch(tag) is not None


def is_tag(tag: str) -> bool:
    return is_outside(tag) or is_marked(tag)


def tag_type(tag: str) -> str:
    return tag[2:] or UNTYPED


def find_scheme(tags: Iterable[str]) -> Scheme:
    """A type may look marked, as E-BIKE and VITAMIN-B do, so no single tag decides."""
    counts = Counter(tags)
    inside = {tag: count for tag, count in counts.items() if tag and not is_outside(tag)}
    scores = {marks: _marked(inside, Scheme(marks)) for marks in ("prefix", "suffix")}
    if not inside or any(scores.values()):
        return Scheme(max(scores, key=scores.__getitem__))
    return Scheme("", other_is_type=any(tag.lower() in ("o", "0") for tag in counts))


def _marked(counts: dict[str, int], scheme: Scheme) -> int:
    """How many of the tags the scheme explains, or 0 if they are better read as bare names."""
    marked = [tag for tag in counts if scheme.accepts(tag) and (scheme.marks == "prefix" or _SUFFIXED.fullmatch(tag))]
    marks = [scheme.as_prefixed(tag)[0].upper() for tag in marked]
    explained, bare = sum(counts[tag] for tag in marked), len(counts) - len(marked)
    openers = sum(mark in "BI" for mark in marks)
    if not openers:  # Then every entity is one word long.
        return 0 if bare or not set(marks) <= {"S", "U"} or scheme.marks == "suffix" else explained
    is_likely = openers > 1 or (2 * explained >= sum(counts.values()) and (bare < 2 or len(marked) > 1))
    return explained if is_likely else 0


def decode(tags_per_word: Sequence[Sequence[str]], scheme: Scheme) -> list[Mention]:
    """Spans in words, with exclusive ends. A word may have several tags, in any order, also joined by "|" or ";"."""
    spans: list[Mention] = []
    open_starts: dict[str, list[int]] = {}  # Per type, outermost first.
    for index, tags in enumerate([*tags_per_word, []]):
        continued: dict[str, list[int]] = defaultdict(list)
        # Those that continue an entity come first, so that the starts stay in order.
        for prefix, label in sorted(_parse(tags, scheme), key=lambda tag: tag[0] not in _CONTINUES):
            if label == UNTYPED and prefix == "I":  # A bare I goes on with whatever is open.
                label = next((name for name, starts in open_starts.items() if starts), label)
            # With nothing to continue, an I- tag starts an entity, as in IOB1.
            start = open_starts[label].pop(0) if prefix in _CONTINUES and open_starts.get(label) else index
            if prefix in _CLOSES:
                spans.append(Mention(start, index + 1, label))
            else:
                continued[label].append(start)
        spans += [Mention(start, index, label) for label, starts in open_starts.items() for start in starts]
        open_starts = continued
    return spans


def _parse(tags: Sequence[str], scheme: Scheme) -> list[tuple[str, str]]:
    parsed = []
    for tag in tags:
        if is_outside(tag) and not (scheme.other_is_type and tag.lower() in _OUTSIDE_WORDS):
            continue
        if not scheme.marks:
            parsed.append(("I", tag))
        elif scheme.accepts(tag):
            parts = _STACK.split(tag)
            parts = [scheme.as_prefixed(part) for part in (parts if all(map(scheme.accepts, parts)) else [tag])]
            parsed += [(part[0].upper(), tag_type(part)) for part in parts if not is_outside(part)]
        else:
            raise BadRecord(f"has the tag {tag!r:.60}, which is neither O nor one of the file's {scheme.describe()}")
    return parsed
