"""From characters to tokens that know which characters they start and end."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from tokenizers import Regex, Tokenizer, pre_tokenizers

from .spans import trim

NO_EDGE = -1

# An id, the character at which an entity would start on this token, and the one at which it would end (exclusive).
Token = tuple[int, int, int]

# Controls shift SentencePiece's offsets, lone surrogates crash it, and invisible separators glue words together.
_UNREADABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffd]"
)
_LAST_WORD_END = re.compile(r".*\S(?=\s)", re.DOTALL)
_LAST_PUNCTUATION = re.compile(r".*\W(?=\w)", re.DOTALL)
# The vowels and final consonants of decomposed Hangul, and the voicing marks of half-width kana.
_COMPOSING_LETTER = re.compile(r"[\u1160-\u11ff\ud7b0-\ud7ff\uff9e\uff9f]")
# Runs of full-width, half-width and mathematical letters, digits and marks.
_OTHER_WIDTHS = re.compile("[\uff01-\uff9f\U0001d400-\U0001d7ff][\u3000\uff01-\uff9f\U0001d400-\U0001d7ff]*")
CHUNK_CHARACTERS = 20_000  # The tokenizer needs about 200 bytes for each character that it is given at once.


def with_plain_widths(text: str) -> str:
    """NFKC, where it changes only a letter's width or font. Each character stays one, so offsets hold.

    Full-width punctuation on its own is left, since Chinese and Japanese encoders learned it that way.
    """

    def plain(run: re.Match[str]) -> str:
        return "".join(unicodedata.normalize("NFKC", c) for c in run[0]) if any(map(str.isalnum, run[0])) else run[0]

    return text if text.isascii() else _OTHER_WIDTHS.sub(plain, text)


class Aligner:
    """Tokenizes texts of any length, in constant memory."""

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

    def __call__(self, text: str) -> Iterator[Token]:
        """Yield all but the special tokens. Where tokens share a character, only the first starts and the last ends."""
        if len(text) <= CHUNK_CHARACTERS and text.isascii() and text.isprintable():  # As most titles and queries are.
            return self._tokenize(text, 0)
        return self._in_chunks(text)

    def _in_chunks(self, text: str) -> Iterator[Token]:
        position = 0
        while position < len(text):
            chunk = _UNREADABLE.sub(" ", text[position : position + CHUNK_CHARACTERS])
            if position + len(chunk) < len(text):
                cut = _LAST_WORD_END.match(chunk) or _LAST_PUNCTUATION.match(chunk)
                chunk = cut.group() if cut else chunk
            yield from self._tokenize(with_plain_widths(chunk) if self._fold_widths else chunk, position)
            position += len(chunk)

    def _tokenize(self, chunk: str, position: int) -> Iterator[Token]:
        encoding = self._backend.encode(chunk, add_special_tokens=False)
        ids = encoding.ids
        starts, ends = [NO_EDGE] * len(ids), [NO_EDGE] * len(ids)
        previous, covered, has_marks = None, 0, not chunk.isascii()
        for index, (start, end) in enumerate(encoding.offsets):
            if not chunk[start:end].isalnum():
                start, end = trim(chunk, start, end)
            if start == end or ids[index] == self._space_id:
                continue
            if start >= covered:
                starts[index] = position + start
                if previous is not None:
                    ends[previous] = position + (_after_marks(chunk, covered, start) if has_marks else covered)
            previous, covered = index, end if end > covered else covered
        if previous is not None:
            ends[previous] = position + _after_marks(chunk, covered, len(chunk))
        return zip(ids, starts, ends, strict=True)


def _after_marks(text: str, end: int, limit: int) -> int:
    """Extend a token over the rest of a composed character, which normalizers leave outside every offset."""
    while end < limit and (unicodedata.category(text[end])[0] == "M" or _COMPOSING_LETTER.match(text, end)):
        end += 1
    return end


# Hangul has spaces, but attaches particles to names. The long-vowel marks belong to no one script.
SPELT_OUT = r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
_PUNCTUATION = r"[\p{P}\p{S}&&[^▁]]\p{M}*"
_EDGES = rf"{_PUNCTUATION}|\p{{N}}+"


def private_backend(tokenizer: Any, split_tokens: bool, split_punctuation: bool) -> tuple[Tokenizer, int | None]:
    """Return the copy, and the id of its token for a bare space if it has one.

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
