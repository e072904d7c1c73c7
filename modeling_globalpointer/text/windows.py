"""Overlapping windows over texts. Each owns a range of start characters, and a text's ranges partition it."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .arrays import ranges, sums_before
from .batches import Batch
from .options import InputError
from .pairs import Pair, PairTemplate, Segment
from .spans import Span
from .tokens import NO_EDGE, Aligner, Tokens
from .words import within_given_words, word_roles, word_spans

PAST_WINDOW = "runs past its window"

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


class Placement(NamedTuple):
    """Where an entity falls in its window: on its first and last token, or nowhere, for a reason."""

    entity: Span
    tokens: tuple[int, int] | None
    reason: str = ""


def place_entities(
    windows: Iterable[Window], entities: list[Span], max_span_length: int | None
) -> Iterator[tuple[Window, list[Placement]]]:
    """Give each entity to the one window that owns its start, whether or not tokens can express it."""
    waiting = deque(entities)
    for window in windows:
        first_token = {start: index for index, start in enumerate(window.starts)}
        last_token = {end: index for index, end in enumerate(window.ends)}
        placements = []
        while waiting and waiting[0].start < window.owned_until:
            entity = waiting.popleft()
            first, last = first_token.get(entity.start), last_token.get(entity.end)
            if first is not None and not window.is_last and entity.end > max(window.ends):
                placements.append(Placement(entity, None, PAST_WINDOW))
            elif first is None or last is None:
                placements.append(Placement(entity, None, "starts or ends inside a token"))
            elif max_span_length and last - first >= max_span_length:
                placements.append(Placement(entity, None, "is longer than max_span_length"))
            else:
                placements.append(Placement(entity, (first, last)))
        yield window, placements
