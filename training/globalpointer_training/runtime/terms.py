"""A list of terms, such as brands: a table with the columns term, label and optionally id, or spaCy's patterns."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..formats.containers.files import name_of
from ..formats.matching import fold
from ..formats.records import NO_LABEL, as_text, is_label
from ..formats.spacy_patterns import MAX_TEXTS, texts_of_pattern
from .lists import Records, columns_named, read_list

logger = logging.getLogger(__name__)

MAX_TERM_CHARACTERS = 1000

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


def _with_spacy_patterns(records: Records) -> Records:
    left_out = []
    for place, row in records:
        if "pattern" in row and "term" not in row:
            if not (texts := texts_of_pattern(row["pattern"])):
                left_out.append(place)
            yield from ((place, {"term": text, "label": row.get("label"), "id": row.get("id")}) for text in texts)
        else:
            yield place, row
    if left_out:
        logger.warning(
            f"{len(left_out):,} patterns were left out, the first at {left_out[0]}. A pattern gives terms only if each "
            f"token is spelt out under ORTH, TEXT, LOWER or NORM, and it stands for at most {MAX_TEXTS:,} texts."
        )


def _find_columns(names: list[str], place: str) -> list[str | None]:
    found = columns_named(_COLUMNS, names)
    if None in found[:2]:
        raise InputError(f"{place} has no column {_COLUMNS[found.index(None)]!r}. {_NEEDS}.")
    return found
