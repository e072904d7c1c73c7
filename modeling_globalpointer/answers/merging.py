"""From the spans of a text's windows to its answer: rules, selection, relations, and then what is said about those."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from ..text.pairs import Pair
from ..text.spans import Scored, Span
from ..text.words import word_spans
from .answer import Answer
from .confidence import evidence_of, fit_for
from .covers import Cover
from .plan import Plan
from .readings import best_readings
from .relations import Related, RelationTypes, relate
from .rules import FORCED_SCORE, Ruling, overruled
from .selection import DECISIVE, chosen_among, log_odds, select


def merge(pair: Pair, windows: Sequence[Scored], plan: Plan, relation_types: RelationTypes | None) -> Scored:
    """With no step that adds a key, the result is a plain dict."""
    thresholds, ruling = plan.thresholds_in(pair.market), plan.rules(pair) if plan.rules else None
    chosen: Scored
    if isinstance(cover := windows[0], Cover) and not ruling:
        chosen, candidates = cover, cover.rivals if plan.calibration else cover
    else:
        windows = [cover.candidates()] if isinstance(cover, Cover) else windows
        candidates = _candidates(windows, plan, thresholds, ruling)
        chosen = (chosen_among if plan.faintest < 1 else select)(candidates, thresholds, plan.overlap, pair.text)
    if relation_types:
        links = (window.links for window in windows if isinstance(window, Related))
        chosen = relate(chosen, links, relation_types, plan.relation_threshold)
    if not (ruling or plan.quantities or plan.alternatives or plan.calibration):
        return chosen

    forced = {span: rule for span, rule in ruling.forced.items() if chosen.get(span) == FORCED_SCORE} if ruling else {}
    answer = _described(pair, chosen, forced, plan)
    if plan.calibration:
        _add_chances(answer, candidates, forced, fit_for(plan.calibration, pair.market))
    if plan.alternatives:
        odds = log_odds(candidates, thresholds, pair.text if plan.overlap == "cover" else "")
        odds |= {span: odds[span] + DECISIVE for span in forced}
        answer.alternatives = [
            (probability, _described(pair, {span: candidates[span] for span in spans}, forced, plan))
            for probability, spans in best_readings(odds, plan.overlap, plan.alternatives)
        ]
    return answer


def _candidates(windows: Sequence[Scored], plan: Plan, thresholds: dict[str, float], ruling: Ruling | None) -> Scored:
    """All spans that may be chosen, with those that are only near their thresholds."""
    spans = windows[0] if len(windows) == 1 else {span: score for w in windows for span, score in w.items()}
    if plan.markets:  # They were found at the floors of all markets.
        floors = {label: min(value, plan.faintest) if value < 1 else 1 for label, value in thresholds.items()}
        spans = {span: score for span, score in spans.items() if score > floors[span.label]}
    if words := [window.words for window in windows if isinstance(window, Answer) and window.words]:
        spans = word_spans(words, thresholds, ruling.forbidden if ruling else ()) | spans
    return overruled(spans, ruling, thresholds, plan.overlap) if ruling else spans


def _add_chances(answer: Answer, candidates: Scored, forced: Container[Span], fit: Mapping[str, Any]) -> None:
    evidence = evidence_of(answer, candidates)
    estimates = zip(answer, evidence.probabilities(fit["entity_weights"]), strict=True)
    probabilities = {span: 1.0 if span in forced else probability for span, probability in estimates}
    for span, probability in probabilities.items():
        answer.entity_keys[span]["probability"] = probability
    answer.text_keys["confidence"] = evidence.confidence(fit["text_weights"], probabilities.values())


def _described(pair: Pair, spans: Scored, forced: Mapping[Span, str], plan: Plan) -> Answer:
    answer = spans if isinstance(spans, Related) else Answer(spans)
    for span, rule in forced.items():
        answer.entity_keys[span]["rule"] = rule
    if plan.quantities:
        plan.quantities(pair, answer)
    return answer
