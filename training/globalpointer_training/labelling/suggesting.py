"""The texts of a pool that are worth labelling next."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from modeling_globalpointer.options import option
from modeling_globalpointer.pairs import context_of
from modeling_globalpointer.predictor import Predictor

from ..core.document import Document
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..fitting.sources import each_source
from ..formats.annotations.kinds import kind_of
from ..formats.annotations.span_lists import NO_ANNOTATION
from ..formats.containers.rows import Rows
from ..formats.documents import DocumentReader
from ..formats.matching import fold
from ..formats.options import ReadingOptions, WritingOptions, claim_revision
from ..formats.records import Placed
from ..formats.texts import feed_records
from ..formats.writing import output_format, write_with_progress
from ..runtime.faint_scores import faint_plan
from ..runtime.loading import Model, load_predictor
from ..runtime.options import RunOptions
from ..runtime.prediction import predicted
from ..runtime.processes import is_first_process, refuse_shared_stdin
from ..runtime.sharding import find_entities
from .picking import pick_diverse, uncertainty
from .provenance import BY_MODEL, for_format

logger = logging.getLogger(__name__)

FAINTEST_SCORE = 0.02
SHORTLIST_PER_PICK = 10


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
    protect_inputs(writing.output, data, *sources, run.rules, model=model)
    refuse_shared_stdin(data, *sources)
    predictor = load_predictor(model, run)
    _vectors(predictor, [""])  # A model that gives none is refused before the work.
    context = predictor.context_key
    labelled = {_key(document, context) for source in sources for document in _labelled_in(source, reading, context)}
    reader = _Pool(data, reading, plain_lines=True, not_types=[context])
    shortlist = _most_uncertain(predictor, _unlabelled(reader, labelled, context), SHORTLIST_PER_PICK * count)
    # A labelled copy may have come later.
    shortlist = [item for item in shortlist if _key(item[1], context) not in labelled]
    if not shortlist:
        raise InputError(f"{reader.name} holds no text that is not labelled yet.")
    if len(shortlist) < count:
        logger.warning(f"{reader.name} has only {len(shortlist):,} different texts to pick from.")

    scores, documents = zip(*shortlist, strict=True)
    picks = pick_diverse(np.array(scores), _vectors(predictor, [d["text"] for d in documents]), count)
    to = output_format(writing)
    result = [for_format(d | BY_MODEL, to) for d in predicted(predictor, [documents[index] for index in picks])]
    if writing.output is None:
        return result
    return write_with_progress(result, writing, reader, predictor.settings.labels) if is_first_process() else None


class _Pool(DocumentReader):
    """A feed's columns and keys are its own data and not labels, even where they hold brands."""

    def _from_rows(self, rows: Rows) -> Iterator[Placed]:
        has_labels = self.options.label_columns or any(kind_of(row, rows) for row in rows.sample)
        return super()._from_rows(rows) if has_labels and not rows.names else feed_records(rows)


def _key(document: Document, context: str | None) -> int:
    """Under another context, a text may have other entities."""
    return hash((fold(document["text"]), context_of(document, context)))


def _labelled_in(source: Any, reading: ReadingOptions, context: str | None) -> Iterator[Document]:
    options = ReadingOptions(text_column=reading.text_column, encoding=reading.encoding)
    reader = DocumentReader(source, options, plain_lines=True, not_types=[context])
    return (document for document in reader if not document.get("incomplete"))


def _unlabelled(reader: DocumentReader, labelled: set[int], context: str | None) -> Iterator[Document]:
    """The pool's own labelled texts are added to `labelled`."""
    counts: Counter[bool] = Counter()
    for document in tqdm(reader, unit=" texts", disable=None if is_first_process() else True):
        del reader.notes[NO_ANNOTATION]  # In a pool, that is as it should be.
        if document["entities"] and not document.get("incomplete"):
            labelled.add(_key(document, context))
        counts[is_labelled := _key(document, context) in labelled] += 1
        if not is_labelled and document["text"].strip():
            yield document
    logger.info(f"Read {counts.total():,} texts, of which {counts[True]:,} are labelled already.")


def _most_uncertain(predictor: Predictor, documents: Iterable[Document], size: int) -> list[tuple[float, Document]]:
    """No two have the same text and context, and no more than `size` are ever held."""
    heap: list[tuple[float, int, Document]] = []
    held, context = set(), predictor.context_key
    plan = predictor.plan() if predictor.settings.calibration else faint_plan(predictor, FAINTEST_SCORE)
    found = find_entities(predictor, documents, plan)
    for number, (document, scores) in enumerate(found):
        if (key := _key(document, context)) not in held:
            held.add(key)
            heapq.heappush(heap, (uncertainty(scores), -number, document))
            if len(heap) > size:
                held.remove(_key(heapq.heappop(heap)[2], context))
    return [(score, document) for score, _, document in sorted(heap, reverse=True)]


def _vectors(predictor: Predictor, texts: Sequence[str]) -> np.ndarray:
    """The mean of each text's tokens."""
    sums: list[Any] = [0] * len(texts)
    counts = np.zeros((len(texts), 1))
    windows = ((index, window) for index, text in enumerate(texts) for window in predictor.cutter(text))
    for index, window, states in predictor.vectors(windows):
        sums[index] += states[window.owned_tokens].sum(0)
        counts[index] += len(states[window.owned_tokens])
    return np.array(sums) / counts.clip(1)
