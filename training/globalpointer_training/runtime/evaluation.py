"""A model's scores on annotated documents."""

import logging
from collections import defaultdict
from typing import Any

from modeling_globalpointer.options import option

from ..analysis.difference import Difference
from ..analysis.error_analysis import ErrorAnalysis
from ..analysis.groups import NO_GROUP, group_of
from ..analysis.relation_scores import RelationTally
from ..analysis.scores import Tally
from ..core.errors import InputError
from ..core.signatures import with_options
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions
from .comparison import compare_all, context_keys, load_guessers
from .loading import Model
from .options import AGAINST, RunOptions

logger = logging.getLogger(__name__)


@with_options
def evaluate(
    model: Model,
    data: Any,
    *,
    against: Model | None = AGAINST,
    by: str | None = option(None, "also score each value of this key, such as market or meta.language", metavar="KEY"),
    run: RunOptions,
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Exact-match `precision`, `recall` and `f1` from 0 to 1, with `per_type`. The manual lists the other keys.

    Args:
        model: A model's or an export's folder or name, a pipeline, or a file of any system's predictions.
        data: Any source that `read_documents` takes. The default split is "test".
    """
    guessers, reading = load_guessers([model, against], run, reading)
    reader = DocumentReader(data, reading, ("test",), not_types=context_keys(guessers))
    overall, analysis, difference = Tally(), ErrorAnalysis(), Difference()
    relations = RelationTally()
    groups: dict[str, Tally] = defaultdict(Tally)
    for place, (judged, *old) in compare_all(guessers, reader):
        overall.add(judged.predicted.keys(), judged.gold)
        analysis.add(judged)
        relations.add_text(place, judged)
        if old:
            difference.add(place, judged, *old)
        if by:
            groups[group_of(judged.document, by)].add(judged.predicted.keys(), judged.gold)
    if not overall.gold:
        raise InputError(f"{reader.name} holds no entities, so there is nothing to score.")
    if list(groups) == [NO_GROUP]:
        raise InputError(f"No document of {reader.name} has the key {by!r}.")
    per_group = {"by": {name: groups[name].scores() for name in sorted(groups)}} if by else {}
    compared = {} if against is None else {"against": difference.report()}
    related = {"relations": relations.scores()} if relations.is_scored else {}
    if relations.is_predicted and not related:
        logger.warning(f"{reader.name} holds no relations, so the predicted ones are not scored.")
    return overall.scores() | analysis.report() | related | per_group | compared
