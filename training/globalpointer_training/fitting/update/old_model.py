"""The model that is updated, and what its answers say about the new files."""

import logging
from collections import Counter
from itertools import islice

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import Span

from ...core.document import Document, gold_spans
from ...core.outputs import Source
from ...runtime.loading import load_predictor
from ...runtime.options import RunOptions
from ...runtime.sharding import find_entities
from ..data.schema import Schema
from ..data.spool import Spool

logger = logging.getLogger(__name__)

MOST_TEXTS_CHECKED = 2000
SURE, OFTEN, ALMOST_NONE = 0.5, 5, 0.1


def load_old_model(source: Source, old: Settings, schema: Schema, precision: str) -> Predictor:
    """With the types that stay, and the keys that the new data has."""
    types = [label for label in old.labels if label in schema.types]
    context = schema.context_key if old.context else None
    return load_predictor(
        source, RunOptions(types=types, context=context, market=schema.market_key, precision=precision)
    )


def evenly(documents: Spool) -> list[Document]:
    return list(islice(documents, 0, None, max(1, -(-documents.count // MOST_TEXTS_CHECKED))))


def types_of_files(
    documents: Spool, old: Predictor, types: list[str], per_file: bool, has_replay: bool
) -> dict[int, set[str]]:
    """For each file that was not labelled for all the old types, those that it was. It must not unteach the others."""
    old_types, result = set(old.settings.labels), {}
    # With no old example to balance it, one removed entity teaches that its type does not exist.
    often = OFTEN if has_replay else 1
    for number, reader in enumerate(documents.readers):
        # It has only new types, or a column for each of its types.
        is_limited = reader.names_types or (reader.types and reader.types.isdisjoint(old_types))
        labelled = documents.types[number] if per_file else reader.types if is_limited else set(types)
        if others := sorted(old_types - labelled):
            logger.info(f"{reader.name} was not labelled for {others!r:.200}, so the model's answers for those stay.")
        if unmarked := _unmarked_types(_claiming_all_types(documents, number), old, old_types & labelled, often):
            logger.warning(
                f"{reader.name} marks almost none of {sorted(unmarked)!r:.200}, though the old model is sure that it "
                "sees such entities there. So it counts as not labelled for those types, and the model's answers stay. "
                'If they are all wrong, add texts that do have these types, or list them under "annotated_labels".'
            )
        if others or unmarked:
            result[number] = labelled - unmarked
    return result


def _claiming_all_types(documents: Spool, file: int) -> Spool:
    return documents.filter(lambda n, d: n == file and d.get("annotated_labels") is None and not d.get("incomplete"))


def _unmarked_types(documents: Spool, old: Predictor, types: set[str], often: int) -> set[str]:
    """Those that are often passed over. A file that has one is partly labelled, and so may lack rarer types too."""
    marked, passed_over, old_types = Counter[str](), Counter[str](), set(old.settings.labels)

    def corrects(mark: Span, span: Span) -> bool:
        """A new type may well lie inside an old one."""
        return mark[:2] == span[:2] or (mark.label in old_types and mark.overlaps(span))

    for document, answer in find_entities(old, evenly(documents) if types else []):
        marks, found = gold_spans(document), answer.spans
        marked.update(mark.label for mark in marks)
        others = [mark for mark in marks if mark not in found]
        sure = (span for span, score in found.items() if score >= SURE and span not in marks)
        passed_over.update(span.label for span in sure if not any(corrects(mark, span) for mark in others))
    if not any(passed_over[label] >= max(often, marked[label] / ALMOST_NONE) for label in types):
        return set()
    return {label for label in types if passed_over[label] > 2 * marked[label]}
