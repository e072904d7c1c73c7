"""A list of terms, such as brands: a table with the columns term, label and optionally id, or spaCy's patterns."""

import logging
import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...formats.containers.files import name_of
from ...formats.matching import fold
from ...formats.records import NO_LABEL, as_text, is_label
from .tables import Records, columns_named, read_list

logger = logging.getLogger(__name__)

MAX_TERM_CHARACTERS = 1000

_MAX_TEXTS_OF_A_PATTERN = 1000
_SPELLINGS = ("ORTH", "TEXT", "LOWER", "NORM")  # The attributes of a token that spell it out.
_COLUMNS = ("term", "label", "id")
_NEEDS = "A list of terms is a table whose header has the columns term, label and optionally id"


class Term(NamedTuple):
    text: str
    label: str
    id: str | None


def read_terms(source: Any) -> Iterator[Term]:
    """`source` is a table's file, JSON Lines, a DataFrame or an iterable of dicts."""
    count = blank = 0
    for place, cells in read_list(source, "terms", _find_columns, _with_spacy_patterns):
        text, label, identifier = [as_text(cell).strip() for cell in cells]
        if not fold(text):
            blank += bool(label or identifier)
            continue
        if not is_label(label):
            raise InputError(f"{place}: the term {text!r:.60} has the label {label!r:.60}, which {NO_LABEL}.")
        if len(text) > MAX_TERM_CHARACTERS:
            raise InputError(f"{place}: has a term longer than the limit of {MAX_TERM_CHARACTERS:,} characters.")
        count += 1
        yield Term(text, label, identifier or None)
    if not count:
        raise InputError(f"{name_of(source)} holds no terms. {_NEEDS}.")
    if blank:
        logger.warning(f"{name_of(source)}: {blank:,} rows with no term were left out.")


def _find_columns(names: list[str], place: str) -> list[str | None]:
    found = columns_named(_COLUMNS, names)
    if None in found[:2]:
        raise InputError(f"{place} has no column {_COLUMNS[found.index(None)]!r}. {_NEEDS}.")
    return found


def _with_spacy_patterns(records: Records) -> Records:
    left_out = []
    for place, row in records:
        if "pattern" in row and "term" not in row:
            if not (texts := _texts_of_pattern(row["pattern"])):
                left_out.append(place)
            yield from ((place, {"term": text, "label": row.get("label"), "id": row.get("id")}) for text in texts)
        else:
            yield place, row
    if left_out:
        logger.warning(
            f"{len(left_out):,} patterns were left out, the first at {left_out[0]}. A pattern gives terms only if each "
            f"token is spelt out under ORTH, TEXT, LOWER or NORM, and it stands for at most "
            f"{_MAX_TEXTS_OF_A_PATTERN:,} texts."
        )


def _texts_of_pattern(pattern: Any) -> list[str]:
    """A pattern is a phrase, or a list of tokens. One that asks for more than spellings gives none."""
    if not isinstance(pattern, list):
        return [pattern] if isinstance(pattern, str) else []
    choices = [_spellings(token) for token in pattern]
    if math.prod(map(len, choices)) > _MAX_TEXTS_OF_A_PATTERN:
        return []
    return [" ".join(filter(None, words)) for words in product(*choices) if any(words)]


def _spellings(token: Any) -> list[str]:
    """An optional token may also be spelt as nothing."""
    rules = {str(name).upper(): rule for name, rule in token.items()} if isinstance(token, dict) else {}
    operator = rules.pop("OP", "1")
    if len(rules) != 1 or operator not in ("1", "?"):
        return []
    [(attribute, rule)] = rules.items()
    words = rule["IN"] if isinstance(rule, dict) and rule.keys() == {"IN"} else [rule]
    if attribute not in _SPELLINGS or not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return []
    return [*words, ""] if operator == "?" else words
