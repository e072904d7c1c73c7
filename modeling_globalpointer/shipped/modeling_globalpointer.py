# This file is generated from the package `modeling_globalpointer` of globalpointer-transformers, by its
# utils/write_shipped_file.py. Do not edit it: each section names the source file to change. Licence: Apache-2.0.
"""GlobalPointer: named-entity recognition that scores every span of a text. It needs only torch and Transformers.

Each section builds on those above it, so start reading at these classes:

    GlobalPointerConfig, at line 1127
    AutoModelForGlobalPointerNER, at line 3125
    GlobalPointerPipeline, at line 4551
"""

import copy
import hashlib
import inspect
import json
import logging
import math
import os
import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cache, partial, reduce
from importlib import import_module
from itertools import chain, islice, repeat
from numbers import Integral, Real
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, cast, get_args

import numpy as np
import torch
from huggingface_hub import CommitOperationDelete, HfApi
from tokenizers import Regex, Tokenizer, pre_tokenizers
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    hardshrink,
    linear,
    normalize,
    pad,
    scaled_dot_product_attention,
)
from torch.utils.checkpoint import checkpoint
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    Pipeline,
    PreTrainedConfig,
    PreTrainedModel,
    initialization,
)
from transformers.utils import ModelOutput, cached_file

# ======================================================================================================================
# text/options.py
#
# An option is a field of a dataclass. Its keyword, its check, its flag and its help all come from there.


POSITIVE, NOT_NEGATIVE, SHARE = (math.ulp(0), math.inf), (0, math.inf), (0, 1)


class InputError(ValueError):
    """A mistake in a user's data, options or paths. The message names the place and the cause."""


def option(default: Any, help: str, **facts: Any) -> Any:
    """Declare an option.

    Args:
        facts: Its `choices` or its `range`. For the command line, a `flag` other than its name, a `parse` function,
            and what else argparse takes. With `flag=None`, it is for Python alone.
    """
    return field(default=default, metadata={"help": help, **facts})


def split_names(names: str) -> list[str]:
    """From a flag's value, such as "A,B"."""
    return [name.strip() for name in names.split(",")]


class Options:
    """The base of a dataclass of options."""

    @classmethod
    @cache
    def declared(cls) -> dict[str, Field[Any]]:
        return {field.name: field for field in fields(cast(Any, cls)) if "help" in field.metadata}

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """From a function's keywords. `None` stands for the default."""
        refuse_unknown(keywords, cls.declared())
        given = {name: value for name, value in keywords.items() if value is not None}
        options = cls(**given)
        vars(options)["_given"] = given
        options.check()
        return options

    def check(self) -> None:
        for name, declaration in self.declared().items():
            value = getattr(self, name)
            if (value is not None or declaration.default is not None) and (wanted := _unmet(declaration, value)):
                raise InputError(f"{name} must be {wanted}, not {value!r:.60}.")

    def given(self) -> dict[str, Any]:
        """The keywords that `parse` got."""
        return dict(vars(self).get("_given", {}))


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(set(keywords).difference(known)):
        nearest = get_close_matches(name, known, 1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The options are {', '.join(known)}."
        raise TypeError(f"There is no option {name!r}. {hint}")


def types_of(declaration: Field[Any]) -> tuple[Any, ...]:
    return tuple(kind for kind in get_args(declaration.type) or [declaration.type] if kind is not type(None))


def _unmet(declaration: Field[Any], value: Any) -> str | None:
    """What the value should be, if it is not."""
    kinds, choices = set(types_of(declaration)), declaration.metadata.get("choices")
    if choices:
        return None if value in tuple(choices) else f"one of {', '.join(choices)}"
    if kinds == {bool}:
        return None if value in (True, False) else "true or false"
    if not kinds <= {int, float}:
        return None
    if not isinstance(value, Real if float in kinds else Integral):
        return "a number" if float in kinds else "a whole number"
    low, high = limits = declaration.metadata.get("range", POSITIVE)
    if low <= float(value) <= high and math.isfinite(value):
        return None
    return {POSITIVE: "positive", NOT_NEGATIVE: "0 or more"}.get(limits, f"from {low} to {high}")


# ======================================================================================================================
# saving.py
#
# The code in a checkpoint's folder. A file is replaced or removed only if its content shows that it is ours.


SHIPPED_MODULE = "modeling_globalpointer"
SHIPPED_FILE = f"{SHIPPED_MODULE}.py"
STAMP = "# Digest of all above: "

# Formats 1 to 3 had dozens of code files, with names such as settings.py. These are their digests.
_RELEASED_CODE = """
037cdf665e 03c82c143f 051ee95e40 079958e5cf 098e4e0c07 09e6ff1035 09f8d7d023 0c82176f98 0ebd1b2554 15c55d2c62 1646bacca1
18de5a0028 25bee6b75d 281d6f2794 288a8ff760 29af0cde12 2e0ef47e0a 33283d90ef 34b3b90ad0 361bca85df 3a4b2572a6 4026f7b795
419966d9cf 47fc6a4a80 48ae54dd19 4b99f97ed4 4bfb55a3de 527fb68923 52be14958c 5578a7c839 55aa52c335 57d85ce6a0 5f7dd24fce
600d76cf9b 60d589fd87 627013660e 6673c695d3 67e04319e2 68bf1684f3 68e1331b05 6a4d73e9ac 6d1dce6d68 6d911b600f 6de6551610
6f104d99dd 727ec1fec1 7712c21ab0 77927981fb 77e39c119a 790cd46da4 7b97be110e 7f6c04b2c8 81f8ee36ea 85dc433b49 8736add8c2
885f8f453c 8de31e6c71 8f75a1e0fb 90e805d572 9b0af53023 9db3619e81 a10db6a58a a2b16d313a a4210f71d7 a4d5936315 a7c635233d
a971bbc34b aca32c0d89 acf2ca3d90 ae1018ad3b b55c71791d b875839a6e bd9eae6fcc be896bcbb8 c03823d888 c828148b9f c9de14e8ab
ca506d8c82 caa2729561 cac82c951d cc8f561031 d2eca4b891 d965a73a66 e4a9404bc9 e75e52345b ea01ebf05b eb0ca07397 ebe9e159da
f1f450308e f2cf34c3c8 f305b74c0e f765c6a40a f8f683ab65 faccfc5153 fadf3e037e fb35ffb45c fcb1bf4de5
"""


def file_digest(name: str, content: bytes) -> str:
    """It ignores the line ends, which Git changes on Windows."""
    return hashlib.sha256(name.encode() + b"\0" + content.replace(b"\r\n", b"\n")).hexdigest()[:10]


def shipped_code() -> bytes:
    """In a checkpoint, that is this very file."""
    here = Path(__file__)
    return (here if here.name == SHIPPED_FILE else here.parent / "shipped" / SHIPPED_FILE).read_bytes()


def is_shipped_code(path: Path) -> bool:
    """Whether it is as some release generated it."""
    code, _, stamp = path.read_bytes().rpartition(STAMP.encode())
    return stamp.strip() == file_digest(SHIPPED_FILE, code).encode()


def saved_model_type(folder: Path) -> str | None:
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / "config.json").read_bytes()).get("model_type")
    return None


def old_code(folder: Path) -> list[str]:
    """The code files of an older checkpoint in this folder, except any that were edited."""
    paths = [*folder.glob("*.py"), folder / "requirements.txt"] if saved_model_type(folder) == "globalpointer" else []
    released = _RELEASED_CODE.split()
    return [path.name for path in paths if path.is_file() and file_digest(path.name, path.read_bytes()) in released]


def refuse_foreign_code(folder: Path, shown_as: Any) -> None:
    """A save that was killed leaves only the start of our code."""
    path = folder / SHIPPED_FILE
    is_ours = path.is_file() and (is_shipped_code(path) or shipped_code().startswith(path.read_bytes()))
    if path.exists() and not is_ours:
        raise InputError(
            f"{shown_as} holds a {SHIPPED_FILE} that this package did not write, or that was edited. "
            "Saving would replace it. Move it away, or save elsewhere."
        )


@contextmanager
def replacing_code(folder: Path) -> Iterator[None]:
    """Around the saving of a config, which needs the old code until it names the new."""
    refuse_foreign_code(folder, folder)
    old, code = old_code(folder), shipped_code()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SHIPPED_FILE).unlink(missing_ok=True)  # It may be a link into the Hub's cache.
    (folder / SHIPPED_FILE).write_bytes(code)
    yield
    for name in old:
        (folder / name).unlink(missing_ok=True)


def old_code_on_hub(repo_id: str, **options: Any) -> list[str]:
    """As `old_code`, for a repository that is about to be pushed to. `options` are its `revision` and a `token`."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RevisionNotFoundError

    api = HfApi()
    try:
        names = api.list_repo_files(repo_id, **options)
    except RevisionNotFoundError:  # The push will branch it off the main one.
        names = api.list_repo_files(repo_id, **(options := options | {"revision": None}))
    code = [name for name in names if name.endswith(".py") and "/" not in name]
    with TemporaryDirectory() as folder:
        if code:
            wanted = [*code, "config.json", "requirements.txt"]
            api.snapshot_download(repo_id, allow_patterns=wanted, local_dir=folder, **options)
        refuse_foreign_code(Path(folder), repo_id)
        return old_code(Path(folder))


# ======================================================================================================================
# text/arrays.py
#
# Tables of flat arrays. A table is a named tuple of equally long columns, as Arrow holds a list of records.


Table = TypeVar("Table", bound=tuple[np.ndarray, ...])


def take(table: Table, rows: Any) -> Table:
    return type(table)(*[column[rows] for column in table])


def joined(tables: Sequence[Table]) -> Table:
    """There must be at least one."""
    return tables[0] if len(tables) == 1 else type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def sums_before(values: np.ndarray) -> np.ndarray:
    """The sum before each value, and last that of all."""
    sums = np.zeros(len(values) + 1, np.result_type(values, np.int64))
    np.cumsum(values, out=sums[1:])
    return sums


def ranges(firsts: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
    """Each `range(first, first + count)`, end to end."""
    before = sums_before(counts)
    return np.arange(before[-1]) + (firsts - before[:-1]).repeat(counts)


def begins_run(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return begins


def order_by(*columns: np.ndarray) -> np.ndarray:
    """The rows' order by the first column, then by the second, and so on. It is many times quicker than `lexsort`."""
    return _joint_keys(columns).argsort()


def longest_first(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A column for `order_by`."""
    lengths = ends - starts
    return lengths.max(initial=0) - lengths


def are_among(columns: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> np.ndarray:
    """Whether each row is also one of the others."""
    keys = _joint_keys([np.append(*both) for both in zip(columns, others, strict=True)])
    own, known = keys[: columns[0].size], np.sort(np.append(keys[columns[0].size :], -1))
    return (known[known.searchsorted(own, "right") - 1] == own).reshape(columns[0].shape)


def _joint_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])


def slices_of_size(sizes: np.ndarray, size: int) -> list[slice]:
    """Runs of items whose sizes add up to about `size`. One item may make a run larger."""
    firsts = np.flatnonzero(begins_run(sums_before(sizes)[:-1] // size)).tolist()
    return list(map(slice, firsts, [*firsts[1:], len(sizes)]))


# ======================================================================================================================
# text/spans.py
#
# Labelled spans of characters, as they are learned, found and scored.


PADDING = -100  # In rows of spans. It is what Trainer pads with when it joins batches.
_LEAST_SCORE = 1e-30


class Span(NamedTuple):
    start: int
    end: int  # Exclusive.
    label: str

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


Scored = dict[Span, float]


def sigmoid(logits: Any) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))


def logit(score: float) -> float:
    """It stays finite for 0 and 1."""
    return math.log((score + _LEAST_SCORE) / (1 - score + _LEAST_SCORE))


def logits_of(scores: np.ndarray) -> np.ndarray:
    return np.log((scores + _LEAST_SCORE) / (1 - scores + _LEAST_SCORE))


def outer_first(span: Span) -> tuple[int, int]:
    return span.start, -span.end


def trim(text: str, start: int, end: int) -> tuple[int, int]:
    """Drop whitespace and invisible characters from both edges of a span. A blank span becomes empty."""
    while start < end and is_blank(text[start]):
        start += 1
    while start < end and is_blank(text[end - 1]):
        end -= 1
    return start, end


def is_blank(character: str) -> bool:
    return character.isspace() or character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Cs")


# ======================================================================================================================
# text/characters.py
#
# Texts laid end to end, so that one array operation serves the characters of all.


VISIBLE, BASE, LETTER, UNSPACED, _KNOWN = 1, 2, 4, 8, 16  # A base is no part of the character before it.

# The vowels and final consonants of decomposed Hangul, and the voicing marks of half-width kana.
_COMPOSING_LETTER = re.compile(r"[\u1160-\u11ff\ud7b0-\ud7ff\uff9e\uff9f]")
# Thai, Lao, Myanmar, Khmer, Chinese and Japanese put no spaces between words.
_UNSPACED_LETTER = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_KINDS = np.zeros(0x110000, np.uint8)  # Of each code point. Filling in all at once would take a second.


class Characters(NamedTuple):
    kinds: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Characters":
        codes = np.frombuffer(" ".join([*texts, ""]).encode("utf-32-le", "surrogatepass"), np.uint32)
        if not (kinds := _KINDS.take(codes)).all():
            new = np.unique(codes[kinds == 0])
            _KINDS[new] = [_kind_of(chr(code)) for code in new.tolist()]
            kinds = _KINDS.take(codes)
        return cls(kinds, origins_of(texts))

    def are(self, kind: int) -> np.ndarray:
        return (self.kinds & kind).astype(bool)


def origins_of(texts: Sequence[str]) -> np.ndarray:
    """Where each text begins, and last their whole length. A space follows each, so that no two touch."""
    return sums_before(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)


def _kind_of(character: str) -> int:
    is_mark = unicodedata.category(character)[0] == "M" or _COMPOSING_LETTER.match(character)
    kind = _KNOWN | VISIBLE * (not is_blank(character)) | BASE * (not is_mark) | LETTER * character.isalnum()
    return kind | UNSPACED * bool(_UNSPACED_LETTER.match(character))


# ======================================================================================================================
# text/tokens.py
#
# From texts to tokens that know at which characters an entity may start and end.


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


# ======================================================================================================================
# text/pairs.py
#
# A text beside its context, as the two segments of a pair.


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


# ======================================================================================================================
# text/markets.py
#
# Markets: each may have its own types and its own threshold. The network never sees a text's market.


MAX_MARKETS = 1000
_NAMES_SHOWN = 5

Markets = Mapping[str, Mapping[str, Any]]  # For each name, optionally its `types` and its `threshold`.


def check_markets(markets: Any, labels: Collection[str]) -> None:
    is_shaped = isinstance(markets, Mapping) and all(
        isinstance(own, Mapping) and own.keys() <= {"types", "threshold"} and isinstance(own.get("types", []), list)
        for own in markets.values()
    )
    if not is_shaped:
        raise InputError('markets must be like {"de": {"types": ["BRAND"], "threshold": 0.4}, "fr": {}}.')
    if len(markets) > MAX_MARKETS:
        raise InputError(f"There are {len(markets):,} markets, and the limit is {MAX_MARKETS:,}. Is the key an id?")
    for name, own in markets.items():
        if unknown := [label for label in own.get("types", ()) if label not in labels]:
            raise InputError(f"The market {name!r} names types that the model lacks: {unknown!r:.200}.")


def with_types(markets: Markets, labels: Collection[str]) -> dict[str, dict[str, Any]]:
    """The same markets, for a model that has only these types."""
    carried = {name: dict(own) for name, own in markets.items()}
    for own in carried.values():
        if "types" in own:
            own["types"] = [label for label in own["types"] if label in labels]
        if isinstance(own.get("threshold"), Mapping):
            own["threshold"] = {label: value for label, value in own["threshold"].items() if label in labels}
    return carried


def counting_missing(pairs: Iterable[Pair], key: str | None) -> Iterator[Pair]:
    """The same pairs, where only rules have markets."""
    counts = Counter[bool]()
    for pair in pairs:
        counts[bool(pair.market)] += 1
        yield pair
    if missing := counts[False]:
        logger.warning(
            f"{missing:,} of {counts.total():,} texts have no market under {key!r}, so no market's rules hold for "
            "them. --market names another key or column."
        )


def counting_strangers(pairs: Iterable[Pair], key: str | None, markets: Markets) -> Iterator[Pair]:
    """The same pairs. Those whose market is missing or unknown are counted in a warning at the end."""
    counts = Counter[str]()
    for pair in pairs:
        counts[pair.market if pair.market in markets or len(counts) < 2 * MAX_MARKETS else "..."] += 1
        yield pair
    total, missing = counts.total(), counts.pop("", 0)
    if missing:
        logger.warning(f"{missing:,} of {total:,} texts have no market under {key!r}, and get all types.")
    if unknown := Counter({name: count for name, count in counts.items() if name not in markets}):
        names = [name for name, _ in unknown.most_common(_NAMES_SHOWN)]
        logger.warning(
            f"{unknown.total():,} of {total:,} texts have an unknown market, such as {names!r:.200}, and get all "
            f"types. The model's markets are {list(markets)!r:.300}."
        )


# ======================================================================================================================
# text/settings.py
#
# What a model's config.json says beyond its encoder: all that prediction must share with training.


# Each is saved in the oldest format that holds it, which the most releases read. Format 1 has no stamp.
# Format 3 added markets and covers, and format 4 the options that an export carries.
FORMAT_VERSION, MARKET_FORMAT, PLAIN_FORMAT = 4, 3, 2
DEFAULT_THRESHOLD = 0.5
MAX_TYPES, MAX_RELATION_LABELS = 10_000, 500
ENTITY_WEIGHTS, TEXT_WEIGHTS = 3, 4  # How many each of a calibration's two regressions has.

OVERLAPS = ("all", "nested", "flat", "cover")  # Each is stricter than the one before.
OVERLAP_HELP = "nested: no entities cross; flat: none overlap; cover: nor is any word left over"
FLAT_OVERLAPS = ("flat", "cover")

Threshold = float | Sequence[float] | Mapping[str, float]


@dataclass(kw_only=True)
class ModelSettings(Options):
    """Model settings"""

    window_length: int | None = option(None, "tokens in a window (default: what the encoder was made for, up to 512)")
    window_overlap: int | None = option(None, "tokens that windows share (default: a quarter)", range=NOT_NEGATIVE)
    split_tokens: bool | None = option(None, "cut tokens at punctuation, digits and CJK (default: as suits the data)")
    split_punctuation: bool | None = option(None, "cut tokens at punctuation and digits (default: as suits the data)")
    fold_widths: bool | None = option(None, "read full-width letters and the like as plain (default: in new models)")
    max_span_length: int | None = option(None, "the longest entity, in tokens (default: no limit)")
    context: str | None = option(None, "a key or column that the model reads beside each text", metavar="KEY")
    context_length: int | None = option(None, "the most tokens of that (default: a quarter of a window, up to 64)")
    market: str | None = option(None, "a key or column that holds each text's market", metavar="KEY")
    head_type: str = option("standard", "efficient suits many types", choices=("standard", "efficient"))
    head_size: int = option(64, "the size of a query or key")
    position_encoding: str = option("rope", "relative is Transformer-XL's", choices=("rope", "none", "relative"))
    overlap: str = option("all", f"{OVERLAP_HELP} (default: as in the data, or all)", choices=OVERLAPS)
    memory_layers: int = option(0, "let a window read the N before it", range=(0, 16))
    adversarial_noise: float = option(0.0, "how far an adversary moves a text's word embeddings", range=(0, 10))
    token_loss: float = option(0.0, "the weight of a loss on tokens' types (default: 1 if few labels)", range=(0, 100))
    nested_margin: float = option(0.0, "how far inner entities must outscore 0 (default: by recipe)", range=(0, 10))
    context_dropout: float = option(0.15, "the share of training windows that hide their context", range=SHARE)


@dataclass(kw_only=True)
class Settings(ModelSettings):
    id2label: Any = None
    threshold: Threshold = DEFAULT_THRESHOLD
    relation_types: Any = None
    relation_threshold: float = DEFAULT_THRESHOLD
    markets: Any = None
    calibration: Any = None
    format_version: int = PLAIN_FORMAT

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """From the content of a config.json."""
        check_format(saved.get("format_version", 1))
        settings = cls(**{field.name: saved[field.name] for field in fields(cls) if field.name in saved})
        settings.id2label = numbered_labels(saved.get("id2label"), saved.get("label2id"))
        settings.check()
        return settings

    @property
    def labels(self) -> list[str]:
        names = self.id2label  # Each attribute of a Transformers config takes microseconds to look up.
        return [names[index] for index in range(len(names))]

    @property
    def relation_labels(self) -> list[str]:
        return sorted(self.relation_types or ())

    def known_types(self, types: Iterable[str], added: Iterable[str] = ()) -> list[str]:
        """A user's choice of one type or several, in the order of their ids. Rules may have `added` some."""
        wanted, labels = {types} if isinstance(types, str) else set(types), [*self.labels, *added]
        if unknown := sorted(wanted.difference(labels)):
            raise InputError(f"The model has no type {unknown[0]!r}. Its types are {labels!r:.500}.")
        return [label for label in labels if label in wanted]

    def check(self) -> None:
        super().check()
        if self.head_size % 2:
            raise InputError(f"head_size must be even, not {self.head_size}.")
        if not 0 < len(self.id2label or ()) <= MAX_TYPES:
            raise InputError(f"id2label must have 1 to {MAX_TYPES:,} entity types, not {len(self.id2label or ()):,}.")
        if set(self.id2label) != set(range(len(set(self.id2label.values())))):
            raise InputError("id2label must number distinct labels from 0 with no gaps.")
        for name, key in (("context", self.context), ("market", self.market)):
            if key is not None and (not isinstance(key, str) or key in ("", "text", "entities")):
                raise InputError(f"{name} must name a key beside the text and its entities, not be {key!r:.60}.")
        if self.context and self.memory_layers:
            raise InputError("A model has a context or memory_layers, but not both.")
        self._check_relations()
        check_markets(self.markets or {}, self.labels)
        if self.calibration is not None:
            _check_calibration(self.calibration)
        self.thresholds()
        self.market_thresholds()

    def _check_relations(self) -> None:
        if not _is_score(self.relation_threshold):
            raise InputError(f"relation_threshold must be a number from 0 to 1, not {self.relation_threshold!r:.60}.")
        try:
            allowed = {label: [[a, b] for a, b in pairs] for label, pairs in (self.relation_types or {}).items()}
            named = {kind for pairs in allowed.values() for pair in pairs for kind in pair}
        except (AttributeError, TypeError, ValueError):
            raise InputError('relation_types must be like {"SIZE_OF": [["SIZE", "PRODUCT"]]}.') from None
        if unknown := named.difference(self.labels):
            raise InputError(f"relation_types names types that the model lacks: {sorted(map(str, unknown))!r:.200}.")
        if len(allowed) > MAX_RELATION_LABELS:
            raise InputError(f"There are {len(allowed):,} relation labels, and the limit is {MAX_RELATION_LABELS}.")
        self.relation_types = allowed or None

    def thresholds(self, *overrides: Threshold | None) -> dict[str, float]:
        """Each type's threshold, in the order of their ids. A dict by name changes only the types that it names."""
        per_type = dict.fromkeys(self.labels, DEFAULT_THRESHOLD)
        for threshold in (self.threshold, *(override for override in overrides if override is not None)):
            if isinstance(threshold, Mapping):
                if unknown := sorted(threshold.keys() - per_type.keys()):
                    raise InputError(f"threshold names types that the model lacks: {unknown}.")
                values: Any = list((per_type | dict(threshold)).values())
            elif _is_score(threshold):  # It is checked once, as every call of the model comes here.
                per_type = dict.fromkeys(per_type, cast(float, threshold))
                continue
            else:
                values = threshold if isinstance(threshold, Sequence) else [threshold] * len(per_type)
            if len(values) != len(per_type) or not all(map(_is_score, values)):
                raise InputError(
                    f"threshold must be a number from 0 to 1, or one for each of the {len(per_type)} types, "
                    f"not {threshold!r:.60}."
                )
            per_type = dict(zip(per_type, values, strict=True))
        return per_type

    def market_thresholds(self, *overrides: Threshold | None) -> dict[str, dict[str, float]]:
        """The same for each market that has types or a threshold of its own. A type that it lacks has 1."""
        per_market = {}
        for name, own in (self.markets or {}).items():
            if own:
                thresholds = self.thresholds(own.get("threshold"), *overrides)
                lacking = thresholds.keys() - own.get("types", thresholds)
                per_market[name] = thresholds | dict.fromkeys(lacking, 1)
        return per_market


def _is_score(value: Any) -> bool:
    return isinstance(value, float | int | Real) and 0 <= float(value) <= 1  # The check for `Real` alone is slow.


def _check_calibration(calibration: Any) -> None:
    try:
        is_whole = "overlap" in calibration and all(
            _are_numbers(fit["entity_weights"], ENTITY_WEIGHTS)
            and _are_numbers(fit["text_weights"], TEXT_WEIGHTS)
            and _are_numbers([fit["texts"], *fit["usual"]["confidence"], *fit["usual"]["entities"]], 5)
            for fit in (calibration["overall"], *calibration["markets"].values())
        )
    except (AttributeError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise InputError("calibration is not as `globalpointer tune` writes it. Remove it, and tune the model again.")


def _are_numbers(values: Sequence[float], count: int) -> bool:
    return len(values) == count and all(map(math.isfinite, values))


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"format_version is {version!r}, and this release reads formats up to {FORMAT_VERSION}. "
            "Please upgrade globalpointer-transformers."
        )


def fit_to_share(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A config's content without the words of training texts and the names of their files, which format 3 listed."""
    content = {key: value for key, value in saved.items() if key != "usual_tokens"}
    if steps := content.get("history"):
        content["history"] = [dict(step) for step in steps]
        for step in (step for step in content["history"] if "data" in step):
            step["files"] = len(step.pop("data"))
    return content


def numbered_labels(id2label: Any, label2id: Any) -> dict[int, str] | None:
    """`id2label` with numbers for keys. Without it, `label2id` is turned round."""
    if id2label is None and isinstance(label2id, Mapping):
        id2label = {index: label for label, index in label2id.items()}
        if len(id2label) < len(label2id):
            raise InputError("label2id gives two labels the same number.")
    if id2label is None:
        return None
    if not isinstance(id2label, Mapping) or not all(str(index).isdecimal() for index in id2label):
        raise InputError(f'id2label must map numbers to names, as {{"0": "BRAND"}} does, not be {id2label!r:.60}.')
    return {int(index): label for index, label in id2label.items()}


# ======================================================================================================================
# workarounds.py
#
# All that leans on the inner workings of Transformers, each with the reason that no public way will do.


_SYNONYMS = {"ner": "token-classification"}
_CONSTRUCTOR_DEPTH = 12  # Frames between a constructor and its look at the model, with room for wrappers.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class PipelineRoutes(dict[str, Any]):
    """`custom_pipelines` with one entry that answers to two names.

    `pipeline()` infers a task only where one is listed, and looks the task up before it resolves the synonym "ner".
    """

    def __init__(self, routes: Any = ()) -> None:
        super().__init__({_SYNONYMS.get(task, task): route for task, route in dict(routes).items()})

    def __contains__(self, task: Any) -> bool:
        return super().__contains__(_SYNONYMS.get(task, task))

    def __getitem__(self, task: str) -> Any:
        return super().__getitem__(_SYNONYMS.get(task, task))


class PushesCode:
    """Makes a push replace an older checkpoint's code. Each way of pushing ends in this method, and only adds files."""

    def _upload_modified_files(self, working_dir: Any, repo_id: str, files_timestamps: Any, **options: Any) -> Any:
        token, revision = options.get("token"), options.get("revision")
        old = old_code_on_hub(repo_id, token=token, revision=revision)
        files_timestamps.pop(SHIPPED_FILE, None)  # The config writes it before the times are noted.
        commit = super()._upload_modified_files(working_dir, repo_id, files_timestamps, **options)  # type: ignore[misc]
        remove_from_hub(repo_id, old, token=token, revision=commit.pr_revision or revision)
        return commit


def remove_from_hub(repo_id: str, old_code: list[str], **options: Any) -> None:
    if operations := [CommitOperationDelete(name) for name in old_code]:
        HfApi().create_commit(repo_id, operations, commit_message="Remove the older checkpoint's code", **options)


class _CheckOfConstructors:
    """An attribute that is absent, and that looks at who asks for it."""

    def __get__(self, model: Any, owner: type) -> Any:
        frame = inspect.currentframe()
        for _ in range(_CONSTRUCTOR_DEPTH):
            if frame := frame and frame.f_back:
                if frame.f_code.co_qualname == "TokenClassificationPipeline.__init__":
                    raise TypeError(
                        'For a model object, write pipeline("globalpointer-ner", model=model, tokenizer=tokenizer) '
                        'after `import modeling_globalpointer`. The task "ner" works only with a name or a folder.'
                    )
                if frame.f_code.co_qualname == "Trainer.__init__":
                    _refuse_other_losses(frame.f_locals.get("args"), frame.f_locals.get("compute_loss_func"))
        raise AttributeError("hf_device_map")


def _refuse_other_losses(arguments: Any, compute_loss_func: Any) -> None:
    if getattr(arguments, "label_smoothing_factor", 0):
        raise ValueError(
            "label_smoothing_factor is for one class per token, and GlobalPointer ranks spans. Leave it at 0. "
            "DocumentEncoder(soft_key=...) gives soft targets."
        )
    if compute_loss_func:
        raise ValueError(
            "compute_loss_func would get neither the scores nor the targets of GlobalPointer. Override "
            'Trainer.compute_loss, and compare model(**inputs, output_logits=True).logits with inputs["span_targets"].'
        )


class RefusesMisuse:
    """The stock tagging pipeline, and Trainer with a loss of its own, would fail later with an obscure error.

    Neither asks a model whether it fits, but both look for this attribute while they are made.
    """

    hf_device_map = _CheckOfConstructors()


@contextmanager
def without_conversion() -> Iterator[None]:
    """For a repository with only pytorch_model.bin, a thread would fetch a converted copy and keep Python alive."""
    is_ours_to_set = _NO_CONVERSION not in os.environ
    os.environ.setdefault(_NO_CONVERSION, "1")
    try:
        yield
    finally:
        if is_ours_to_set:
            os.environ.pop(_NO_CONVERSION, None)


def attention_of(config: PreTrainedConfig) -> str | None:
    """A config's choice of attention has a public setter but no getter, and a parent config resets it."""
    return config._attn_implementation


# ======================================================================================================================
# configuration.py
#
# The settings of a GlobalPointer model as a Transformers config.


DEFAULT_WINDOW_LENGTH, DEFAULT_CONTEXT_LENGTH = 512, 64
OWN_SETTINGS = (
    "id2label",
    "threshold",
    "relation_types",
    "relation_threshold",
    "markets",
    "calibration",
    *Settings.declared(),
)
LABEL_SHAPES = ("unknown", "flat", "overlapping")  # What training labels have shown. A later one overrules an earlier.
NEW_MODELS = {"fold_widths": True}  # A saved config that does not name a setting is from before it.

# These encoders number positions from the padding id + 1, so they hold fewer tokens than they declare.
_POSITIONS_AFTER_PADDING = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta", "xlm-roberta"}


class GlobalPointerConfig(PushesCode, PreTrainedConfig, Settings):
    """An encoder, and the model's settings.

    Args:
        text_config: The encoder's config.
        id2label: The entity types, numbered from 0. There is no "O".
        threshold: The score that an entity must exceed: one number, a list by type id, or a dict by type name.
        relation_types: For each relation's label, the pairs of a head's and a tail's type that it may join.
        relation_threshold: The score that a relation must exceed.
        markets: For each market's name, a dict that may give it `types` and a `threshold` of its own.
        calibration: What `tune` fitted, to give entities a `probability` and texts a `confidence`.
        overlap: Unless it is given, it is "flat" once the model is trained on flat labels alone, and otherwise "all".
        trained_labels: While `overlap` follows the labels, whether those were "flat" or "overlapping" so far.
    """

    model_type = "globalpointer"
    sub_configs = {"text_config": AutoConfig}
    keys_to_ignore_at_inference = ["logits", "memory", "hidden_states", "attentions"]

    text_config: Any = None
    overlap: Any = field(default=None, metadata=Settings.__dataclass_fields__["overlap"].metadata)

    if TYPE_CHECKING:

        def __init__(self, **kwargs: Any) -> None: ...

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        if self.text_config is None:
            self.text_config = AutoConfig.for_model("bert")
        elif isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**self.text_config)
        kwargs = fit_to_share(kwargs)
        kwargs.pop("adapter", None)  # It describes the folder, and not the model that is loaded from it.
        seen = kwargs.pop("trained_labels", None)
        if self.overlap is None or (seen in LABEL_SHAPES and self.overlap == _overlap_for(seen)):
            self.note_labels(seen or "unknown")
        if "custom_pipelines" in kwargs:
            kwargs["custom_pipelines"] = PipelineRoutes(kwargs["custom_pipelines"])
        kwargs.setdefault("attn_implementation", {"text_config": attention_of(self.text_config)})
        self.id2label = numbered_labels(self.id2label, vars(self).get("label2id"))
        self.label2id: Any = None
        super().__post_init__(**kwargs)
        self.check()
        self.label2id = {label: index for index, label in enumerate(self.labels)}
        self.window_length = self.window_length or self._default_window_length()
        if self.window_overlap is None:
            self.window_overlap = self.window_length // 4
        if self.context and self.context_length is None:
            self.context_length = min(DEFAULT_CONTEXT_LENGTH, self.window_length // 4)
        if self.split_tokens is None:
            self.split_tokens = getattr(self.text_config, "split_tokens", True)
        if self.split_punctuation is None:
            self.split_punctuation = getattr(self.text_config, "split_punctuation", False)
        splits_partly = self.split_punctuation and not self.split_tokens
        is_new = self.market or self.markets or self.overlap == "cover" or splits_partly
        self.format_version = MARKET_FORMAT if is_new else PLAIN_FORMAT
        if self.window_length > (self.capacity or self.window_length):
            raise InputError(f"window_length is {self.window_length}, but the encoder holds {self.capacity} tokens.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "overlap":  # The user's choice holds, whatever the labels are.
            self.__dict__.pop("trained_labels", None)
        super().__setattr__(name, value)

    @property
    def follows_labels(self) -> bool:
        return hasattr(self, "trained_labels")

    def note_labels(self, shape: str) -> None:
        """Let `overlap` follow labels of one of the `LABEL_SHAPES`, beside those that it was trained on before."""
        shape = max(shape, getattr(self, "trained_labels", shape), key=LABEL_SHAPES.index)
        self.overlap = _overlap_for(shape)
        self.trained_labels = shape

    def drop_calibration(self) -> None:
        """It holds only for the weights that it was fitted on."""
        if self.calibration:
            logger.warning(
                "The model's calibration is dropped, as its weights change. `globalpointer tune` fits a new one."
            )
            self.calibration = None

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        # The base class sets overrides after `__post_init__`, unchecked and with a stale `label2id`.
        if id2label := numbered_labels(kwargs.pop("id2label", None), kwargs.pop("label2id", None)):
            kwargs["id2label"] = id2label
        overrides = {name: kwargs.pop(name) for name in OWN_SETTINGS if name in kwargs}
        if overrides.get("overlap"):
            overrides["trained_labels"] = None
        if "window_length" in overrides:
            overrides.setdefault("window_overlap", None)
        if id2label and config_dict.get("relation_types"):
            overrides.setdefault("relation_types", _carry_relations(config_dict["relation_types"], id2label))
        if config_dict.get("markets") and "markets" not in overrides:
            overrides["markets"] = _carry_markets(
                Settings.from_saved(config_dict), id2label, overrides.get("threshold")
            )
        given = overrides.get("threshold", {} if id2label else None)
        if isinstance(given, Mapping) and "id2label" in config_dict:
            overrides["threshold"] = _carry_threshold(Settings.from_saved(config_dict), id2label, given)
        return super().from_dict(config_dict | overrides, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Also write the code that runs the model where this package is not installed."""
        self.auto_map = {
            "AutoConfig": f"{SHIPPED_MODULE}.GlobalPointerConfig",
            "AutoModel": f"{SHIPPED_MODULE}.AutoModelForGlobalPointerNER",
        }
        route = {"impl": f"{SHIPPED_MODULE}.GlobalPointerPipeline", "pt": ["AutoModel"], "type": "text"}
        self.custom_pipelines = PipelineRoutes({"token-classification": route})
        with replacing_code(Path(save_directory)):
            return super().save_pretrained(save_directory, *args, **kwargs)

    @property
    def capacity(self) -> int | None:
        """The most tokens that the encoder takes, or `None` if its positions are all relative."""
        encoder = self.text_config
        positions = getattr(encoder, "max_position_embeddings", None)
        if positions is None or not getattr(encoder, "position_biased_input", True):
            return None
        return positions - (encoder.pad_token_id + 1 if encoder.model_type in _POSITIONS_AFTER_PADDING else 0)

    @property
    def widest_default_window(self) -> int:
        return min(DEFAULT_WINDOW_LENGTH, self.capacity or DEFAULT_WINDOW_LENGTH)

    def _default_window_length(self) -> int:
        """An encoder that was made for short texts learns slowly on longer ones."""
        made_for = getattr(self.text_config, "max_seq_length", None) or DEFAULT_WINDOW_LENGTH
        return min(self.widest_default_window, max(made_for, 2 * (self.window_overlap or 0)))


def _overlap_for(label_shape: str) -> str:
    return "flat" if label_shape == "flat" else "all"


def _carry_relations(saved: Mapping[str, Any], id2label: Mapping[int, str]) -> dict[str, Any]:
    """Under new labels, the relations between the types that stay."""
    kept = {label: [pair for pair in pairs if set(pair) <= set(id2label.values())] for label, pairs in saved.items()}
    return {label: pairs for label, pairs in kept.items() if pairs}


def _carry_markets(saved: Settings, id2label: Mapping[int, str] | None, threshold: Any) -> dict[str, Any]:
    """Under new labels, the types that stay. A threshold that was given holds in every market."""
    markets = {name: dict(own) for name, own in saved.markets.items()}
    for own in (own for own in markets.values() if "threshold" in own):
        if isinstance(threshold, Mapping):
            own["threshold"] = saved.thresholds(own["threshold"]) | dict(threshold)
        elif threshold is not None:
            del own["threshold"]
    return with_types(markets, (id2label or saved.id2label).values())


def _carry_threshold(saved: Settings, id2label: Mapping[int, str] | None, given: Mapping[str, float]) -> Any:
    """Saved thresholds follow their types' names, under new labels and beside those that were given by name."""
    labels = list((id2label or saved.id2label).values())
    if isinstance(saved.threshold, Sequence | Mapping):
        return {label: value for label, value in saved.thresholds().items() if label in labels} | dict(given)
    return dict.fromkeys(labels, saved.threshold) | dict(given) if given else saved.threshold


# ======================================================================================================================
# nn/kernels.py
#
# What differs between devices: which kernels are quick, and whether reading a value makes the host wait.


def is_free_to_read(tensor: Tensor) -> bool:
    """Whether its values may decide a shape. On another device the host would wait, and a graph would break."""
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def require(condition: Tensor, message: str) -> None:
    """Fail unless it is true, without waiting for it. On a GPU the failure comes later, as an assertion."""
    try:
        torch._assert_async(condition if condition.device.type in ("cuda", "meta") else condition.cpu(), message)
    except RuntimeError as error:
        if message not in str(error):
            raise
        raise ValueError(message) from None


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Scores and losses are computed in float32."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


@contextmanager
def attention_for_any_shape() -> Iterator[None]:
    """Without cuDNN's, which torch prefers in half precision on recent GPUs. It takes up to 2 s to plan a new shape."""
    kernels = torch.backends.cuda
    is_ours_to_change = kernels.cudnn_sdp_enabled() and kernels.math_sdp_enabled()  # Or the caller has chosen.
    if is_ours_to_change:
        kernels.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        if is_ours_to_change:
            kernels.enable_cudnn_sdp(True)


# ======================================================================================================================
# nn/positions.py
#
# Positions inside the span head.


def rotate(vectors: Tensor, first: int = 0) -> Tensor:
    """RoPE on ...×n×d: at position p, counted from `first`, turn entries (2m, 2m+1) by the angle p · 10000^(−2m/d)."""
    cos, sin = waves(vectors, first)
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return _rotate_reals(vectors, cos, sin)
    pairs = torch.view_as_complex(vectors.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.complex(cos, sin)).flatten(-2)


def waves(vectors: Tensor, first: int = 0) -> tuple[Tensor, Tensor]:
    """The n×d/2 cosines and sines of RoPE's angles."""
    length, size = vectors.shape[-2:]
    # Not a buffer: that would be cast with the model, and half precision cannot tell far positions apart.
    frequencies = 10000.0 ** (-torch.arange(0, size, 2, device=vectors.device, dtype=torch.float32) / size)
    angles = torch.arange(first, first + length, device=vectors.device, dtype=torch.float32)[:, None] * frequencies
    return angles.cos(), angles.sin()


def _rotate_reals(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The same for compilers and ONNX, which lack complex numbers and are slow to take every other entry."""
    zero = torch.zeros_like(sin)
    own, from_next, from_previous = (
        torch.stack(pair, -1).flatten(-2) for pair in ((cos, cos), (-sin, zero), (zero, sin))
    )
    return vectors * own + vectors.roll(-1, -1) * from_next + vectors.roll(1, -1) * from_previous


class RelativePositions(nn.Module):
    """Gives queries and keys of twice the size, whose products are q·k + q·r + u·k + v·r.

    Here r = W_R · sinusoid(j − i), and sinusoid(p) holds the cosine and sine of each of RoPE's angles: it is
    (1, 0, 1, 0, ...) turned to position p. So a · sinusoid(j − i) = (a turned to i) · sinusoid(j), which needs no
    n×n×d tensor.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(size, size, bias=False)  # W_R
        self.content_bias = nn.Parameter(torch.zeros(size))  # u
        self.position_bias = nn.Parameter(torch.zeros(size))  # v

    def forward(self, query: Tensor, key: Tensor, first_query: int = 0) -> tuple[Tensor, Tensor]:
        """Both are ...×n×d in float32. Keys stand at positions from 0, and queries from `first_query`."""
        length, size = key.shape[-2:]
        by_distance = ((query + self.position_bias) @ self.projection.weight.float()).float()
        sinusoids = rotate((torch.arange(size, device=key.device) % 2 == 0).float().expand(length, size))
        return (
            torch.cat([query + self.content_bias, rotate(by_distance, first_query)], dim=-1),
            torch.cat([key, sinusoids.expand_as(key)], dim=-1),
        )


# ======================================================================================================================
# nn/memory.py
#
# Memory across windows: the segment-level recurrence of Transformer-XL, between the encoder and the head.


class MemoryLayer(nn.Module):
    """Attention over a window and the states kept from the one before. It starts as the identity."""

    def __init__(self, hidden_size: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.norm = nn.LayerNorm(hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size)
        self.key_value = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.positions = RelativePositions(hidden_size // num_heads)
        self.output = nn.Parameter(torch.zeros(hidden_size, hidden_size))

    def forward(self, hidden_states: Tensor, kept: Tensor, visible: Tensor) -> Tensor:
        """B×n×hidden states, B×m×hidden kept ones, and which of the m + n may be attended."""
        context, first = self.norm(torch.cat([kept, hidden_states], dim=1)), kept.shape[1]
        query, key, value = (
            vectors.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)
            for vectors in (self.query(context[:, first:]), *self.key_value(context).chunk(2, dim=-1))
        )
        query, key = (vectors.to(value.dtype) for vectors in self.positions(query.float(), key.float(), first))
        read = scaled_dot_product_attention(query, key, value, visible[:, None, None], scale=value.shape[-1] ** -0.5)
        return hidden_states + linear(read.transpose(1, 2).flatten(2), self.output)


class Memory(nn.Module):
    """Each layer keeps its inputs at the tokens that the next window does not repeat. L layers reach L windows."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config, encoder = config, config.text_config
        self.layers = nn.ModuleList(
            MemoryLayer(encoder.hidden_size, encoder.num_attention_heads) for _ in range(config.memory_layers)
        )

    def forward(
        self, hidden_states: Tensor, attended: Tensor, memory: Tensor | None, remembers: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The new states, and the B×L×m×hidden memory for the next window. `remembers` (B) says whose memory counts."""
        batch_size, _, size = hidden_states.shape
        if memory is None:
            memory = hidden_states.new_empty(batch_size, len(self.layers), 0, size)
        remembers = attended.new_ones(batch_size) if remembers is None else remembers
        visible = torch.cat([remembers[:, None].expand(-1, memory.shape[2]), attended], dim=1)
        not_repeated = self.config.window_length - self.config.window_overlap - 1  # The 1 is the closing special token.
        kept = []
        for layer, states in zip(self.layers, memory.detach().unbind(1), strict=True):
            kept.append(hidden_states[:, :not_repeated].detach())
            hidden_states = layer(hidden_states, states, visible)
        return hidden_states, torch.stack(kept, dim=1)

    @torch.no_grad()
    def recall(self, encoder: nn.Module, earlier_input_ids: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The `memory` and `remembers` that a window would have after reading the B×k×n ids of those before it."""
        memory = remembers = None
        for input_ids in earlier_input_ids.unbind(1):
            exists = input_ids[:, 0] != PADDING
            # The windows that do not exist are skipped where that is free, and otherwise read and not remembered.
            rows = exists if is_free_to_read(exists) else slice(None)
            if len(windows := input_ids[rows].clamp_min(0)):
                encoded = encoder(windows, attention_mask=torch.ones_like(windows), return_dict=True).last_hidden_state
                states = encoded.new_zeros(*input_ids.shape, encoded.shape[-1])
                states[rows] = encoded
                _, memory = self(states, torch.ones_like(input_ids, dtype=torch.bool), memory, remembers)
                remembers = exists
        if not torch.compiler.is_compiling():
            torch.clear_autocast_cache()  # Weights that were cast here would get no gradient when used again.
        return memory, remembers


# ======================================================================================================================
# text/batches.py
#
# Padded batches of windows of like length.


class Batch(NamedTuple):
    """The model's inputs, under the names that `forward` gives them."""

    input_ids: np.ndarray  # B×n
    attention_mask: np.ndarray
    start_mask: np.ndarray
    end_mask: np.ndarray
    offset_mapping: np.ndarray  # B×n×2
    token_type_ids: np.ndarray | None = None  # Only if a window has a context of another type.
    asked_spans: np.ndarray | None = None  # B×m×2. Only for a cover: the tokens of its words.


def batch_by_length(
    lengths: Sequence[int] | np.ndarray, batch_size: int, max_tokens: int, max_padding: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the indices of windows of like length, longest first, within the limits. Padding counts as tokens."""
    lengths = np.asarray(lengths)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        batch = order[: max(1, min(batch_size, max_tokens // max(1, longest)))]
        if max_padding is not None:
            batch = batch[(longest - lengths[batch]).cumsum() <= max_padding]
        yield batch
        order = order[len(batch) :]


# ======================================================================================================================
# answers/backend.py
#
# What the `Predictor` asks of whatever runs the network.


# An untrained head passes half of all spans, so each window keeps at most this many for each of its tokens.
MAX_SPANS_PER_TOKEN = 8
CPU_BATCH_SIZE, CPU_BATCH_TOKENS = 64, 2048
ACCELERATOR_BATCH_SIZE, ACCELERATOR_BATCH_TOKENS = 1024, 32768  # With smaller batches, a GPU waits for Python.
NAN_SCORES = "The model gave NaN scores: its weights are damaged, or too large for its dtype."


class Found(NamedTuple):
    spans: np.ndarray  # k×4 rows of window, type, and start and end in characters
    logits: np.ndarray  # k
    dropped: int  # How many more were above the threshold.
    memory: Any = None  # What the next window of the same text takes.
    links: "Found | None" = None  # Rows of window, 2 × label + edge, and the head's and the tail's character.
    asked_logits: np.ndarray | None = None  # B×m×T, of the batch's `asked_spans`.


class Backend(Protocol):
    @property
    def batch_size(self) -> int:
        """How many windows suit one of its batches."""

    @property
    def batch_tokens(self) -> int:
        """And how many tokens."""

    @property
    def call_tokens(self) -> int:
        """How many tokens of padding take as long as one more call would."""

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        """The spans whose score is above their type's threshold."""

    def vectors(self, batch: Batch) -> np.ndarray:
        """The encoder's B×n×hidden output."""

    @property
    def workers(self) -> int:
        """How many batches it gains from running side by side."""

    def pool(self) -> Executor:
        """So many threads for `find` and `vectors`, which leave the caller's free for other work."""


def gains_from_pool(backend: Backend, batches: int) -> bool:
    """Few batches end sooner if each has all the cores."""
    return 1 < backend.workers <= batches // 2


# ======================================================================================================================
# text/words.py
#
# Words: those that a user gives, which no entity may cut, and those that a cover must hold.


BEGINS_WORD, CONTINUES_WORD = 1, 2

# Thai, Lao, Myanmar, Khmer, Chinese and Japanese, with their own punctuation and their full-width forms.
_GLUED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3000-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    r"\uff01-\uff9f\U00020000-\U0003ffff"
)
_GLUED_CHARACTER = re.compile(f"[{_GLUED}]")
_GLUED_OR_HANGUL = re.compile(rf"[{_GLUED}\u1100-\u11ff\u3130-\u318f\uac00-\ud7ff]")


def join_words(words: Sequence[str], glued: Sequence[bool] = ()) -> Pair:
    """A text, with each word's place in it. `glued` marks the words that no space follows."""
    pieces, bounds, length = [], [], 0
    for index, (word, spaced) in enumerate(zip(words, _spaces_before(words), strict=True)):
        space = " " * (spaced and not (glued and glued[index - 1]))
        pieces += [space, word]
        bounds.append((length + len(space), length := length + len(space) + len(word)))
    return Pair("".join(pieces), words=tuple(bounds))


def is_spelt_out(words: Sequence[str]) -> bool:
    """Whether the words are the single characters of a Chinese, Japanese or Korean text, or letters and spaces."""
    return all(len(word) <= 1 for word in words) and (" " in words or any(map(_GLUED_OR_HANGUL.match, words)))


def _spaces_before(words: Sequence[str]) -> list[bool]:
    if not words or is_spelt_out(words):
        return [False] * len(words)
    unspaced = [bool(_GLUED_CHARACTER.search(word)) for word in words]
    # A Latin word in a Japanese sentence takes no spaces, but a Japanese word in an English one keeps them.
    join = any if 2 * sum(unspaced) >= len(words) else all
    return [False] + [
        not (join(unspaced[index - 1 : index + 1]) or words[index - 1].isspace() or words[index].isspace())
        for index in range(1, len(words))
    ]


def within_given_words(tokens: Tokens, pairs: Sequence[Pair]) -> Tokens:
    """Without the edges that lie inside a word that the user gave."""
    origins = origins_of([pair.text for pair in pairs])
    bounds = np.array(list(chain.from_iterable(pair.words for pair in pairs)))
    bounds += origins[:-1].repeat([len(pair.words) for pair in pairs])[:, None]
    firsts, lasts, starts, ends = _pieces(tokens, origins)
    word = bounds[:, 0].searchsorted(ends[:-1]) - 1  # The last that begins before each piece ends.
    is_inside = (word >= 0) & (starts[1:] < bounds[word, 1])
    tokens = tokens._replace(start=tokens.start.copy(), end=tokens.end.copy())
    tokens.end[lasts[:-1][is_inside]] = tokens.start[firsts[1:][is_inside]] = NO_EDGE
    return tokens


def word_roles(tokens: Tokens, texts: Sequence[str]) -> np.ndarray:
    """Whether each token begins or continues a run of letters and digits. Without spaces, each token is a word."""
    characters = Characters.of(texts)
    firsts, _, starts, ends = _pieces(tokens, characters.origins)
    letters = sums_before(characters.are(LETTER))
    is_word = letters[ends] > letters[starts]
    is_spaced = is_word & ~characters.are(UNSPACED)[starts]
    roles = np.zeros(len(tokens.id), np.int32)
    roles[firsts[is_word]] = BEGINS_WORD
    roles[firsts[1:][is_spaced[:-1] & is_spaced[1:] & (ends[:-1] == starts[1:])]] = CONTINUES_WORD
    return roles


def word_spans(roles: np.ndarray, starts: np.ndarray, ends: np.ndarray, owned_tokens: np.ndarray) -> np.ndarray | None:
    """From a batch's B×n tokens, the first and the last token of each word that a window owns: B×m×2, padded with −1.

    A word that crosses a window's edge counts as far as it lies in that window.
    """
    firsts = np.maximum.accumulate(np.where(starts == NO_EDGE, 0, np.arange(starts.shape[1])), axis=1)
    window, last = (ends != NO_EDGE).nonzero()
    first = firsts[window, last]
    is_kept = (roles[window, first] > 0) & (first >= owned_tokens[window, 0])
    window, first, last = window[is_kept], first[is_kept], last[is_kept]
    begins = roles[window, first] == BEGINS_WORD
    begins[:1], begins[1:] = True, begins[1:] | (window[1:] != window[:-1])
    window, first, last = window[begins], first[begins], last[np.roll(begins, -1)]

    is_owned = first < owned_tokens[window, 1]
    if not is_owned.any():
        return None
    counts = np.bincount(window[is_owned], minlength=len(roles))
    spans = np.full((len(roles), counts.max(), 2), NO_EDGE)
    spans[np.arange(counts.max()) < counts[:, None]] = np.column_stack([first, last])[is_owned]
    return spans


def _pieces(tokens: Tokens, origins: np.ndarray) -> tuple[np.ndarray, ...]:
    """The first and last token of each smallest span, and its start and end in the texts laid end to end."""
    firsts, lasts = np.flatnonzero(tokens.start != NO_EDGE), np.flatnonzero(tokens.end != NO_EDGE)
    offsets = origins[tokens.text[firsts]]
    return firsts, lasts, tokens.start[firsts] + offsets, tokens.end[lasts] + offsets


# ======================================================================================================================
# text/windows.py
#
# Overlapping windows over texts. Each owns a range of start characters, and a text's ranges partition it.


_NO_TOKEN = np.array([0, 0, NO_EDGE, NO_EDGE, 0])  # An id, a token type, a start, an end, and a role in a word.


class Window(NamedTuple):
    """One window on its own, for work that goes text by text."""

    input_ids: list[int]
    starts: list[int]  # Per token, the character at which an entity starts there; NO_EDGE if none may.
    ends: list[int]  # The same for ends, exclusive.
    owned_until: int  # It owns the entities that start before this character and belong to no earlier window.
    owned_tokens: slice  # These partition the text's tokens, with one opening and one closing special token.
    is_first: bool
    is_last: bool
    all_starts: list[int]  # Also those that other windows own, as a relation may lead there.
    context: Segment = Segment()  # Its tokens are the last of `input_ids`.

    @property
    def token_type_ids(self) -> list[int]:
        return [0] * (len(self.input_ids) - len(self.context.input_ids)) + [*self.context.token_type_ids]


@dataclass(frozen=True)
class Windows:
    """The W windows of several texts, in order. Each is four ranges of tokens: prefix, text, suffix and context."""

    pairs: Sequence[Pair]
    contexts: Sequence[Segment]  # Of each text. It is empty if the model reads none.
    tokens: np.ndarray  # A row for each, like `_NO_TOKEN`.
    text: np.ndarray  # W: its number.
    firsts: np.ndarray  # W×4
    counts: np.ndarray  # W×4
    lengths: np.ndarray  # W
    owned_tokens: np.ndarray  # W×2
    is_first: np.ndarray  # W
    is_last: np.ndarray  # W

    def __len__(self) -> int:
        return len(self.text)

    def batch(self, rows: np.ndarray) -> Batch:
        """Its offsets also have the starts that `start_mask` rules out, as a relation may lead there."""
        lengths, owned = self.lengths[rows], self.owned_tokens[rows]
        places = np.arange(max(1, lengths.max()))
        attended = places < lengths[:, None]
        tokens = np.zeros(attended.shape, np.int64)
        tokens[attended] = ranges(self.firsts[rows].ravel(), self.counts[rows].ravel())
        ids, types, starts, ends, roles = self.tokens.take(tokens, axis=0).transpose(2, 0, 1).astype(np.int64, "C")
        start_mask = (starts != NO_EDGE) & (owned[:, :1] <= places) & (places < owned[:, 1:])
        return Batch(
            ids,
            attended.astype(np.int64),
            start_mask,
            ends != NO_EDGE,
            np.stack([starts, ends], axis=-1),
            types if types.any() else None,
            word_spans(roles, starts, ends, owned) if roles.any() else None,
        )

    def by_text(self) -> list[list[Window]]:
        ids, _, starts, ends, _ = self.tokens[ranges(self.firsts.ravel(), self.counts.ravel())].T.tolist()
        bounds, windows = sums_before(self.lengths).tolist(), [list[Window]() for _ in self.pairs]
        columns = (column.tolist() for column in (self.text, self.owned_tokens, self.is_first, self.is_last))
        for row, (text, (first, stop), is_first, is_last) in enumerate(zip(*columns, strict=True)):
            own = slice(bounds[row], bounds[row + 1])
            all_starts, until = starts[own], len(self.pairs[text].text)
            if not is_last:
                until = max(0 if is_first else windows[text][-1].owned_until, self._next_start(row))
            owned_starts = [NO_EDGE] * first + all_starts[first:stop] + [NO_EDGE] * (len(all_starts) - stop)
            context = self.contexts[text] if self.contexts else Segment()
            windows[text].append(
                Window(
                    ids[own], owned_starts, ends[own], until, slice(first, stop), is_first, is_last, all_starts, context
                )
            )
        return windows

    def _next_start(self, row: int) -> int:
        """The first start that a window does not own, or else the character after the last that it does."""
        first, handover = self.firsts[row, 1], self.owned_tokens[row, 1] - self.counts[row, 0]
        starts = self.tokens[first : first + self.counts[row, 1] + 1, 2].tolist()
        return next((start for start in starts[handover:] if start != NO_EDGE), max(starts[:handover]) + 1)


class WindowCutter:
    """The one way from texts to the encoder's input, in training, evaluation and prediction."""

    def __init__(self, tokenizer: Any, settings: Any) -> None:
        later_settings = {name: bool(getattr(settings, name, False)) for name in ("fold_widths", "split_punctuation")}
        self.aligner = Aligner(tokenizer, settings.split_tokens, **later_settings)
        self.has_memory = settings.memory_layers > 0
        if self.has_memory and len(self.aligner.suffix) != 1:
            raise InputError("memory_layers needs a tokenizer that closes each text with one special token.")
        has_context = getattr(settings, "context", None) is not None
        self.template = PairTemplate(self.aligner, settings.context_length) if has_context else None
        self._finds_words = False
        self._set_size(settings.window_length, settings.window_overlap)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WindowCutter) and vars(self) == vars(other)

    def with_overlap(self, overlap: int, length: int | None = None) -> "WindowCutter":
        """A cutter of other windows, which shares this one's tokenizer."""
        cutter = copy.copy(self)
        cutter._set_size(length or self.length, overlap)
        if self.has_memory and length is None and cutter.step != self.step:
            raise InputError("A model with memory takes no other stride than its window_overlap.")
        return cutter

    def with_words(self, is_on: bool = True) -> "WindowCutter":
        """A cutter whose batches ask for the scores of their words, so that a cover has a span for each."""
        cutter = copy.copy(self)
        cutter._finds_words = is_on
        return cutter

    def _set_size(self, length: int, overlap: int) -> None:
        # The context's share is kept free even without one, so that a text's windows never depend on it.
        reserved = len(self.aligner.prefix) + len(self.aligner.suffix) + (self.template.size if self.template else 0)
        self.length, self._size = length, length - reserved
        if not 0 <= overlap < self._size:
            raise InputError(
                f"window_overlap is {overlap}, but must be at least 0 and less than the "
                f"{self._size} tokens of text that a window_length of {length} holds"
                f"{' beside a context' * bool(self.template)}."
            )
        self.step = self._size - overlap
        # A quarter of the overlap leads up to a window's first start. The rest is room for entities to end.
        self._lead = overlap // 4

    def __call__(self, text: str, context: str = "") -> Iterator[Window]:
        """One text's windows. `cut` is far quicker for many."""
        return iter(self.cut([Pair(text, context)]).by_text()[0])

    def cut(self, pairs: Sequence[Pair], tokens: Tokens | None = None) -> Windows:
        """Each text has at least one window, even if it is empty."""
        tokens = tokens or self.aligner([pair.text for pair in pairs])
        if any([pair.words for pair in pairs]):  # noqa: C419 (a generator is slower)
            tokens = within_given_words(tokens, pairs)
        sizes = np.bincount(tokens.text, minlength=len(pairs))
        totals = self.count_windows(sizes)
        text, place = np.arange(len(pairs)).repeat(totals), ranges(0, totals)
        is_first, is_last = place == 0, place == totals[text] - 1

        # The table of tokens starts with one for padding, then come the special ones, the texts' and the contexts'.
        prefix, suffix = self.aligner.prefix, self.aligner.suffix
        opening = 1 + len(prefix) + len(suffix)
        table = np.empty((opening + len(tokens.id), len(_NO_TOKEN)), np.int32)
        table[:] = _NO_TOKEN
        table[1:opening, 0] = [*prefix, *suffix]
        table[opening:, 0], table[opening:, 2], table[opening:, 3] = tokens.id, tokens.start, tokens.end
        if self._finds_words:
            table[opening:, 4] = word_roles(tokens, [pair.text for pair in pairs])

        firsts, counts = np.empty((2, len(text), 4), np.int64)
        firsts[:], counts[:] = (1, 0, 1 + len(prefix), 0), (len(prefix), 0, len(suffix), 0)
        firsts[:, 1] = opening + sums_before(sizes)[text] + place * self.step
        counts[:, 1] = np.minimum(sizes[text] - place * self.step, self._size)
        contexts: Sequence[Segment] = ()
        if self.template:
            contexts, rows, bounds = _contexts(self.template, pairs)
            firsts[:, 3], counts[:, 3] = len(table) + bounds[text, 0], bounds[text, 1]
            table = np.concatenate([table, rows])

        lengths, lead = counts.sum(1), len(prefix) + self._lead
        owned = np.column_stack([np.where(is_first, 0, lead), np.where(is_last, lengths, lead + self.step)])
        return Windows(pairs, contexts, table, text, firsts, counts, lengths, owned, is_first, is_last)

    def count_windows(self, sizes: np.ndarray) -> np.ndarray:
        """For texts of so many tokens."""
        return 1 + (np.maximum(sizes - self._size, 0) + self.step - 1) // self.step


def _contexts(template: PairTemplate, pairs: Sequence[Pair]) -> tuple[list[Segment], np.ndarray, np.ndarray]:
    """Each text's segment, the tokens of the distinct ones, and each text's first and count among those."""
    segments = {context: template(context) for context in {pair.context: None for pair in pairs}}
    ids, types, bounds = list[int](), list[int](), {}
    for context, segment in segments.items():
        bounds[context] = len(ids), len(segment.input_ids)
        ids += segment.input_ids
        types += segment.token_type_ids
    rows = np.tile(_NO_TOKEN.astype(np.int32), (len(ids), 1))
    rows[:, 0], rows[:, 1] = ids, types
    own = np.array([bounds[pair.context] for pair in pairs], np.int64).reshape(-1, 2)
    return [segments[pair.context] for pair in pairs], rows, own


# ======================================================================================================================
# answers/relations.py
#
# Relations between entities, as GPLinker has them: a link between two starts, and another between two ends.
#
# The full square of pairs of tokens is two triangles of the kind that the loss and the decoders already walk. So each of
# the R labels has four pointers, numbered 4 × label + 2 × edge, plus 1 for the triangle in which the tail comes first.


START, END = 0, 1
POINTERS_PER_LABEL = 4
FAINTEST_LINK = -6.0  # The logit below which a link is not decoded, however strong its partner may be.

RelationTypes = Mapping[str, Sequence[Sequence[str]]]  # For each label, the pairs of a head's and a tail's type.


class Relation(NamedTuple):
    head: Span
    tail: Span
    label: str


class Link(NamedTuple):
    edge: int  # START or END
    head: int  # The characters at that edge of the head and of the tail.
    tail: int
    label: str


def numbered(spans: Iterable[Span], relations: Mapping[Relation, float]) -> list[dict[str, Any]]:
    """The relations, with the numbers that their ends have among the entities in order of start."""
    numbers = {span: number for number, span in enumerate(sorted(spans, key=outer_first))}
    rows = sorted((numbers[head], numbers[tail], label, score) for (head, tail, label), score in relations.items())
    return [dict(zip(("head", "tail", "label", "score"), row, strict=True)) for row in rows]


def links_of(rows: np.ndarray, logits: np.ndarray, labels: Sequence[str]) -> dict[Link, float]:
    """From rows of (2 × label + edge, head, tail)."""
    links = (Link(kind % 2, head, tail, labels[kind // 2]) for kind, head, tail in rows.tolist())
    return dict(zip(links, logits.tolist(), strict=True))


def relate(
    spans: Scored, windows: Iterable[Mapping[Link, float]], allowed: RelationTypes, threshold: float
) -> dict[Relation, float]:
    """Join the chosen entities by each window's links. A score is that of the mean logit, in the best window."""
    starting, found = defaultdict(list), dict[Relation, float]()
    for span in spans:
        starting[span.start].append(span)
    for links in windows:
        for link, logit in links.items():
            for head in starting.get(link.head, ()) if link.edge == START else ():
                for tail in starting.get(link.tail, ()):
                    partner = links.get(Link(END, head.end, tail.end, link.label))
                    if partner is not None and head != tail and [head.label, tail.label] in allowed[link.label]:
                        relation, score = Relation(head, tail, link.label), float(sigmoid((logit + partner) / 2))
                        if score > found.get(relation, threshold):
                            found[relation] = score
    return found


# ======================================================================================================================
# nn/scores.py
#
# The grid of span scores, held as its factors.
#
# Shapes: B texts, T types, n tokens, d head size. G is T, or 1 when all types share their queries and keys.


class Candidates(NamedTuple):
    """The spans (i, j) that may be entities: i ≤ j, a start at i, an end at j, at most `max_length` tokens."""

    start_mask: Tensor  # B×n
    end_mask: Tensor  # B×n
    max_length: int

    @classmethod
    def within(
        cls, attended: Tensor, start_mask: Tensor | None, end_mask: Tensor | None, max_length: int | None
    ) -> "Candidates":
        starts, ends = (attended if mask is None else attended & mask.bool() for mask in (start_mask, end_mask))
        return cls(starts, ends, max_length or attended.shape[1])

    def contain(self, text: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Whether each span is a candidate. The three index tensors broadcast."""
        fits = (start <= end) & (end - start < self.max_length)
        return fits & self.start_mask[text, start] & self.end_mask[text, end]

    def grid(self) -> Tensor:
        """B×1×n×n, true at the candidates."""
        token = torch.arange(self.start_mask.shape[1], device=self.start_mask.device)
        in_band = (token[:, None] <= token) & (token < token[:, None] + self.max_length)
        return self.start_mask[:, None, :, None] & self.end_mask[:, None, None] & in_band


class Cells(NamedTuple):
    """A few distinct spans of each text, whatever their types."""

    start: Tensor  # B×m
    end: Tensor  # B×m
    used: Tensor  # B×m, false at padding


class SpanScores(NamedTuple):
    """s[t,i,j] = query[t,i] · key[t,j] + start_bias[t,i] + end_bias[t,j], all in float32.

    Types with queries and keys of their own have no biases, which the standard head fills with zeros.
    """

    query: Tensor  # B×G×n×d
    key: Tensor  # B×G×n×d
    start_bias: Tensor  # B×T×n
    end_bias: Tensor  # B×T×n

    @property
    def is_shared(self) -> bool:
        return self.query.shape[1] == 1

    def at(self, spans: Tensor) -> Tensor:
        """The B×m×T scores of B×m×2 spans, each a first and a last token."""
        text, (first, last) = torch.arange(len(spans), device=spans.device)[:, None], spans.unbind(-1)
        products = (self.query[text, :, first] * self.key[text, :, last]).sum(-1)
        return products + self.start_bias[text, :, first] + self.end_bias[text, :, last]

    def grid(self, candidates: Candidates) -> Tensor:
        """All B×T×n×n scores, with the lowest finite value outside the candidates."""
        with without_autocast(self.query.device):
            logits = self.query @ self.key.mT + self.start_bias[..., :, None] + self.end_bias[..., None, :]
        return logits.masked_fill(~candidates.grid(), torch.finfo(logits.dtype).min)


# ======================================================================================================================
# nn/tiles.py
#
# A walk over the upper triangle of the score grid that holds one tile at a time.


# Added to a score to rule its span out. It is finite, so that a row with no candidate gives no NaN.
MASKED = -1e30

CPU_TILE_CELLS = 2**20  # 4 MB. Larger tiles leave the cache; smaller ones wait on Python.
CPU_TILE_ROWS = 64  # More rows waste work below the diagonal; fewer slow the matrix products.
ACCELERATOR_TILE_CELLS = 2**24  # 64 MB, to launch few kernels.
ACCELERATOR_TILE_ROWS = 512


class Tile(NamedTuple):
    """A block of the grid, over all types. Its first cell lies on the diagonal."""

    texts: slice
    starts: slice
    ends: slice

    @property
    def at_starts(self) -> tuple[slice, ...]:
        """Its part of a B×T×n tensor, or of one with more dimensions."""
        return self.texts, slice(None), self.starts

    @property
    def at_ends(self) -> tuple[slice, ...]:
        return self.texts, slice(None), self.ends


def tile_cells(device: torch.device) -> int:
    return CPU_TILE_CELLS if device.type == "cpu" else ACCELERATOR_TILE_CELLS


def plan_tiles(shape: Sequence[int], max_length: int, device: torch.device) -> list[Tile]:
    """Tiles that cover the band 0 ≤ j − i < `max_length` of a B×T×n×n grid, given B, T and n. The first is widest."""
    batch_size, num_types, length = shape
    cells = tile_cells(device)
    height = min(length, CPU_TILE_ROWS if device.type == "cpu" else ACCELERATOR_TILE_ROWS)
    width = min(length, height + max_length - 1)
    # Long rows may overrun the budget eightfold before the tile gets flatter, as flat products are slow.
    height = max(1, min(height, 8 * cells // (num_types * width)))
    tiles = []
    for start in range(0, length, height):
        starts, ends = (slice(start, min(length, start + extent)) for extent in (height, width))
        # Narrower tiles take more texts, as each tile has a fixed cost in Python.
        depth = max(1, cells // (num_types * height * (ends.stop - start)))
        tiles += [Tile(slice(text, text + depth), starts, ends) for text in range(0, batch_size, depth)]
    return tiles


def walk(
    query: Tensor, key: Tensor, candidates: Candidates, layers: int, hidden: Cells | None = None
) -> Iterator[tuple[Tile, Tensor]]:
    """Yield each tile with its query · key, which is `MASKED` or less outside the candidates and at `hidden` cells.

    The caller may overwrite the products. `layers` is how many grids deep it will make them, which sizes the tiles.
    """
    batch_size, _, length, _ = query.shape
    tiles = plan_tiles((batch_size, layers, length), candidates.max_length, query.device)
    rows, columns = (torch.arange(edges.stop, device=query.device) for edges in tiles[0][1:])
    distance = columns - rows[:, None]
    outside_band = MASKED * ((distance < 0) | (distance >= candidates.max_length))
    no_start, no_end = MASKED * ~candidates.start_mask[:, :, None], MASKED * ~candidates.end_mask[:, None]

    for tile in tiles:
        mask = no_start[tile.texts, tile.starts] + no_end[tile.texts, :, tile.ends]
        _, height, width = mask.shape
        mask += outside_band[:height, :width]
        if hidden is not None:
            # Cells of other tiles add 0 to the first. So no shape depends on the data, and the host never waits.
            row, column = hidden.start[tile.texts] - tile.starts.start, hidden.end[tile.texts] - tile.ends.start
            here = hidden.used[tile.texts] & (row >= 0) & (row < height)
            mask.flatten(1).scatter_add_(1, (row * width + column) * here, MASKED * here)
        yield tile, (query[tile.at_starts] @ key[tile.at_ends].mT).add_(mask[:, None])


# ======================================================================================================================
# nn/decoding.py
#
# From span scores to the spans above a threshold.


# Two matrix products of different shapes may round one score differently.
_ROUNDING = 1e-3


class Decoded(NamedTuple):
    spans: Tensor  # B×k×3 rows of (type, first token, last token), best first, padded with −100
    span_logits: Tensor  # B×k
    dropped_spans: Tensor  # B: how many more were above the threshold

    def in_characters(self, offset_mapping: Tensor) -> "Decoded":
        characters = offset_mapping.gather(1, self.spans[..., 1:].clamp_min(0))
        spans = torch.cat([self.spans[..., :1], characters], dim=-1)
        return self._replace(spans=spans.masked_fill(self.spans == PADDING, PADDING))

    def widened(self, width: int) -> "Decoded":
        missing = width - self.spans.shape[1]
        spans = pad(self.spans, (0, 0, 0, missing), value=PADDING)
        return self._replace(spans=spans, span_logits=pad(self.span_logits, (0, missing), value=PADDING))


@torch.compiler.disable  # The shapes depend on the data.
@torch.no_grad()
def tiled_decode(scores: SpanScores, candidates: Candidates, thresholds: Tensor, limits: Tensor) -> Decoded:
    """Find the spans whose logit is above its threshold (T, or B×T), keeping each text's best `limits` (B)."""
    batch_size, num_types, length = scores.end_bias.shape
    thresholds = thresholds.clamp_min(MASKED / 2)[..., None]
    starts = _promising_starts(scores, candidates, thresholds)

    text = torch.arange(batch_size, device=starts.device)[:, None, None, None]
    kind = torch.arange(num_types, device=starts.device)[:, None, None]
    end = torch.arange(length, device=starts.device)
    best = scores.query.new_empty(batch_size, 0)
    cells = starts.new_empty(batch_size, 0)
    found = starts.new_zeros(batch_size)
    for chunk in starts.split(max(1, tile_cells(starts.device) // scores.end_bias.numel()), dim=-1):
        logits, start = _score_rows(scores, chunk), chunk[..., None]  # B×T×r×n
        passes = (logits > thresholds[..., None]) & candidates.contain(text, start, end)
        found += passes.flatten(1).sum(1)
        best = torch.cat([best, logits.where(passes, -torch.inf).flatten(1)], dim=1)
        cells = torch.cat([cells, ((kind * length + start) * length + end).flatten(1)], dim=1)
        best, order = best.topk(min(best.shape[1], MAX_SPANS_PER_TOKEN * length), sorted=False)
        cells = cells.gather(1, order)

    kept = found.minimum(limits)
    best, order = best.topk(max(1, int(kept.max())))
    cells = cells.gather(1, order)
    spans = torch.stack([cells // length**2, cells // length % length, cells % length], dim=-1)
    unused = torch.arange(best.shape[1], device=best.device) >= kept[:, None]
    return Decoded(spans.masked_fill(unused[..., None], PADDING), best.masked_fill(unused, PADDING), found - kept)


def _promising_starts(scores: SpanScores, candidates: Candidates, thresholds: Tensor) -> Tensor:
    """B×T×r start tokens that include all whose best span passes. Entities are rare, so r is small."""
    best = torch.empty_like(scores.end_bias, memory_format=torch.contiguous_format)
    for tile, products in walk(scores.query, scores.key, candidates, layers=best.shape[1]):
        logits = products + scores.end_bias[tile.at_ends][:, :, None] if scores.is_shared else products
        best[tile.at_starts] = logits.amax(-1)
    best += scores.start_bias
    if best.isnan().any():
        raise FloatingPointError(NAN_SCORES)
    count = (best > thresholds - _ROUNDING).sum(-1).max()
    return best.topk(max(1, int(count)), sorted=False).indices


def _score_rows(scores: SpanScores, starts: Tensor) -> Tensor:
    """The B×T×r×n scores of all spans that begin at `starts`."""
    batch_size, groups, length, size = scores.key.shape
    query = scores.query.gather(2, starts.reshape(batch_size, groups, -1, 1).expand(-1, -1, -1, size))
    products = (query @ scores.key.mT).view(*starts.shape, length)
    return products + scores.start_bias.gather(2, starts)[..., None] + scores.end_bias[:, :, None]


# ======================================================================================================================
# nn/heads.py
#
# The two heads, from hidden states (B×n×hidden) to the factors of the span scores.


# Few spans are entities. A head that starts at 0 spends its first epochs on learning that, and harms the encoder.
PRIOR_LOGIT = -7.0
# The efficient head tells types apart through two stacked layers. If both start small, neither gets much gradient:
# with the usual 0.02, three epochs of QueryNER end about ten points of F1 lower.
BOUNDARY_WEIGHT_STD = 0.3


class SpanHead(nn.Module):
    """What both heads share: positions and scaling."""

    qk: nn.Linear
    per_type_layer: str  # The Linear whose outputs are one equal block per type.

    def __init__(self, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__()
        self.num_types = num_types
        self.head_size = head_size
        self.position_encoding = position_encoding
        if position_encoding == "relative":
            self.positions = RelativePositions(head_size)

    def start_from_prior(self) -> None:
        """Set a new head's weights so that every span scores about `PRIOR_LOGIT`."""
        raise NotImplementedError

    def _scores(self, query: Tensor, key: Tensor, start_bias: Tensor, end_bias: Tensor) -> SpanScores:
        query, key = query.float(), key.float()
        if self.position_encoding == "rope":
            query, key = rotate(query), rotate(key)
        elif self.position_encoding == "relative":
            query, key = self.positions(query, key)
        query = query * self.head_size**-0.5
        return SpanScores(query.contiguous(), key.contiguous(), start_bias.float(), end_bias.float())


class StandardHead(SpanHead):
    """Each type has its own queries and keys."""

    per_type_layer = "qk"

    def __init__(self, hidden_size: int, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__(num_types, head_size, position_encoding)
        self.qk = nn.Linear(hidden_size, num_types * 2 * head_size)

    def forward(self, hidden_states: Tensor) -> SpanScores:
        blocks = self.qk(hidden_states).unflatten(-1, (self.num_types, 2, self.head_size))  # B×n×T×2×d
        query, key = blocks.transpose(1, 2).unbind(-2)
        no_bias = query.new_zeros(query.shape[:-1])
        return self._scores(query, key, no_bias, no_bias)

    def start_from_prior(self) -> None:
        # This head has no bias for scores, so it uses the entry that RoPE turns slowest.
        query, key = self.qk.bias.data.view(self.num_types, 2, self.head_size)[..., -2].T
        size = (-PRIOR_LOGIT * self.head_size**0.5) ** 0.5
        query.fill_(size)
        key.fill_(-size)


class EfficientHead(SpanHead):
    """All types share one query and key per token, and differ by a score for starting and one for ending."""

    per_type_layer = "boundary"

    def __init__(self, hidden_size: int, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__(num_types, head_size, position_encoding)
        self.qk = nn.Linear(hidden_size, 2 * head_size)
        self.boundary = nn.Linear(2 * head_size, 2 * num_types)

    def forward(self, hidden_states: Tensor) -> SpanScores:
        shared = self.qk(hidden_states)  # B×n×2d
        query, key = shared[:, None, :, 0::2], shared[:, None, :, 1::2]
        bias = self.boundary(shared).mT / 2  # B×2T×n
        return self._scores(query, key, start_bias=bias[:, 1::2], end_bias=bias[:, 0::2])

    def start_from_prior(self) -> None:
        self.boundary.bias.data.fill_(PRIOR_LOGIT)
        self.boundary.weight.data.normal_(std=BOUNDARY_WEIGHT_STD)


HEADS = {"standard": StandardHead, "efficient": EfficientHead}

# ======================================================================================================================
# nn/negatives.py
#
# The costly part of the loss: log(1 + Σ e^s) over all but a few spans, and its gradient, a tile at a time.


_LOG2_E = math.log2(math.e)
_WIDEST_BIAS_RANGE = 650  # float64 holds e^±650. Biases lie further apart only once a training has diverged.
_NEGLIGIBLE = 1e-30  # Smaller gradients turn denormal, which makes matrix products slow.


def sum_other_spans(scores: SpanScores, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
    """Return log(1 + Σ e^s) over the candidates other than `cells` (B×T), and the scores at `cells` (B×T×m)."""
    query, key, start_bias, end_bias = scores
    if torch.compiler.is_compiling():
        return _in_one_operation(scores, candidates, cells)
    if not scores.is_shared:
        return _OwnVectors.apply(query, key, candidates, cells)
    if query.device.type == "mps":  # It has no float64.
        return _OwnVectors.apply(*_absorb_biases(scores), candidates, cells)
    per_start = _SharedVectors.apply(query, key, end_bias, candidates, cells) + start_bias
    products = (_pick(query, cells.start) * _pick(key, cells.end)).sum(-1)
    biases = _pick(start_bias[..., None], cells.start) + _pick(end_bias[..., None], cells.end)
    return pad(per_start, (0, 1)).logsumexp(-1), products + biases.squeeze(-1)


def _absorb_biases(scores: SpanScores) -> tuple[Tensor, Tensor]:
    """Queries and keys for each type, two entries longer, whose products are the whole scores."""
    start_bias, end_bias = scores.start_bias[..., None], scores.end_bias[..., None]
    query, key = (vectors.expand(*end_bias.shape[:3], -1) for vectors in scores[:2])
    ones = torch.ones_like(end_bias)
    return torch.cat([query, start_bias, ones], dim=-1), torch.cat([key, ones, end_bias], dim=-1)


def _index(vectors: Tensor, tokens: Tensor) -> Tensor:
    return tokens[:, None, :, None].expand(-1, vectors.shape[1], -1, vectors.shape[3])


def _pick(vectors: Tensor, tokens: Tensor) -> Tensor:
    """From B×G×n×d, the vectors at B×m tokens."""
    return vectors.gather(2, _index(vectors, tokens))


def _exp_(exponents: Tensor) -> Tensor:
    """In place. On a CPU `exp` is many times slower where it underflows, as on every masked cell; `exp2` is not."""
    return exponents.mul_(_LOG2_E).exp2_()


def _sum_with_gradients(
    query: Tensor, key: Tensor, candidates: Candidates, cells: Cells, wants_gradients: bool = True
) -> tuple[Tensor, Any, Any, Tensor]:
    """For types with queries and keys of their own. One pass gives the sum, its two gradients, and their factor.

    Each tile's terms are relative to the largest score so far. Later tiles start further right, so a token's
    gradients are final, and relative to that same score, after the tile that starts on it.
    """
    query_grad, key_grad = (torch.empty_like(query), torch.zeros_like(key)) if wants_gradients else (None, None)
    largest = query.new_zeros(*query.shape[:2], 1, 1)  # The 1 in the sum is e^0.
    references, sums = query.new_empty(2, *query.shape[:3], 1)
    for tile, scores in walk(query, key, candidates, query.shape[1], cells):
        earlier = largest[tile.texts]
        reference = earlier.maximum(scores.amax((2, 3), keepdim=True))
        terms = _exp_(scores.sub_(reference))
        references[tile.at_starts], sums[tile.at_starts] = reference, terms.sum(-1, keepdim=True)
        if query_grad is not None and key_grad is not None:
            query_grad[tile.at_starts] = terms @ key[tile.at_ends]
            so_far = key_grad[tile.at_ends]
            torch.addcmul(terms.mT @ query[tile.at_starts], so_far, (earlier - reference).exp(), out=so_far)
        largest[tile.texts] = reference
    total = pad((references + sums.log()).squeeze(-1), (0, 1)).logsumexp(-1)
    return total, query_grad, key_grad, (references - total[..., None, None]).exp()


# A checkpoint's copy of this code may be loaded beside the package, so each has a namespace of its own.
@torch.library.custom_op(re.sub(r"\W", "_", __name__) + "::sum_tiles", mutates_args=())
def _sum_tiles(query: Tensor, key: Tensor, masks: list[Tensor], max_length: int, cells: list[Tensor]) -> list[Tensor]:
    with without_autocast(query.device):
        candidates = Candidates(masks[0], masks[1], max_length)
        total, query_grad, key_grad, factor = _sum_with_gradients(query, key, candidates, Cells(*cells))
    return [total, query_grad * factor, key_grad * factor]


def _in_one_operation(scores: SpanScores, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
    """For `torch.compile`, which would otherwise unroll the tiles, and start anew for each length."""
    query, key = _absorb_biases(scores) if scores.is_shared else scores[:2]
    masks = [candidates.start_mask, candidates.end_mask]
    total, query_grad, key_grad = _sum_tiles(query.detach(), key.detach(), masks, candidates.max_length, list(cells))
    tangent = (query * query_grad + key * key_grad).sum((2, 3))  # It has the same gradient as the total.
    return total + (tangent - tangent.detach()), (_pick(query, cells.start) * _pick(key, cells.end)).sum(-1)


class _OwnVectors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, candidates: Candidates, cells: Cells) -> tuple[Tensor, Tensor]:
        total, *gradients = _sum_with_gradients(query, key, candidates, cells, any(ctx.needs_input_grad))
        gold_query, gold_key = _pick(query, cells.start), _pick(key, cells.end)
        ctx.save_for_backward(*gradients, gold_query, gold_key)
        ctx.cells = cells
        return total, (gold_query * gold_key).sum(-1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, total_grad: Tensor, gold_grad: Tensor) -> tuple[Tensor | None, ...]:
        query_grad, key_grad, factor, gold_query, gold_key = ctx.saved_tensors
        factor, gold_grad = factor * total_grad[..., None, None], gold_grad[..., None]
        return (
            (query_grad * factor).scatter_add_(2, _index(query_grad, ctx.cells.start), gold_grad * gold_key),
            (key_grad * factor).scatter_add_(2, _index(key_grad, ctx.cells.end), gold_grad * gold_query),
            None,
            None,
        )


class _SharedVectors(torch.autograd.Function):
    """For types that share queries and keys: log Σ_j e^(query[i] · key[j]) · e^end_bias[t,j], as B×T×n.

    One exponential of a tile serves all types, through a matrix product. The two factors may peak at different ends,
    so they are float64. As in FlashAttention, the backward pass computes each tile again instead of keeping it.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, end_bias: Tensor, candidates: Candidates, cells: Cells) -> Tensor:
        largest_bias = end_bias.amax(-1, keepdim=True)
        weights = (end_bias - largest_bias).clamp_min(-_WIDEST_BIAS_RANGE).double().exp().contiguous()
        largest, sums = query.new_empty(*query.shape[:3], 1), torch.empty_like(weights)
        for tile, products in walk(query, key, candidates, 2, cells):
            largest[tile.at_starts] = products.amax(-1, keepdim=True)
            terms = _exp_(products.sub_(largest[tile.at_starts]).double()).squeeze(1)
            sums[tile.at_starts] = weights[tile.at_ends] @ terms.mT
        ctx.save_for_backward(query, key, weights, largest, sums)
        ctx.spans = candidates, 2, cells
        return sums.log().float() + largest.squeeze(-1) + largest_bias

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, key, weights, largest, sums = ctx.saved_tensors
        query_grad, key_grad, weights_grad = torch.empty_like(query), torch.zeros_like(key), torch.zeros_like(weights)
        sums_grad = upstream / sums
        with without_autocast(query.device):
            for tile, products in walk(query, key, *ctx.spans):
                terms = _exp_(products.sub_(largest[tile.at_starts]).double()).squeeze(1)
                weights_grad[tile.at_ends] += sums_grad[tile.at_starts] @ terms
                terms *= sums_grad[tile.at_starts].mT @ weights[tile.at_ends]
                grad = hardshrink(terms.float(), _NEGLIGIBLE)[:, None]
                query_grad[tile.at_starts] = grad @ key[tile.at_ends]
                key_grad[tile.at_ends] += grad.mT @ query[tile.at_starts]
        return query_grad, key_grad, (weights_grad * weights).float(), None, None


# ======================================================================================================================
# nn/targets.py
#
# Gold spans in one form, whether they came as a grid or as rows.


NOT_A_CANDIDATE = (
    "A target is not a candidate span: its type is unknown, or it lies on padding, on a masked token, "
    "below the diagonal or beyond max_span_length."
)


class Targets(NamedTuple):
    cells: Cells
    weights: Tensor  # B×T×m, from 0 to 1
    is_grid: bool = False  # Whether `cells` are all n² of the grid, and not only those with a target.

    def are_inner(self, length: int) -> Tensor:
        """B×m, true for an entity that lies within a longer one. A soft target below a half is no entity."""
        start, end, used = self.cells
        is_entity = used & (self.weights.amax(1) >= 0.5)
        furthest = end.new_full((len(end), length), -1)  # Of the entities that start at each token.
        furthest.scatter_reduce_(1, start, end.where(is_entity, -1), "amax")
        furthest_before = pad(furthest.cummax(1).values, (1, 0), value=-1)
        return is_entity & ((furthest.gather(1, start) > end) | (furthest_before.gather(1, start) >= end))

    def by_token(self, values: Tensor, length: int) -> Tensor:
        """From B×T×m values of the cells, each token's sum over the cells that hold it, as B×T×n."""
        start, end = (edge[:, None].expand_as(values) for edge in self.cells[:2])
        steps = values.new_zeros(*values.shape[:2], length + 1).scatter_add(2, start, values)
        return steps.scatter_add(2, end + 1, -values).cumsum(-1)[..., :-1]


def read_targets(targets: Tensor, num_types: int, candidates: Candidates) -> Targets:
    """From a B×T×n×n grid, or B×m×3 rows of (type, first token, last token), or B×m×4 with a soft target."""
    if targets.dim() == 4:
        return _of_grid(targets, candidates)
    check_rows(targets, num_types, candidates)
    return _of_rows(targets, num_types, candidates.start_mask.shape[1])


def check_rows(rows: Tensor, num_types: int, candidates: Candidates) -> None:
    kind, spans = rows[..., 0], rows[..., 1:3].long()
    inside = spans.clamp(0, candidates.start_mask.shape[1] - 1)
    text = torch.arange(len(rows), device=rows.device)[:, None]
    is_valid = candidates.contain(text, *inside.unbind(-1)) & (inside == spans).all(-1)
    require((is_valid & (kind >= 0) & (kind < num_types) | (kind == PADDING)).all(), NOT_A_CANDIDATE)


def _of_grid(grid: Tensor, candidates: Candidates) -> Targets:
    batch_size, num_types, length, _ = grid.shape
    is_gold, weights = grid.any(1).flatten(1).bool(), grid.flatten(2)
    if is_few := is_free_to_read(grid):
        used, places = is_gold.byte().topk(max(1, int(is_gold.sum(1).max())))
        weights = weights.gather(2, places[:, None].expand(batch_size, num_types, -1))
    else:
        used, places = is_gold, torch.arange(length**2, device=grid.device).expand(batch_size, -1)
    cells, text = Cells(places // length, places % length, used.bool()), torch.arange(batch_size, device=grid.device)
    require((candidates.contain(text[:, None], cells.start, cells.end) | ~cells.used).all(), NOT_A_CANDIDATE)
    return Targets(cells, weights.float(), is_grid=not is_few)


def _of_rows(rows: Tensor, num_types: int, length: int) -> Targets:
    rows = pad(rows, (0, 0, 0, 1), value=PADDING)  # So that there is at least one.
    is_row = rows[..., 0] != PADDING
    soft = rows[..., 3:].prod(-1)  # The product of nothing is 1.
    kind, start, end = rows[..., :3].long().clamp_min(0).unbind(-1)
    cells, slots = _distinct(Cells(start, end, is_row), length)
    if rows.shape[1] > length and is_free_to_read(rows):  # Spans with many types each need far fewer cells than rows.
        cells = Cells(*(part[:, : int(slots.max()) + 1] for part in cells))
    weights = torch.zeros(len(rows), num_types, cells.used.shape[1], device=rows.device)
    weights[torch.arange(len(rows), device=rows.device)[:, None], kind, slots] = (is_row * soft).float()
    return Targets(cells, weights)


def _distinct(spans: Cells, length: int) -> tuple[Cells, Tensor]:
    """Each text's spans once, and for each of `spans` its place among them."""
    unused = length**2
    places, order = (spans.start * length + spans.end).masked_fill(~spans.used, unused).sort()
    rank = pad(places.diff() > 0, (1, 0)).cumsum(1)
    distinct = torch.full_like(places, unused).scatter_(1, rank, places)
    return Cells(distinct // length % length, distinct % length, distinct < unused), rank.scatter(1, order, rank)


# ======================================================================================================================
# nn/loss.py
#
# The ranking loss of each text and type: log(1 + Σ_neg e^s) + log(1 + Σ_pos e^−s).
#
# With a soft target y, a span enters the first sum with weight 1 − y, and the second with weight y.


DENSE_CELLS = 2**22  # 16 MB. An accelerator scores a grid this small sooner than it launches the kernels of a tile.


def ranking_loss(
    scores: SpanScores, targets: Targets, candidates: Candidates, margin: float = 0, incomplete: Tensor | None = None
) -> Tensor:
    """The B×T losses, by the formula that suits the device and the size.

    Args:
        margin: An entity inside a longer one must score this much more.
        incomplete: B, true where a span with no target is not known to be a negative.
    """
    batch_size, num_types, length = scores.end_bias.shape
    is_small = batch_size * num_types * length**2 <= DENSE_CELLS
    if targets.is_grid and not (is_small or torch.compiler.is_compiling()):
        halves = _dense_in_parts(scores, targets, candidates, margin, max(1, DENSE_CELLS // (num_types * length**2)))
    elif targets.is_grid or (is_small and has_slow_launches(scores.query.device)):
        halves = _dense(scores, targets, candidates, margin)
    else:
        halves = _tiled(scores, targets, candidates, margin)
    negatives, positives = halves
    return positives + (negatives if incomplete is None else negatives * ~incomplete.bool()[:, None])


def has_slow_launches(device: torch.device) -> bool:
    return device.type != "cpu"


def tiled_loss(scores: SpanScores, targets: Tensor, candidates: Candidates, margin: float = 0) -> Tensor:
    """The same with no large grid of scores. `targets` is a grid, or B×m×3 rows of (type, first, last)."""
    return ranking_loss(scores, read_targets(targets, scores.end_bias.shape[1], candidates), candidates, margin)


def _halves(logits: Tensor, weights: Tensor, counted: Tensor, margins: Tensor | float = 0) -> tuple[Tensor, Tensor]:
    """The formula's two terms, over the last dimension."""
    negatives = (logits + torch.log1p(-weights)).masked_fill(~counted, -torch.inf)
    positives = (margins - logits + torch.log(weights)).masked_fill(~counted, -torch.inf)
    return pad(negatives, (0, 1)).logsumexp(-1), pad(positives, (0, 1)).logsumexp(-1)


def _tiled(scores: SpanScores, targets: Targets, candidates: Candidates, margin: float) -> tuple[Tensor, Tensor]:
    # Gold spans are left out of the tiles, not subtracted afterwards: that would cancel once the model fits.
    (cells, weights, _), length = targets, scores.end_bias.shape[2]
    others, gold = sum_other_spans(scores, candidates, cells)  # B×T, B×T×m
    unused, margins = ~cells.used[:, None], margin * targets.are_inner(length)[:, None] if margin else 0
    negatives = (gold + torch.log1p(-weights)).masked_fill(unused, -torch.inf)
    positives = (margins - gold + torch.log(weights)).masked_fill(unused, -torch.inf)
    return torch.cat([others[..., None], negatives], dim=-1).logsumexp(-1), pad(positives, (0, 1)).logsumexp(-1)


def _dense(scores: SpanScores, targets: Targets, candidates: Candidates, margin: float) -> tuple[Tensor, Tensor]:
    length = scores.end_bias.shape[2]
    places = (targets.cells.start * length + targets.cells.end)[:, None]

    def as_grid(values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:2], length**2).scatter_add(2, places.expand_as(values), values)

    margins = margin * as_grid(targets.are_inner(length)[:, None].float()) if margin else 0
    return _halves(scores.grid(candidates).flatten(2), as_grid(targets.weights), candidates.grid().flatten(2), margins)


def _dense_in_parts(
    scores: SpanScores, targets: Targets, candidates: Candidates, margin: float, texts: int
) -> tuple[Tensor, Tensor]:
    """A few texts at a time, whose grids the backward pass computes again instead of keeping them."""

    def of_texts(first: int) -> tuple[Tensor, Tensor]:
        return _dense(*_sliced_texts((scores, targets, candidates, margin), slice(first, first + texts)))

    parts = [checkpoint(of_texts, first, use_reentrant=False) for first in range(0, len(scores.query), texts)]
    negatives, positives = map(torch.cat, zip(*parts, strict=True))
    return negatives, positives


def _sliced_texts(value: Any, texts: slice) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_sliced_texts(part, texts) for part in value)
    return value[texts] if isinstance(value, Tensor) else value


# ======================================================================================================================
# nn/relations.py
#
# The relation head: pointers between the starts of two entities, and between their ends.


class RelationHead(nn.Module):
    """For each label and edge, s[i,j] scores the head's token i with the tail's token j, over the full square."""

    def __init__(self, hidden_size: int, num_labels: int, head_size: int) -> None:
        super().__init__()
        self.pointers = StandardHead(hidden_size, 2 * num_labels, head_size, "rope")

    def forward(self, hidden_states: Tensor) -> SpanScores:
        """The B×4R pointers' factors. Below the diagonal, queries and keys change places."""
        query, key, _, _ = self.pointers(hidden_states)
        query, key = (torch.stack(pair, dim=2).flatten(1, 2) for pair in ((query, key), (key, query)))
        no_bias = query.new_zeros(query.shape[:-1])
        return SpanScores(query, key, no_bias, no_bias)


def linkable_tokens(attended: Tensor, offset_mapping: Tensor | None, annotated: Tensor | None) -> Tensor:
    """B×n, true at the text's tokens, also where another window owns them."""
    linkable = attended if offset_mapping is None else attended & (offset_mapping >= 0).any(-1)
    return linkable if annotated is None else linkable & annotated.bool()[:, None]


def link_loss(scores: SpanScores, relation_targets: Tensor, linkable: Tensor) -> Tensor:
    """The ranking loss of each text, from B×m×5 rows of (label, head's first, head's last, tail's first, last)."""
    label, heads, tails = relation_targets[..., :1], relation_targets[..., 1:3], relation_targets[..., 3:]
    pointer = POINTERS_PER_LABEL * label + torch.arange(0, 4, 2, device=label.device)  # B×m×2: starts, ends
    # The diagonal lies in both triangles, so a link on it is a target of both.
    above = torch.stack([pointer, heads, tails], -1).masked_fill((heads > tails)[..., None], PADDING)
    below = torch.stack([pointer + 1, tails, heads], -1).masked_fill((heads < tails)[..., None], PADDING)
    rows = torch.cat([above, below], dim=2).masked_fill(label[..., None] == PADDING, PADDING).flatten(1, 2)
    with without_autocast(rows.device):
        return POINTERS_PER_LABEL * tiled_loss(scores, rows, _all_pairs(linkable)).mean(1)


@torch.compiler.disable
def decode_links(scores: SpanScores, linkable: Tensor, offset_mapping: Tensor | None) -> Decoded:
    """Rows of (2 × label + edge, head, tail), where the last two are tokens or, with offsets, characters."""
    floors = scores.query.new_full(scores.query.shape[1:2], FAINTEST_LINK)
    with without_autocast(linkable.device):
        rows, logits, dropped = tiled_decode(
            scores, _all_pairs(linkable), floors, MAX_SPANS_PER_TOKEN * linkable.sum(1)
        )
    pointer, tokens = rows[..., :1], rows[..., 1:].clamp_min(0)
    places = tokens.where(pointer % 2 == 0, tokens.flip(-1))
    if offset_mapping is not None:
        places = offset_mapping.flatten(1).gather(1, (2 * places + pointer // 2 % 2).flatten(1)).view_as(places)
    links = torch.cat([pointer // 2, places], dim=-1).masked_fill(pointer == PADDING, PADDING)
    # Faint links are many, and losing those loses no relation.
    return Decoded(links, logits, dropped * ((logits > 0) | (logits == PADDING)).all(1))


def _all_pairs(linkable: Tensor) -> Candidates:
    return Candidates(linkable, linkable, linkable.shape[1])


# ======================================================================================================================
# loading.py
#
# The two ways into `from_pretrained`. The stock method fills in whatever is missing at random; these refuse to.


Source = str | os.PathLike[str]
Loaded = tuple[PreTrainedModel, dict[str, Any]]

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
HEAD_SETTINGS = ("head_type", "head_size", "position_encoding")
_OWN_WEIGHTS = ("head.", "memory.", "relation_head.")


def hub_options(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}


def read_saved_config(source: Source, kwargs: dict[str, Any]) -> dict[str, Any]:
    saved, _ = PreTrainedConfig.get_config_dict(source, **hub_options(kwargs))
    if not saved and "config" not in kwargs:
        raise OSError(f"{source} has no config.json, so it is neither an encoder nor a finished model.")
    return saved


def note_intended_length(config: PreTrainedConfig, source: Source, kwargs: dict[str, Any]) -> None:
    """Copy into a sentence encoder's config the length that it was made for, which a file of its own declares."""
    try:
        declared = cached_file(source, "sentence_bert_config.json", **hub_options(kwargs))
    except OSError:
        return
    if declared:
        config.max_seq_length = json.loads(Path(declared).read_bytes()).get("max_seq_length")


def load_encoder(model_class: type[PreTrainedModel], source: Source, kwargs: dict[str, Any]) -> Loaded:
    """Wrap a bare encoder, and give it a new head."""
    settings = {name: kwargs.pop(name) for name in (*OWN_SETTINGS, "num_labels", "label2id") if name in kwargs}
    if isinstance(kwargs.get("config"), GlobalPointerConfig):
        given = kwargs["config"]
        settings = {name: getattr(given, name) for name in OWN_SETTINGS} | settings
        settings["trained_labels"] = getattr(given, "trained_labels", None)
        kwargs |= {"config": given.text_config, "dtype": kwargs.get("dtype", torch.float32)}
    backbone, info = AutoModel.from_pretrained(source, output_loading_info=True, **kwargs)
    note_intended_length(backbone.config, source, kwargs)
    refuse_random_weights(source, (key for key in unloaded_weights(info) if not key.startswith("pooler.")))

    if settings.get("split_tokens", getattr(backbone.config, "split_tokens", None)) is None:
        settings = _usual_split(source, kwargs) | settings
    config = GlobalPointerConfig(text_config=backbone.config, name_or_path=str(source), **NEW_MODELS | settings)
    config.dtype = backbone.dtype
    model = model_class(config, backbone)
    model.memory.to(backbone.device, backbone.dtype)
    model.head.to(backbone.device, backbone.dtype).start_from_prior()
    model.relation_head, model.token_head = (_ready(model, head) for head in (model.relation_head, model.token_head))
    for name, buffer in model.named_buffers(recurse=False):
        setattr(model, name, buffer.to(backbone.device))
    return model.eval(), info


def _usual_split(source: Source, kwargs: dict[str, Any]) -> dict[str, bool]:
    """An encoder that knows Chinese or Japanese words reads them far worse when they are spelt out."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **hub_options(kwargs))
    except (ImportError, OSError, TypeError, ValueError):  # Its tokenizer is kept elsewhere.
        return {}
    return {"split_tokens": False, "split_punctuation": True} if knows_unspaced_words(tokenizer) else {}


def load_checkpoint(
    load: Callable[..., Loaded], source: Source, saved: dict[str, Any], kwargs: dict[str, Any]
) -> Loaded:
    """Load a finished model as it was saved, then give it the labels, head and memory that were asked for."""
    try:
        stored = GlobalPointerConfig.from_dict(dict(saved))
    except InputError as error:
        raise InputError(f"{os.path.join(source, 'config.json')}: {error}") from None
    wanted = kwargs.pop("config", None)
    if not isinstance(wanted, PreTrainedConfig):
        # Reading the config uses up options that the weights need too.
        shared = hub_options(kwargs) | {name: kwargs[name] for name in ("dtype", "torch_dtype") if name in kwargs}
        wanted, kwargs = GlobalPointerConfig.from_pretrained(wanted or source, return_unused_kwargs=True, **kwargs)
        kwargs |= shared
    as_saved = copy.deepcopy(wanted)
    for name in ("id2label", "label2id", "memory_layers", "relation_types", "token_loss", *HEAD_SETTINGS):
        setattr(as_saved, name, getattr(stored, name))
    model, info = load(source, config=as_saved, output_loading_info=True, **kwargs | {"ignore_mismatched_sizes": True})
    for name, found, expected in sorted(info["mismatched_keys"]):
        raise OSError(
            f"{os.path.join(source, 'config.json')} does not fit the weights: it gives {name} the shape "
            f"{tuple(expected)}, but that was saved as {tuple(found)}. Undo any edit of id2label or of a size. "
            "To change the types, train with this model as the encoder."
        )
    refuse_random_weights(source, unloaded_weights(info))
    if unused := sorted(key for key in info["unexpected_keys"] if key.startswith(_OWN_WEIGHTS)):
        raise OSError(f"{os.path.join(source, 'config.json')} does not fit the weights: it leaves {unused[0]} unused.")

    if any(getattr(wanted, name) != getattr(stored, name) for name in ("id2label", *HEAD_SETTINGS)):
        _replace_head(model, wanted)
    if wanted.memory_layers != stored.memory_layers:
        _resize_memory(model, wanted.memory_layers)
    model.config.relation_types, model.config.token_loss = wanted.relation_types, wanted.token_loss
    if wanted.relation_labels != stored.relation_labels or wanted.head_size != stored.head_size:
        _replace_relation_head(model, stored.relation_labels if wanted.head_size == stored.head_size else [])
    if wanted.id2label != stored.id2label or bool(wanted.token_loss) != bool(stored.token_loss):
        head = model._new_token_head()  # It serves only training, so a new one changes no answer.
        model.token_head = _ready(model, head and head.apply(model._init_weights))
    return model, info


def _ready(model: PreTrainedModel, head: Any) -> Any:
    """A new relation or token head, if there is one, beside the model's other weights."""
    if isinstance(head, RelationHead):
        head.pointers.start_from_prior()
    return head and head.to(model.head.qk.weight).eval()


def _replace_relation_head(model: PreTrainedModel, old_labels: list[str]) -> None:
    old_head, head, labels = model.relation_head, model._new_relation_head(), model.config.relation_labels
    model.relation_head = head = _ready(model, head and head.apply(model._init_weights))
    with torch.no_grad():
        for label in set(labels).intersection(old_labels):
            for new, old in zip(head.parameters(), old_head.parameters(), strict=True):
                new.view(len(labels), -1)[labels.index(label)] = old.view(len(old_labels), -1)[old_labels.index(label)]
    if untrained := [label for label in labels if label not in old_labels]:
        logger.warning(f"The relations {untrained[:20]} are newly initialized and need training.")
    if dropped := [label for label in old_labels if label not in labels]:
        logger.warning(f"{model.config.name_or_path} loses its relations {dropped[:20]}.")


def _replace_head(model: PreTrainedModel, wanted: PreTrainedConfig) -> None:
    config, old_head, old_ids = model.config, model.head, model.config.label2id
    same_kind = all(getattr(wanted, name) == getattr(config, name) for name in HEAD_SETTINGS)
    for name in ("id2label", *HEAD_SETTINGS):
        setattr(config, name, getattr(wanted, name))
    config.label2id = {label: index for index, label in config.id2label.items()}
    config.drop_calibration()
    model.head = head = model._new_head().apply(model._init_weights).to(old_head.qk.weight).eval()
    head.start_from_prior()

    kept = [label for label in config.label2id if same_kind and label in old_ids]
    if kept:
        with torch.no_grad():
            for name, new in head.named_parameters():
                old = old_head.get_parameter(name)
                if name.startswith(head.per_type_layer):
                    blocks = old.view(len(old_ids), -1)[[old_ids[label] for label in kept]]
                    new.view(config.num_labels, -1)[[config.label2id[label] for label in kept]] = blocks
                else:
                    new.copy_(old)
    else:
        model.longest_trained_span.zero_()
    untrained = [label for label in config.label2id if label not in kept]
    dropped = [label for label in old_ids if label not in config.label2id]
    logger.warning(
        f"{config.name_or_path} was saved with other labels or head settings, so it gets a new head: {len(kept)} types "
        f"keep their weights, and {len(untrained)} are newly initialized and need training {untrained[:20]}."
        + f" It loses {len(dropped)} types {dropped[:20]}."
        * bool(dropped)
    )


def _resize_memory(model: PreTrainedModel, count: int) -> None:
    """Added layers are the identity, so they change no score until they are trained."""
    trained = model.memory.layers
    if count < len(trained):
        logger.warning(f"Dropped {len(trained) - count} trained memory layers, so the model needs training again.")
    model.config.memory_layers = count
    model.memory = Memory(model.config).apply(model._init_weights).to(model.head.qk.weight).eval()
    for index, layer in enumerate(trained[:count]):
        model.memory.layers[index] = layer


def unloaded_weights(info: dict[str, Any]) -> list[str]:
    return [*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])]


def refuse_random_weights(source: Source, keys: Iterable[str]) -> None:
    if missing := sorted(keys):
        raise OSError(
            f"{source} is missing {len(missing)} of the model's weights, which would be left random: "
            f"{', '.join(missing[:3])}{', ...' if len(missing) > 3 else ''}"
        )


# ======================================================================================================================
# adapters.py
#
# PEFT adapters. PEFT knows a head only by the names of Transformers' own, and saves none of a model's settings.


ADAPTER = "adapter"  # Only an adapter's config.json has this key. It holds what the adapter's weights lack.
_OF_THE_ADAPTER = {"subfolder", "adapter_kwargs", "output_loading_info", "ignore_mismatched_sizes"}
_OF_THE_BASE = ("text_config", "dtype", "_attn_implementation_internal")


def follow_adapters(model: PreTrainedModel) -> None:
    """Let `task_type="TOKEN_CLS"` train the heads, and let each adapter save the model's config beside its own."""
    for name, config in model.peft_config.items():
        config.save_pretrained = partial(_save_configs, config, model)
        listed = list(getattr(config, "modules_to_save", None) or ())
        # PEFT adds "score" later. So a config that has it is a saved adapter's, whose list must stay as it is.
        if config.task_type == "TOKEN_CLS" and "score" not in listed:
            added = [part for part in _own_parts(model) if part not in listed]
            for module in [module for part in added for module in getattr(model, part).modules()]:
                for child, layer in module.named_children():
                    if hasattr(layer, "get_base_layer"):  # It was a target too, but is now trained whole.
                        setattr(module, child, layer.get_base_layer())
            config.modules_to_save = listed + added
            import_module("peft.utils.other").set_additional_trainable_modules(model, config, model.config, name)


def _own_parts(model: PreTrainedModel) -> list[str]:
    return [name for name, part in model.named_children() if name != "backbone" and list(part.parameters())]


def _save_configs(peft_config: Any, model: PreTrainedModel, save_directory: Source, **kwargs: Any) -> None:
    type(peft_config).save_pretrained(peft_config, save_directory, **kwargs)
    model.update_config()
    config = copy.deepcopy(model.config)
    setattr(config, ADAPTER, {"longest_trained_span": int(model.longest_trained_span)})
    config.save_pretrained(save_directory)


def load_adapter(
    model_class: type[PreTrainedModel], saved: dict[str, Any], source: Source, config: PreTrainedConfig, **kwargs: Any
) -> Loaded:
    """Merge it into the encoder or the model that it names. The result is an ordinary model."""
    try:
        peft = import_module("peft")
    except ModuleNotFoundError:
        raise ImportError(f"{source} is a PEFT adapter, which needs `pip install peft`.") from None
    options = hub_options(kwargs)
    adapter = peft.PeftConfig.from_pretrained(source, **options)
    base, passed_on = adapter.base_model_name_or_path, kwargs.keys() - _OF_THE_ADAPTER
    kwargs = {name: kwargs[name] for name in passed_on if name[0] != "_"} | {"revision": adapter.revision or "main"}
    kwargs["config"] = copy.deepcopy(config)
    if read_saved_config(base, kwargs).get("model_type") == config.model_type:
        model, new_parts = model_class.from_pretrained(base, **kwargs), []
    else:
        model, _ = load_encoder(model_class, base, kwargs)
        new_parts = [part for part in _own_parts(model) if part != "token_head"]

    model = peft.PeftModel.from_pretrained(model, source, **options).merge_and_unload().requires_grad_()
    vars(model).pop("peft_config", None)
    model.longest_trained_span.fill_(saved["longest_trained_span"])
    vars(model.config).update({name: value for name, value in vars(config).items() if name not in _OF_THE_BASE})
    missing = [part for part in new_parts if part not in (getattr(adapter, "modules_to_save", None) or ())]
    return model.eval(), {"missing_keys": missing, "unexpected_keys": [], "mismatched_keys": []}


# ======================================================================================================================
# nn/deberta.py
#
# DeBERTa's attention, with only the rows of its position table that a batch can reach.
#
# In every layer and every batch, the stock attention projects the whole table of relative positions: 512 rows in
# mDeBERTa. Texts of n tokens reach only the middle 2n, so on queries and titles most of its work is wasted.


class AttentionInReach(nn.Module):
    """Takes over the layers of a stock `DisentangledSelfAttention` under their own names, and gives its results."""

    query_proj: nn.Linear
    key_proj: nn.Linear
    value_proj: nn.Linear
    dropout: nn.Dropout
    pos_dropout: nn.Dropout

    def __init__(self, stock: Any) -> None:
        super().__init__()
        for name, layer in stock.named_children():
            self.add_module(name, layer)
        self.training, self.heads = stock.training, stock.num_attention_heads
        self.middle = stock.pos_ebd_size  # The row of the distance 0.
        self.scale = (3 * stock.attention_head_size) ** -0.5  # A score is the sum of three products.
        self.constant_table: tuple[Tensor, Tensor] | None = None

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Tensor,
        output_attentions: bool = False,
        *,
        query_states: Tensor | None = None,
        relative_pos: Tensor,
        rel_embeddings: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        reach = torch.sym_min(hidden_states.shape[1], self.middle)
        in_reach = slice(self.middle - reach, self.middle + reach)
        if self.constant_table is None and query_states is None and not hasattr(self, "pos_query_proj"):
            table = self.pos_dropout(rel_embeddings[in_reach])
            query, position_query, key, position_key = self._projected_together(hidden_states, table)
        else:
            query = self._by_head(self.query_proj(hidden_states if query_states is None else query_states)) * self.scale
            key = self._by_head(self.key_proj(hidden_states))
            position_query, position_key = self._table(rel_embeddings, in_reach)
        value = self._by_head(self.value_proj(hidden_states))
        rows = (relative_pos + reach).clamp_min(0).clamp_max(2 * reach - 1)  # 1×n×n

        scores = query @ key.mT + _at_rows(query, position_key, rows) + _at_rows(key, position_query, rows.mT).mT
        scores = scores.masked_fill(~attention_mask.bool().transpose(0, 1), torch.finfo(query.dtype).min)
        weights = self.dropout(scores.softmax(-1))
        context = (weights @ value).movedim(0, -2).flatten(-2)
        return context, weights.transpose(0, 1) if output_attentions else None

    def _projected_together(self, states: Tensor, table: Tensor) -> Iterator[Tensor]:
        """On one query, a layer's time goes to reading its weights. So the table's rows join those of the tokens."""
        rows = torch.cat([states.flatten(0, 1), table])
        for projected in (self.query_proj(rows) * self.scale, self.key_proj(rows)):
            of_tokens, of_table = projected.split([len(rows) - len(table), len(table)])
            yield self._by_head(of_tokens.unflatten(0, states.shape[:2]))
            yield self._by_head(of_table)

    def _table(self, rel_embeddings: Tensor, in_reach: slice) -> Iterable[Tensor]:
        if self.constant_table is None:
            return self.projected(self.pos_dropout(rel_embeddings[in_reach]))
        return (part[:, in_reach] for part in self.constant_table)

    def projected(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """Rows of the table as H×r×d queries and keys. With `share_att_key`, they have no layers of their own."""
        query = getattr(self, "pos_query_proj", self.query_proj)(table)
        key = getattr(self, "pos_key_proj", self.key_proj)(table)
        return self._by_head(query) * self.scale, self._by_head(key)

    def _by_head(self, states: Tensor) -> Tensor:
        """Heads come first, so that one product with a head's table serves the whole batch."""
        return states.unflatten(-1, (self.heads, -1)).movedim(-2, 0).contiguous()


def _at_rows(content: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """H×B×n×n products of each token with the table's row for its distance to each other token."""
    products = (content.flatten(1, 2) @ table.mT).unflatten(1, content.shape[1:3])
    return products.gather(-1, rows.expand(*content.shape[:2], -1, -1))


def keep_rows_in_reach(encoder: PreTrainedModel) -> None:
    """Give this one encoder the quicker attention. One that it does not cover stays as it is."""
    if _is_covered(encoder.config):
        for layer in encoder.encoder.layer:
            if not isinstance(layer.attention.self, AttentionInReach):
                layer.attention.self = AttentionInReach(layer.attention.self)


def _is_covered(config: PreTrainedConfig) -> bool:
    if config.model_type != "deberta-v2" or not config.relative_attention:
        return False
    farthest = config.max_relative_positions if config.max_relative_positions > 0 else config.max_position_embeddings
    # Logarithmic buckets over too short a range would lie further out than the distances that they stand for.
    buckets_lie_within = farthest - 1 >= math.e * (getattr(config, "position_buckets", -1) // 2)
    return buckets_lie_within and {"c2p", "p2c"} <= set(config.pos_att_type or ())


# ======================================================================================================================
# nn/objective.py
#
# A batch's scores, its gold, and the loss between them.


class Scores(NamedTuple):
    encoded: Any  # The encoder's output.
    states: Tensor  # What the heads read.
    spans: SpanScores
    links: SpanScores | None
    memory: Tensor | None  # For the next window.


class Gold(NamedTuple):
    spans: Targets
    candidates: Candidates
    annotated_types: Tensor | None
    incomplete: Tensor | None
    relations: Tensor | None
    linkable: Tensor

    def loss(self, scores: Scores, margin: float = 0) -> Tensor:
        with without_autocast(self.linkable.device):
            loss = self.mean(ranking_loss(scores.spans, self.spans, self.candidates, margin, self.incomplete))
        if scores.links and self.relations is not None:
            loss = loss + link_loss(scores.links, self.relations, self.linkable).mean()
        return loss

    def mean(self, losses: Tensor) -> Tensor:
        """Of B×T losses, in which a type that a text was not labelled for counts as 0."""
        return (losses if self.annotated_types is None else losses * self.annotated_types).mean()


# ======================================================================================================================
# nn/observations.py
#
# What prediction must know of the training data. Each is a maximum over all batches, and stays on the device.


def longest_span(candidates: Candidates) -> Tensor:
    """In tokens. Distances that training never saw were never pushed down, so prediction must stay within these."""
    after_first_start = candidates.start_mask.cumsum(1) > 0
    before_last_end = candidates.end_mask.flip(1).cumsum(1).flip(1) > 0
    return (after_first_start & before_last_end).sum(1).max().clamp_max(candidates.max_length)


def label_shape(gold: Gold) -> Tensor:
    """2 if any labels overlap, 1 if they are flat, and 0 if they do not tell, as a list's marks or one type's."""
    targets, (batch_size, length) = gold.spans, gold.linkable.shape
    entities_on_token = targets.by_token((targets.weights >= 0.5).sum(1, keepdim=True), length)
    is_telling = gold.linkable.new_ones(batch_size) if gold.incomplete is None else ~gold.incomplete.bool()
    if gold.annotated_types is not None:
        is_telling = is_telling & (gold.annotated_types.sum(1) >= min(2, targets.weights.shape[1]))
    return torch.maximum(2 * (entities_on_token > 1).any(), is_telling.any().long())


def highest_of_all_processes(values: Tensor) -> Tensor:
    """It cannot wait until a model is saved: only the first process saves, and its buffers overwrite the others'."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.all_reduce(values, torch.distributed.ReduceOp.MAX)
    return values


# ======================================================================================================================
# nn/training_aids.py
#
# What acts only in training: hidden contexts, a margin for inner entities, a loss on tokens, and an adversary.


Inputs = dict[str, Any]  # The encoder's keywords.

TOKEN_PRIOR_LOGIT = -3.0
# Trainer's own loss scaling does not reach the adversary's gradient, which would underflow in fp16.
_LOSS_SCALE = 2**8


def score_with_aids(
    model: Any, score: Callable[[Inputs], Scores], inputs: Inputs, gold: Gold, context_mask: Tensor | None
) -> tuple[Scores, Tensor]:
    """The scores and the loss of one training batch, with the aids that the model's config turns on."""
    config = model.config

    def loss_of(scores: Scores) -> Tensor:
        loss = gold.loss(scores, config.nested_margin)
        if model.token_head:
            per_type = token_losses(model.token_head(scores.states), gold)
            loss = loss + config.token_loss * gold.mean(per_type)
        return loss

    if context_mask is not None:
        is_hidden = torch.rand(len(context_mask), 1, device=context_mask.device) < config.context_dropout
        inputs = inputs | {"attention_mask": inputs["attention_mask"].masked_fill(is_hidden & context_mask.bool(), 0)}
    if not (config.adversarial_noise and torch.is_grad_enabled()):
        scores = score(inputs)
        return scores, loss_of(scores)

    # Both passes lie within one `forward`, so that accumulation, loss scaling and several processes work unchanged.
    embeddings = inputs.get("inputs_embeds")
    if embeddings is None:
        embeddings = model.get_input_embeddings()(inputs["input_ids"])

    def scored(embeddings: Tensor) -> Scores:
        return score(inputs | {"input_ids": None, "inputs_embeds": embeddings})

    is_compiling = torch.compiler.is_compiling()
    embeddings = embeddings if is_compiling else embeddings.clone().requires_grad_()  # Also where they are frozen.
    scores = scored(embeddings)
    loss = loss_of(scores)
    if is_compiling:  # A graph cannot hold a call of autograd, so there the gradient takes a pass of its own.
        gradient = torch.func.grad(lambda each: _LOSS_SCALE * loss_of(scored(each)))(embeddings.detach()).detach()
    else:
        [gradient] = torch.autograd.grad(_LOSS_SCALE * loss, embeddings, retain_graph=True)
    moved = embeddings + worst_move(gradient, embeddings, config.adversarial_noise)
    return scores, (loss + loss_of(scored(moved))) / 2


def token_losses(logits: Tensor, gold: Gold) -> Tensor:
    """From B×n×T logits, the B×T sums over the tokens that the window owns."""
    inside = gold.spans.by_token(gold.spans.weights, logits.shape[1]).clamp(0, 1)
    losses = binary_cross_entropy_with_logits(logits.float().mT + TOKEN_PRIOR_LOGIT, inside, reduction="none")
    if gold.incomplete is not None:
        losses = losses * inside.where(gold.incomplete.bool()[:, None, None], 1)
    return (losses * gold.candidates.start_mask[:, None]).sum(-1)


def worst_move(gradient: Tensor, embeddings: Tensor, size: float) -> Tensor:
    """The move that raises the loss most. For each text it is `size` times as long as an average embedding."""
    direction = normalize(gradient.float().flatten(1)).view_as(gradient).nan_to_num(0)  # An overflow moves nothing.
    return (size * embeddings.detach().norm(dim=-1).mean() * direction).to(embeddings.dtype)


# ======================================================================================================================
# modeling.py
#
# The model: a stock encoder and a span head.


UNTRAINED_HEAD = "gives only the encoder. The GlobalPointer head is new and untrained, so train the model before use."
_MANY_TYPES = 200


@dataclass
class GlobalPointerOutput(ModelOutput):
    """
    Args:
        loss: The ranking loss, averaged over texts and types, plus those of relations and, in training, of tokens.
        logits: B×T×n×n scores of (type, first token, last token), with the lowest finite value where masked.
        spans: In eval mode, B×k×3 entities, best first and padded with −100. A row is (type, start, exclusive end)
            in characters if `offset_mapping` was given, and otherwise (type, first token, last token).
        span_logits: Their B×k logits.
        dropped_spans: Per text, how many spans above the threshold were left out for being too many.
        links: With `relation_types`, in eval mode, B×k×3 rows of (2 × label + edge, head, tail), padded likewise.
            Edge 0 links two entities' starts, and edge 1 their ends. The pipeline makes relations of them.
        link_logits: Their B×k logits.
        memory: With `memory_layers`, in eval mode, what the next window of each text takes as its `memory`.
        hidden_states: The encoder's, on request.
        attentions: The encoder's, on request.
        asked_logits: With `asked_spans`, their B×m×T logits.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    spans: Tensor | None = None
    span_logits: Tensor | None = None
    dropped_spans: Tensor | None = None
    links: Tensor | None = None
    link_logits: Tensor | None = None
    memory: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    asked_logits: Tensor | None = None


class AutoModelForGlobalPointerNER(PushesCode, RefusesMisuse, PreTrainedModel):
    """Scores every span of a text for every entity type, on any BERT-like encoder."""

    config_class = GlobalPointerConfig
    base_model_prefix = "backbone"
    model_tags = ["globalpointer", "token-classification"]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True
    _keys_to_ignore_on_load_missing = ["longest_trained_span"]
    accepts_loss_kwargs = False  # The loss is a mean, so Trainer must divide it by the accumulation steps.

    longest_trained_span: Tensor
    seen_labels: Tensor  # A place in `LABEL_SHAPES`.
    has_learned: Tensor  # Whether it took a training step since the config was last brought up to date.

    def __init__(self, config: GlobalPointerConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.backbone = AutoModel.from_config(config.text_config) if backbone is None else backbone
        if "add_pooling_layer" in inspect.signature(type(self.backbone).__init__).parameters:
            self.backbone.pooler = None  # Unused weights break DistributedDataParallel.
        keep_rows_in_reach(self.backbone)
        self.memory = Memory(config)
        self.head = self._new_head()
        self.relation_head, self.token_head = self._new_relation_head(), self._new_token_head()
        self.register_buffer("longest_trained_span", torch.zeros((), dtype=torch.long))
        for name in ("seen_labels", "has_learned"):
            self.register_buffer(name, torch.zeros((), dtype=torch.long), persistent=False)
        self.post_init()

    def _new_head(self) -> SpanHead:
        config = self.config
        head = HEADS[config.head_type](
            config.text_config.hidden_size, config.num_labels, config.head_size, config.position_encoding
        )
        if config.head_type == "standard" and config.num_labels > _MANY_TYPES:
            logger.warning(
                f"The standard head takes {head.qk.weight.numel():,} weights for {config.num_labels:,} types. "
                "head_type='efficient' is far smaller."
            )
        return head

    def _new_relation_head(self) -> RelationHead | None:
        config, count = self.config, len(self.config.relation_labels)
        return RelationHead(config.text_config.hidden_size, count, config.head_size) if count else None

    def _new_token_head(self) -> nn.Linear | None:
        config = self.config
        return nn.Linear(config.text_config.hidden_size, config.num_labels) if config.token_loss else None

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self:
            for buffer in self.buffers(recurse=False):
                initialization.zeros_(buffer)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "peft_config":  # PEFT sets this once it has added its layers, and tells a model in no other way.
            follow_adapters(self)

    @classmethod
    @without_conversion()
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
        """Load a finished model or a PEFT adapter, or put a new head on an encoder. Missing weights are an error.

        Any field of `GlobalPointerConfig` may be given. With a new `id2label`, types that stay keep their weights.
        """
        wants_info = kwargs.pop("output_loading_info", False)
        if "torch_dtype" not in kwargs and "config" not in kwargs:
            kwargs.setdefault("dtype", torch.float32)  # One AdamW step ruins float16 weights.
        saved = read_saved_config(pretrained_model_name_or_path, kwargs)
        if saved.get("model_type") == cls.config_class.model_type:
            load = partial(load_adapter, cls, saved[ADAPTER]) if ADAPTER in saved else super().from_pretrained
            model, info = load_checkpoint(load, pretrained_model_name_or_path, saved, kwargs)
        else:
            model, info = load_encoder(cls, pretrained_model_name_or_path, kwargs)
            logger.warning(f"{pretrained_model_name_or_path} {UNTRAINED_HEAD}")
        return (model, info) if wants_info else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        if self.is_remote_code():  # Then the base class copies this file, before the config has looked.
            refuse_foreign_code(Path(save_directory), save_directory)
        self.update_config()
        return super().save_pretrained(save_directory, *args, **kwargs)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.update_config()
        elif self.config.calibration:  # It comes back if no step is taken.
            self._held_calibration, self.config.calibration = self.config.calibration, None
        return super().train(mode)

    def update_config(self) -> None:
        """Apply what training has changed. `eval()` and `save_pretrained` do this, so that `forward` need not."""
        if held := self.__dict__.pop("_held_calibration", None):
            self.config.calibration = self.config.calibration or held
        if not self.has_learned.is_meta and self.has_learned:
            self.has_learned.zero_()
            self.config.drop_calibration()
        if self.config.follows_labels and not self.seen_labels.is_meta:
            self.config.note_labels(LABEL_SHAPES[int(self.seen_labels)])

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        *,
        start_mask: Tensor | None = None,
        end_mask: Tensor | None = None,
        offset_mapping: Tensor | None = None,
        span_targets: Tensor | None = None,
        annotated_types: Tensor | None = None,
        incomplete: Tensor | None = None,
        labels: Tensor | None = None,
        relation_targets: Tensor | None = None,
        annotated_relations: Tensor | None = None,
        context_mask: Tensor | None = None,
        memory: Tensor | None = None,
        earlier_input_ids: Tensor | None = None,
        asked_spans: Tensor | None = None,
        threshold: Threshold | None = None,
        output_logits: bool | None = None,
        return_dict: bool | None = None,
        **kwargs: Any,
    ) -> GlobalPointerOutput | tuple[Any, ...]:
        """
        Args:
            start_mask: B×n, where an entity may start. By default, at every attended position.
            end_mask: B×n, where an entity may end.
            offset_mapping: B×n×2 character offsets, in which `spans` is then given.
            span_targets: A B×T×n×n grid, or B×m×3 rows of (type, first token, last token) padded with −100.
                It gives the loss with no grid of scores. A float grid, or a fourth column, holds soft targets.
            annotated_types: B×T, false where a text was not labelled for a type, which then adds no loss or span.
            incomplete: B, true where a text may lack entities. Its targets are learned, and its other spans are not.
            labels: A B×T×n×n grid gives the loss too. The collator's rows are gold, which only the metrics read.
            relation_targets: B×m×5 rows of (label, head's first and last token, tail's first and last token).
            annotated_relations: B, false where a text was not labelled for relations.
            context_mask: B×n, true at the tokens that a context adds. Training hides a share of the contexts.
            memory: With `memory_layers`, the output of that name for the window before.
            earlier_input_ids: In its place, the B×k×n windows before, oldest first, and −100 where there is none.
            asked_spans: B×m×2 rows of (first token, last token), to be scored whatever the threshold.
            threshold: Replaces the config's. A dict changes only the types that it names.
            output_logits: Whether to return the grid of scores. By default, only without `span_targets`.
            kwargs: Go to the encoder.
        """
        if labels is not None and labels.dim() != 4 and span_targets is None:
            raise ValueError("`labels` must be a B×T×n×n grid, or come with `span_targets` as from the collator.")
        inputs = _encoder_inputs(input_ids, attention_mask, token_type_ids, kwargs)
        attended = inputs["attention_mask"].bool()
        candidates = Candidates.within(attended, start_mask, end_mask, self.config.max_span_length)
        linkable = linkable_tokens(attended, offset_mapping, annotated_relations) if self.relation_head else attended
        gold = None
        if (given := labels if span_targets is None else span_targets) is not None:
            targets = read_targets(given, self.config.num_labels, candidates)
            gold = Gold(targets, candidates, annotated_types, incomplete, relation_targets, linkable)
        recalled = (memory, None) if earlier_input_ids is None else self.memory.recall(self.backbone, earlier_input_ids)

        loss: Tensor | None
        if gold and self.training:
            scores, loss = score_with_aids(self, partial(self._score, recalled=recalled), inputs, gold, context_mask)
            self._observe(gold)
        else:
            scores = self._score(inputs, recalled)
            loss = gold.loss(scores) if gold else None

        decoded = {}
        if not self.training and not torch.compiler.is_exporting():
            found = self._decode(scores.spans, candidates, attended, threshold, annotated_types)
            decoded = self._outputs_of(found, scores, linkable, offset_mapping)
        wants_grid = span_targets is None if output_logits is None else output_logits
        output = GlobalPointerOutput(
            loss=loss,
            logits=scores.spans.grid(candidates) if wants_grid else None,
            **decoded,
            hidden_states=scores.encoded.hidden_states,
            attentions=scores.encoded.attentions,
            asked_logits=None if asked_spans is None else scores.spans.at(asked_spans),
        )
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def _score(self, inputs: dict[str, Any], recalled: tuple[Any, Any]) -> Scores:
        """The encoder, the memory and the heads."""
        if "inputs_embeds" in inputs:  # Some encoders add positions in place.
            inputs = inputs | {"inputs_embeds": inputs["inputs_embeds"].clone()}
        encoded = self.backbone(**inputs, return_dict=True)
        states, kept = encoded.last_hidden_state, None
        if self.config.memory_layers:
            states, kept = self.memory(states, inputs["attention_mask"].bool(), *recalled)
        links = self.relation_head(states) if self.relation_head else None
        return Scores(encoded, states, self.head(states), links, kept)

    def _observe(self, gold: Gold) -> None:
        shape = label_shape(gold) if self.config.follows_labels else self.seen_labels
        longest, shape = highest_of_all_processes(torch.stack([longest_span(gold.candidates), shape]))
        self.longest_trained_span.clamp_min_(longest)
        self.seen_labels.clamp_min_(shape)
        self.has_learned.fill_(1)

    @torch.compiler.disable
    def _decode(
        self,
        scores: SpanScores,
        candidates: Candidates,
        attended: Tensor,
        threshold: Threshold | None,
        annotated_types: Tensor | None,
    ) -> Decoded:
        if longest := int(self.longest_trained_span):
            candidates = candidates._replace(max_length=min(candidates.max_length, longest))
        # Compared as logits, since the sigmoid rounds to 1 long before they stop differing.
        per_type = torch.tensor(list(self.config.thresholds(threshold).values()), dtype=torch.float64)
        thresholds = per_type.logit().to(attended.device, torch.float32)
        if annotated_types is not None:
            thresholds = thresholds.where(annotated_types.bool(), torch.inf)
        with without_autocast(attended.device):
            decoded = tiled_decode(scores, candidates, thresholds, MAX_SPANS_PER_TOKEN * attended.sum(1))
        return self._joinable(decoded, attended)

    def _outputs_of(
        self, found: Decoded, scores: Scores, linkable: Tensor, offset_mapping: Tensor | None
    ) -> dict[str, Any]:
        """The fields that only eval mode gives."""
        outputs = (found if offset_mapping is None else found.in_characters(offset_mapping))._asdict()
        if scores.links:
            links, logits, dropped = self._joinable(decode_links(scores.links, linkable, offset_mapping), linkable)
            outputs |= {"links": links, "link_logits": logits, "dropped_spans": found.dropped_spans + dropped}
        return outputs | {"memory": scores.memory}

    def _joinable(self, decoded: Decoded, attended: Tensor) -> Decoded:
        """nn.DataParallel, whose replicas own no parameters, joins only outputs of equal width."""
        is_replica = next(self.head.parameters(), None) is None
        return decoded.widened(MAX_SPANS_PER_TOKEN * attended.shape[1]) if is_replica else decoded


def _encoder_inputs(input_ids: Any, attention_mask: Any, token_type_ids: Any, others: dict[str, Any]) -> dict[str, Any]:
    if attention_mask is None:
        attention_mask = torch.ones_like(others["inputs_embeds"][..., 0] if input_ids is None else input_ids)
    inputs = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
    return {name: value for name, value in (others | inputs).items() if value is not None}


# ======================================================================================================================
# answers/candidates.py
#
# All that the network found in a block of texts, as flat arrays with a column for the text's number.


class SpanTable(NamedTuple):
    text: np.ndarray
    type: np.ndarray
    start: np.ndarray  # In characters.
    end: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Scored], labels: Sequence[str]) -> "SpanTable":
        numbers = {label: number for number, label in enumerate(labels)}
        rows = [(text, numbers[label], start, end) for text, own in enumerate(texts) for start, end, label in own]
        scores = [score for own in texts for score in own.values()]
        return cls._make([*np.array(rows, np.int64).reshape(-1, 4).T, np.array(scores, np.float64)])

    def moved(self, origins: np.ndarray) -> "SpanTable":
        """With each text's spans moved by so many characters."""
        shifts = origins[self.text]
        return SpanTable(self.text, self.type, self.start + shifts, self.end + shifts, self.score)


class WordScores(NamedTuple):
    """For a cover, each word is scored as a span of its own, so that none lacks a span to be covered by."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    logits: np.ndarray  # A column for each type.


class CandidateSpans(NamedTuple):
    """The spans that may become entities."""

    spans: SpanTable
    words: WordScores | None = None
    links: Sequence[tuple[int, dict[Link, float]]] = ()  # With relations: each window's, after its text's number.

    @classmethod
    def of_batch(cls, found: Found, batch: Batch, texts: np.ndarray, relations: Sequence[str]) -> "CandidateSpans":
        """`texts` has the number of each window's text."""
        window, kind, start, end = found.spans.T
        spans, words, links = SpanTable(texts[window], kind, start, end, sigmoid(found.logits)), None, []
        if batch.asked_spans is not None and found.asked_logits is not None:
            window, word = (batch.asked_spans[..., 0] >= 0).nonzero()
            bounds = batch.offset_mapping[window[:, None], batch.asked_spans[window, word], [0, 1]]
            words = WordScores(texts[window], bounds[:, 0], bounds[:, 1], found.asked_logits[window, word])
        if found.links:
            for window, text in enumerate(texts.tolist()):
                own = found.links.spans[:, 0] == window
                links.append((text, links_of(found.links.spans[own, 1:], found.links.logits[own], relations)))
        return cls(spans, words, links)

    @classmethod
    def of_all(cls, parts: Sequence["CandidateSpans"]) -> "CandidateSpans":
        spans, words = [part.spans for part in parts], [part.words for part in parts if part.words]
        links = [each for part in parts for each in part.links]
        return cls(joined(spans or [SpanTable.of([], [])]), joined(words) if words else None, links)

    def of_texts(self, texts: slice) -> "CandidateSpans":
        """As if only these had been run."""
        first, stop = texts.start, texts.stop

        def own(table: Any) -> Any:
            return take(table._replace(text=table.text - first), (first <= table.text) & (table.text < stop))

        links = [(text - first, each) for text, each in self.links if first <= text < stop]
        return CandidateSpans(own(self.spans), self.words and own(self.words), links)


# ======================================================================================================================
# answers/answer.py
#
# What is said of a text, and of a whole block of texts.


ID_KEYS = ("id", "similarity")  # Unlike an entity's other keys, these are given even if they are `None`.


class ValueReader(Protocol):
    """A step that gives the entities of some types a value."""

    @property
    def types(self) -> Collection[str]: ...

    def __call__(self, pair: Pair, span: Span) -> dict[str, Any] | str:
        """The value, or the reason that there is none."""


class TermIds(Protocol):
    """A step that gives entities their ids in a catalogue."""

    @property
    def types(self) -> Collection[str]: ...

    def match(self, text: str, label: str) -> tuple[str | None, float | None]:
        """The values of `ID_KEYS`."""


@dataclass(slots=True)
class Answer:
    """A text's entities. What a step that is off would have said is `None`."""

    pair: Pair
    spans: Scored  # In order of start, the longer first.
    entity_keys: Mapping[str, Sequence[Any]] | None = None  # Such as "probability": a value or `None` for each span.
    relations: dict[Relation, float] | None = None
    confidence: float | None = None
    alternatives: list[tuple[float, "Answer"]] | None = None  # The best readings, each after its probability.
    notes: Sequence[str] | None = None  # What a step could not do. These are counted, and are no part of the output.

    @classmethod
    def of(cls, text: str, spans: Scored) -> "Answer":
        return cls(Pair(text), {span: spans[span] for span in sorted(spans, key=outer_first)})


class Answers(NamedTuple):
    """The same for a block, as columns. Those after `entity_keys` have an item for each text."""

    pairs: Sequence[Pair]
    labels: Sequence[str]
    entities: SpanTable  # By text, and then in the order of an `Answer`.
    entity_keys: dict[str, list[Any]]
    relations: list[dict[Relation, float]] | None = None
    confidence: list[float] | None = None
    alternatives: list[list[tuple[float, Answer]]] | None = None
    notes: list[list[str]] | None = None

    def counts(self) -> np.ndarray:
        """Of each text's entities."""
        return np.bincount(self.entities.text, minlength=len(self.pairs))

    def spans(self) -> Iterator[Span]:
        _, kinds, starts, ends, _ = self.entities
        rows = zip(starts.tolist(), ends.tolist(), map(self.labels.__getitem__, kinds.tolist()), strict=True)
        return map(tuple.__new__, repeat(Span), rows)  # Twice as quick as `Span._make`.

    def scored(self) -> list[Scored]:
        items = zip(self.spans(), self.entities.score.tolist(), strict=True)
        return [dict(islice(items, count)) for count in self.counts().tolist()]

    def one_by_one(self) -> list[Answer]:
        keys = None
        if self.entity_keys:
            ends = self.counts().cumsum().tolist()
            owns = map(slice, [0, *ends], ends)
            keys = [{name: column[own] for name, column in self.entity_keys.items()} for own in owns]
        columns = (keys, self.relations, self.confidence, self.alternatives, self.notes)
        return list(map(Answer, self.pairs, self.scored(), *[column or repeat(None) for column in columns]))


# ======================================================================================================================
# answers/confidence.py
#
# From scores to chances: that an entity is right, and that a text's whole answer is. Each is a logistic regression.


FAINTEST_RIVAL = 0.02  # A span that scores more than this was nearly chosen.

_SUREST = 0.9999  # Scores nearer to 0 or 1 differ by little but rounding.

# The `overlap` that it holds for, a fit `overall`, and a fit for each of any `markets`.
Calibration = Mapping[str, Any]


class Evidence(NamedTuple):
    """What the scores say about the answers of a block. Weights are one row for all, or one for each text."""

    text: np.ndarray  # Of each entity.
    features: np.ndarray  # For each entity: 1, its logit, and the logarithm of the scores of its rivals.
    doubt: np.ndarray  # For each text: −log of the chance, by the scores, that each span was rightly taken or left.

    def probabilities(self, weights: Any) -> np.ndarray:
        per_text = np.broadcast_to(weights, (len(self.doubt), self.features.shape[1]))
        return sigmoid(np.vecdot(self.features, per_text[self.text]))

    def text_features(self, probabilities: np.ndarray) -> np.ndarray:
        texts = len(self.doubt)
        all_right, counts = (np.bincount(self.text, each, texts) for each in (np.log(probabilities), None))
        return np.column_stack([np.ones(texts), all_right, np.log(self.doubt + FAINTEST_RIVAL), np.log1p(counts)])

    def confidence(self, weights: Any, probabilities: np.ndarray) -> np.ndarray:
        """A whole answer cannot be right more often than any part of it."""
        confidence = sigmoid(np.vecdot(self.text_features(probabilities), weights))
        np.minimum.at(confidence, self.text, probabilities)
        return confidence


def evidence_of(candidates: SpanTable, chosen: np.ndarray, texts: int) -> Evidence:
    """An entity's rivals are the spans that overlap it and were nearly chosen. The texts are laid end to end."""
    is_rival = candidates.score > FAINTEST_RIVAL
    is_rival[chosen] = False
    entities, rivals = take(candidates, chosen), take(candidates, is_rival)

    def rivalry(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The sum of the rivals' scores whose edges lie before each place."""
        order = edges.argsort()
        return sums_before(rivals.score[order])[edges[order].searchsorted(places)]

    around = rivalry(rivals.start, entities.end) - rivalry(rivals.end, entities.start + 1)
    scores = entities.score.clip(1 - _SUREST, _SUREST)
    features = np.column_stack([np.ones(len(scores)), logits_of(scores), np.log(around + FAINTEST_RIVAL)])
    taken = np.bincount(entities.text, np.log(scores), texts)
    left = np.bincount(rivals.text, np.log1p(-np.minimum(rivals.score, _SUREST)), texts)
    return Evidence(entities.text, features, -taken - left)


def fit_for(calibration: Calibration, market: str) -> Mapping[str, Any]:
    return calibration["markets"].get(market) or calibration["overall"]


# ======================================================================================================================
# answers/selection.py
#
# The best set of spans that do not cross, that do not overlap at all, or that also leave no word over.
#
# The texts of a block are laid end to end, so that all are served at once.


DECISIVE = 1e4  # As log-odds, it outweighs all that scores can add up to nearby.

Bounds = tuple[int, int]


def select(spans: SpanTable, thresholds: np.ndarray, overlap: str, texts: Sequence[str]) -> np.ndarray:
    """The rows of the allowed set with the highest sum of score − threshold. `thresholds` has one for each row.

    "nested" keeps or drops all types of one span together, and "flat" keeps only the one with the widest margin.
    "cover" also takes spans below their thresholds, and gives the flat set with the highest sum of `log_odds`.
    """
    if overlap == "cover":
        return _best_flat(spans, log_odds(spans, thresholds, texts))
    rows = np.flatnonzero(spans.score > thresholds)
    if overlap == "all" or len(rows) < 2:
        return rows
    margins = (spans.score - thresholds)[rows]
    return rows[(_best_flat if overlap == "flat" else _best_nested)(take(spans, rows), margins)]


def log_odds(spans: SpanTable, thresholds: np.ndarray, to_cover: Sequence[str] = ()) -> np.ndarray:
    """Of each span, against its threshold. Each letter or digit of `to_cover` that it holds adds a decisive amount."""
    odds = logits_of(spans.score) - logits_of(thresholds)
    if not to_cover:
        return odds
    letters = sums_before(Characters.of(to_cover).are(LETTER))
    return odds + DECISIVE * (letters[spans.end] - letters[spans.start])


def _best_flat(spans: SpanTable, margins: np.ndarray) -> np.ndarray:
    """Weighted interval scheduling. Of equally good spans the longer wins, and of equally good types the first."""
    order = order_by(spans.end, spans.end - spans.start, spans.type.max(initial=0) - spans.type)
    is_new_span = begins_run(spans.end[order]) | begins_run(spans.start[order])
    best_of_span = np.maximum.reduceat(margins[order], np.flatnonzero(is_new_span))
    order = order[margins[order] == best_of_span[is_new_span.cumsum() - 1]]  # Most rows are a span's lesser types.
    margins, is_new_text = margins[order], begins_run(spans.text[order])
    # State i is the best set among the first i spans. Totals start anew in each text, so no other changes its rounding.
    befores = spans.end[order].searchsorted(spans.start[order], "right")
    text_begins = np.maximum.accumulate(np.arange(len(order)) * is_new_text)
    with_span, without = np.where(befores > text_begins, befores, 0), np.where(is_new_text, 0, np.arange(len(order)))

    totals, state = [0.0] * (len(order) + 1), 0
    for before, previous, margin in zip(with_span.tolist(), without.tolist(), margins.tolist(), strict=True):
        state += 1  # noqa: SIM113 (this loop is the engine's hottest)
        total, rival = totals[before] + margin, totals[previous]
        totals[state] = total if total >= rival else rival

    best = np.array(totals)
    is_taken = best[with_span] + margins >= best[without]
    last_taken = np.maximum.accumulate(np.append(0, np.arange(1, len(best)) * is_taken))
    earlier, is_chosen, state = last_taken[befores].tolist(), bytearray(len(order)), int(last_taken[-1])
    while state:
        is_chosen[state - 1], state = True, earlier[state - 1]
    return order[np.frombuffer(is_chosen, bool)]


def _best_nested(spans: SpanTable, margins: np.ndarray) -> np.ndarray:
    """Only the texts in which spans cross have anything to choose."""
    order = order_by(spans.end, spans.end - spans.start)
    spans = take(spans, order)
    is_distinct = begins_run(spans.end) | begins_run(spans.start)
    distinct, owners = take(spans, is_distinct), is_distinct.cumsum() - 1
    margins, is_chosen = np.bincount(owners, margins[order]), np.ones(len(distinct.text), bool)
    for text in np.unique(distinct.text[_are_unbalanced(distinct.start, distinct.end)]).tolist():
        own = slice(*distinct.text.searchsorted([text, text + 1]))
        bounds = list(zip(distinct.start[own].tolist(), distinct.end[own].tolist(), strict=True))
        chosen = set(_nested_sweep(dict(zip(bounds, margins[own].tolist(), strict=True))))
        is_chosen[own] = [each in chosen for each in bounds]
    return order[is_chosen[owners]]


def _are_unbalanced(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Read as brackets, spans that do not cross each close at the depth at which they opened. These come by end."""
    by_start = order_by(starts, longest_first(starts, ends))
    opened_at = by_start.argsort() - ends.searchsorted(starts, "right")
    return opened_at != starts[by_start].searchsorted(ends) - np.arange(1, len(ends) + 1)


class _Choice(NamedTuple):
    """A set of spans and its total margin. Sets are built from others with no copying."""

    margin: float
    bounds: Bounds | None = None
    parts: tuple[Any, ...] = ()


def _nested_sweep(margins: dict[Bounds, float]) -> Iterator[Bounds]:
    """Interval scheduling in which a span is also worth the best that fits inside it. They come by end."""
    by_end = list(margins)
    ends = [end for _, end in by_end]
    worth = {bounds: _Choice(margin, bounds) for bounds, margin in margins.items()}

    def sweep(left: int, right: int) -> _Choice:
        """The best within these characters. On the way, it completes the worth of the spans that start at `left`."""
        stops, choices = [left], [_Choice(0)]  # The best that ends by each stop.
        for bounds in by_end[bisect_right(ends, left) : bisect_right(ends, right)]:
            start, end = bounds
            if start < left:
                continue
            if start == left:
                worth[bounds] = _Choice(margins[bounds] + choices[-1].margin, bounds, (choices[-1],))
            before = choices[bisect_right(stops, start) - 1]
            if (total := before.margin + worth[bounds].margin) >= choices[-1].margin:
                stops.append(end)
                choices.append(_Choice(total, None, (before, worth[bounds])))
        return choices[-1]

    for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
        sweep(start, furthest_end)
    waiting = [sweep(-1, ends[-1])]
    while waiting:
        _, bounds, parts = waiting.pop()
        waiting += parts
        if bounds:
            yield bounds


# ======================================================================================================================
# answers/readings.py
#
# A text's best readings. A reading is a set of spans that the overlap allows, and its odds are those of its spans.


MAX_ALTERNATIVES = 20


class _Readings(NamedTuple):
    """A set of readings, of which only the best are held. Those are trees of spans, so that nothing is copied."""

    total: float  # The logarithm of the sum of all their odds.
    best: list[tuple[float, Any]]
    size: int  # How many are held at most.

    def either(self, other: "_Readings") -> "_Readings":
        return _Readings(_log_sum(self.total, other.total), self._best_of(self.best + other.best), self.size)

    def both(self, other: "_Readings") -> "_Readings":
        # The pair of the ith and the jth best has i × j pairs that are at least as good.
        pairs = [
            (odds + other_odds, [spans, other_spans])
            for rank, (odds, spans) in enumerate(self.best, 1)
            for other_odds, other_spans in other.best[: self.size // rank]
        ]
        return _Readings(self.total + other.total, self._best_of(pairs), self.size)

    def or_both(self, one: "_Readings", other: "_Readings") -> "_Readings":
        """`self.either(one.both(other))`. Mostly none of the pairs is among the best, and only their total counts."""
        if len(self.best) == self.size and one.best[0][0] + other.best[0][0] <= self.best[-1][0]:
            return _Readings(_log_sum(self.total, one.total + other.total), self.best, self.size)
        return self.either(one.both(other))

    def _best_of(self, readings: list[tuple[float, Any]]) -> list[tuple[float, Any]]:
        return sorted(readings, key=itemgetter(0), reverse=True)[: self.size]


def _log_sum(one: float, other: float) -> float:
    return max(one, other) + math.log1p(math.exp(-abs(one - other)))


def best_readings(
    spans: Sequence[Bounds], log_odds: Sequence[float], overlap: str, count: int
) -> list[tuple[float, list[int]]]:
    """Up to `count` readings as the numbers of their spans, the best first, each after its share of all odds."""
    empty = _Readings(0.0, [(0.0, [])], count)
    typings: dict[Bounds, _Readings] = {}  # The ways to give one or more types to the same characters.
    for number, (bounds, odds) in enumerate(zip(spans, log_odds, strict=True)):
        alone = _Readings(odds, [(odds, number)], count)
        if others := typings.get(bounds):
            alone = others.either(alone if overlap in FLAT_OVERLAPS else alone.both(others.either(empty)))
        typings[bounds] = alone
    if overlap == "all":
        readings = reduce(_Readings.both, map(empty.either, typings.values()), empty)
    else:
        readings = _arranged(typings, empty, overlap == "nested")
    least = readings.best[0][0] - DECISIVE / 2  # A reading below this breaks a rule, or leaves a word over.
    return [(math.exp(odds - readings.total), list(_leaves(tree))) for odds, tree in readings.best if odds > least]


def _arranged(typings: Mapping[Bounds, _Readings], empty: _Readings, may_nest: bool) -> _Readings:
    """The sweep of `selection`, which here keeps the rivals that it discards there. It meets each reading once."""
    by_end = sorted(typings, key=lambda bounds: (bounds[1], -bounds[0]))
    ends, filled = [end for _, end in by_end], dict(typings)

    def sweep(left: int, right: int) -> _Readings:
        stops, so_far = [left], [empty]
        for start, end in by_end[bisect_right(ends, left) : bisect_right(ends, right)]:
            if start == left:
                filled[start, end] = typings[start, end].both(so_far[-1])
            if start >= left:
                before = so_far[bisect_right(stops, start) - 1]
                so_far.append(so_far[-1].or_both(before, filled[start, end]))
                stops.append(end)
        return so_far[-1]

    if may_nest:
        for start, furthest_end in sorted(dict(by_end).items(), reverse=True):
            sweep(start, furthest_end)
    return sweep(-1, max(ends, default=0))


def _leaves(tree: Any) -> Iterator[int]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), int):
            yield node
        else:
            waiting += node


# ======================================================================================================================
# answers/rules.py
#
# What a user's rules say about texts, and how that changes their spans before any are selected.


FORCED_SCORE = 1.0


class Ruling(NamedTuple):
    forced: Mapping[Span, str]  # Each with its rule's name. Of two that conflict, the earlier holds.
    forbidden: Collection[Span]  # Under its type, each also rules out any span that would cut one of its words.


class Rules(Protocol):
    @property
    def added_types(self) -> Sequence[str]:
        """Those that rules may force though the model lacks them."""

    @property
    def markets(self) -> Collection[str]:
        """Those that have rules of their own."""

    def __call__(self, pair: Pair) -> Ruling | None: ...


class Rulings:
    """Those of a block, whose texts are laid end to end.

    Args:
        thresholds: Each text's. A type whose threshold is 1 is not wanted there, and so is not forced.
    """

    def __init__(
        self, rules: Rules, pairs: Sequence[Pair], thresholds: Sequence[Mapping[str, float]], overlap: str
    ) -> None:
        forced: list[dict[Span, str]] = [{}] * len(pairs)
        forbidden: list[dict[Span, float]] = [{}] * len(pairs)
        for text, ruling in enumerate(map(rules, pairs)):
            if ruling:
                wanted = [span for span in ruling.forced if thresholds[text][span.label] < 1]
                kept = _without_conflicts(_on_given_words(wanted, pairs[text]), overlap)
                forced[text] = {span: ruling.forced[span] for span in kept}
                forbidden[text] = dict.fromkeys(ruling.forbidden, 0.0)
        labels, characters = list(thresholds[0]) if pairs else [], Characters.of([pair.text for pair in pairs])
        self.names = [name for own in forced for name in own.values()]
        self._forced = SpanTable.of([dict.fromkeys(own, FORCED_SCORE) for own in forced], labels)
        self._forced = self._forced.moved(characters.origins)
        self._forbidden = SpanTable.of(forbidden, labels).moved(characters.origins)
        self._characters, self._overlap, self._type_count = characters, overlap, len(labels)

    def overruled(self, spans: SpanTable) -> SpanTable:
        """The forced spans, in the order of `names`, and then the others that are allowed and conflict with none."""
        is_out = self.forbid(spans.start, spans.end, spans.type)
        if self.names:
            is_out |= (self._overlap_forced if self._overlap in FLAT_OVERLAPS else self._contradict_forced)(spans)
        return joined([self._forced, take(spans, ~is_out)])

    def forbid(self, starts: np.ndarray, ends: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Whether each span is forbidden. The three arrays broadcast."""
        _, own_types, own_starts, own_ends, _ = self._forbidden
        starts, ends, types = np.broadcast_arrays(starts, ends, types)
        if not len(own_types):
            return np.zeros(starts.shape, bool)
        in_word = self._characters.are(LETTER) | ~self._characters.are(BASE)
        inner, inner_types = (
            ranges(own_starts + 1, own_ends - own_starts - 1),
            own_types.repeat(own_ends - own_starts - 1),
        )
        cuts = (inner * self._type_count + inner_types)[in_word[inner - 1] & in_word[inner]]
        is_named = are_among((starts, ends - starts, types), (own_starts, own_ends - own_starts, own_types))
        return (
            is_named | np.isin(starts * self._type_count + types, cuts) | np.isin(ends * self._type_count + types, cuts)
        )

    def _overlap_forced(self, spans: SpanTable) -> np.ndarray:
        starts, ends = np.sort(self._forced.start), np.sort(self._forced.end)
        return starts.searchsorted(spans.end) > ends.searchsorted(spans.start, "right")

    def _contradict_forced(self, spans: SpanTable) -> np.ndarray:
        """A rule that gives a span its type also denies it any other. Under "nested", no span may cross it either."""
        _, _, starts, ends, _ = self._forced
        is_same = are_among((spans.start, spans.end - spans.start), (starts, ends - starts))
        if self._overlap != "nested":
            return is_same
        size, inner = len(self._characters.kinds), ranges(starts + 1, ends - starts - 1)
        nearest_start, nearest_end = np.zeros(size, np.int64), np.full(size, size)  # Of those around each place.
        np.maximum.at(nearest_start, inner, starts.repeat(ends - starts - 1))
        np.minimum.at(nearest_end, inner, ends.repeat(ends - starts - 1))
        return is_same | (nearest_end[spans.start] < spans.end) | (nearest_start[spans.end] > spans.start)


def _on_given_words(spans: list[Span], pair: Pair) -> list[Span]:
    if not pair.words:
        return spans
    starts, ends = map(set, zip(*(trim(pair.text, *word) for word in pair.words), strict=True))
    return [span for span in spans if span.start in starts and span.end in ends]


def _without_conflicts(spans: Iterable[Span], overlap: str) -> list[Span]:
    kept, holders = [], defaultdict[int, list[Span]](list)  # The kept spans that hold each character.
    for span in spans:
        # A span that crosses another has one of its own edges in it.
        characters = range(span.start, span.end) if overlap in FLAT_OVERLAPS else (span.start, span.end - 1)
        if not any(_conflict(span, other, overlap) for at in characters for other in holders.get(at, ())):
            kept.append(span)
            for at in range(span.start, span.end):
                holders[at].append(span)
    return kept


def _conflict(one: Span, other: Span, overlap: str) -> bool:
    """Of two that share a character."""
    crosses = (one.start - other.start) * (one.end - other.end) > 0
    return overlap in FLAT_OVERLAPS or one[:2] == other[:2] or (overlap == "nested" and crosses)


# ======================================================================================================================
# answers/plan.py
#
# The options of prediction, and what they come to for one model.


FAINTEST_READING = 1e-3  # A cover and alternatives are made of the spans that score more than this.


@dataclass(frozen=True, kw_only=True)
class PredictionOptions(Options):
    """Prediction options"""

    threshold: Threshold | None = option(None, "the score to exceed (default: the model's)", metavar="X")
    overlap: str | None = option(None, f"{OVERLAP_HELP} (default: the model's)", choices=OVERLAPS)
    types: Iterable[str] | None = option(None, "find only these types", metavar="A,B", parse=split_names)
    alternatives: int | None = option(None, "also give each text's N best readings", range=(0, MAX_ALTERNATIVES))
    relation_threshold: float | None = option(None, "a relation's score to exceed (default: the model's)", range=SHARE)
    batch_size: int | None = option(None, "the most windows in a batch (default: 64, or 1,024 on a GPU)")
    max_batch_tokens: int | None = option(None, "the most tokens in a batch (default: as suits the device)")


class Plan(NamedTuple):
    """Options with every choice made. A step that is off is `None` or 0."""

    thresholds: dict[str, float]  # No score exceeds 1, which the types that are not wanted have.
    overlap: str
    batch_size: int
    max_tokens: int
    cutter: WindowCutter
    relation_threshold: float
    markets: Mapping[str, dict[str, float]]  # The `thresholds` of each market that has its own.
    relation_types: RelationTypes | None = None
    warns: bool = True  # Of spans that were left out for being too many.
    rules: Rules | None = None
    quantities: ValueReader | None = None
    terms: TermIds | None = None
    alternatives: int = 0
    calibration: Calibration | None = None

    @property
    def faintest(self) -> float:
        """The steps need the spans above this score, whatever the thresholds. It is 1 if they need none."""
        if self.alternatives or self.overlap == "cover":
            return FAINTEST_READING
        return FAINTEST_RIVAL if self.calibration else 1

    def thresholds_in(self, market: str) -> dict[str, float]:
        return self.markets.get(market, self.thresholds)

    def floors(self) -> dict[str, float]:
        """The lowest score of each type that is needed in any market, so that texts of all can share a batch."""
        floors, faintest = self.thresholds, self.faintest
        if self.markets:
            floors = {label: min(each[label] for each in (floors, *self.markets.values())) for label in floors}
        if faintest < 1:
            floors = {label: min(floor, faintest) if floor < 1 else 1 for label, floor in floors.items()}
        return floors

    def bare(self) -> "Plan":
        """For the model's own scores: all spans above the thresholds, with no selection and no further step."""
        steps_off: dict[str, Any] = dict.fromkeys(["rules", "quantities", "terms", "calibration"])
        return self._replace(overlap="all", cutter=self.cutter.with_words(False), alternatives=0, **steps_off)

    def without(self, labels: Iterable[str]) -> "Plan":
        unwanted = dict.fromkeys(self.thresholds.keys() & labels, 1.0)
        markets = {name: thresholds | unwanted for name, thresholds in self.markets.items()}
        return self._replace(thresholds=self.thresholds | unwanted, markets=markets)


# ======================================================================================================================
# answers/shapes.py
#
# A text's entities as a list, as segments of the text, as a tree, or as a tag for each word.


SHAPES = ("entities", "segments", "tree")

Entity = dict[str, Any]
ScoredSpans = Iterable[tuple[tuple[int, int, str | None], float | None]]
Describe = Callable[[str, ScoredSpans], list[Entity]]


def stock_entities(text: str, spans: ScoredSpans) -> list[Entity]:
    """With the keys of Transformers' token-classification pipeline."""
    return [
        {"entity_group": label, "score": score, "word": text[start:end], "start": start, "end": end}
        for (start, end, label), score in spans
    ]


def overlap_for(shape: str, overlap: str) -> str:
    """The overlap that a shape can hold, if it cannot hold the one that was asked for."""
    if shape in ("segments", "tags") and overlap not in FLAT_OVERLAPS:
        return "flat"
    return "nested" if (shape, overlap) == ("tree", "all") else overlap


def in_shape(shape: str, answer: Answer, describe: Describe = stock_entities) -> list[Entity]:
    """They come in order of start, the longer first."""
    entities = describe(answer.pair.text, answer.spans.items())
    for name, values in answer.entity_keys.items() if answer.entity_keys else ():
        for entity, value in zip(entities, values, strict=True):
            if value is not None or name in ID_KEYS:
                entity[name] = value
    if answer.relations is not None and describe is stock_entities:  # A document has a list of its own for relations.
        for index, entity in enumerate(entities):
            entity |= {"index": index, "relations": []}
        for relation in numbered(answer.spans, answer.relations):
            entities[relation["head"]]["relations"].append(relation)
    if shape == "segments":
        return _as_segments(answer.pair.text, entities, describe)
    return _as_tree(entities) if shape == "tree" else entities


def text_keys(answer: Answer, describe: Describe = stock_entities) -> dict[str, Any]:
    """What an answer says about the text as a whole."""
    keys: dict[str, Any] = {} if answer.confidence is None else {"confidence": answer.confidence}
    if answer.alternatives is not None:
        keys["alternatives"] = [
            {"probability": probability, "entities": in_shape("entities", reading, describe)}
            for probability, reading in answer.alternatives
        ]
    return keys


def as_tags(answer: Answer) -> list[str]:
    """An IOB2 tag for each word that was given. No entities may overlap."""
    starts, ends = ([word[side] for word in answer.pair.words] for side in (0, 1))
    tags = ["O"] * len(starts)
    for start, end, label in answer.spans:
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
    return tags


class Form(NamedTuple):
    """How the pipeline and the server give a text's answer. Hugging Face's clients expect a plain list."""

    shape: str = "entities"
    details: bool = False

    def of(self, answer: Answer) -> Any:
        entities = as_tags(answer) if self.shape == "tags" else in_shape(self.shape, answer)
        return {"entities": entities, **text_keys(answer)} if self.details else entities


def _as_segments(text: str, entities: list[Entity], describe: Describe) -> list[Entity]:
    """Fill the gaps between flat entities with unlabelled pieces."""
    segments, position = [], 0
    for entity in [*entities, None]:
        start = entity["start"] if entity else len(text)
        if position < start:
            segments += describe(text, [((position, start, None), None)])
        if entity:
            segments.append(entity)
            position = entity["end"]
    return segments


def _as_tree(entities: list[Entity]) -> list[Entity]:
    """The outermost entities, each with its `children`. None may cross."""
    roots: list[Entity] = []
    path: list[Entity] = []
    for entity in entities:
        while path and path[-1]["end"] < entity["end"]:
            path.pop()
        node: Entity = entity | {"children": []}
        (path[-1]["children"] if path else roots).append(node)
        path.append(node)
    return roots


# ======================================================================================================================
# answers/steps.py
#
# From a block's candidates to its answers: markets, rules and selection, and then what is said about the chosen.


class Selection:
    """The choice among a block's candidates. In here, the texts are laid end to end."""

    def __init__(self, pairs: Sequence[Pair], candidates: CandidateSpans, plan: Plan) -> None:
        self._pairs, self._links, self._plan = pairs, candidates.links, plan
        self._texts = [pair.text for pair in pairs]
        self._origins = origins_of(self._texts)
        markets: dict[str, int] = {}
        self._market = np.array([markets.setdefault(pair.market, len(markets)) for pair in pairs], np.int64)
        self._markets = list(markets) or [""]
        self._thresholds = np.array([list(plan.thresholds_in(name).values()) for name in self._markets], np.float64)

        self._rulings = plan.rules and Rulings(
            plan.rules, pairs, [plan.thresholds_in(pair.market) for pair in pairs], plan.overlap
        )
        self._spans = spans = self._allowed(candidates)
        self._own_thresholds = self._thresholds[self._market[spans.text], spans.type]
        self._chosen = self._in_order(select(spans, self._own_thresholds, plan.overlap, self._texts))

    @classmethod
    def among(cls, pairs: Sequence[Pair], spans: Sequence[Scored], plan: Plan) -> "Selection":
        """Among each text's spans, as an earlier pass with a lower threshold gave them."""
        return cls(pairs, CandidateSpans(SpanTable.of(spans, list(plan.thresholds))), plan)

    def chosen(self) -> list[Scored]:
        """Each text's entities, with nothing said about them."""
        return self._entities(self._pairs, self._chosen, self._spans.text[self._chosen]).scored()

    def answers(self) -> Answers:
        plan, answers = self._plan, self._entities(self._pairs, self._chosen, self._spans.text[self._chosen])
        answers = self._described(answers, self._chosen)
        if plan.relation_types:
            answers = answers._replace(relations=self._relations(answers))
        if plan.calibration:
            probabilities, confidence = self._chances(plan.calibration)
            keys = answers.entity_keys | {"probability": probabilities.tolist()}
            answers = answers._replace(entity_keys=keys, confidence=confidence.tolist())
        return answers._replace(alternatives=self._alternatives()) if plan.alternatives else answers

    def evidence(self) -> Evidence:
        """Its entities are in the order of those of `answers`."""
        return evidence_of(self._spans, self._chosen, len(self._pairs))

    def _allowed(self, candidates: CandidateSpans) -> SpanTable:
        """All spans that may be chosen, with those that are only near their thresholds. Any forced ones come first."""
        spans = candidates.spans.moved(self._origins)
        if not (is_wanted := self._thresholds < 1).all():  # Texts of all markets share a batch.
            spans = take(spans, is_wanted[self._market[spans.text], spans.type])
        if candidates.words:
            words = self._word_spans(candidates.words)
            is_found = are_among(*((each.start, each.end - each.start, each.type) for each in (words, spans)))
            spans = joined([spans, take(words, ~is_found)])
        return self._rulings.overruled(spans) if self._rulings else spans

    def _word_spans(self, words: WordScores) -> SpanTable:
        """Each word under the best type that it may have, however low that scores."""
        types = np.arange(words.logits.shape[1])
        starts, ends = words.start + self._origins[words.text], words.end + self._origins[words.text]
        floors = np.where(self._thresholds < 1, logits_of(self._thresholds), np.inf)[:, types]
        margins = words.logits - floors[self._market[words.text]]
        if self._rulings:
            margins[self._rulings.forbid(starts[:, None], ends[:, None], types)] = -np.inf
        best = np.arange(len(margins)), margins.argmax(1)
        return take(SpanTable(words.text, best[1], starts, ends, sigmoid(words.logits[best])), margins[best] > -np.inf)

    def _in_order(self, rows: np.ndarray) -> np.ndarray:
        starts, ends = self._spans.start[rows], self._spans.end[rows]
        return rows[order_by(starts, longest_first(starts, ends), self._spans.type[rows])]

    def _entities(self, pairs: Sequence[Pair], rows: np.ndarray, owners: np.ndarray) -> Answers:
        """`owners` has the number of each row's pair."""
        entities = take(self._spans, rows).moved(-self._origins)._replace(text=owners)
        return Answers(pairs, list(self._plan.thresholds), entities, {})

    def _described(self, answers: Answers, rows: np.ndarray) -> Answers:
        """With their rules, their ids and their values."""
        if self._rulings:
            names = [*self._rulings.names, None]
            answers.entity_keys["rule"] = [names[row] for row in np.minimum(rows, len(names) - 1).tolist()]
        if self._plan.terms:
            answers.entity_keys.update(_ids(answers, self._plan.terms))
        return _with_values(answers, self._plan.quantities) if self._plan.quantities else answers

    def _relations(self, answers: Answers) -> list[dict[Relation, float]]:
        links, allowed = defaultdict(list), self._plan.relation_types or {}
        for text, own in self._links:
            links[text].append(own)
        threshold = self._plan.relation_threshold
        return [relate(spans, links[text], allowed, threshold) for text, spans in enumerate(answers.scored())]

    def _chances(self, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
        fits, evidence = [fit_for(calibration, name) for name in self._markets], self.evidence()
        for_entities, for_texts = (
            np.array([fit[name] for fit in fits])[self._market] for name in ("entity_weights", "text_weights")
        )
        probabilities = np.where(self._chosen < self._forced, 1.0, evidence.probabilities(for_entities))
        return probabilities, evidence.confidence(for_texts, probabilities)

    @property
    def _forced(self) -> int:
        """How many of the first spans are."""
        return len(self._rulings.names) if self._rulings else 0

    def _alternatives(self) -> list[list[tuple[float, Answer]]]:
        spans, plan = self._spans, self._plan
        odds = log_odds(spans, self._own_thresholds, self._texts if plan.overlap == "cover" else ())
        odds[: self._forced] += DECISIVE
        by_text = np.lexsort((spans.type, spans.text))
        shares, readings, pairs = [], [], []
        own_rows = np.split(by_text, spans.text[by_text].searchsorted(np.arange(1, len(self._pairs))))
        for pair, rows in zip(self._pairs, own_rows, strict=False):
            bounds = list(zip(spans.start[rows].tolist(), spans.end[rows].tolist(), strict=True))
            best = best_readings(bounds, odds[rows].tolist(), plan.overlap, plan.alternatives)
            shares.append([share for share, _ in best])
            readings += [self._in_order(rows[numbers]) for _, numbers in best]
            pairs += [pair] * len(best)
        owners = np.arange(len(readings)).repeat([len(rows) for rows in readings])
        rows = np.concatenate([by_text[:0], *readings])
        described = iter(self._described(self._entities(pairs, rows, owners), rows).one_by_one())
        return [list(zip(own, described, strict=False)) for own in shares]


def _ids(answers: Answers, terms: TermIds) -> dict[str, list[Any]]:
    placed = zip(answers.entities.text.tolist(), answers.spans(), strict=True)
    matches = [terms.match(answers.pairs[text].text[start:end], label) for text, (start, end, label) in placed]
    return {key: [match[index] for match in matches] for index, key in enumerate(ID_KEYS)}


def _with_values(answers: Answers, read: ValueReader) -> Answers:
    values: list[Any] = [None] * len(answers.entities.text)
    notes: list[list[str]] = [[] for _ in answers.pairs]
    wanted = np.array([label in read.types for label in answers.labels])
    rows = np.flatnonzero(wanted[answers.entities.type])
    measured = answers._replace(entities=take(answers.entities, rows))
    for row, text, span in zip(rows.tolist(), measured.entities.text.tolist(), measured.spans(), strict=True):
        if isinstance(value := read(answers.pairs[text], span), str):
            notes[text].append(value)
        else:
            values[row] = value
    return answers._replace(entity_keys=answers.entity_keys | {"quantity": values}, notes=notes)


# ======================================================================================================================
# answers/predictor.py
#
# The one engine from texts to entities. It needs only NumPy and `tokenizers`.


# A stream is read a block at a time, which is tokenized at once and sorted by length.
_BLOCK_BATCHES, _BLOCK_TEXTS, _BLOCK_CHARACTERS = 32, 4096, 500_000


@dataclass(frozen=True, eq=False)
class Predictor:
    """Cuts texts into windows, runs those through a backend in batches of like length, and selects among their spans.

    It never changes. `dataclasses.replace` gives one with other parts.

    Args:
        tokenizer: From `tokenizers`, or a fast one from Transformers.
        defaults: The options of every call that does not give its own.
        context_key: A document's key for its context, if it is not the one that the model was trained on.
        market_key: The same for its market.
        rules: This step and the next two need libraries that a checkpoint may not ask for, so they are handed in.
    """

    backend: Backend
    tokenizer: Any = field(repr=False)
    settings: Settings = field(repr=False)
    defaults: PredictionOptions = PredictionOptions()
    context_key: str | None = None
    market_key: str | None = None
    rules: Rules | None = None
    quantities: ValueReader | None = None
    terms: TermIds | None = None
    cutter: WindowCutter = field(init=False, repr=False)
    _markets: Mapping[str, str] = field(init=False, repr=False)  # The model's name for each way to write one.

    def __post_init__(self) -> None:
        markets = self.settings.markets or ()
        vars(self).update(
            _markets={loose_name(name): name for name in markets} | {name: name for name in markets},
            context_key=self.context_key or self.settings.context,
            market_key=self.market_key or self.settings.market,
            cutter=WindowCutter(self.tokenizer, self.settings),
        )

    @property
    def added_types(self) -> Sequence[str]:
        """Those that only its rules find."""
        return self.rules.added_types if self.rules else ()

    @property
    def types(self) -> list[str]:
        """The model's, and then those that its rules add."""
        return [*self.settings.labels, *self.added_types]

    def plan(self, options: PredictionOptions | None = None, shape: str = "entities") -> Plan:
        settings, own, options = self.settings, self.defaults, options or PredictionOptions()
        overlap = overlap_for(shape, options.overlap or own.overlap or settings.overlap)
        added = dict.fromkeys(self.added_types, DEFAULT_THRESHOLD)
        markets = settings.market_thresholds(own.threshold, options.threshold)
        plan = Plan(
            settings.thresholds(own.threshold, options.threshold) | added,
            overlap,
            options.batch_size or own.batch_size or self.backend.batch_size,
            options.max_batch_tokens or own.max_batch_tokens or self.backend.batch_tokens,
            self.cutter.with_words() if overlap == "cover" else self.cutter,
            next(each.relation_threshold for each in (options, own, settings) if each.relation_threshold is not None),
            {name: thresholds | added for name, thresholds in markets.items()} if added else markets,
            settings.relation_types,
            rules=self.rules,
            quantities=self.quantities,
            terms=self.terms,
            calibration=settings.calibration,
            alternatives=(own.alternatives if options.alternatives is None else options.alternatives) or 0,
        )
        if (types := own.types if options.types is None else options.types) is None:
            return plan
        return plan.without(plan.thresholds.keys() - settings.known_types(types, added))

    def faint_plan(self, faintest: float) -> Plan:
        """For all spans that it considers. Too many in a window are left out with no warning, as no entity is lost."""
        return self.plan(PredictionOptions(threshold=faintest)).bare()._replace(warns=False)

    def pair(self, item: Any) -> Pair:
        """What decides the answer to a text or a document."""
        pair = pair_of(item, self.context_key, self.market_key)
        if self._markets and (market := self._markets.get(pair.market) or self._markets.get(loose_name(pair.market))):
            pair = pair if market == pair.market else pair._replace(market=market)
        if isinstance(item, dict) and WORD_BOUNDS in item and isinstance(pair.text, str):
            pair = pair._replace(words=words_of(pair.text, item[WORD_BOUNDS]))
        return pair

    def pairs(self, items: Iterable[Any]) -> Iterator[Pair]:
        """The same for each of many. Missing contexts and unknown markets are counted in warnings at the end."""
        pairs = pairs_of(map(self.pair, items), self.context_key, self.cutter.template)
        if self._markets:
            return counting_strangers(pairs, self.market_key, self.settings.markets or {})
        return counting_missing(pairs, self.market_key) if self.rules and self.rules.markets else pairs

    def __call__(self, items: Iterable[Any], plan: Plan | None = None) -> Iterator[Answer]:
        """Stream the answer to each text or document, in order."""
        return self.answers(self.pairs(items), plan)

    def answers(self, pairs: Iterable[Pair], plan: Plan | None = None) -> Iterator[Answer]:
        plan = plan or self.plan()
        return chain.from_iterable(map(Answers.one_by_one, self.answer_blocks(in_blocks(pairs, plan), plan)))

    def answer_blocks(self, blocks: Iterable[Sequence[Pair]], plan: Plan) -> Iterator[Answers]:
        for pairs, found in self._run_ahead(iter(blocks), plan):
            yield Selection(pairs, CandidateSpans.of_all(list(chain.from_iterable(found))), plan).answers()

    def vectors(self, pairs: Iterable[Pair]) -> Iterator[tuple[int, Window, np.ndarray]]:
        """Stream each window after its text's number, with its tokens' vectors. Only a few batches' are held."""
        plan, texts_before = self.plan().bare(), 0
        for block in in_blocks(pairs, plan):
            windows = plan.cutter.cut(block)
            singles = ((texts_before + text, window) for text, own in enumerate(windows.by_text()) for window in own)
            for part in slices_of_size(windows.lengths, _BLOCK_BATCHES * plan.max_tokens):
                batches = list(chain.from_iterable(self.batches(windows, np.arange(part.start, part.stop), plan)))
                with self.backend.pool() as pool:
                    run = pool.map if gains_from_pool(self.backend, len(batches)) else map
                    encoded = chain.from_iterable(run(self.backend.vectors, map(windows.batch, batches)))
                    states = dict(zip(chain.from_iterable(batches), encoded, strict=True))
                yield from ((*next(singles), states[row]) for row in range(part.start, part.stop))
            texts_before += len(block)

    def batches(self, windows: Windows, rows: np.ndarray, plan: Plan) -> list[list[np.ndarray]]:
        """Lists of batches that must run in turn: each is one batch or, with memory, the windows of one long text.

        The longest come first. A batch ends where its padding would cost more than another call.
        """
        chains: list[list[np.ndarray]] = []
        if self.cutter.has_memory:
            is_alone = (windows.is_first & windows.is_last)[rows]
            rows, long = rows[is_alone], rows[~is_alone]
            texts = np.split(long, np.flatnonzero(np.diff(windows.text[long])) + 1)
            chains = [list(own[:, None]) for own in texts if len(own)]
        batches = batch_by_length(windows.lengths[rows], plan.batch_size, plan.max_tokens, self.backend.call_tokens)
        return chains + [[rows[batch]] for batch in batches]

    def find(self, windows: Windows, rows: np.ndarray, plan: Plan, memory: Any = None) -> tuple[CandidateSpans, Any]:
        """Run one batch. It gives the candidates, and the memory for the next window."""
        batch, floors = windows.batch(rows), list(plan.floors().values())
        found = self.backend.find(batch, floors[: len(self.settings.id2label)], memory)
        if found.dropped and plan.warns and _may_lack_entities(windows.lengths[rows], found, plan):
            logger.warning(
                f"Left out the {found.dropped:,} lowest-scoring spans of windows with many more spans than tokens. "
                "Is the model untrained, or the threshold very low?"
            )
        relations = sorted(plan.relation_types or ())
        return CandidateSpans.of_batch(found, batch, windows.text[rows], relations), found.memory

    def _find_in_turn(self, windows: Windows, plan: Plan, batches: list[np.ndarray]) -> list[CandidateSpans]:
        found, memory = [], None
        for rows in batches:
            candidates, memory = self.find(windows, rows, plan, memory)
            found.append(candidates)
        return found

    def _run_ahead(
        self, blocks: Iterator[Sequence[Pair]], plan: Plan
    ) -> Iterator[tuple[Sequence[Pair], Iterator[list[CandidateSpans]]]]:
        """While the backend works on one block, this thread finishes the one before and tokenizes the next."""
        opening, pool = list(islice(blocks, 2)), None
        running: tuple[Sequence[Pair], Iterator[list[CandidateSpans]]] | None = None
        try:
            for pairs in chain(opening, blocks):
                windows = plan.cutter.cut(pairs)
                batches = self.batches(windows, np.arange(len(windows)), plan)
                if pool is None and (len(opening) > 1 or gains_from_pool(self.backend, len(batches))):
                    pool = self.backend.pool()
                found = (pool.map if pool else map)(partial(self._find_in_turn, windows, plan), batches)
                earlier, running = running, (pairs, found)
                if earlier:
                    yield earlier
            if running:
                yield running
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)


def in_blocks(pairs: Iterable[Pair], plan: Plan) -> Iterator[list[Pair]]:
    texts = max(plan.batch_size, min(_BLOCK_BATCHES * plan.batch_size, _BLOCK_TEXTS))
    block, size = list[Pair](), 0
    for pair in pairs:
        block.append(pair)
        size += len(pair.text)
        if size >= _BLOCK_CHARACTERS or len(block) == texts:
            yield block
            block, size = [], 0
    if block:
        yield block


def _may_lack_entities(lengths: np.ndarray, found: Found, plan: Plan) -> bool:
    """Whether the spans that were too many may have been above a threshold, and not only faint ones."""
    if plan.faintest == 1:
        return True
    is_entity = sigmoid(found.logits) > min(plan.bare().floors().values())
    return bool((np.bincount(found.spans[is_entity, 0], minlength=len(lengths)) >= MAX_SPANS_PER_TOKEN * lengths).any())


# ======================================================================================================================
# answers/pipeline_options.py
#
# The pipeline's options. The server takes them too, so they need no Transformers.


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(PredictionOptions):
    shape: str | None = option(None, "flat pieces that join to the text, or entities with children", choices=SHAPES)
    details: bool | None = option(
        None, "give each text as an object with its entities, confidence and alternatives (default: with alternatives)"
    )
    stride: int | None = option(None, "tokens that windows share (default: the model's)", range=NOT_NEGATIVE)
    ignore_labels: Iterable[str] | None = option(None, "types to leave out")
    aggregation_strategy: Any = option(None, "has no effect, as entities are always whole")
    num_workers: Any = option(None, "has no effect")

    def plan(self, predictor: Predictor, defaults: "PipelineOptions | None" = None) -> tuple[Plan, Form]:
        """The plan of one call, and the form of its answers."""
        merged = replace(defaults, **self.given()) if defaults else self
        shape = merged.shape or "entities"
        plan = predictor.plan(self, shape)
        if merged.stride is not None:
            plan = plan._replace(cutter=plan.cutter.with_overlap(merged.stride))
        form = Form(shape, bool(merged.alternatives) if merged.details is None else merged.details)
        if not form.details:
            plan = plan._replace(alternatives=0)
        return plan.without(merged.ignore_labels) if merged.ignore_labels else plan, form


# ======================================================================================================================
# torch_backend.py
#
# The PyTorch model as a `Backend`.
#
# Under the task "ner", a checkpoint's own copy of this file runs against whichever model class is installed.
# So it calls only the public `forward` and `base_model`.


class TorchBackend:
    workers = 1

    def __init__(self, model: PreTrainedModel, autocast: torch.dtype | None = None) -> None:
        self.model, self.autocast = model.eval() if model.training else model, autocast

    @property
    def batch_size(self) -> int:
        return CPU_BATCH_SIZE if self.model.device.type == "cpu" else ACCELERATOR_BATCH_SIZE

    @property
    def batch_tokens(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else ACCELERATOR_BATCH_TOKENS

    @property
    def call_tokens(self) -> int:
        return self.batch_tokens // 32

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        output = self._run(self.model, batch._asdict(), memory=memory, threshold=thresholds, output_logits=False)
        links = Found(*_unpadded(output.links, output.link_logits), 0) if "links" in output else None
        spans, logits = _unpadded(output.spans, output.span_logits)
        asked = None if batch.asked_spans is None else output.asked_logits.cpu().numpy()
        return Found(spans, logits, int(output.dropped_spans.sum()), output.memory, links, asked)

    def vectors(self, batch: Batch) -> np.ndarray:
        inputs = {name: getattr(batch, name) for name in ("input_ids", "attention_mask", "token_type_ids")}
        return self._run(self.model.base_model, inputs).last_hidden_state.float().cpu().numpy()

    def pool(self) -> Executor:
        """Autocast holds for one thread, so the caller's is handed on."""
        device = self.model.device.type
        is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return ThreadPoolExecutor(
            1, initializer=torch.autocast(device, torch.get_autocast_dtype(device)).__enter__ if is_on else None
        )

    def _run(self, module: torch.nn.Module, arrays: dict[str, np.ndarray], **options: Any) -> Any:
        if self.model.training:  # As it is after `Trainer.train()`.
            self.model.eval()
        device = self.model.device
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items() if array is not None}
        if "token_type_ids" in inputs and not has_token_types(self.model.config):
            del inputs["token_type_ids"]
        with torch.inference_mode(), attention_for_any_shape(), self._autocast():
            return module(**inputs, **options, return_dict=True)

    def _autocast(self) -> AbstractContextManager[Any]:
        """With no `autocast` of its own, a caller's stays in force."""
        return nullcontext() if self.autocast is None else torch.autocast(self.model.device.type, self.autocast)


def _unpadded(spans: torch.Tensor, logits: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The rows of all texts, each after its text's number, and their logits."""
    rows = spans.cpu().numpy()
    used = rows[..., 0] != PADDING
    return np.column_stack([used.nonzero()[0], rows[used]]), logits.cpu().numpy()[used]


# ======================================================================================================================
# pipeline.py
#
# The `Predictor` as a Transformers pipeline.


@dataclass(frozen=True, kw_only=True)
class WordOptions(PipelineOptions):
    shape: str | None = option(None, "also an IOB2 tag for each word that was given", choices=(*SHAPES, "tags"))
    is_split_into_words: bool | None = option(None, "each text is a list of words, which no entity cuts")


class GlobalPointerPipeline(PushesCode, Pipeline):
    """Finds entities, nested ones too, in texts of any length. Options go to the constructor or to a call.

    A text gives a list of entities, and a list of texts gives a list of those. Any other iterable gives an iterator,
    which has a length if the input has one. In place of a text, a dict may hold `text` and the model's context.
    With `details=True`, a text gives a dict of its `entities` and any `confidence` and `alternatives`.
    With `is_split_into_words=True`, a text is a list of words, and `shape="tags"` gives an IOB2 tag for each.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` hands on this option of its own.
        super().__init__(*args, **kwargs)
        if self.tokenizer is None:
            raise ValueError("The pipeline needs the model's tokenizer.")
        self.options = WordOptions.parse({name: kwargs.get(name) for name in WordOptions.declared()})
        self.predictor = Predictor(TorchBackend(self.model), self.tokenizer, self.model.config, self.options)

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """The model saves the pipeline's code with its own. The base class would copy this module beside it."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        WordOptions.parse(options)
        return {}, {}, {}

    def __call__(self, inputs: Any, batch_size: int | None = None, num_workers: Any = None, **kwargs: Any) -> Any:
        options = WordOptions.parse(kwargs | {"batch_size": batch_size})
        if getattr(self.model, "training", False):  # Leaving that mode brings the config up to date.
            self.model.eval()
        plan, form = options.plan(self.predictor, self.options)
        as_words = options.given().get("is_split_into_words", self.options.is_split_into_words)
        if form.shape == "tags" and not as_words:
            raise InputError(
                'shape="tags" gives a tag for each word. Give lists of words, and is_split_into_words=True.'
            )
        is_one = _is_one_list(inputs) if as_words else _is_one(inputs)
        items = [inputs] if is_one else self.preprocess(inputs)
        results = map(form.of, self.predictor(map(self._from_words, items) if as_words else items, plan))
        if is_one:
            return next(results)
        if isinstance(inputs, list | tuple):
            return list(results)
        return _SizedIterator(results, len(inputs)) if isinstance(inputs, Sized) else results

    def preprocess(self, inputs: Any) -> Iterable[Any]:
        if _is_one(inputs):
            return [inputs]
        if isinstance(inputs, Mapping | bytes) or getattr(inputs, "ndim", 1) != 1:
            raise TypeError(f"The pipeline takes a text or texts, such as one column, not {type(inputs).__name__}.")
        if isinstance(inputs, Iterable):
            return inputs
        if isinstance(inputs, Sized) and hasattr(inputs, "__getitem__"):  # Such as KeyDataset.
            return map(inputs.__getitem__, range(len(inputs)))
        raise TypeError(f"The pipeline takes a text or texts, not {inputs!r:.60}.")

    def _from_words(self, item: Any) -> Pair:
        """A list of words, or a dict that has one under "text" beside a context or a market."""
        is_document = isinstance(item, Mapping)
        words = item.get("text") if is_document else item
        if isinstance(words, str) or not isinstance(words, Iterable) or not all(isinstance(w, str) for w in words):
            raise TypeError(f"With is_split_into_words, a text is a list of strings, not {words!r:.60}.")
        text, _, _, bounds = join_words(list(words))
        return self.predictor.pair({**item, "text": text} if is_document else text)._replace(words=bounds)

    def _forward(self, texts: Iterable[str]) -> Answer:
        return next(self.predictor(texts))

    def postprocess(self, answer: Answer, shape: str = "entities", details: bool = False) -> Any:
        return Form(shape, details).of(answer)


def _is_one(inputs: Any) -> bool:
    return isinstance(inputs.get("text") if isinstance(inputs, Mapping) else inputs, str)


def _is_one_list(inputs: Any) -> bool:
    """Of words. A plain text counts too, so that it is refused."""
    if isinstance(inputs, Mapping | str):
        return True
    return isinstance(inputs, list | tuple | np.ndarray) and len(inputs) > 0 and isinstance(inputs[0], str)


class _SizedIterator(Iterator[list[Entity]]):
    def __init__(self, results: Iterator[list[Entity]], length: int) -> None:
        self._results, self._length = results, length

    def __next__(self) -> list[Entity]:
        return next(self._results)

    def __len__(self) -> int:
        return self._length


# Where a checkpoint's folder is the working directory, Python finds this file before the installed package of the
# same name. The package can do more, so it takes this file's place.
if __name__ == SHIPPED_MODULE:
    _this_file, _search_path = sys.modules.pop(__name__), sys.path
    sys.path = [entry for entry in _search_path if Path(entry).resolve() != Path(__file__).parent.resolve()]
    try:
        import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = _this_file
    finally:
        sys.path = _search_path

# Digest of all above: cb49ae0150
