"""A user's rules, which force or forbid entities: a table of term or pattern, label, action and optionally market."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from modeling_globalpointer.answers.rules import Ruling
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import Span

from ...core.errors import InputError
from ...formats.containers.files import name_of
from ...formats.matching import fold
from ...formats.records import as_text
from ...formats.term_finder import TermFinder
from .patterns import BadPattern, PatternFinder
from .tables import columns_named, read_list
from .terms import MAX_TERM_CHARACTERS

FORCE, FORBID = "force", "forbid"

_COLUMNS = ("term", "pattern", "label", "action", "market")
_NEEDS = "Rules are a table whose header has the columns term or pattern, label, action and optionally market"


class Rule(NamedTuple):
    number: int
    place: str  # Without the file's path, which a server's clients should not learn.
    text: str
    is_pattern: bool
    label: str  # A rule that forbids every type has none.
    action: str
    market: str

    @property
    def name(self) -> str:
        return f"{self.place}: {self.text}"

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """Where rules disagree about a span, the more particular one comes first, and wins."""
        return not self.market, self.is_pattern, self.action == FORCE, self.number


class RuleBook:
    """The engine's step for rules. The time for a text hardly depends on how many there are."""

    def __init__(self, source: Any, settings: Settings) -> None:
        self._name, self._labels = name_of(source), dict.fromkeys(settings.labels)
        self.rules = list(self._read(source, settings.markets or ()))
        self.has_markets = any(rule.market for rule in self.rules)
        self._patterns = [rule for rule in self.rules if rule.is_pattern]
        self._pattern_finder = self._compiled() if self._patterns else None
        terms = [rule for rule in self.rules if not rule.is_pattern]
        self._term_finder = TermFinder(terms) if terms else None

        same_pattern = defaultdict(list)
        for rule in self._patterns:
            same_pattern[rule.text].append(rule)
        for alike in (*same_pattern.values(), *(self._term_finder.spelt_alike() if self._term_finder else ())):
            self._refuse_contradictions(alike)

    def __call__(self, pair: Pair) -> Ruling | None:
        if not (matches := self.matches(pair)):
            return None
        forced: dict[tuple[int, int], Rule] = {}
        forbidden: set[Span] = set()
        for start, end, rule in sorted(matches, key=lambda match: (match[0] - match[1], match[2].rank)):
            if rule.action == FORBID:
                forbidden.update(Span(start, end, label) for label in ([rule.label] if rule.label else self._labels))
            elif Span(start, end, rule.label) not in forbidden:
                forced.setdefault((start, end), rule)
        return Ruling({Span(*bounds, rule.label): rule.name for bounds, rule in forced.items()}, forbidden)

    def matches(self, pair: Pair) -> list[tuple[int, int, Rule]]:
        """Where the rules that hold in a text's market are found in it."""
        found = []
        if self._term_finder:
            found += [
                (start, end, rule) for start, end, rules in self._term_finder.find_all(pair.text) for rule in rules
            ]
        if self._pattern_finder:
            found += [(start, end, self._patterns[n]) for start, end, n in self._pattern_finder.find_all(pair.text)]
        return [match for match in found if match[2].market in ("", pair.market)] if self.has_markets else found

    def _read(self, source: Any, markets: Collection[str]) -> Iterator[Rule]:
        for number, (place, cells) in enumerate(read_list(source, "rules", _find_columns)):
            term, pattern, label, action, market = [as_text(cell).strip() for cell in cells]
            if not (term or pattern or label or action):
                continue
            row = place.removeprefix(self._name).lstrip(", ")
            rule = Rule(number, row, term or pattern, not term, label, action.lower(), market)
            if bool(term) == bool(pattern):
                raise InputError(f"{place}: a rule has either a term or a pattern.")
            if fault := self._fault(rule, markets):
                raise InputError(f"{place}: {fault}.")
            yield rule

    def _fault(self, rule: Rule, markets: Collection[str]) -> str | None:
        if rule.action not in (FORCE, FORBID):
            return f"the action is {rule.action!r:.60}, but must be force or forbid"
        if rule.label not in self._labels and (rule.label or rule.action == FORCE):
            return f"the model has no type {rule.label!r:.60}. Its types are {list(self._labels)!r:.500}"
        if rule.market and markets and rule.market not in markets:
            return f"the model has no market {rule.market!r:.60}. Its markets are {list(markets)!r:.300}"
        if len(rule.text) > MAX_TERM_CHARACTERS:
            return f"it is longer than the limit of {MAX_TERM_CHARACTERS:,} characters"
        return None if fold(rule.text) else "its term has only invisible characters"

    def _compiled(self) -> PatternFinder:
        try:
            return PatternFinder([rule.text for rule in self._patterns])
        except BadPattern as error:
            number, cause = error.args
            rule = self._patterns[number]
            raise InputError(
                f"{self._name}, {rule.place}: RE2 cannot read the pattern {rule.text!r:.80} ({cause})."
            ) from None

    def _refuse_contradictions(self, alike: Collection[Rule]) -> None:
        """Among rules for the same words. A market's own rule is only an exception to a general one."""
        forcing: dict[str, Rule] = {}
        for rule in sorted(alike, key=lambda rule: rule.action == FORBID):
            other = forcing.setdefault(rule.market, rule) if rule.action == FORCE else forcing.get(rule.market)
            if other and (rule.label != other.label if rule.action == FORCE else rule.label in ("", other.label)):
                raise InputError(
                    f"{self._name}, {rule.place}: it {rule.action}s {rule.text!r:.60} as {rule.label or 'any type'}, "
                    f"which contradicts {other.place}, where it is forced to be {other.label}."
                )


def _find_columns(names: list[str], place: str) -> list[str | None]:
    found = term, pattern, label, action, _ = columns_named(_COLUMNS, names)
    for name, column in (("term' or 'pattern", term or pattern), ("label", label), ("action", action)):
        if column is None:
            raise InputError(f"{place} has no column '{name}'. {_NEEDS}.")
    return found
