"""Overlapping windows over a text. Each owns a range of start characters, and the ranges partition the text."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from .options import InputError
from .pairs import PairTemplate, Segment
from .spans import Span
from .tokens import NO_EDGE, Aligner, Token
from .words import find_words

PAST_WINDOW = "runs past its window"


class Window(NamedTuple):
    input_ids: list[int]
    starts: list[int]  # Per token, the character at which an entity starts there; NO_EDGE if none may.
    ends: list[int]  # The same for ends, exclusive.
    owned_until: int  # It owns the entities that start before this character and belong to no earlier window.
    owned_tokens: slice  # These partition the text's tokens, with one opening and one closing special token.
    is_first: bool
    is_last: bool
    all_starts: list[int]  # Also those that other windows own, as a relation may lead there.
    context: Segment = Segment()  # Its tokens are the last of `input_ids`.
    words: Sequence[tuple[int, int]] | None = None  # Only for a cover: the first and last token of each.


class WindowCutter:
    """The one way from a text to the encoder's input, in training, evaluation and prediction."""

    def __init__(self, tokenizer: Any, settings: Any) -> None:
        later_settings = {name: bool(getattr(settings, name, False)) for name in ("fold_widths", "split_punctuation")}
        self._aligner = Aligner(tokenizer, settings.split_tokens, **later_settings)
        self.has_memory = settings.memory_layers > 0
        if self.has_memory and len(self._aligner.suffix) != 1:
            raise InputError("memory_layers needs a tokenizer that closes each text with one special token.")
        has_context = getattr(settings, "context", None) is not None
        self.template = PairTemplate(self._aligner, settings.context_length) if has_context else None
        self._finds_words = False
        self._lay_out(settings.window_length, settings.window_overlap)

    def with_overlap(self, overlap: int, length: int | None = None) -> "WindowCutter":
        """A cutter of other windows, which shares this one's tokenizer."""
        cutter = copy.copy(self)
        cutter._lay_out(length or self.length, overlap)
        if self.has_memory and length is None and cutter.step != self.step:
            raise InputError("A model with memory takes no other stride than its window_overlap.")
        return cutter

    def with_words(self, is_on: bool = True) -> "WindowCutter":
        """A cutter whose windows list their words."""
        cutter = copy.copy(self)
        cutter._finds_words = is_on
        return cutter

    def _lay_out(self, length: int, overlap: int) -> None:
        # The context's share is kept free even without one, so that a text's windows never depend on it.
        reserved = len(self._aligner.prefix) + len(self._aligner.suffix) + (self.template.size if self.template else 0)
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
        """Yield at least one window, even for an empty text."""
        windows = self._windows(text)
        if self._finds_words:
            windows = (w._replace(words=find_words(text, w.all_starts, w.ends, w.starts)) for w in windows)
        if not (context and self.template):
            return windows
        segment = self.template(context)
        return (_followed_by(segment, window) for window in windows)

    def _windows(self, text: str) -> Iterator[Window]:
        stream = self._aligner(text)
        tokens = list(islice(stream, self._size + 1))
        is_first, owned_until = True, 0
        while len(tokens) > self._size:
            handover = self.step + self._lead
            last_start = max(start for _, start, _ in tokens[:handover])
            next_starts = (start for _, start, _ in tokens[handover:] if start != NO_EDGE)
            owned_until = max(owned_until, next(next_starts, last_start + 1))
            yield self._window(tokens[: self._size], handover, owned_until, is_first, is_last=False)
            tokens = tokens[self.step :] + list(islice(stream, self.step))
            is_first = False
        yield self._window(tokens, len(tokens), len(text), is_first, is_last=True)

    def _window(self, tokens: list[Token], handover: int, owned_until: int, is_first: bool, is_last: bool) -> Window:
        ids, starts, ends = zip(*tokens, strict=True) if tokens else ((), (), ())
        prefix, suffix = self._aligner.prefix, self._aligner.suffix
        before, after = [NO_EDGE] * len(prefix), [NO_EDGE] * len(suffix)
        input_ids = [*prefix, *ids, *suffix]
        all_starts, all_ends = [*before, *starts, *after], [*before, *ends, *after]
        if is_first and is_last:  # As a title or a query is.
            return Window(
                input_ids, all_starts, all_ends, owned_until, slice(0, len(input_ids)), True, True, all_starts
            )
        first_owned = 0 if is_first else self._lead
        owned_starts = [NO_EDGE] * first_owned + list(starts[first_owned:handover]) + [NO_EDGE] * (len(ids) - handover)
        owned = slice(
            0 if is_first else len(prefix) + first_owned, len(input_ids) if is_last else len(prefix) + handover
        )
        return Window(
            input_ids, before + owned_starts + after, all_ends, owned_until, owned, is_first, is_last, all_starts
        )


def _followed_by(context: Segment, window: Window) -> Window:
    input_ids, no_edges = [*window.input_ids, *context.input_ids], [NO_EDGE] * len(context.input_ids)
    owned = slice(window.owned_tokens.start, len(input_ids)) if window.is_last else window.owned_tokens
    edges: dict[str, Any] = {name: getattr(window, name) + no_edges for name in ("starts", "ends", "all_starts")}
    return window._replace(input_ids=input_ids, **edges, owned_tokens=owned, context=context)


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
