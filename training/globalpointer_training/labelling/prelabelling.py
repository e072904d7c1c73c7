"""First labels for raw texts, from a list of terms, from an LLM, or from both."""

import json
import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any

from modeling_globalpointer.text.options import option

from ..core.document import Document, with_predictions
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..formats.options import ReadingOptions, WritingOptions
from ..formats.term_finder import TermFinder
from ..formats.texts import TextReader
from ..formats.writing import output_format, write_with_progress
from ..runtime.rules.terms import read_terms
from .llm.asking import Asker
from .llm.kept_answers import answers_path
from .llm.marking import marked_by_llm
from .llm.options import LlmOptions
from .provenance import for_format
from .term_marking import marked_by_terms

logger = logging.getLogger(__name__)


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
    documents: Iterable[Document] = (with_predictions(document, {}) for document in islice(reader, limit))
    if listed and not asking.dry_run:
        documents = marked_by_terms(documents, TermFinder(listed))
    if asking.llm:
        protect_inputs(answers, *inputs)
        asker = Asker(asking, answers)
        if asking.dry_run:
            return asker.plan(documents)
        documents, labels = marked_by_llm(documents, asker), list(dict.fromkeys(asker.prompt.labels + labels))

    to = output_format(writing)
    documents = (for_format(document, to) for document in documents)
    if writing.output is None:
        return documents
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
