"""From a tag per word to spans. One rule covers IOB1, IOB2, BIOES, BILOU, BMES and bare tags."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .records import BadRecord, Mention

UNTYPED = "ENTITY"  # For corpora of one type, tagged with a prefix alone.

_PREFIXED = re.compile(r"([BIMELSU])[-_](\S.*)|([BI])", re.IGNORECASE)
_OUTSIDE = {"o", "0", "other", "outside", "none", "_", "-", "*", "o-o"}
_CONTINUES, _CLOSES = "IMEL", "ELSU"


def is_prefixed(tag: str) -> bool:
    return _PREFIXED.fullmatch(tag) is not None


def is_outside(tag: str) -> bool:
    return tag.lower() in _OUTSIDE


def tag_type(tag: str) -> str:
    return tag[2:] or UNTYPED


def decode(tags_per_word: Sequence[Sequence[str]], prefixed: bool) -> list[Mention]:
    """Spans in words, with exclusive ends. A word may have several tags, in any order, also joined by "|"."""
    spans: list[Mention] = []
    open_starts: dict[str, list[int]] = {}  # Per type, outermost first.
    for index, tags in enumerate([*tags_per_word, []]):
        continued: dict[str, list[int]] = defaultdict(list)
        # Those that continue an entity come first, so that the starts stay in order.
        for prefix, label in sorted(_parse(tags, prefixed), key=lambda tag: tag[0] not in _CONTINUES):
            # With nothing to continue, an I- tag starts an entity, as in IOB1.
            start = open_starts[label].pop(0) if prefix in _CONTINUES and open_starts.get(label) else index
            if prefix in _CLOSES:
                spans.append(Mention(start, index + 1, label))
            else:
                continued[label].append(start)
        spans += [Mention(start, index, label) for label, starts in open_starts.items() for start in starts]
        open_starts = continued
    return spans


def _parse(tags: Sequence[str], prefixed: bool) -> list[tuple[str, str]]:
    parsed = []
    for tag in tags:
        # Among prefixed tags, a bare "OTHER" is outside as well.
        if is_outside(tag):
            continue
        if not prefixed:
            parsed.append(("I", tag))
        elif is_prefixed(tag):
            parts = tag.split("|")
            parsed += [(part[0].upper(), tag_type(part)) for part in (parts if all(map(is_prefixed, parts)) else [tag])]
        else:
            raise BadRecord(f"has the tag {tag!r:.60}, which is neither O nor prefixed like B-PER")
    return parsed
