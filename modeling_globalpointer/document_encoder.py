"""From annotated documents to training windows."""

import copy
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from transformers import PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import logging

from .spans import PADDING, Span, spans_of
from .windows import Placement, Window, WindowCutter, place_entities

logger = logging.get_logger(__name__)

# `datasets` hashes a callable's state but not its code. Raise this when the windows change, to retire cached ones.
_VERSION = 2

COLUMNS = ("input_ids", "offset_mapping", "span_targets", "labels", "annotated_types")


class DocumentEncoder:
    """Turns a batch of documents into windows: `dataset.map(encoder, batched=True, remove_columns=...)`.

    A window has `input_ids`, `offset_mapping` (characters; −1 where no entity may start or end), `span_targets`
    (rows of type, first token, last token), `labels` (rows of type, start and end in characters) and
    `annotated_types` (the ids of its document's `annotated_labels`, or −100 for all). With `memory_layers` it also has
    `earlier_input_ids`: as many windows before it, end to end. An entity that cannot be learned stays in `labels`, so
    that it counts as missed, and is reported unless `warn` is false. With `soft_key`, `span_targets` has a fourth
    column: each entity's value of that key, from 0 to 1, or else 1.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        config: PreTrainedConfig,
        *,
        warn: bool = True,
        soft_key: str | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.warn, self.soft_key = warn, soft_key
        self.config = copy.deepcopy(config)
        self._version = _VERSION
        self._cutter = WindowCutter(tokenizer, self.config)

    def __call__(self, documents: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        if isinstance(documents["text"], str):
            raise TypeError("DocumentEncoder takes a batch of documents. Call `map` with `batched=True`.")
        names = (*COLUMNS, "earlier_input_ids") if self.config.memory_layers else COLUMNS
        columns: dict[str, list[Any]] = {name: [] for name in names}
        unaligned: list[str] = []
        unknown: list[str] = []
        texts = documents["text"]
        annotations, scopes = (documents.get(name) or [None] * len(texts) for name in ("entities", "annotated_labels"))
        for text, entities, scope in zip(texts, annotations, scopes, strict=True):
            gold = spans_of(text, entities or [])
            soft = {
                spans_of(text, [e])[0]: e[self.soft_key] for e in entities or [] if e.get(self.soft_key) is not None
            }
            annotated_types = self._type_ids(scope, gold)
            unknown += [entity.label for entity in gold if entity.label not in self.config.label2id]
            earlier: deque[list[int]] = deque(maxlen=self.config.memory_layers)
            for window, placements in place_entities(self._cutter(text), gold, self.config.max_span_length):
                for name, value in self._features(window, placements, soft).items():
                    columns[name].append(value)
                columns["annotated_types"].append(annotated_types)
                if self.config.memory_layers:
                    columns["earlier_input_ids"].append(np.array(earlier, dtype=np.int32).flatten())
                    earlier.append(window.input_ids)
                unaligned += [f"{text[e.start : e.end][:60]!r} {why}" for e, tokens, why in placements if not tokens]
        if unaligned and self.warn:
            logger.warning(
                f"{len(unaligned)} entities in these {len(texts)} documents match no token span and count as "
                f"missed: {'; '.join(unaligned[:3])}. `globalpointer check` lists them all."
            )
        if unknown and self.warn:
            logger.warning(
                f"{len(unknown)} entities have types that the model lacks and count as missed: {sorted(set(unknown))}."
            )
        return columns

    def _type_ids(self, annotated_labels: Iterable[str] | None, gold: list[Span]) -> np.ndarray:
        if annotated_labels is None:
            return np.array([PADDING], dtype=np.int64)
        type_ids, labels = self.config.label2id, {*annotated_labels, *(entity.label for entity in gold)}
        return np.array(sorted(type_ids[label] for label in labels if label in type_ids), dtype=np.int64)

    def _features(self, window: Window, placements: list[Placement], soft: dict[Span, float]) -> dict[str, np.ndarray]:
        type_ids = self.config.label2id
        rows = [(type_ids[e.label], *at, soft.get(e, 1)) for e, at, _ in placements if at and e.label in type_ids]
        targets = np.array(rows, dtype=np.float32).reshape(-1, 4)
        labels = [(type_ids.get(e.label, len(type_ids)), e.start, e.end) for e, _, _ in placements]
        # Arrays, as Arrow cannot infer a type from a first batch of empty lists.
        return {
            "input_ids": np.array(window.input_ids, dtype=np.int32),
            "offset_mapping": np.array([window.starts, window.ends], dtype=np.int64).T.copy(),
            "span_targets": targets if self.soft_key else targets[:, :3].astype(np.int64),
            "labels": np.array(labels, dtype=np.int64).reshape(-1, 3),
        }
