"""A text beside its context, as the two segments of a pair."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from .options import InputError
from .tokens import Aligner

logger = logging.getLogger(__name__)

# A document may hold these two under these keys, whatever keys the model was trained on.
CONTEXT, MARKET = "context", "market"
WORD_BOUNDS = "word_bounds"  # Of a text that came as words: the start and the end of each.


class Pair(NamedTuple):
    """All that decides a text's answer."""

    text: str
    context: str = ""
    market: str = ""
    words: tuple[tuple[int, int], ...] = ()  # If it came as words, the start and end of each. No entity cuts one.


class Segment(NamedTuple):
    """What a context adds to the end of each window."""

    input_ids: tuple[int, ...] = ()
    token_type_ids: tuple[int, ...] = ()
    is_cut: bool = False


def loose_name(name: str) -> str:
    """Feeds differ in how they write a column's or a market's name: "DE" is "de", and "de_AT" is "de-at"."""
    return name.strip().casefold().replace("_", "-")


def value_at(document: Mapping[str, Any], key: str) -> Any:
    """The value of a user's key, or `None`. "meta.language" reaches inside an object."""
    value: Any = document
    for part in [key] if key in document else key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def context_of(document: Mapping[str, Any], key: str | None) -> str:
    """It is empty if the document has none, or if there is no key."""
    return "" if key is None else _text_at(document, key) or _text_at(document, CONTEXT)


def market_of(document: Mapping[str, Any], key: str | None) -> str:
    return "" if key is None else _text_at(document, key) or _text_at(document, MARKET)


def words_of(text: str, bounds: Any) -> tuple[tuple[int, int], ...]:
    """A document's bounds of its words, checked. They no longer fit if only its text was edited."""
    words, done = [], 0
    for word in bounds if isinstance(bounds, list | tuple) else [bounds] * (bounds is not None):
        match word:
            case [int(start), int(end)] if done <= start <= end <= len(text) and not text[done:start].strip():
                words.append((start, done := end))
            case _:
                raise InputError(
                    f'"{WORD_BOUNDS}" has {word!r:.40}, which is not the start and the end of the text\'s next word. '
                    "If the text was edited, delete that key."
                )
    return tuple(words)


def pair_of(item: Any, context_key: str | None, market_key: str | None = None) -> Pair:
    """Of a text or a document, without its words: the same text is the same pair, in whatever form it came."""
    if isinstance(item, str) or not isinstance(item, dict | Mapping):  # The check for `Mapping` alone is slow.
        return item if type(item) is Pair else Pair(item)
    return Pair(item.get("text", item), context_of(item, context_key), market_of(item, market_key))


def _text_at(document: Mapping[str, Any], key: str) -> str:
    """A feed's column `Market` is the key "market"."""
    if (value := value_at(document, key)) is None and key not in document:
        wanted = loose_name(key)
        value = next((cell for name, cell in document.items() if loose_name(str(name)) == wanted), None)
    return _as_text(value)


def _as_text(value: Any) -> str:
    """The same text from any kind of file. Data frames make NaN of an empty cell, and floats of whole numbers."""
    if isinstance(value, Mapping | list | tuple):
        return ", ".join(filter(None, map(_as_text, value.values() if isinstance(value, Mapping) else value)))
    if isinstance(value, float):
        return str(value).removesuffix(".0") if value == value else ""
    return "" if value is None else str(value).strip()


def has_token_types(config: Any) -> bool:
    """Whether the encoder tells the segments apart by an embedding, as BERT does and RoBERTa does not."""
    return getattr(config.text_config, "type_vocab_size", 0) > 1


class PairTemplate:
    """The tokenizer's own way to follow one text with another. `size` is the most tokens that this adds."""

    def __init__(self, aligner: Aligner, context_length: int) -> None:
        self._aligner, self._length, probe = aligner, context_length, aligner.pair_probe
        text, context = ([i for i, number in enumerate(probe.sequence_ids) if number == n] for n in (0, 1))
        first = text[-1] + 1 + len(aligner.suffix)
        if probe.ids[: text[0]] != aligner.prefix or probe.ids[text[-1] + 1 : first] != aligner.suffix:
            raise InputError("context needs a tokenizer whose pairs start as its single texts do.")
        self._opening, self._closing = probe.ids[first : context[0]], probe.ids[context[-1] + 1 :]
        self._types = probe.type_ids[first : context[0]], probe.type_ids[context[0]], probe.type_ids[context[-1] + 1 :]
        self.size = len(self._opening) + context_length + len(self._closing)

    def parts(self) -> dict[str, Any]:
        """The ids and types of the tokens around a context, and the type of its own."""
        opening, own, closing = self._types
        before, after = list(zip(self._opening, opening, strict=True)), list(zip(self._closing, closing, strict=True))
        return {"before_context": before, "context_type": own, "after_context": after}

    def __call__(self, context: str) -> Segment:
        ids = list(islice(self._aligner.ids(context), self._length + 1))
        if not ids:
            return Segment()
        kept, (opening, own, closing) = ids[: self._length], self._types
        types = (*opening, *[own] * len(kept), *closing)
        return Segment((*self._opening, *kept, *self._closing), types, len(ids) > len(kept))


def pairs_of(
    items: Iterable[Any], key: str | None, template: PairTemplate | None, market_key: str | None = None
) -> Iterator[Pair]:
    """From texts or documents. Contexts that are missing or cut are counted in one warning."""
    total = missing = cut = 0
    for position, item in enumerate(items):
        if not isinstance((pair := pair_of(item, key, market_key)).text, str):
            raise TypeError(_no_text(position, pair.text))
        if template:
            total, missing, cut = total + 1, missing + (not pair.context), cut + template(pair.context).is_cut
        yield pair
    if missing:
        logger.warning(f"{missing:,} of {total:,} texts have no context under {key!r}, and are read without one.")
    if cut:
        logger.warning(f"{cut:,} of {total:,} contexts are longer than context_length, and were cut.")


def _no_text(position: int, item: Any) -> str:
    hint = ' Give "" for a missing text, as fillna("") does.' * (item is None or isinstance(item, float))
    return f'The model takes texts, or dicts with a "text", but the item at position {position} is {item!r:.60}.{hint}'
