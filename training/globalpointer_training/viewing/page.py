"""One self-contained page that shows entities, and a model's errors."""

import html
import json
import logging
import os
from dataclasses import dataclass
from itertools import islice
from typing import Any

from modeling_globalpointer.text.options import option

from ..core.errors import InputError
from ..core.outputs import Source, open_output, protect_inputs
from ..core.signatures import with_options
from ..formats.annotations.span_lists import NO_ANNOTATION
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions
from ..runtime.comparison import Guesser, Placed, keys_of, load_guessers, market_key_of, side_by_side
from ..runtime.options import AGAINST, RunOptions
from .assets import asset, drawing_script
from .errors import error_sheets
from .keys import filter_groups
from .marks import audit_sheet, entity_sheet, prediction_sheet
from .sheet import Sheet

logger = logging.getLogger(__name__)

MAX_DOCUMENTS = 100_000

_LIST_SCRIPTS = ("search.js", "place.js", "filters.js", "controls.js", "page.js")


@dataclass(frozen=True, repr=False)
class Page:
    """In a notebook, it shows inline."""

    html: str

    def save(self, path: Source) -> None:
        with open_output(path) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 36em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


@with_options
def view(
    data: Any,
    model: Any = None,
    *,
    output: Source | None = option(None, "the page's file", metavar="FILE", required=True),
    against: Any = AGAINST,
    run: RunOptions,
    reading: ReadingOptions,
) -> Page:
    """Draw the entities of `data`. With a model, draw its predictions, and its errors if `data` is labelled.

    Args:
        data: Any source that `read_documents` takes, a file of one text a line, or the records of `audit`.
        model: A model's folder or name, a pipeline, or a file of any system's predictions.
    """
    protect_inputs(output, data, run.rules, run.terms, model=model)
    protect_inputs(output, model=against)
    if model is None and against is not None:
        raise InputError("--against needs the new model too. Give it with --model.")
    guessers, reading = load_guessers([model, against], run, reading)
    reader = DocumentReader(
        data, reading, ("test", "train"), plain_lines=True, not_types=keys_of(guessers, run), keeps_words=True
    )
    documents = list(islice(reader.with_places(), MAX_DOCUMENTS + 1))
    if len(documents) > MAX_DOCUMENTS:
        raise InputError(f"{reader.name} has more documents than the limit of {MAX_DOCUMENTS:,} for one page.")
    if reader.suspicion:
        logger.warning(reader.suspicion)
    result = make_page(guessers, documents, reader, market_key_of(guessers, run))
    if output is not None:
        result.save(output)
    return result


def make_page(guessers: list[Guesser], documents: list[Placed], reader: DocumentReader, market: str | None) -> Page:
    """`market` is the key that holds a text's market. It gets a filter of its own, however many values it has."""
    mode, sheets = _sheets(guessers, documents, reader)
    shown = {
        "title": os.path.basename(reader.name),
        "mode": mode,
        "documents": list(map(vars, sheets)),
        "groups": filter_groups([document for _, document in documents], market),
        "market": market,
    }
    # With "<" escaped, no text can end the script element that holds the data.
    content = json.dumps(shown, ensure_ascii=False).replace("<", "\\u003c")
    script = "\n".join([drawing_script(), *map(asset, _LIST_SCRIPTS)])
    return Page(asset("page.html").format(style=asset("page.css"), script=script, data=content))


def _sheets(guessers: list[Guesser], documents: list[Placed], reader: DocumentReader) -> tuple[str, list[Sheet]]:
    """What the page is about, and its texts."""
    if not guessers:
        if documents and all({"place", "suspicion", "changes"} <= document.keys() for _, document in documents):
            return "audit", [_audited(*placed) for placed in documents]
        return "entities", [entity_sheet(*placed) for placed in documents]
    rows = list(side_by_side(guessers, documents, reader.name))
    if _is_labelled(documents, reader):
        return "errors" if len(guessers) == 1 else "against", error_sheets(guessers[0], rows)
    if len(guessers) > 1:
        raise InputError(f"{reader.name} has no labels, so --against cannot tell what was fixed or broken.")
    return "entities", [prediction_sheet(place, judged) for place, [judged] in rows]


def _audited(place: str, record: Any) -> Sheet:
    try:
        return audit_sheet(record)
    except (KeyError, TypeError):
        raise InputError(f'{place}: has "changes" that are not as audit writes them.') from None


def _is_labelled(documents: list[Placed], reader: DocumentReader) -> bool:
    """Empty lists of entities are labels too, but plain lines and records with no such list have none."""
    if any(document["entities"] for _, document in documents):
        return True
    return "a whole line" not in reader.interpretation and reader.notes[NO_ANNOTATION] < len(documents)
