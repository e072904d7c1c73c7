"""From an LLM's quotations to a text's own spans."""

import logging
from collections import Counter
from collections.abc import Generator, Iterable
from typing import Any

from ...core.document import Document, make_document
from ...core.errors import InputError
from ...formats.records import BadRecord, without
from ...formats.values import locate_values, share_out
from .asking import MOST_FAILURES_IN_A_ROW, NO_REPLY, TOO_LONG, Asker
from .replies import UNREADABLE, Quotations

logger = logging.getLogger(__name__)

_BY_LLM = {"labelled_by": "llm"}
_UNLABELLED: Any = {"annotated_labels": [], "incomplete": True}


def marked_by_llm(documents: Iterable[Document], asker: Asker) -> Generator[Document, None, None]:
    """Entities that a document has are a list's, and win over the LLM's. They alone stay where the LLM fails."""
    counts, failures = Counter[str](), Counter[str]()
    logger.info(f"The LLM's answers are kept in {asker.answers}.")
    outcomes = asker(documents)
    try:
        for document, outcome in outcomes:
            try:
                marked = _marked(document, outcome, asker.prompt.labels, counts) if isinstance(outcome, dict) else None
            except BadRecord:
                marked, outcome = None, UNREADABLE
            if marked is None:
                failures[str(outcome)] += 1
            yield marked or (document if document["entities"] else without(document, *_BY_LLM) | _UNLABELLED)
    finally:
        outcomes.close()
        spent = asker.spent
        logger.info(
            f"{spent['requests']:,} requests used {spent['prompt_tokens']:,} prompt tokens "
            f"and {spent['answer_tokens']:,} answer tokens."
        )
    if failures[NO_REPLY] and not (counts["texts"] or spent["requests"]):
        raise InputError(f"The LLM's server answered no request. {asker.last_failure}")
    if failures.total() - failures[TOO_LONG] >= MOST_FAILURES_IN_A_ROW and not counts["texts"]:
        raise InputError(f"The LLM labelled no text: {asker.describe(failures)}")
    _report(counts)
    if failures:
        logger.warning(f"{failures.total():,} texts were left unlabelled: {asker.describe(failures)}")


def _marked(document: Document, quotations: Quotations, labels: list[str], counts: Counter[str]) -> Document:
    text, listed = document["text"], document["entities"]
    found, missing = locate_values(text, {label: quotations.get(label) for label in labels})
    entities = listed + [
        {"start": start, "end": end, "label": label, "text": text[start:end]}
        for start, end, label, *_ in share_out(found)
        if not any(start < term["end"] and term["start"] < end for term in listed)
    ]
    others = sum(len(values or ()) for label, values in quotations.items() if label not in labels)
    unsaid = [label for label, values in quotations.items() if values is None]
    counts.update(texts=bool(text.strip()), entities=len(entities), missing=len(missing), others=others)
    counts.update(unsaid=bool(unsaid))
    # A type with only misquoted entities is not known to be absent.
    known = set(labels).difference(unsaid, dict(missing)).union(entity["label"] for entity in entities)
    keys: dict[str, Any] = without(document, "incomplete") | _BY_LLM | {"annotated_labels": sorted(known)}
    return make_document(text, entities, keys)


def _report(counts: Counter[str]) -> None:
    logger.info(f"The LLM labelled {counts['texts']:,} texts, which have {counts['entities']:,} entities.")
    if counts["missing"]:
        logger.warning(f"{counts['missing']:,} quotations were not found in their texts, and were left out.")
    if counts["others"]:
        logger.warning(f"{counts['others']:,} quotations had a type that the schema lacks, and were left out.")
    if counts["unsaid"]:
        logger.warning(f"{counts['unsaid']:,} answers had an unknown key, so the types that they lack are unannotated.")
