"""Which entities a tokenizer and a window can express."""

import copy
from collections import Counter
from typing import Any

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from modeling_globalpointer.document_encoder import gold_entities, place_entities
from modeling_globalpointer.windows import WindowCutter

from .formats.reading import Document
from .statistics import spread

# Splitting Japanese made it half as long again, reached 3% more entities, and lowered F1: see docs/accuracy.md.
CHEAP_GROWTH, WORTHWHILE_RECALL = 1.1, 0.05


class Reach:
    """Gathers counts one document at a time, with the windows that training would cut.

    With `choose_splitting`, it tries both settings of `split_tokens`, and reports on the one that suits the data.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, choose_splitting: bool = False
    ) -> None:
        self._trials = {}
        for split_tokens in (True, False) if choose_splitting else (config.split_tokens,):
            config = copy.copy(config)
            config.split_tokens = split_tokens
            self._trials[split_tokens] = _Trial(tokenizer, config)

    def add(self, place: str, document: Document) -> None:
        for trial in self._trials.values():
            trial.add(place, document)

    def report(self) -> dict[str, Any]:
        reports = [{"split_tokens": key, **trial.report()} for key, trial in self._trials.items()]
        if len(reports) == 1:
            return reports[0]
        split, whole = reports
        is_cheap = split["tokens"] <= CHEAP_GROWTH * whole["tokens"]
        if is_cheap or split["best_recall"] - whole["best_recall"] > WORTHWHILE_RECALL:
            return split
        return whole | {"unaligned_if_split": split["unaligned"]}


class _Trial:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> None:
        self._cutter = WindowCutter(tokenizer, config)
        self._max_span_length = config.max_span_length
        self._unknown_id = tokenizer.unk_token_id
        self._counts = Counter(
            dict.fromkeys(
                ("windows", "tokens", "unknown_tokens", "entities_with_unknown_tokens", "lost_by_truncation"), 0
            )
        )
        self._span_tokens: Counter[int] = Counter()
        self._unaligned: list[dict[str, Any]] = []

    def add(self, place: str, document: Document) -> None:
        text = document["text"]
        gold = gold_entities(text, document["entities"])
        for number, (window, placements) in enumerate(place_entities(self._cutter(text), gold, self._max_span_length)):
            ids = window.input_ids
            self._counts.update(windows=1, tokens=len(ids), unknown_tokens=ids.count(self._unknown_id))
            if number == 0 and not window.is_last:
                cut = max(window.ends)
                self._counts["lost_by_truncation"] += sum(entity.end > cut for entity in gold)
            for entity, tokens, reason in placements:
                if tokens:
                    self._span_tokens[tokens[1] - tokens[0] + 1] += 1
                    self._counts["entities_with_unknown_tokens"] += self._unknown_id in ids[tokens[0] : tokens[1] + 1]
                else:
                    quote = text[entity.start : entity.end]
                    self._unaligned.append({"place": place, **entity._asdict(), "text": quote, "reason": reason})

    def report(self) -> dict[str, Any]:
        aligned, unaligned = self._span_tokens.total(), len(self._unaligned)
        return {
            **self._counts,
            "span_tokens": spread(self._span_tokens),
            "best_recall": aligned / (aligned + unaligned) if unaligned else 1.0,
            "unaligned": unaligned,
            "unaligned_entities": self._unaligned,
        }
