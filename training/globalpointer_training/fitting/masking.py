"""From raw texts to masked batches, with the tokens that fine-tuning will see."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor
from transformers import DataCollatorForLanguageModeling, PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer.alignment import NO_EDGE
from modeling_globalpointer.batching import batch_by_length, pad
from modeling_globalpointer.spans import PADDING
from modeling_globalpointer.windows import Window, WindowCutter

from ..core.document import blocks
from ..core.errors import InputError
from ..formats.reading import DocumentReader
from ..formats.words import UNSPACED
from .spool import write_windows

logger = logging.getLogger(__name__)

HELD_OUT_ONE_IN, MAX_HELD_OUT = 20, 1000

_STARTS_WORD, _CONTINUES_WORD, _NEVER_MASKED = 1, 0, -1
_INSIDE_WORD = regex.compile(rf"(?V1)(?<=[\w--[{UNSPACED}]])[\w--[{UNSPACED}]]")


class RawWindows:
    """A source's windows: `train` on disk, and a few `held_out`. Copies of those are not trained on."""

    def __init__(
        self, reader: DocumentReader, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, path: Path
    ) -> None:
        self._cutter = WindowCutter(tokenizer, config)
        self._held_out: dict[bytes, dict[str, np.ndarray]] = {}
        self._digest, self._blank = hashlib.sha256(), 0
        self.train = write_windows(self._training_columns(reader), path)
        self.held_out, self.digest = list(self._held_out.values()), self._digest.hexdigest()
        if self._blank:
            logger.warning(f"{reader.name}: {self._blank:,} blank texts were left out.")
        if not (self.held_out and len(self.train)):
            raise InputError(f"{reader.name} has too few different texts to train on some and hold others out.")

    def _training_columns(self, reader: DocumentReader) -> Iterator[dict[str, list[np.ndarray]]]:
        yield {"input_ids": [], "roles": []}
        for block in blocks(reader):
            rows = [row for document in block for row in self._training_rows(document["text"])]
            yield {name: [row[name] for row in rows] for name in ("input_ids", "roles")}

    def _training_rows(self, text: str) -> Iterator[dict[str, np.ndarray]]:
        for window in self._cutter(text):
            row = {"input_ids": np.array(window.input_ids), "roles": _roles(text, window)}
            key = hashlib.sha256(row["input_ids"].tobytes()).digest()
            self._digest.update(key)
            is_wanted = len(self._held_out) < MAX_HELD_OUT and int.from_bytes(key) % HELD_OUT_ONE_IN == 0
            if _STARTS_WORD not in row["roles"]:
                self._blank += window.is_first and window.is_last
            elif is_wanted or key in self._held_out:
                self._held_out[key] = row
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
    return torch.from_numpy(pad([window[name] for window in windows], value))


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
        return {"input_ids": input_ids, "attention_mask": attended.long(), "labels": labels}

    def fixed_batches(self, windows: list[Any], batch_size: int, max_tokens: int) -> list[list[dict[str, Any]]]:
        """Masked once and for all, so that losses compare."""
        batches = batch_by_length([len(window["input_ids"]) for window in windows], batch_size, max_tokens)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            masked = [self([windows[index] for index in batch]) for batch in batches]
        return [
            [
                {"input_ids": ids[attended == 1], "labels": labels[attended == 1]}
                for ids, attended, labels in zip(*batch.values(), strict=True)
            ]
            for batch in masked
        ]

    def _mask(self, input_ids: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        # The collator starts a word wherever a token does not start at the end of the one before.
        offsets = torch.stack([roles, torch.zeros_like(roles)], dim=-1)
        while True:
            masked, labels = self._stock.torch_mask_tokens(input_ids.clone(), roles == _NEVER_MASKED, offsets)
            if (labels != PADDING).any():  # With nothing to predict, the loss would be NaN.
                return masked, labels
