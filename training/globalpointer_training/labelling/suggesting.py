"""The texts of a pool that are worth labelling next."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from modeling_globalpointer.text.options import option

from ..core.document import Document, is_trusted
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..fitting.data.sources import each_source
from ..formats.annotations.kinds import kind_of
from ..formats.annotations.span_lists import NO_ANNOTATION
from ..formats.containers.rows import Rows
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions, WritingOptions, claim_revision
from ..formats.records import Placed
from ..formats.texts import feed_records
from ..formats.writing import output_format, write_with_progress
from ..runtime.loading import Model, load_predictor
from ..runtime.options import RunOptions
from ..runtime.picking import SHORTLIST_PER_PICK, mean_vectors, most_uncertain, pick_diverse, text_key
from ..runtime.predict import predicted
from ..runtime.processes import is_first_process, refuse_shared_stdin
from .prelabelling import for_format

logger = logging.getLogger(__name__)

_BY_MODEL: Any = {"labelled_by": "model"}


@with_options
def suggest(
    model: Model,
    data: Any,
    *,
    count: int = option(50, "how many texts to pick", range=(1, 10_000)),
    labelled: Any = option(
        None, "data whose texts are not to be picked; may be repeated", metavar="DATA", action="append"
    ),
    run: RunOptions,
    reading: ReadingOptions,
    writing: WritingOptions,
) -> Any:
    """A list of the `count` documents to label next, best first, each with the model's entities.

    With `output`, it writes them there instead.

    Args:
        model: A model's or an export's folder or name, or a pipeline.
        data: The pool: any source that `predict` takes. It need not fit in memory.
    """
    model, reading = claim_revision(model, reading)
    sources = each_source(labelled)
    protect_inputs(writing.output, data, *sources, run.rules, run.terms, model=model)
    refuse_shared_stdin(data, *sources)
    predictor = load_predictor(model, run)
    mean_vectors(predictor, [""])  # A model that gives none is refused before the work.
    context = predictor.context_key
    labelled = {
        text_key(document, context) for source in sources for document in _labelled_in(source, reading, context)
    }
    reader = _Pool(data, reading, plain_lines=True, not_types=[context])
    shortlist = most_uncertain(predictor, _unlabelled(reader, labelled, context), SHORTLIST_PER_PICK * count)
    # A labelled copy may have come later.
    shortlist = [item for item in shortlist if text_key(item[1], context) not in labelled]
    if not shortlist:
        raise InputError(f"{reader.name} holds no text that is not labelled yet.")
    if len(shortlist) < count:
        logger.warning(f"{reader.name} has only {len(shortlist):,} different texts to pick from.")

    to = output_format(writing)
    result = [for_format(d | _BY_MODEL, to) for d in predicted(predictor, pick_diverse(predictor, shortlist, count))]
    if writing.output is None:
        return result
    return write_with_progress(result, writing, reader, predictor.types) if is_first_process() else None


class _Pool(DocumentReader):
    """A feed's columns and keys are its own data and not labels, even where they hold brands."""

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        has_labels = self.options.label_columns or any(kind_of(row, rows) for row in rows.sample)
        return super()._from_rows(rows) if has_labels and not rows.names else feed_records(rows)


def _labelled_in(source: Any, reading: ReadingOptions, context: str | None) -> Iterator[Document]:
    options = ReadingOptions(text_column=reading.text_column, encoding=reading.encoding)
    reader = DocumentReader(source, options, plain_lines=True, not_types=[context])
    return (document for document in reader if not document.get("incomplete"))


def _unlabelled(reader: DocumentReader, labelled: set[int], context: str | None) -> Iterator[Document]:
    """The pool's own labelled texts are added to `labelled`."""
    counts: Counter[bool] = Counter()
    for document in tqdm(reader, unit=" texts", disable=None if is_first_process() else True):
        del reader.notes[NO_ANNOTATION]  # In a pool, that is as it should be.
        if document["entities"] and is_trusted(document):
            labelled.add(text_key(document, context))
        counts[is_labelled := text_key(document, context) in labelled] += 1
        if not is_labelled and document["text"].strip():
            yield document
    logger.info(f"Read {counts.total():,} texts, of which {counts[True]:,} are labelled already.")
