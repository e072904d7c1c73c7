"""From annotated documents to training windows."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import logging

from .alignment import trim
from .spans import PADDING
from .windows import Window, WindowCutter

logger = logging.get_logger(__name__)

# `datasets` hashes a callable's state but not its code. Raise this when the windows change, to retire cached ones.
_VERSION = 1

COLUMNS = ("input_ids", "offset_mapping", "span_targets", "labels", "annotated_types")


class Gold(NamedTuple):
    """A gold entity, in characters."""

    start: int
    end: int
    label: str


class Placement(NamedTuple):
    """Where a gold entity falls in its window: on its first and last token, or nowhere, for a reason."""

    entity: Gold
    tokens: tuple[int, int] | None
    reason: str = ""


def gold_entities(text: str, entities: Iterable[Mapping[str, Any]]) -> list[Gold]:
    """The entities as they are learned and scored: checked, trimmed, distinct and in order."""
    distinct = set()
    for entity in entities:
        start, end = entity["start"], entity["end"]
        if not (isinstance(start, Integral) and isinstance(end, Integral) and 0 <= int(start) < int(end) <= len(text)):
            raise ValueError(f"{dict(entity)} is no span of the {len(text)} characters of {text[:60]!r}.")
        first, last = trim(text, int(start), int(end))
        distinct.add(
            Gold(first, last, entity["label"]) if first < last else Gold(int(start), int(end), entity["label"])
        )
    return sorted(distinct)


def place_entities(
    windows: Iterable[Window], entities: list[Gold], max_span_length: int | None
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
                placements.append(Placement(entity, None, "runs past its window"))
            elif first is None or last is None:
                placements.append(Placement(entity, None, "starts or ends inside a token"))
            elif max_span_length and last - first >= max_span_length:
                placements.append(Placement(entity, None, "is longer than max_span_length"))
            else:
                placements.append(Placement(entity, (first, last)))
        yield window, placements


class DocumentEncoder:
    """Turns a batch of documents into windows: `dataset.map(encoder, batched=True, remove_columns=...)`.

    A window has `input_ids`, `offset_mapping` (characters; −1 where no entity may start or end), `span_targets`
    (rows of type, first token, last token), `labels` (rows of type, start and end in characters) and
    `annotated_types` (the ids of its document's `annotated_labels`, or −100 for all). With `memory_layers` it also has
    `earlier_input_ids`: as many windows before it, end to end. An entity that cannot be learned stays in `labels`, so
    that it counts as missed, and is reported unless `warn` is false.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, *, warn: bool = True) -> None:
        self.tokenizer = tokenizer
        self.warn = warn
        self.config = copy.deepcopy(config)
        self._version = _VERSION

    @cached_property
    def _cutter(self) -> WindowCutter:
        return WindowCutter(self.tokenizer, self.config)

    def __getstate__(self) -> dict[str, Any]:
        # Workers build their own cutter: a copied tokenizer backend forgets some of its settings.
        return {name: value for name, value in vars(self).items() if name != "_cutter"}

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
            gold = gold_entities(text, entities or [])
            annotated_types = self._type_ids(scope, gold)
            unknown += [entity.label for entity in gold if entity.label not in self.config.label2id]
            earlier: deque[list[int]] = deque(maxlen=self.config.memory_layers)
            for window, placements in place_entities(self._cutter(text), gold, self.config.max_span_length):
                for name, value in self._features(window, placements).items():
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

    def _type_ids(self, annotated_labels: Iterable[str] | None, gold: list[Gold]) -> np.ndarray:
        if annotated_labels is None:
            return np.array([PADDING], dtype=np.int64)
        type_ids, labels = self.config.label2id, {*annotated_labels, *(entity.label for entity in gold)}
        return np.array(sorted(type_ids[label] for label in labels if label in type_ids), dtype=np.int64)

    def _features(self, window: Window, placements: list[Placement]) -> dict[str, np.ndarray]:
        type_ids = self.config.label2id
        targets = [(type_ids[e.label], *tokens) for e, tokens, _ in placements if tokens and e.label in type_ids]
        labels = [(type_ids.get(e.label, len(type_ids)), e.start, e.end) for e, _, _ in placements]
        # Arrays, as Arrow cannot infer a type from a first batch of empty lists.
        return {
            "input_ids": np.array(window.input_ids, dtype=np.int32),
            "offset_mapping": np.array([window.starts, window.ends], dtype=np.int64).T.copy(),
            "span_targets": np.array(targets, dtype=np.int64).reshape(-1, 3),
            "labels": np.array(labels, dtype=np.int64).reshape(-1, 3),
        }
