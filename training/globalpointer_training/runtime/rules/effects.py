"""What each rule did to a model's answers on labelled texts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Span

from ...analysis.verdicts import CHANGES, Judged, changes
from .rule_book import FORBID, Rule, RuleBook


class _Silent(NamedTuple):
    """Rules that never fire. Their types stay, as other options may name them."""

    added_types: Sequence[str]
    markets: Collection[str] = ()

    def __call__(self, pair: Pair) -> None:
        return None


class RuleEffects:
    """`unruled` is the same model without its rules, whose answers those of `predictor` are compared with."""

    def __init__(self, predictor: Predictor, rules: RuleBook) -> None:
        self._rules, self.unruled = rules, replace(predictor, rules=_Silent(rules.added_types))
        self._counts: dict[Rule, Counter[str]] = defaultdict(Counter)

    def add(self, ruled: Judged, unruled: Judged) -> None:
        matches = self._rules.matches(self.unruled.pair(ruled.document))
        for _, _, rule in matches:
            self._counts[rule]["matches"] += 1
        # Where a rule only agrees with the model, it is not the cause of a change.
        causes = [match for match in matches if _has_acted(*match, ruled, unruled)] or matches
        for kind, spans in changes(ruled, unruled).items():
            for span in spans if causes else ():
                _, _, rule = min(causes, key=lambda match: (_distance(span, *match[:2]), match[2].rank))
                self._counts[rule][kind] += 1

    def report(self) -> dict[str, Any]:
        counts = self._counts
        fired = [_row(rule) | {key: counts[rule][key] for key in ("matches", *CHANGES)} for rule in sorted(counts)]
        return {"fired": fired, "never_fired": [_row(rule) for rule in self._rules.rules if rule not in counts]}


def rule_effects(guesser: Any) -> RuleEffects | None:
    has_rules = isinstance(guesser, Predictor) and isinstance(guesser.rules, RuleBook)
    return RuleEffects(guesser, guesser.rules) if has_rules else None


def _has_acted(start: int, end: int, rule: Rule, ruled: Judged, unruled: Judged) -> bool:
    before, after = ({span.label for span in text.predicted if span[:2] == (start, end)} for text in (unruled, ruled))
    if rule.action == FORBID:
        return rule.label in before - after if rule.label else bool(before - after)
    return rule.label in after and before != after


def _distance(span: Span, start: int, end: int) -> tuple[int, int]:
    """How far apart they lie, and then how far their edges do."""
    return max(span.start - end, start - span.end, -1), abs(span.start - start) + abs(span.end - end)


def _row(rule: Rule) -> dict[str, Any]:
    return {"rule": rule.name, "label": rule.label or None, "action": rule.action, "market": rule.market or None}
