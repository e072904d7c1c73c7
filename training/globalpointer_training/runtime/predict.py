"""From documents to documents with predicted entities."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.shapes import SHAPES
from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.pairs import loose_name, market_of, value_at

from ..core.document import Document, with_predictions
from ..core.errors import InputError
from ..core.outputs import protect_inputs
from ..core.signatures import with_options
from ..formats.containers.frames import as_frame, is_frame
from ..formats.options import ReadingOptions, WritingOptions, claim_revision
from ..formats.table_writing import TABLE_FORMATS
from ..formats.texts import TextReader
from ..formats.writing import output_format, write_with_progress
from .columns import Columns
from .configuring import is_as_tuned
from .drift import Drift
from .loading import Model, load_predictor
from .options import RunOptions
from .processes import is_first_process, refuse_shared_stdin
from .quantities import describe_unread
from .sharding import find_entities

logger = logging.getLogger(__name__)


@with_options
def predict(
    model: Model,
    data: Any,
    *,
    shape: str = option("entities", "also give the entities in this shape, under a key of its name", choices=SHAPES),
    run: RunOptions,
    reading: ReadingOptions,
    writing: WritingOptions,
) -> Any:
    """Stream the documents of `data` in order, each with the model's entities in place of its own.

    With `output`, it writes them there instead. A DataFrame gives a DataFrame, with a column of lists for each type.

    Args:
        model: A model's or an export's folder or name, or a pipeline.
        data: Any source that `read_documents` takes, a file of one text a line, or an iterable of texts.
    """
    model, reading = claim_revision(model, reading)
    protect_inputs(writing.output, data, run.terms, run.rules, model=model)
    refuse_shared_stdin(data)
    predictor = load_predictor(model, run)
    reader, labels = TextReader(data, reading, ("test",)), list(_wanted_types(predictor))
    is_comparable = is_as_tuned(predictor, shape) and predictor.defaults.types is None
    documents = predicted(predictor, _with_markets_checked(reader, predictor, run.market), shape, watches=is_comparable)
    columns = Columns(predictor.plan(), labels)
    if writing.output is None and is_frame(data):
        documents = columns.added_to(documents, as_lists=True)
        return as_frame(data, documents, labels, bool(predictor.settings.relation_types), columns.names(), reader)
    if writing.output is None:
        return documents
    if (to := output_format(writing)) in TABLE_FORMATS:
        documents = columns.added_to(documents, as_lists=to == "parquet")
    return (
        write_with_progress(documents, writing, reader, labels) if is_first_process() else deque(documents, 0).clear()
    )


def _wanted_types(predictor: Predictor) -> Iterable[str]:
    types = predictor.defaults.types
    return predictor.types if types is None else predictor.settings.known_types(types, predictor.added_types)


def _has_key(document: Document, key: str) -> bool:
    return value_at(document, key) is not None or loose_name(key) in map(loose_name, map(str, document))


def _with_markets_checked(reader: TextReader, predictor: Predictor, named_key: str | None) -> Iterator[Document]:
    """Markets that were never found would turn their rules, types and thresholds off."""
    wanted = predictor.rules.markets if predictor.rules else ()
    has_key, is_ruled, example = not named_key, not wanted, None
    for document in reader:
        if not (has_key and is_ruled):
            market = market_of(document, predictor.market_key)
            has_key = has_key or _has_key(document, str(named_key))
            is_ruled, example = is_ruled or loose_name(market) in wanted, example or market
            if not has_key and reader.context.has_fixed_columns and "." not in str(named_key):
                break  # A table's other rows have no more columns.
        yield document
    if not has_key and example is not None:
        raise InputError(
            f"No document of {reader.name} has a market under the key {named_key!r}. --market names the column or "
            f"the key that holds each text's market. There are {list(reader.context.columns.values())!r:.300}."
        )
    if example and not is_ruled:
        logger.warning(
            f"No text is of a market that has rules of its own, {sorted(wanted)!r:.200}. "
            f"The first is of {example!r:.60}."
        )


def predicted(
    predictor: Predictor, documents: Iterable[Document], shape: str = "entities", watches: bool = False
) -> Iterator[Document]:
    """With `watches`, it warns at the end if the documents are unlike those that the model was tuned on."""
    plan, with_relations, notes = predictor.plan(shape=shape), 0, Counter[str]()
    drift = Drift(plan.calibration) if watches and plan.calibration else None
    for document, answer in find_entities(predictor, documents, plan):
        with_relations += answer.relations is None and bool(document.get("relations"))
        if answer.notes:
            notes.update(answer.notes)
        if drift:
            drift.add(answer)
        yield with_predictions(document, answer, shape)
    if notes:
        logger.warning(describe_unread(notes))
    for warning in drift.warnings() if drift else ():
        logger.warning(warning)
    if with_relations:
        logger.warning(
            f"The relations of {with_relations:,} documents were left out, with the entities that they join."
        )
