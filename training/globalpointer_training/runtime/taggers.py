"""A stock token-classification checkpoint as a `Backend`, so that it can be scored, viewed and distilled."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from modeling_globalpointer.answers.backend import Found
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.loading import refuse_random_weights, unloaded_weights
from modeling_globalpointer.text.batches import Batch
from modeling_globalpointer.text.characters import LETTER, UNSPACED, Characters
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import logit
from modeling_globalpointer.text.tokens import NO_EDGE
from modeling_globalpointer.torch_backend import TorchBackend

from ..core.outputs import Source
from ..formats.tags import decode, find_scheme
from .devices import pick_device
from .model_files import loading
from .pretrained import STOCK_TOKENS, from_pretrained, load_config, load_tokenizer

# A tagger gives its likeliest tag however unsure it is, and its scores are hardly ever this low.
_THRESHOLD = 0.01


def load_tagger(source: Source, device: str | None) -> Predictor:
    """It reads the stock tokens, as it did in training."""
    with loading(source):
        model, info = from_pretrained(
            AutoModelForTokenClassification, source, dtype="float32", output_loading_info=True
        )
        refuse_random_weights(source, unloaded_weights(info))
    config = load_config(source)
    tokenizer = load_tokenizer(source, config)
    with loading(source):
        backend = TaggerBackend(model.to(pick_device(device)), tokenizer)
        length, labels = config.widest_default_window, dict(enumerate(backend.labels))
        windows: dict[str, Any] = {"window_length": length, "window_overlap": length // 4} | STOCK_TOKENS
        settings = Settings(id2label=labels, overlap="flat", threshold=_THRESHOLD, **windows)
        settings.check()
    return Predictor(backend, tokenizer, settings)


class TaggerBackend(TorchBackend):
    """A word takes the tag of its first token, on which taggers are trained. A score is the mean of its words'."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model)
        self._tags = [model.config.id2label[index] for index in range(model.config.num_labels)]
        self._scheme = find_scheme(self._tags)
        self.labels = sorted({span.label for tag in self._tags for span in decode([[tag]], self._scheme)})
        self._is_wordlike = cache(lambda token: _is_wordlike(tokenizer.decode([token])))

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        logits = self._run(self.model, {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}).logits
        scores, tags = (each.cpu().numpy() for each in torch.softmax(logits.float(), -1).max(-1))
        rows, found = [], []
        for window, offsets in enumerate(batch.offset_mapping.tolist()):
            firsts, ends = self._words(batch.input_ids[window].tolist(), offsets)
            for span in decode([[self._tags[tag]] for tag in tags[window, firsts]], self._scheme):
                kind, score = self.labels.index(span.label), scores[window, firsts[span.start : span.end]].mean()
                if batch.start_mask[window, firsts[span.start]] and score > thresholds[kind]:
                    rows.append((window, kind, offsets[firsts[span.start]][0], ends[span.end - 1]))
                    found.append(logit(float(score)))
        return Found(np.array(rows, np.int64).reshape(-1, 4), np.array(found), 0)

    def _words(self, ids: list[int], offsets: list[list[int]]) -> tuple[list[int], list[int]]:
        """The first token of each, and its end in characters."""
        firsts: list[int] = []
        ends: list[int] = []
        for token, (start, end) in enumerate(offsets):
            if start != NO_EDGE:
                touches = bool(ends) and start == ends[-1]
                if not (touches and self._is_wordlike(ids[token - 1]) and self._is_wordlike(ids[token])):
                    firsts.append(token)
                    ends.append(end)
            if end != NO_EDGE and ends:
                ends[-1] = end
        return firsts, ends


def _is_wordlike(token: str) -> bool:
    """Whether it has letters or digits of a script with spaces."""
    characters = Characters.of([token])
    return bool((characters.are(LETTER) & ~characters.are(UNSPACED)).any())
