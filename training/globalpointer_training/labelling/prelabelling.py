"""First labels for raw texts, from a list of terms, from an LLM, or from both."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

from modeling_globalpointer.text.options import option

from ..core.document import Document, without_labels
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..formats.options import ReadingOptions, WritingOptions
from ..formats.records import PROVENANCE_KEYS, without
from ..formats.term_finder import TermFinder
from ..formats.texts import TextReader
from ..formats.writing import output_format, write_with_progress
from ..runtime.rules.terms import Term, read_terms
from .llm.asking import Asker
from .llm.kept_answers import answers_path
from .llm.marking import marked_by_llm
from .llm.options import LlmOptions

logger = logging.getLogger(__name__)

_BY_TERMS: Any = {"labelled_by": "terms", "incomplete": True}  # What is marked is right, and the rest is unknown.
_TERMS_SHOWN = 20


@with_options
def prelabel(
    data: Any,
    terms: Any = None,
    *,
    limit: int | None = option(None, "label only the first N texts"),
    asking: LlmOptions,
    reading: ReadingOptions,
    writing: WritingOptions,
) -> Any:
    """Stream the documents of `data`, each with a list's terms and an LLM's entities in place of its own.

    With `output`, it writes them there instead. With `dry_run`, it returns the numbers of `texts` and `requests`, and
    the first `request`.

    Args:
        data: Any source that `predict` takes.
        terms: A table with the columns term, label and optionally id: a file, a DataFrame or an iterable of dicts.
    """
    if terms is None and asking.llm is None:
        raise InputError("Give a list with --terms, or an LLM with --llm, --llm-model and --schema.")
    inputs, answers = (data, terms, asking.schema, asking.examples), answers_path(asking, writing.output)
    protect_inputs(writing.output, *inputs)
    listed = [] if terms is None else list(read_terms(terms))
    labels, reader = sorted({term.label for term in listed}), TextReader(data, reading)
    documents: Iterable[Document] = (without_labels(document) for document in islice(reader, limit))
    if listed and not asking.dry_run:
        documents = _marked_by_terms(documents, TermFinder(listed))
    cleanup = ExitStack()
    if asking.llm:
        protect_inputs(answers, *inputs)
        asker = Asker(asking, answers)
        if asking.dry_run:
            return asker.plan(documents)
        documents = cleanup.enter_context(closing(marked_by_llm(documents, asker)))
        labels = list(dict.fromkeys(asker.prompt.labels + labels))

    to = output_format(writing)
    documents = (for_format(document, to) for document in documents)
    if writing.output is None:
        return documents
    with cleanup:  # If the writing fails, the asking stops.
        write_with_progress(documents, writing, reader, labels)
    if to not in ("jsonl", "label-studio"):
        logger.info('Each text is marked "incomplete". Set that to false for those whose labels you complete.')
    return None


def describe_plan(plan: dict[str, Any]) -> str:
    """What a dry run prints."""
    fields = dict(plan["request"])
    messages = [f"[{message['role']}]\n{message['content']}\n" for message in fields.pop("messages")]
    total = f"{plan['requests']:,} requests would be sent for {plan['texts']:,} texts. Nothing was sent."
    return "\n".join([*messages, f"[other fields]\n{json.dumps(fields, ensure_ascii=False)}\n", total])


def for_format(document: Document, to: str) -> Any:
    """Tables and CoNLL say only that pre-labels are incomplete, which a person undoes row by row.

    Label Studio gets no key: its tasks come back only once a person has labelled them.
    """
    if to == "jsonl" or (to == "label-studio" and document.get("annotated_labels") == []):
        return document
    is_incomplete = to != "label-studio" and document.get("labelled_by") != "model"
    return without(document, *PROVENANCE_KEYS, "annotated_labels") | ({"incomplete": True} if is_incomplete else {})


def _marked_by_terms(documents: Iterable[Document], finder: TermFinder[Term]) -> Iterator[Document]:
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
        yield document | {"entities": entities} | _BY_TERMS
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
