"""Raw texts with a list's terms marked in them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.document import Document, with_predictions
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..formats.options import ReadingOptions, WritingOptions
from ..formats.term_finder import TermFinder
from ..formats.texts import TextReader
from ..formats.writing import output_format, write_with_progress
from ..runtime.terms import Term, read_terms
from .provenance import BY_TERMS, with_provenance

logger = logging.getLogger(__name__)

_TERMS_SHOWN = 20


@with_options
def prelabel(data: Any, terms: Any, *, reading: ReadingOptions, writing: WritingOptions) -> Any:
    """Stream the documents of `data`, each with the terms found in it in place of its own entities.

    With `output`, it writes them there instead.

    Args:
        data: Any source that `predict` takes.
        terms: A table with the columns term, label and optionally id: a file, a DataFrame or an iterable of dicts.
    """
    protect_inputs(writing.output, data, terms)
    listed = list(read_terms(terms))
    finder, reader = TermFinder(listed), TextReader(data, reading)
    to = output_format(writing)
    documents = (with_provenance(document, BY_TERMS, to) for document in _marked(reader, finder))
    if writing.output is None:
        return documents
    write_with_progress(documents, writing, reader, sorted({term.label for term in listed}))
    if to not in ("jsonl", "label-studio"):
        logger.info('Each text is marked "incomplete". Set that to false for those whose labels you complete.')
    return None


def _marked(documents: Iterable[Document], finder: TermFinder[Term]) -> Iterator[Document]:
    counts: Counter[tuple[Term, ...]] = Counter()
    texts: Counter[bool] = Counter()
    for document in documents:
        text = document["text"]
        hits = [hit._replace(terms=_one_for_each_label(hit.terms)) for hit in finder.find_longest(text)]
        entities = [
            {"start": start, "end": end, "label": term.label, "text": text[start:end]}
            | ({"id": term.id} if term.id else {})
            for start, end, (term, *rivals) in hits
            if not rivals
        ]
        counts.update(hit.terms for hit in hits)
        texts[bool(entities)] += 1
        yield with_predictions(document, {}) | {"entities": entities}
    _report(counts, texts)


def _one_for_each_label(terms: Iterable[Term]) -> tuple[Term, ...]:
    firsts: dict[str, Term] = {}
    for term in terms:
        firsts.setdefault(term.label, term)
    return tuple(firsts.values())


def _report(counts: Counter[tuple[Term, ...]], texts: Counter[bool]) -> None:
    sure = Counter[tuple[Term, ...]]({terms: count for terms, count in counts.items() if len(terms) == 1})
    summary = f"Marked {sure.total():,} entities in {texts[True]:,} of {texts.total():,} texts."
    logger.info(f"{summary} Check the terms that fire most:{_listed(sure)}" if sure else summary)
    if unsure := counts - sure:
        logger.warning(
            f"{unsure.total():,} hits were left unmarked, as their terms have several labels:{_listed(unsure)}"
        )


def _listed(counts: Counter[tuple[Term, ...]]) -> str:
    return "".join(
        f"\n{count:>9,}  {terms[0].text} ({', '.join(term.label for term in terms)})"
        for terms, count in counts.most_common(_TERMS_SHOWN)
    )
