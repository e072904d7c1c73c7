"""Which entities a tokenizer and a window can express."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from modeling_globalpointer.answers.relations import Relation, place_relations
from modeling_globalpointer.text.pairs import Pair, pair_of
from modeling_globalpointer.text.spans import Span
from modeling_globalpointer.text.windows import PAST_WINDOW, Window, WindowCutter, place_entities

from ..core.document import Document, gold_relations, gold_spans, has_relations
from .statistics import spread
from .token_splits import WHOLLY, Split, SplitChoice

# A longer window than the encoder was made for costs far more F1 than this share of the entities.
MOST_LOST_TO_WINDOWS = 0.002


class TokenCoverage:
    """Gathers counts one document at a time, with the windows that training would cut.

    It tries each value of the settings that are left `open`, and reports on those that suit the data.
    """

    def __init__(self, tokenizer: Any, config: Any, open_settings: Collection[str] = ()) -> None:
        self._made_for, lengths = None, [config.window_length]
        if "window_length" in open_settings and config.window_length < config.widest_default_window:
            self._made_for = config.window_length
            while lengths[-1] < config.widest_default_window:
                lengths.append(min(2 * lengths[-1], config.widest_default_window))
        self._key = config.context
        self._splits, self._trials = SplitChoice(tokenizer, config, open_settings), dict[Split, list[_Trial]]()
        for split in self._splits.candidates:
            config = copy.copy(config)
            config.split_tokens, config.split_punctuation = split
            cutter = WindowCutter(tokenizer, config)
            overlaps = {n: n // 4 if "window_overlap" in open_settings else config.window_overlap for n in lengths}
            cutters = [cutter.with_overlap(overlap, length) for length, overlap in overlaps.items()]
            self._trials[split] = [_Trial(c, config.max_span_length, tokenizer.unk_token_id) for c in cutters]

    def add(self, documents: Sequence[tuple[str, Document]]) -> None:
        pairs = [pair_of(document, self._key) for _, document in documents]
        windows = {split: _windows_in_trials(pairs, trials) for split, trials in self._trials.items()}
        for number, (place, document) in enumerate(documents):
            gold, outcomes = gold_spans(document), {}
            relations = list(gold_relations(place, document) or ()) if has_relations(document) else []
            for split, trials in self._trials.items():
                for trial, by_text in zip(trials, windows[split], strict=True):
                    lost = trial.add(place, document["text"], gold, by_text[number])
                    trial.add_relations(relations, by_text[number])
                    outcomes[split] = sum(len(window.input_ids) for window in by_text[number]), lost
            self._splits.add(len(gold), outcomes)

    def report(self) -> dict[str, Any]:
        split = self._splits.choose()
        report = {**split._asdict(), "encoder_made_for": self._made_for, **self._trial(split).report()}
        is_declined = WHOLLY in self._trials and not split.split_tokens
        return report | ({"unaligned_if_split": self._trial(WHOLLY).report()["unaligned"]} if is_declined else {})

    def window_lengths(self) -> Counter[int]:
        return self._trial(self._splits.choose()).lengths

    def _trial(self, split: Split) -> "_Trial":
        """The one with the shortest windows that hold the entities."""
        trials = self._trials[split]
        return next(trial for trial in trials if trial.lost_share() <= trials[-1].lost_share() + MOST_LOST_TO_WINDOWS)


def _windows_in_trials(pairs: Sequence[Pair], trials: Sequence["_Trial"]) -> list[list[list[Window]]]:
    """The trials' windows grow, so texts that each fit in one are not cut again."""
    tokens, results = trials[0].cutter.aligner([pair.text for pair in pairs]), list[list[list[Window]]]()
    for trial in trials:
        do_fit = results and all(len(own) == 1 for own in results[-1])
        results.append(results[-1] if do_fit else trial.cutter.cut(pairs, tokens).by_text())
    return results


class _Trial:
    def __init__(self, cutter: WindowCutter, max_span_length: int | None, unknown_id: int) -> None:
        self.cutter, self._max_span_length, self._unknown_id = cutter, max_span_length, unknown_id
        self._counts = Counter(
            dict.fromkeys(
                ("windows", "tokens", "unknown_tokens", "entities_with_unknown_tokens", "lost_by_truncation"), 0
            )
        )
        self.lengths: Counter[int] = Counter()
        self._span_tokens: Counter[int] = Counter()
        self._unaligned: list[dict[str, Any]] = []

    def add(self, place: str, text: str, gold: list[Span], windows: list[Window]) -> int:
        """It returns how many of the entities are out of reach."""
        earlier = len(self._unaligned)
        if self.cutter.template:
            context = windows[0].context
            self._counts.update(missing_contexts=int(not context.input_ids), cut_contexts=int(context.is_cut))
        for number, (window, placements) in enumerate(place_entities(windows, gold, self._max_span_length)):
            ids = window.input_ids
            self.lengths[len(ids)] += 1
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
        return len(self._unaligned) - earlier

    def add_relations(self, relations: list[Relation], windows: list[Window]) -> None:
        if relations:
            placed = {relation for window in windows for relation, _ in place_relations(window, relations)}
            self._counts["relations_in_no_window"] += len(relations) - len(placed)

    def lost_share(self) -> float:
        lost = sum(entity["reason"] == PAST_WINDOW for entity in self._unaligned)
        return lost / max(1, self._span_tokens.total() + len(self._unaligned))

    def report(self) -> dict[str, Any]:
        aligned, unaligned = self._span_tokens.total(), len(self._unaligned)
        return {
            "window_length": self.cutter.length,
            **self._counts,
            "span_tokens": spread(self._span_tokens),
            "best_recall": aligned / (aligned + unaligned) if unaligned else 1.0,
            "unaligned": unaligned,
            "unaligned_entities": self._unaligned,
        }
