"""From texts to tokens that know at which characters an entity may start and end."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Regex, Tokenizer, pre_tokenizers

from .arrays import joined, slices_of_size, sums_before
from .characters import BASE, VISIBLE, Characters

NO_EDGE = -1
# The tokenizer needs about 200 bytes for each character that it is given at once. It shares chunks among the cores.
CHUNK_CHARACTERS, CHARACTERS_AT_ONCE = 20_000, 200_000

# Controls shift SentencePiece's offsets, lone surrogates crash it, and invisible separators glue words together.
_UNREADABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffd]"
)
_LAST_WORD_END = re.compile(r".*\S(?=\s)", re.DOTALL)
_LAST_PUNCTUATION = re.compile(r".*\W(?=\w)", re.DOTALL)
# Runs of full-width, half-width and mathematical letters, digits and marks.
_OTHER_WIDTHS = re.compile("[\uff01-\uff9f\U0001d400-\U0001d7ff][\u3000\uff01-\uff9f\U0001d400-\U0001d7ff]*")

# Hangul has spaces, but attaches particles to names. The long-vowel marks belong to no one script.
SPELT_OUT = r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
_PUNCTUATION = r"[\p{P}\p{S}&&[^▁]]\p{M}*"
_EDGES = rf"{_PUNCTUATION}|\p{{N}}+"
_MANY_WORDS = 1000


class Tokens(NamedTuple):
    """Those of several texts, without the special ones. Of tokens that share a character, one starts and one ends."""

    text: np.ndarray  # Its number.
    id: np.ndarray
    start: np.ndarray  # The character at which an entity would start on this token, or NO_EDGE.
    end: np.ndarray  # The same for an end, which is exclusive.


class Aligner:
    """Tokenizes texts of any length."""

    def __init__(
        self, tokenizer: Any, split_tokens: bool, fold_widths: bool = False, split_punctuation: bool = False
    ) -> None:
        self._fold_widths = fold_widths
        self._backend, self._space_id = private_backend(tokenizer, split_tokens, split_punctuation)
        probe, self.pair_probe = self._backend.encode("a"), self._backend.encode("a", "a")
        content = [index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self.prefix: list[int] = probe.ids[: content[0]]
        self.suffix: list[int] = probe.ids[content[-1] + 1 :]
        # Its job is done, and RoBERTa's would trim a character from the offsets of a word that was given a space.
        self._backend.post_processor = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._backend.encode_special_tokens = True  # A copy of a tokenizer forgets this.

    def __call__(self, texts: Sequence[str]) -> Tokens:
        return joined(list(self.in_steps(texts, CHARACTERS_AT_ONCE)))

    def in_steps(self, texts: Sequence[str], characters: int) -> Iterator[Tokens]:
        """The same in parts, each from about so many characters."""
        rows = [
            (number, position, chunk)
            for number, text in enumerate(texts or [""])
            for position, chunk in (_chunks(text) if len(text) > CHUNK_CHARACTERS else [(0, text)])
        ]
        numbers, positions, chunks = zip(*rows, strict=True)
        for part in slices_of_size(np.fromiter(map(len, chunks), np.int64), characters):
            yield self._tokenize(self._readable(chunks[part]), np.array(numbers[part]), np.array(positions[part]))

    def ids(self, text: str) -> Iterator[int]:
        """The text is read only as far as they are."""
        for _, chunk in _chunks(text):
            yield from self._backend.encode(self._readable([chunk])[0], add_special_tokens=False).ids

    def _readable(self, chunks: Sequence[str]) -> Sequence[str]:
        whole = "".join(chunks)
        if _UNREADABLE.search(whole):
            chunks = [_UNREADABLE.sub(" ", chunk) for chunk in chunks]
        if self._fold_widths and not whole.isascii() and _OTHER_WIDTHS.search(whole):
            chunks = list(map(with_plain_widths, chunks))
        return chunks

    def _tokenize(self, chunks: Sequence[str], numbers: np.ndarray, positions: np.ndarray) -> Tokens:
        encodings = self._backend.encode_batch(chunks, add_special_tokens=False)
        chunk = np.arange(len(chunks)).repeat(list(map(len, encodings)))
        ids = np.fromiter(chain.from_iterable([each.ids for each in encodings]), np.int32, len(chunk))
        offsets = chain.from_iterable(chain.from_iterable([each.offsets for each in encodings]))
        characters = Characters.of(chunks)
        bounds = np.fromiter(offsets, np.int64, 2 * len(ids)).reshape(-1, 2).T + characters.origins[chunk]

        firsts, lasts, starts, ends = _edges(characters, bounds[0], bounds[1], ids != self._space_id)
        shifts = (positions - characters.origins[:-1])[chunk[firsts]]
        tokens = Tokens(numbers[chunk], ids, *np.full((2, len(ids)), NO_EDGE, np.int32))
        tokens.start[firsts], tokens.end[lasts] = starts + shifts, ends + shifts
        return tokens


def _edges(characters: Characters, starts: np.ndarray, ends: np.ndarray, may_count: np.ndarray) -> tuple[Any, ...]:
    """From tokens' offsets, the first and last token of each smallest span, and its start and end."""
    is_visible = characters.are(VISIBLE)
    visible, visible_before = np.flatnonzero(is_visible), sums_before(is_visible)
    starts, ends = visible_before[starts], visible_before[ends]
    tokens = np.flatnonzero((starts < ends) & may_count)
    starts, ends = visible[starts[tokens]], np.maximum.accumulate(visible[ends[tokens] - 1] + 1)

    is_edge = np.ones(len(tokens) + 1, bool)
    is_edge[1:-1] = starts[1:] >= ends[:-1]
    starts, ends = starts[is_edge[:-1]], ends[is_edge[1:]]
    if not (is_base := characters.are(BASE))[ends].all():  # Normalizers leave a character's marks outside every offset.
        ends = np.flatnonzero(is_base)[sums_before(is_base)[ends]]
        ends[:-1] = np.minimum(ends[:-1], starts[1:])
    return tokens[is_edge[:-1]], tokens[is_edge[1:]], starts, ends


def _chunks(text: str) -> Iterator[tuple[int, str]]:
    """Each after its position. They end between words, if they can."""
    position = 0
    while position < len(text):
        chunk = text[position : position + CHUNK_CHARACTERS]
        if position + len(chunk) < len(text) and (cut := _LAST_WORD_END.match(chunk) or _LAST_PUNCTUATION.match(chunk)):
            chunk = cut.group()
        yield position, chunk
        position += len(chunk)


def with_plain_widths(text: str) -> str:
    """NFKC, where it changes only a letter's width or font. Each character stays one, so offsets hold.

    Full-width punctuation on its own is left, since Chinese and Japanese encoders learned it that way.
    """

    def plain(run: re.Match[str]) -> str:
        return "".join(unicodedata.normalize("NFKC", c) for c in run[0]) if any(map(str.isalnum, run[0])) else run[0]

    return text if text.isascii() else _OTHER_WIDTHS.sub(plain, text)


def private_backend(tokenizer: Any, split_tokens: bool, split_punctuation: bool) -> tuple[Tokenizer, int | None]:
    """A copy of a tokenizer that cuts tokens wherever an entity is likely to start or end, and its id for a bare space.

    The user's tokenizer stays as it is: a change to it would be lost on reload.
    """
    original = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not isinstance(original, Tokenizer):
        raise ValueError(f"{type(tokenizer).__name__} gives no character offsets. Use a fast tokenizer.")
    backend = Tokenizer(original.model)  # The vocabulary is shared, as a large one takes seconds to copy.
    for part in ("normalizer", "pre_tokenizer", "post_processor"):
        setattr(backend, part, getattr(original, part))
    backend.add_tokens([token for _, token in sorted(original.get_added_tokens_decoder().items())])
    backend.encode_special_tokens = True  # A literal "[SEP]" in a text is text.

    stock = [] if backend.pre_tokenizer is None else [backend.pre_tokenizer]
    is_byte_level = any(_has_byte_level(json.loads(step.__getstate__())) for step in stock)
    if split_tokens or split_punctuation:
        piece = f"{SPELT_OUT}|{_EDGES}" if split_tokens else _EDGES
        isolate = pre_tokenizers.Split(Regex(f"[▁ ]?(?:{piece})"), "isolated")  # It keeps the space before it.
        backend.pre_tokenizer = pre_tokenizers.Sequence(_byte_level(isolate) if is_byte_level else [*stock, isolate])
    return backend, backend.token_to_id("Ġ" if is_byte_level else "▁")


def _has_byte_level(step: dict[str, Any]) -> bool:
    return step["type"] == "ByteLevel" or any(map(_has_byte_level, step.get("pretokenizers", [])))


def _byte_level(isolate: pre_tokenizers.PreTokenizer) -> list[pre_tokenizers.PreTokenizer]:
    """These vocabularies have other tokens for a word after a space, so each word and mark gets exactly one.

    Then `( Oslo , Norway )` from a column file and `(Oslo, Norway)` from a user are the same tokens.
    """
    return [
        pre_tokenizers.WhitespaceSplit(),
        pre_tokenizers.Split(Regex(_PUNCTUATION), "isolated"),
        pre_tokenizers.Metaspace(replacement=" ", prepend_scheme="always", split=False),
        isolate,
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ]


def knows_unspaced_words(tokenizer: Any) -> bool:
    """Whether `split_tokens` would spell out many of the vocabulary's words."""
    find = pre_tokenizers.Split(Regex(2 * SPELT_OUT), "removed", invert=True).pre_tokenize_str
    words = (token for token in tokenizer.get_vocab() if not token.isascii() and find(token))
    return len(list(islice(words, _MANY_WORDS))) == _MANY_WORDS
