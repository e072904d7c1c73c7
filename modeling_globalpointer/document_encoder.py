"""From annotated documents to training windows."""

import copy
import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from .answers.relations import Relation, place_relations, relations_of
from .text.options import InputError
from .text.pairs import MARKET, Pair, loose_name, pairs_of
from .text.spans import PADDING, Span, spans_of
from .text.tokens import NO_EDGE
from .text.windows import Placement, Window, WindowCutter, place_entities

logger = logging.getLogger(__name__)

# `datasets` hashes a callable's state but not its code. Raise this when the windows change, to retire cached ones.
_VERSION = 4

COLUMNS = ("input_ids", "offset_mapping", "span_targets", "labels", "annotated_types")
_OTHER_LAYOUTS = ("ner_tags", "tags", "ner", "labels", "label", "spans", "ents", "annotations")
_TAG = re.compile(r"O|[BIESLU][-_].+")


class DocumentEncoder:
    """Turns a batch of documents into windows: `dataset.map(encoder, batched=True, remove_columns=...)`.

    A window has `input_ids`, `offset_mapping` (characters; −1 where no entity may start or end), `span_targets`
    (rows of type, first token, last token), `labels` (rows of type, start and end in characters) and
    `annotated_types` (the ids of its document's `annotated_labels`, or −100 for all). With `memory_layers` it also has
    `earlier_input_ids`: as many windows before it, end to end. With a `context` it has `token_type_ids` and
    `context_mask`. An entity that cannot be learned stays in `labels`, so that it counts as missed, and is reported
    unless `warn` is false. With `soft_key`, `span_targets` has a fourth column: each entity's value of that key, from
    0 to 1, or else 1.

    With `markets`, a document is annotated only for its market's types. Where documents have the column `incomplete`,
    so have the windows: the entities of such a one are learned, and its gaps are not.

    With `relation_types` it has `start_mask`, `relation_targets` and `annotated_relations`, as `forward` takes them.
    Then `labels` has four more columns, which are −100 for an entity. A relation's row is its head, label and tail.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        config: PreTrainedConfig,
        *,
        warn: bool = True,
        soft_key: str | None = None,
    ) -> None:
        _refuse_tags(config.labels)
        self.tokenizer = tokenizer
        self.warn, self.soft_key = warn, soft_key
        self.config = copy.deepcopy(config)
        self._relation_ids = {label: index for index, label in enumerate(self.config.relation_labels)}
        by_market = {name: own.get("types") for name, own in (config.markets or {}).items()}
        self._market_types = {loose_name(name): types for name, types in by_market.items()} | by_market
        self._version = _VERSION
        self._cutter = WindowCutter(tokenizer, self.config)

    def __call__(self, documents: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        _refuse_other_layouts(documents)
        if isinstance(documents["text"], str):
            raise TypeError("DocumentEncoder takes a batch of documents. Call `map` with `batched=True`.")
        columns: dict[str, list[Any]] = defaultdict(list, {name: [] for name in COLUMNS})
        unaligned: list[str] = []
        unknown: list[str] = []
        texts = documents["text"]
        names = ("entities", "annotated_labels", "relations", "incomplete")
        parts = (documents.get(name) or [None] * len(texts) for name in names)
        unlearned = 0
        pairs = list(self._pairs(documents))
        by_text = self._cutter.cut(pairs).by_text()
        for pair, windows, entities, annotated, listed, is_incomplete in zip(pairs, by_text, *parts, strict=True):
            text = pair.text
            gold = spans_of(text, entities or [])
            soft = {
                spans_of(text, [e])[0]: e[self.soft_key] for e in entities or [] if e.get(self.soft_key) is not None
            }
            annotated_types = self._type_ids(annotated, pair.market, gold)
            relations = list(relations_of(text, entities or [], listed or [])) if self.config.relation_types else []
            learned: set[Relation] = set()
            unknown += [entity.label for entity in gold if entity.label not in self.config.label2id]
            earlier: deque[list[int]] = deque(maxlen=self.config.memory_layers)
            for window, placements in place_entities(windows, gold, self.config.max_span_length):
                features = self._features(window, placements, soft)
                if self.config.relation_types:
                    placed = {r: at for r, at in place_relations(window, relations) if r.label in self._relation_ids}
                    features |= self._relation_features(window, placements, relations, placed)
                    features["annotated_relations"] = np.array([listed is not None], dtype=np.int32)
                    learned.update(placed)
                for name, value in features.items():
                    columns[name].append(value)
                columns["annotated_types"].append(annotated_types)
                if "incomplete" in documents:
                    columns["incomplete"].append(np.array([bool(is_incomplete)], dtype=np.int32))
                if self.config.memory_layers:
                    columns["earlier_input_ids"].append(np.array(earlier, dtype=np.int32).flatten())
                    earlier.append(window.input_ids)
                unaligned += [f"{text[e.start : e.end][:60]!r} {why}" for e, tokens, why in placements if not tokens]
            unlearned += len(relations) - len(learned)
        if self.warn and len(texts) > 1 and all(documents.get("incomplete") or [False]):
            logger.warning(
                f"These {len(texts)} documents are all incomplete, and alone would teach a model that any span is an "
                "entity. Add complete ones, or use `prepare`, which fills in their gaps."
            )
        if unlearned and self.warn:
            logger.warning(f"{unlearned} relations have ends that share no window, or a label that the model lacks.")
        if unaligned and self.warn:
            logger.warning(
                f"{len(unaligned)} entities in these {len(texts)} documents match no token span and count as "
                f"missed: {'; '.join(unaligned[:3])}. `globalpointer check` lists them all."
            )
        if unknown and self.warn:
            logger.warning(
                f"{len(unknown)} entities have types that the model lacks and count as missed: {sorted(set(unknown))}."
            )
        return dict(columns)

    def _pairs(self, documents: Mapping[str, list[Any]]) -> Iterable[Pair]:
        key, market_key = self.config.context, self.config.market
        if not (key or self.config.markets):
            return map(Pair, documents["text"])
        rows = (dict(zip(documents, row, strict=True)) for row in zip(*map(documents.get, documents), strict=True))
        return pairs_of(rows, key, self._cutter.template if self.warn else None, market_key or MARKET)

    def _type_ids(self, annotated_labels: Iterable[str] | None, market: str, gold: list[Span]) -> np.ndarray:
        if (in_market := self._market_types.get(market, self._market_types.get(loose_name(market)))) is not None:
            annotated_labels = in_market if annotated_labels is None else set(annotated_labels) & set(in_market)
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
        features: dict[str, np.ndarray] = {
            "input_ids": np.array(window.input_ids, dtype=np.int32),
            "offset_mapping": np.array([window.starts, window.ends], dtype=np.int64).T.copy(),
            "span_targets": targets if self.soft_key else targets[:, :3].astype(np.int64),
            "labels": np.array(labels, dtype=np.int64).reshape(-1, 3),
        }
        if self.config.context:
            features["token_type_ids"] = np.array(window.token_type_ids, dtype=np.int32)
            from_end = np.arange(len(window.input_ids))[::-1]
            features["context_mask"] = (from_end < len(window.context.input_ids)).astype(np.int32)
        return features

    def _relation_features(
        self, window: Window, placements: list[Placement], relations: list[Relation], placed: dict[Relation, Any]
    ) -> dict[str, np.ndarray]:
        """Each window that holds a relation learns it. The one that owns its head has it as gold."""
        type_ids, ids, owned = self.config.label2id, self._relation_ids, {each.entity for each in placements}

        def row(span: Span) -> tuple[int, int, int]:
            return type_ids.get(span.label, len(type_ids)), span.start, span.end

        labels = [(*row(each.entity), *[PADDING] * 4) for each in placements]
        labels += [(*row(r.head), ids.get(r.label, len(ids)), *row(r.tail)) for r in relations if r.head in owned]
        targets = [(ids[relation.label], *tokens) for relation, tokens in placed.items()]
        return {
            "offset_mapping": np.array([window.all_starts, window.ends], dtype=np.int64).T.copy(),
            "start_mask": (np.array(window.starts) != NO_EDGE).astype(np.int32),
            "relation_targets": np.array(targets, dtype=np.int64).reshape(-1, 5),
            "labels": np.array(labels, dtype=np.int64).reshape(-1, 7),
        }


def _refuse_tags(labels: list[str]) -> None:
    are_tags = all(_TAG.fullmatch(str(label)) for label in labels)
    if are_tags and len(labels) > 1 and ("O" in labels or {"B", "I"} <= {label[0] for label in labels}):
        raise InputError(
            f"id2label holds a tagger's tags, such as {labels[:3]}. GlobalPointer takes the entity types alone, with "
            'no "O" and no "B-". Read the data with `load_documents`, and pass id2label=find_labels(documents).'
        )


def _refuse_other_layouts(documents: Mapping[str, Any]) -> None:
    unread = [] if "entities" in documents else [name for name in _OTHER_LAYOUTS if name in documents]
    if unread or "text" not in documents:
        raise InputError(
            f'DocumentEncoder reads the columns "text" and "entities", and not {unread or list(documents)}. '
            "Convert the data with `load_documents` first."
        )
