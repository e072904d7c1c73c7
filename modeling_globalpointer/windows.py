"""Overlapping windows over a text. Each owns a range of start characters, and the ranges partition the text."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from .alignment import NO_EDGE, Aligner, Token


class Window(NamedTuple):
    input_ids: list[int]
    starts: list[int]  # Per token, the character at which an entity starts there; NO_EDGE if none may.
    ends: list[int]  # The same for ends, exclusive.
    owned_until: int  # It owns the entities that start before this character and belong to no earlier window.
    owned_tokens: slice  # These partition the text's tokens, with one opening and one closing special token.
    is_first: bool
    is_last: bool


class WindowCutter:
    """The one way from a text to the encoder's input, in training, evaluation and prediction."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> None:
        self._aligner = Aligner(tokenizer, config.split_tokens)
        self._size = config.window_length - len(self._aligner.prefix) - len(self._aligner.suffix)
        if not 0 <= config.window_overlap < self._size:
            raise ValueError(
                f"window_overlap is {config.window_overlap}, but must be at least 0 and less than the "
                f"{self._size} tokens of text that a window_length of {config.window_length} holds."
            )
        if config.memory_layers and len(self._aligner.suffix) != 1:
            raise ValueError("memory_layers needs a tokenizer that closes each text with one special token.")
        self._step = self._size - config.window_overlap
        # A quarter of the overlap is context before a window's first start. The rest is room for entities to end.
        self._context = config.window_overlap // 4

    def __call__(self, text: str) -> Iterator[Window]:
        """Yield at least one window, even for an empty text."""
        stream = self._aligner(text)
        tokens = list(islice(stream, self._size + 1))
        is_first, owned_until = True, 0
        while len(tokens) > self._size:
            handover = self._step + self._context
            last_start = max(start for _, start, _ in tokens[:handover])
            next_starts = (start for _, start, _ in tokens[handover:] if start != NO_EDGE)
            owned_until = max(owned_until, next(next_starts, last_start + 1))
            yield self._window(tokens[: self._size], handover, owned_until, is_first, is_last=False)
            tokens = tokens[self._step :] + list(islice(stream, self._step))
            is_first = False
        yield self._window(tokens, len(tokens), len(text), is_first, is_last=True)

    def _window(self, tokens: list[Token], handover: int, owned_until: int, is_first: bool, is_last: bool) -> Window:
        ids, starts, ends = zip(*tokens, strict=True) if tokens else ((), (), ())
        prefix, suffix = self._aligner.prefix, self._aligner.suffix
        before, after = [NO_EDGE] * len(prefix), [NO_EDGE] * len(suffix)
        first_owned = 0 if is_first else self._context
        owned_starts = [NO_EDGE] * first_owned + list(starts[first_owned:handover]) + [NO_EDGE] * (len(ids) - handover)
        input_ids = [*prefix, *ids, *suffix]
        owned = slice(
            0 if is_first else len(prefix) + first_owned, len(input_ids) if is_last else len(prefix) + handover
        )
        return Window(
            input_ids, before + owned_starts + after, [*before, *ends, *after], owned_until, owned, is_first, is_last
        )
