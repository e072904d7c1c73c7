"""A model's scores on annotated documents."""

import logging
from collections import defaultdict
from typing import Any

from ..analysis.difference import Difference
from ..analysis.error_analysis import ErrorAnalysis
from ..analysis.groups import NO_GROUP, group_of
from ..analysis.relation_scores import RelationTally
from ..analysis.scores import Tally
from ..core.errors import InputError
from ..formats.documents import DocumentReader
from .comparison import compare_all, load_guessers
from .loading import Model
from .options import EvaluateOptions

logger = logging.getLogger(__name__)


def evaluate(model: Model, data: Any, **keywords: Any) -> dict[str, Any]:
    """Exact-match `precision`, `recall` and `f1` from 0 to 1, with `per_type`. The manual lists the other keys.

    Args:
        model: A model's or an export's folder or name, a pipeline, or a file of any system's predictions.
        data: Any source that `read_documents` takes. The default split is "test".
    """
    options = EvaluateOptions.parse(keywords)
    guessers, reader = load_guessers([model, options.against], options), DocumentReader(data, options, ("test",))
    overall, analysis, difference = Tally(), ErrorAnalysis(), Difference()
    relations = RelationTally()
    groups: dict[str, Tally] = defaultdict(Tally)
    for place, (judged, *old) in compare_all(guessers, reader):
        overall.add(judged.predicted.keys(), judged.gold)
        analysis.add(judged)
        relations.add_text(place, judged)
        if old:
            difference.add(place, judged, *old)
        if options.by:
            groups[group_of(judged.document, options.by)].add(judged.predicted.keys(), judged.gold)
    if not overall.gold:
        raise InputError(f"{reader.name} holds no entities, so there is nothing to score.")
    if list(groups) == [NO_GROUP]:
        raise InputError(f"No document of {reader.name} has the key {options.by!r}.")
    per_group = {"by": {name: groups[name].scores() for name in sorted(groups)}} if options.by else {}
    against = {} if options.against is None else {"against": difference.report()}
    related = {"relations": relations.scores()} if relations.is_scored else {}
    if relations.is_predicted and not related:
        logger.warning(f"{reader.name} holds no relations, so the predicted ones are not scored.")
    return overall.scores() | analysis.report() | related | per_group | against
