"""From a block's candidates to its answers: markets, rules and selection, and then what is said about the chosen."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..text.arrays import are_among, joined, longest_first, order_by, take
from ..text.characters import origins_of
from ..text.pairs import Pair
from ..text.spans import Scored, logits_of, sigmoid
from .answer import ID_KEYS, Answer, Answers, TermIds, ValueReader
from .candidates import CandidateSpans, SpanTable, WordScores
from .confidence import Calibration, Evidence, evidence_of, fit_for
from .plan import Plan
from .readings import best_readings
from .relations import Relation, relate
from .rules import Rulings
from .selection import DECISIVE, log_odds, select


class Selection:
    """The choice among a block's candidates. In here, the texts are laid end to end."""

    def __init__(self, pairs: Sequence[Pair], candidates: CandidateSpans, plan: Plan) -> None:
        self._pairs, self._links, self._plan = pairs, candidates.links, plan
        self._texts = [pair.text for pair in pairs]
        self._origins = origins_of(self._texts)
        markets: dict[str, int] = {}
        self._market = np.array([markets.setdefault(pair.market, len(markets)) for pair in pairs], np.int64)
        self._markets = list(markets) or [""]
        self._thresholds = np.array([list(plan.thresholds_in(name).values()) for name in self._markets], np.float64)

        self._rulings = plan.rules and Rulings(
            plan.rules, pairs, [plan.thresholds_in(pair.market) for pair in pairs], plan.overlap
        )
        self._spans = spans = self._allowed(candidates)
        self._own_thresholds = self._thresholds[self._market[spans.text], spans.type]
        self._chosen = self._in_order(select(spans, self._own_thresholds, plan.overlap, self._texts))

    @classmethod
    def among(cls, pairs: Sequence[Pair], spans: Sequence[Scored], plan: Plan) -> "Selection":
        """Among each text's spans, as an earlier pass with a lower threshold gave them."""
        return cls(pairs, CandidateSpans(SpanTable.of(spans, list(plan.thresholds))), plan)

    def chosen(self) -> list[Scored]:
        """Each text's entities, with nothing said about them."""
        return self._entities(self._pairs, self._chosen, self._spans.text[self._chosen]).scored()

    def answers(self) -> Answers:
        plan, answers = self._plan, self._entities(self._pairs, self._chosen, self._spans.text[self._chosen])
        answers = self._described(answers, self._chosen)
        if plan.relation_types:
            answers = answers._replace(relations=self._relations(answers))
        if plan.calibration:
            probabilities, confidence = self._chances(plan.calibration)
            keys = answers.entity_keys | {"probability": probabilities.tolist()}
            answers = answers._replace(entity_keys=keys, confidence=confidence.tolist())
        return answers._replace(alternatives=self._alternatives()) if plan.alternatives else answers

    def evidence(self) -> Evidence:
        """Its entities are in the order of those of `answers`."""
        return evidence_of(self._spans, self._chosen, len(self._pairs))

    def _allowed(self, candidates: CandidateSpans) -> SpanTable:
        """All spans that may be chosen, with those that are only near their thresholds. Any forced ones come first."""
        spans = candidates.spans.moved(self._origins)
        if not (is_wanted := self._thresholds < 1).all():  # Texts of all markets share a batch.
            spans = take(spans, is_wanted[self._market[spans.text], spans.type])
        if candidates.words:
            words = self._word_spans(candidates.words)
            is_found = are_among(*((each.start, each.end - each.start, each.type) for each in (words, spans)))
            spans = joined([spans, take(words, ~is_found)])
        return self._rulings.overruled(spans) if self._rulings else spans

    def _word_spans(self, words: WordScores) -> SpanTable:
        """Each word under the best type that it may have, however low that scores."""
        types = np.arange(words.logits.shape[1])
        starts, ends = words.start + self._origins[words.text], words.end + self._origins[words.text]
        floors = np.where(self._thresholds < 1, logits_of(self._thresholds), np.inf)[:, types]
        margins = words.logits - floors[self._market[words.text]]
        if self._rulings:
            margins[self._rulings.forbid(starts[:, None], ends[:, None], types)] = -np.inf
        best = np.arange(len(margins)), margins.argmax(1)
        return take(SpanTable(words.text, best[1], starts, ends, sigmoid(words.logits[best])), margins[best] > -np.inf)

    def _in_order(self, rows: np.ndarray) -> np.ndarray:
        starts, ends = self._spans.start[rows], self._spans.end[rows]
        return rows[order_by(starts, longest_first(starts, ends), self._spans.type[rows])]

    def _entities(self, pairs: Sequence[Pair], rows: np.ndarray, owners: np.ndarray) -> Answers:
        """`owners` has the number of each row's pair."""
        entities = take(self._spans, rows).moved(-self._origins)._replace(text=owners)
        return Answers(pairs, list(self._plan.thresholds), entities, {})

    def _described(self, answers: Answers, rows: np.ndarray) -> Answers:
        """With their rules, their ids and their values."""
        if self._rulings:
            names = [*self._rulings.names, None]
            answers.entity_keys["rule"] = [names[row] for row in np.minimum(rows, len(names) - 1).tolist()]
        if self._plan.terms:
            answers.entity_keys.update(_ids(answers, self._plan.terms))
        return _with_values(answers, self._plan.quantities) if self._plan.quantities else answers

    def _relations(self, answers: Answers) -> list[dict[Relation, float]]:
        links, allowed = defaultdict(list), self._plan.relation_types or {}
        for text, own in self._links:
            links[text].append(own)
        threshold = self._plan.relation_threshold
        return [relate(spans, links[text], allowed, threshold) for text, spans in enumerate(answers.scored())]

    def _chances(self, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
        fits, evidence = [fit_for(calibration, name) for name in self._markets], self.evidence()
        for_entities, for_texts = (
            np.array([fit[name] for fit in fits])[self._market] for name in ("entity_weights", "text_weights")
        )
        probabilities = np.where(self._chosen < self._forced, 1.0, evidence.probabilities(for_entities))
        return probabilities, evidence.confidence(for_texts, probabilities)

    @property
    def _forced(self) -> int:
        """How many of the first spans are."""
        return len(self._rulings.names) if self._rulings else 0

    def _alternatives(self) -> list[list[tuple[float, Answer]]]:
        spans, plan = self._spans, self._plan
        odds = log_odds(spans, self._own_thresholds, self._texts if plan.overlap == "cover" else ())
        odds[: self._forced] += DECISIVE
        by_text = np.lexsort((spans.type, spans.text))
        shares, readings, pairs = [], [], []
        own_rows = np.split(by_text, spans.text[by_text].searchsorted(np.arange(1, len(self._pairs))))
        for pair, rows in zip(self._pairs, own_rows, strict=False):
            bounds = list(zip(spans.start[rows].tolist(), spans.end[rows].tolist(), strict=True))
            best = best_readings(bounds, odds[rows].tolist(), plan.overlap, plan.alternatives)
            shares.append([share for share, _ in best])
            readings += [self._in_order(rows[numbers]) for _, numbers in best]
            pairs += [pair] * len(best)
        owners = np.arange(len(readings)).repeat([len(rows) for rows in readings])
        rows = np.concatenate([by_text[:0], *readings])
        described = iter(self._described(self._entities(pairs, rows, owners), rows).one_by_one())
        return [list(zip(own, described, strict=False)) for own in shares]


def _ids(answers: Answers, terms: TermIds) -> dict[str, list[Any]]:
    placed = zip(answers.entities.text.tolist(), answers.spans(), strict=True)
    matches = [terms.match(answers.pairs[text].text[start:end], label) for text, (start, end, label) in placed]
    return {key: [match[index] for match in matches] for index, key in enumerate(ID_KEYS)}


def _with_values(answers: Answers, read: ValueReader) -> Answers:
    values: list[Any] = [None] * len(answers.entities.text)
    notes: list[list[str]] = [[] for _ in answers.pairs]
    wanted = np.array([label in read.types for label in answers.labels])
    rows = np.flatnonzero(wanted[answers.entities.type])
    measured = answers._replace(entities=take(answers.entities, rows))
    for row, text, span in zip(rows.tolist(), measured.entities.text.tolist(), measured.spans(), strict=True):
        if isinstance(value := read(answers.pairs[text], span), str):
            notes[text].append(value)
        else:
            values[row] = value
    return answers._replace(entity_keys=answers.entity_keys | {"quantity": values}, notes=notes)
