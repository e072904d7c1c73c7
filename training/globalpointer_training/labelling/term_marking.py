"""Raw texts with a list's terms marked in them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

from ..core.document import Document
from ..formats.term_finder import TermFinder
from ..runtime.rules.terms import Term
from .provenance import BY_TERMS

logger = logging.getLogger(__name__)

_TERMS_SHOWN = 20


def marked_by_terms(documents: Iterable[Document], finder: TermFinder[Term]) -> Iterator[Document]:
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
        yield document | {"entities": entities} | BY_TERMS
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
