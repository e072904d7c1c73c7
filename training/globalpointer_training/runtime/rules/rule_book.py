"""A user's rules, which force or forbid entities: a table of term or pattern, label, action and optionally market."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from modeling_globalpointer.answers.rules import Ruling
from modeling_globalpointer.text.pairs import MARKET, Pair, loose_name
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import Span

from ...core.errors import InputError
from ...formats.containers.files import name_of
from ...formats.containers.headers import plain_name
from ...formats.containers.literals import parse_literal
from ...formats.matching import fold
from ...formats.records import NO_LABEL, as_text, is_label
from ...formats.term_finder import TermFinder
from .patterns import BadPattern, PatternFinder
from .tables import read_list
from .terms import MAX_TERM_CHARACTERS

logger = logging.getLogger(__name__)

FORCE, FORBID, ADD = "force", "forbid", "add"  # To add is to force a type that the model may lack.

_COLUMNS = ("term", "pattern", "label", "action", "market")
_NEEDS = "Rules are a table whose header has the columns term or pattern, label, action and optionally market"
_LIKE_MARKET = re.compile(r".*market|mar(kt|ekt|ke$)|(countr(y|ies)|locales?|lang(uages?)?|regions?|stores?)\b")
_REMARK = re.compile(r"(id|notes?|comments?|remarks?|description|reason|author|date|unnamed \d+|column \d+)?")
_LIST = re.compile(  # As JSON or Python prints one, also inside another, or with no quotes, as in YAML.
    r"""\s*(\[\s*)+((\{\s*)?(["'])\w[^"']*\4\s*[]:, ]|\{\s*\w+\s*:|\w+(, \w[\w ]*)+\]\s*$)"""
)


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
        return not self.market, self.is_pattern, self.action != FORBID, self.number


class RuleBook:
    """The engine's step for rules. The time for a text hardly depends on how many there are.

    Args:
        market_key: The texts' key for their market. A column of that name is the rules' market too.
    """

    def __init__(self, source: Any, settings: Settings, market_key: str | None = None) -> None:
        self._name, self._market_key = name_of(source), market_key or settings.market or MARKET
        self._known_markets = {loose_name(name): name for name in settings.markets or ()}
        self.rules = list(self._read(source))
        added = dict.fromkeys(rule.label for rule in self.rules if rule.action == ADD)
        self.added_types = [label for label in added if label not in settings.labels]
        self._labels = dict.fromkeys([*settings.labels, *self.added_types])
        for rule in self.rules:
            if fault := self._fault(rule):
                raise InputError(f"{self._name}, {rule.place}: {fault}.")
        self.markets = {loose_name(rule.market) for rule in self.rules if rule.market}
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
        markets = "", loose_name(pair.market)
        return [match for match in found if loose_name(match[2].market) in markets] if self.markets else found

    def _read(self, source: Any) -> Iterator[Rule]:
        """A row with several markets is a rule for each."""
        for number, (place, cells) in enumerate(read_list(source, "rules", self._find_columns)):
            term, pattern, label, action = [as_text(cell).strip() for cell in cells[:4]]
            if not (term or pattern or label or action):
                continue
            if bool(term) == bool(pattern):
                raise InputError(f"{place}: a rule has either a term or a pattern.")
            if any(isinstance(cell, list | dict) for cell in cells[:2]) or _LIST.match(term or pattern):
                raise InputError(
                    f"{place}: has the list {term or pattern:.60}, but a term is one name and a pattern one regular "
                    "expression. Give each name a row, and write a pattern of spaCy's tokens as a regular expression."
                )
            row = place.removeprefix(self._name).lstrip(", ")
            text = term or as_text(cells[1]).strip("\r\n")  # A pattern's spaces are part of it.
            for market in self._markets_in(cells[4]):
                yield Rule(number, row, text, not term, label, action.lower(), market)

    def _markets_in(self, cell: Any) -> list[str]:
        cell = parse_literal(cell) if isinstance(cell, str) and _LIST.match(cell) else cell
        if not isinstance(cell, list):
            cell = [cell] if loose_name(as_text(cell)) in self._known_markets else re.split("[,;|]", as_text(cell))
        return list(dict.fromkeys(filter(None, (as_text(name).strip() for name in cell)))) or [""]

    def _find_columns(self, names: list[str], place: str) -> list[str | None]:
        plain = {plain_name(name): name for name in reversed(names)}
        found = [plain.get(column) or plain.get(f"{column}s") for column in _COLUMNS]
        found[-1] = found[-1] or plain.get(plain_name(self._market_key))
        for name, column in (("term' or 'pattern", found[0] or found[1]), ("label", found[2]), ("action", found[3])):
            if column is None:
                raise InputError(f"{place} has no column '{name}'. {_NEEDS}.")
        unread = [name for name in names if name not in found]
        for name in unread:
            if plain_name(name) in (MARKET, f"{MARKET}s") or (not found[-1] and _LIKE_MARKET.match(plain_name(name))):
                raise InputError(
                    f"{place}: the column {name!r:.60} is not read, so its rules would hold in every market. "
                    "Call it market or, if it is only a remark, note."
                )
        if unread := [name for name in unread if not _REMARK.fullmatch(plain_name(name))]:
            logger.warning(f"{place}: the columns {unread!r:.200} are not read. {_NEEDS}.")
        return found

    def _fault(self, rule: Rule) -> str | None:
        if rule.action not in (FORCE, FORBID, ADD):
            return f"the action is {rule.action!r:.60}, but must be force or forbid, or add for a new type"
        if rule.label not in self._labels and (rule.label or rule.action == FORCE):
            return (
                f"the model has no type {rule.label!r:.60}. Its types are {list(self._labels)!r:.500}. "
                "For a new type, give the action add"
            )
        if rule.action == ADD and (fault := self._fault_of_new_type(rule.label)):
            return fault
        if rule.market and self._known_markets and loose_name(rule.market) not in self._known_markets:
            markets = list(self._known_markets.values())
            return f"the model has no market {rule.market!r:.60}. Its markets are {markets!r:.300}"
        if len(rule.text) > MAX_TERM_CHARACTERS:
            return f"it is longer than the limit of {MAX_TERM_CHARACTERS:,} characters"
        return None if fold(rule.text) else "its term has only invisible characters"

    def _fault_of_new_type(self, label: str) -> str | None:
        if not is_label(label):
            return f"it adds the type {label!r:.60}, which {NO_LABEL}"
        first = next(other for other in self._labels if other.casefold() == label.casefold())
        is_misspelt = first != label and label in self.added_types
        return f"it adds the type {label!r:.60}, which differs from {first!r:.60} only in case" if is_misspelt else None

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
            market, forbids = loose_name(rule.market), rule.action == FORBID
            other = forcing.get(market) if forbids else forcing.setdefault(market, rule)
            if other and (rule.label in ("", other.label) if forbids else rule.label != other.label):
                raise InputError(
                    f"{self._name}, {rule.place}: it {rule.action}s {rule.text!r:.60} as {rule.label or 'any type'}, "
                    f"which contradicts {other.place}, where it is forced to be {other.label}."
                )
