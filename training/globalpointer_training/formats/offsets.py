"""From a file's offsets to code points with exclusive ends, and the signs that a file counts in another way."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from .records import BadRecord, Mention, Notes, Record, squeeze
from .words import UNSPACED

UNITS = ("characters", "utf-16", "bytes", "crlf-once")
ENDS = ("exclusive", "inclusive")

_UNIT_NAMES = dict(zip(UNITS, ("characters", "UTF-16 units", "UTF-8 bytes", "each CRLF once"), strict=True))
_PAUSES = ",;、，。；"
# Korean and Japanese join their particles to a name, and Chinese its 的. An entity that ends before one cuts no word.
_PARTICLE = regex.compile(
    r"[은는이가을를에엔의도로으와과만랑부까처보께한나야요들님씨인입였的]|(?<!\p{Hiragana})\p{Hiragana}"
)
_JOINED_SCRIPT = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
_ENOUGH_EVIDENCE, _FEW_CUTS = 2000, 3

Bounds = tuple[int, int]


class Convention(NamedTuple):
    unit: str
    inclusive: bool

    def describe_against(self, assumed: "Convention") -> tuple[str, str]:
        """What differs, and the options that say so."""
        facts, options = [], []
        if self.unit != assumed.unit:
            facts.append(f"offsets count {_UNIT_NAMES[self.unit]}")
            options.append(f"--offsets {self.unit}")
        if self.inclusive != assumed.inclusive:
            facts.append(f"ends are {ENDS[self.inclusive]} (off by one)")
            options.append(f"--ends {ENDS[self.inclusive]}")
        return " and ".join(facts), " ".join(options)


class OffsetResolver:
    """Resolves the records of one source. `unit` and `ends` are the user's word, and are then not doubted."""

    def __init__(self, unit: str | None, ends: str | None, notes: Notes) -> None:
        self._unit, self._ends, self._notes = unit, ends, notes
        self._evidence: dict[tuple[Convention, Convention], Counter[str]] = {}
        self._examples: dict[tuple[Convention, Convention], str] = {}
        self._has_doccano = False

    def resolve(self, record: Record) -> list[Bounds]:
        if not record.spans:
            return []
        inclusive = record.inclusive if record.from_tags or self._ends is None else self._ends == "inclusive"
        assumed = Convention((record.from_tags and record.unit) or self._unit or record.unit or "characters", inclusive)
        bounds = _convert(record, assumed)
        wrong = [span for span, place in zip(record.spans, bounds, strict=True) if not _fits(record.text, span, place)]
        others = self._alternatives(record, assumed)
        if not wrong:
            if not any(span.quote for span in record.spans):
                self._has_doccano |= record.is_doccano
                self._weigh(record, assumed, others, bounds)
            return bounds  # type: ignore[return-value]

        fitting = {}
        for other in others:
            places = _convert(record, other)
            if all(_fits(record.text, span, place) for span, place in zip(record.spans, places, strict=True)):
                fitting[other] = places
        if not fitting:
            raise BadRecord(_misfit(record, wrong[0], assumed))
        best = min(fitting, key=lambda other: sum(_is_ragged(record.text, place) for place in fitting[other]))
        fact, option = best.describe_against(assumed)
        if all(span.quote for span in wrong):
            self._notes[f"records were mended, as their entities' stored texts show that {fact}"] += 1
            return fitting[best]  # type: ignore[return-value]
        raise BadRecord(f"{_misfit(record, wrong[0], assumed)}. It fits if {fact}: pass {option}")

    def suspicion(self) -> str | None:
        """A message if, counted in another way, entities that now cut words would nearly all be whole."""
        for (assumed, other), counts in sorted(self._evidence.items(), key=lambda item: -item[1]["mended"]):
            is_shown = counts["spaced"] or counts["mended"] >= _FEW_CUTS
            if is_shown and _is_clear(counts["mended"], counts["spoilt"], counts["moved"]):
                fact, option = other.describe_against(assumed)
                keep = f"--offsets {assumed.unit} --ends {ENDS[assumed.inclusive]}"
                return (
                    f"it seems that {fact}: {counts['mended']:,} of {counts['moved']:,} entities looked at would then "
                    f"stop cutting a word, as in {self._examples[assumed, other]}. "
                    f"Pass {option}, or {keep} if they are right as they are"
                )
        return None

    def doubt(self) -> str | None:
        """A message if a doccano export, whose editor counts UTF-16 units, does not show how it counts."""
        counts = self._evidence.get((Convention("characters", False), Convention("utf-16", False)))
        if not self._has_doccano or not counts or not counts["moved"] or counts["impossible"]:
            return None
        if _is_clear(counts["spoilt"], counts["mended"], counts["moved"]):
            return None
        return (
            f"{counts['moved']:,} entities follow or hold an emoji or other character that doccano counts twice. "
            "Pass --offsets utf-16 if they were marked in doccano, or --offsets characters if a script wrote them"
        )

    def _alternatives(self, record: Record, assumed: Convention) -> list[Convention]:
        if record.from_tags:
            return []
        units = [assumed.unit]
        if self._unit is None and record.unit is None and record.words is None:
            units += ["utf-16", "bytes"] * (not record.text.isascii()) + ["crlf-once"] * ("\r\n" in record.text)
        ends = (assumed.inclusive, not assumed.inclusive) if self._ends is None else (assumed.inclusive,)
        return [Convention(unit, inclusive) for inclusive in ends for unit in units][1:]

    def _weigh(
        self, record: Record, assumed: Convention, others: list[Convention], bounds: Sequence[Bounds | None]
    ) -> None:
        text = record.text
        for other in others if record.words is None else []:
            counts = self._evidence.setdefault((assumed, other), Counter())
            if counts["moved"] >= _ENOUGH_EVIDENCE:
                continue
            for now, then in zip(bounds, _convert(record, other), strict=True):
                if now != then:
                    change = _is_ragged(text, now) - _is_ragged(text, then)
                    counts.update(moved=1, mended=change > 0, spoilt=change < 0, impossible=then is None)
                    if change > 0 and now and then:
                        counts["spaced"] += not _JOINED_SCRIPT.match(text, now[1])
                        example = f"{text[slice(*now)]!r:.40} for {text[slice(*then)]!r:.40}"
                        self._examples.setdefault((assumed, other), example)


def _is_clear(votes: int, against: int, moved: int) -> bool:
    """In scripts without spaces few edges show anything, so a score of them will do if none disagree."""
    return votes >= max(1, 10 * against, min(20, moved / 2))


def _convert(record: Record, convention: Convention) -> list[Bounds | None]:
    """Each span in code points, or `None` if it is empty, outside the text or inside a character."""
    spans = [(span.start, span.end + convention.inclusive) for span in record.spans]
    if (words := record.words) is not None:
        return [
            (words[start][0], words[end - 1][1]) if 0 <= start < end <= len(words) else None for start, end in spans
        ]
    edges: Sequence[int] = range(len(record.text) + 1)
    if convention.unit == "crlf-once":
        places = [index for index in edges if record.text[index - 1 : index + 1] != "\r\n"]
        return [(places[start], places[end]) if 0 <= start < end < len(places) else None for start, end in spans]
    if convention.unit != "characters":
        steps = (0x10000,) if convention.unit == "utf-16" else (0x80, 0x800, 0x10000)
        before_last_end = record.text[: max(0, *(end for _, end in spans))]
        edges = list(accumulate((1 + bisect_left(steps, ord(char) + 1) for char in before_last_end), initial=0))
    bounds: list[Bounds | None] = []
    for start, end in spans:
        first, last = bisect_left(edges, start), bisect_left(edges, end)
        bounds.append(
            (first, last) if first < last < len(edges) and (edges[first], edges[last]) == (start, end) else None
        )
    return bounds


def _fits(text: str, span: Mention, place: Bounds | None) -> bool:
    if place is None or place[0] == place[1]:
        return False
    return not span.quote or squeeze(text[slice(*place)]) == squeeze(span.quote)


def _is_ragged(text: str, place: Bounds | None) -> bool:
    if place is None:
        return True
    start, end = place
    edges = [start] if _PARTICLE.match(text, end) else [start, end]
    cuts_word = any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)
    return cuts_word or text[start].isspace() or text[end - 1].isspace() or text[end - 1] in _PAUSES


def _misfit(record: Record, span: Mention, convention: Convention) -> str:
    entity = f"the {span.label!r:.60} entity ({span.start}, {span.end})"
    [place] = _convert(record._replace(spans=[span]), convention)
    if place and span.quote:
        return f"{entity} covers {record.text[slice(*place)]!r:.60}, but its stored text is {span.quote!r:.60}"
    if place or span.start >= span.end + convention.inclusive:
        return f"{entity} is empty or ends before it starts"
    if record.words is not None:
        return f"{entity} lies outside the text's {len(record.words)} words"
    inside = "" if convention.unit == "characters" else ", or inside one"
    return f"{entity} lies outside the text's {len(record.text)} characters{inside}"
