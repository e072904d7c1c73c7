"""A model's scores on annotated documents."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.pairs import MARKET, Pair

from ..analysis.difference import Difference
from ..analysis.error_analysis import ErrorAnalysis
from ..analysis.gate import Gate, compare_corrections
from ..analysis.reliability import Reliability
from ..analysis.scores import NO_GROUP, RelationTally, Tally, group_of
from ..core.document import MarketNames
from ..core.errors import InputError
from ..core.kept_labels import CORRECTIONS, kept_files
from ..core.signatures import with_options
from ..formats.documents import DocumentReader
from ..formats.options import AS_WRITTEN, ReadingOptions
from .comparison import Guesser, Placed, compare_all, keys_of, load_guessers, market_key_of, side_by_side
from .loading import Model
from .model_files import original_of
from .options import AGAINST, RunOptions
from .rules.effects import rule_effects

logger = logging.getLogger(__name__)


@with_options
def evaluate(
    model: Model,
    data: Any,
    *,
    against: Model | None = AGAINST,
    fail_if_worse: bool = option(
        False, "exit with 1 if, against OLD, it is worse overall, in a market or a type, or lost corrections"
    ),
    by: str | None = option(None, "also score each value of this key, such as market or meta.language", metavar="KEY"),
    run: RunOptions,
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Exact-match `precision`, `recall` and `f1` from 0 to 1, with `per_type`. The manual lists the other keys.

    Args:
        model: A model's or an export's folder or name, a model in memory, a pipeline, or a file of any predictions.
        data: Any source that `read_documents` takes. The default split is "test".
    """
    if fail_if_worse and against is None:
        raise InputError("--fail-if-worse needs an older model to compare with. Give it with --against.")
    guessers, reading = load_guessers([model, against], run, reading)
    reader = DocumentReader(data, reading, ("test",), not_types=keys_of(guessers, run), keeps_words=True)
    overall, analysis, difference = Tally(), ErrorAnalysis(), Difference()
    relations, reliability = RelationTally(), Reliability()
    market_key = market_key_of(guessers, run)
    known = [name for each in guessers if isinstance(each, Predictor) for name in each.settings.markets or ()]
    gate, market_of = Gate(market_key or by or MARKET, known), MarketNames(market_key, known)
    groups: dict[str, Tally] = defaultdict(Tally)
    markets: dict[str, Tally] = defaultdict(Tally)
    effects = rule_effects(guessers[0])
    for place, (judged, *old) in compare_all([*guessers, effects.unruled] if effects else guessers, reader):
        if effects:
            effects.add(judged, old.pop())
        overall.add(judged.predicted.keys(), judged.gold)
        analysis.add(judged)
        reliability.add(judged)
        relations.add_text(place, judged)
        if old:
            difference.add(place, judged, *old)
            gate.add(judged, old[0], place)
        if market_key:
            markets[market_of(judged.document) or NO_GROUP].add(judged.predicted.keys(), judged.gold)
        if by:
            groups[group_of(judged.document, by)].add(judged.predicted.keys(), judged.gold)
    if not overall.gold:
        raise InputError(f"{reader.name} holds no entities, so there is nothing to score.")
    if list(groups) == [NO_GROUP]:
        raise InputError(f"No document of {reader.name} has the key {by!r}.")
    if run.market and list(markets) == [NO_GROUP]:
        raise InputError(f"No document of {reader.name} has a market under the key {run.market!r}.")
    per_group = {
        key: {name: tallies[name].scores() for name in sorted(tallies)}
        for key, tallies in (("by", groups), ("markets", markets))
        if tallies.keys() - {NO_GROUP}
    }
    compared: dict[str, Any] = {} if against is None else {"against": difference.report() | gate.report()}
    if against is not None and (corrections := _corrections([model, against], guessers, fail_if_worse)):
        compared["against"]["corrections"] = corrections
        compared["against"]["worse"] += ["the earlier corrections"] * corrections["is_worse"]
    if fail_if_worse:
        compared["failed"] = bool(compared["against"]["worse"])
    ruled = {"rules": effects.report()} if effects else {}
    related = {"relations": relations.scores()} if relations.is_scored else {}
    if relations.is_predicted and not related:
        logger.warning(f"{reader.name} holds no relations, so the predicted ones are not scored.")
    return overall.scores() | analysis.report() | reliability.report() | related | per_group | ruled | compared


def _corrections(models: Sequence[Model], guessers: Sequence[Guesser], is_gate: bool) -> dict[str, Any] | None:
    """How the new and the old model do on those kept beside either. The new one's labels of a text win."""
    # Kept labels have the models' own keys, whatever the data's are.
    predictors = [replace(each, context_key=None, market_key=None) for each in guessers if isinstance(each, Predictor)]
    if len(predictors) < len(models):
        return None
    folders = {original_of(model): model for model in models if isinstance(model, str | os.PathLike)}
    for folder, model in folders.items():
        if is_gate and folder != model and not os.path.isdir(folder):
            logger.warning(f"{model} was made from {folder}, which is not there. Its corrections are not tested.")
    texts: dict[Pair, list[Placed]] = {}
    for file in (file for folder in folders for file in kept_files(folder) if file.name == CORRECTIONS):
        own = defaultdict(list)
        for place, document in DocumentReader(file, AS_WRITTEN).with_places():
            own[predictors[0].pair(document)].append((place, document))
        texts = own | texts
    if not texts:
        if is_gate:
            logger.info("No corrections are kept beside either model, so none are tested.")
        return None
    documents = [placed for own in texts.values() for placed in own]
    return compare_corrections(side_by_side(predictors, documents, "the kept corrections"))
