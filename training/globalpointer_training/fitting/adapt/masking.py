"""From raw texts to masked batches, with the tokens that fine-tuning will see."""

import hashlib
import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor
from transformers import DataCollatorForLanguageModeling, PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer.text.batches import batch_by_length, padded
from modeling_globalpointer.text.pairs import Pair, pair_of
from modeling_globalpointer.text.spans import PADDING
from modeling_globalpointer.text.tokens import NO_EDGE
from modeling_globalpointer.text.windows import Window, WindowCutter

from ...core.document import Document, blocks
from ...core.errors import InputError
from ...formats.records import Notes, summarise
from ...formats.texts import TextReader
from ...formats.words import UNSPACED
from ..data.windows import write_windows
from .next_sentences import IS_NEXT, half_random, true_pairs

logger = logging.getLogger(__name__)

HELD_OUT_ONE_IN, MAX_HELD_OUT = 20, 1000

_PAIR_COLUMNS, _PAIR_BLOCKS = ("token_type_ids", "next_sentence_label"), 16
_STARTS_WORD, _CONTINUES_WORD, _NEVER_MASKED = 1, 0, -1
_INSIDE_WORD = regex.compile(rf"(?V1)(?<=[\w--[{UNSPACED}]])[\w--[{UNSPACED}]]")


class RawWindows:
    """A source's windows: `train` on disk, and a few `held_out`. Copies of those are not trained on.

    Args:
        pair_seed: With one, the windows are pairs for the next-sentence task.
    """

    def __init__(
        self,
        reader: TextReader,
        tokenizer: PreTrainedTokenizerBase,
        config: PreTrainedConfig,
        path: Path,
        pair_seed: int | None = None,
    ) -> None:
        self._cutter, self._key = WindowCutter(tokenizer, config), config.context
        self._random = None if pair_seed is None else random.Random(pair_seed)
        self._held_out: dict[bytes, dict[str, np.ndarray]] = {}
        self._held_texts: set[bytes] = set()
        self._digest, self._notes = hashlib.sha256(), Notes()
        self.train = write_windows(self._training_columns(reader), path)
        self.held_out, self.digest = list(self._held_out.values()), self._digest.hexdigest()
        if +self._notes:
            logger.warning(f"{reader.name}: {summarise(+self._notes)}.")
        if not (self.held_out and len(self.train)):
            needs = " --next-sentence needs texts of several sentences, or --context." * bool(self._random)
            raise InputError(f"{reader.name} has too few different texts to train on some and hold others out.{needs}")

    def _training_columns(self, reader: TextReader) -> Iterator[dict[str, list[np.ndarray]]]:
        names = ("input_ids", "roles", *(_PAIR_COLUMNS if self._random else ()))
        yield {name: [] for name in names}
        # Feeds are often sorted by category, so pairs are drawn from many texts.
        for block in blocks(reader, scale=_PAIR_BLOCKS if self._random else 1):
            examples = self._examples(block)
            by_text = zip(examples, self._cutter.cut([pair for pair, _ in examples]).by_text(), strict=True)
            rows = [row for (pair, label), windows in by_text for row in self._training_rows(pair, label, windows)]
            yield {name: [row[name] for row in rows] for name in names}

    def _examples(self, block: list[Document]) -> list[tuple[Pair, int]]:
        if not self._random:
            return [(Pair(document["text"]), IS_NEXT) for document in block]
        found = [list(true_pairs(pair_of(document, self._key))) for document in block]
        pairs = list(chain.from_iterable(found))
        examples = list(half_random(pairs, self._random))
        self._notes["texts with one sentence and no context were left out"] += found.count([])
        self._notes["pairs were left out, as nearby ones all end alike"] += len(pairs) - len(examples) // 2
        return examples

    def _training_rows(self, pair: Pair, label: int, windows: list[Window]) -> Iterator[dict[str, np.ndarray]]:
        for window in windows:
            ids, length = np.array(window.input_ids), len(window.input_ids) - len(window.context.input_ids)
            row = {"input_ids": ids, "roles": _roles(pair.text, window)}
            if self._random:
                row |= dict(zip(_PAIR_COLUMNS, map(np.array, (window.token_type_ids, [label])), strict=True))
            self._notes["second halves were cut to --context-length"] += window.is_last and window.context.is_cut
            text, whole = (hashlib.sha256(part.tobytes()).digest() for part in (ids[:length], ids))
            self._digest.update(whole)
            is_wanted = len(self._held_out) < MAX_HELD_OUT and int.from_bytes(text) % HELD_OUT_ONE_IN == 0
            if _STARTS_WORD not in row["roles"]:
                self._notes["blank texts were left out"] += window.is_first and window.is_last
            elif is_wanted or text in self._held_texts:
                self._held_texts.add(text)
                self._held_out[whole] = row
            else:
                yield row


def _roles(text: str, window: Window) -> np.ndarray:
    """In scripts without spaces, each character is a word."""
    roles = np.full(len(window.input_ids), _NEVER_MASKED)
    starts = [index for index, start in enumerate(window.starts) if start != NO_EDGE]
    if starts:
        last = max(starts[-1], int(np.argmax(window.ends)))
        roles[starts[0] : last + 1] = _CONTINUES_WORD
        roles[[starts[0], *(i for i in starts if not _INSIDE_WORD.match(text, window.starts[i]))]] = _STARTS_WORD
    return roles


def _padded(windows: Sequence[Mapping[str, Any]], name: str, value: int) -> Tensor:
    return torch.from_numpy(padded([window[name] for window in windows], value))


class Masker:
    """Pads windows for the stock collator, which chooses 15% of tokens and masks 80%, replaces 10% and keeps 10%."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, whole_words: bool) -> None:
        self._pad_id = tokenizer.pad_token_id or 0
        self._stock = DataCollatorForLanguageModeling(tokenizer)
        self._stock.whole_word_mask = whole_words  # Given to the constructor, it would turn replacing and keeping off.

    def __call__(self, windows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Windows that have `labels` are masked already."""
        input_ids = _padded(windows, "input_ids", PADDING)
        attended = input_ids != PADDING
        input_ids = input_ids.where(attended, self._pad_id)
        if "labels" in windows[0]:
            labels = _padded(windows, "labels", PADDING)
        else:
            input_ids, labels = self._mask(input_ids, _padded(windows, "roles", _NEVER_MASKED))
        batch = {"input_ids": input_ids, "attention_mask": attended.long(), "labels": labels}
        return batch | {name: _padded(windows, name, 0) for name in _PAIR_COLUMNS if name in windows[0]}

    def fixed_batches(self, windows: list[Any], batch_size: int, max_tokens: int) -> list[list[dict[str, Any]]]:
        """Masked once and for all, so that losses compare."""
        batches = batch_by_length([len(window["input_ids"]) for window in windows], batch_size, max_tokens)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return [list(self._masked([windows[index] for index in batch])) for batch in batches]

    def _masked(self, windows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        batch = self(windows)
        for row, window in enumerate(windows):
            yield window | {name: batch[name][row, : len(window["input_ids"])] for name in ("input_ids", "labels")}

    def _mask(self, input_ids: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        # The collator starts a word wherever a token does not start at the end of the one before.
        offsets = torch.stack([roles, torch.zeros_like(roles)], dim=-1)
        while True:
            masked, labels = self._stock.torch_mask_tokens(input_ids.clone(), roles == _NEVER_MASKED, offsets)
            if (labels != PADDING).any():  # With nothing to predict, the loss would be NaN.
                return masked, labels
