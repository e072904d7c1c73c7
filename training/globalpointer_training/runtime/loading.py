"""From whatever a user calls a model to a `Predictor`. Only a PyTorch model imports torch."""

import copy
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import MARKET
from modeling_globalpointer.text.settings import Settings

from ..core.errors import InputError, import_extra
from .model_files import is_export, model_folder
from .onnx.backend import load_export
from .options import RunOptions
from .quantities import type_and_base

logger = logging.getLogger(__name__)

Model = Any  # A folder, a name on the Hub, a pipeline or a `Predictor`.


def load_predictor(model: Model, options: RunOptions | None = None) -> Predictor:
    """The options that concern prediction become the predictor's defaults."""
    options = options or RunOptions()
    if not isinstance(model, str | os.PathLike):
        if options.device or options.precision != "auto":
            raise InputError("A pipeline keeps its device and precision. Give those to load_pipeline.")
        predictor = copy.copy(model if isinstance(model, Predictor) else _predictor_of(model))
    elif is_export(folder := model_folder(model)):
        predictor = load_export(folder)
    else:
        from .pipelines import open_pipeline

        return open_pipeline(folder, options).predictor
    given = options.of_engine()
    if isinstance(options.threshold, Mapping) and (earlier := predictor.defaults.threshold) is not None:
        # A dict changes only the types that it names.
        earlier = earlier if isinstance(earlier, Mapping) else predictor.settings.thresholds(earlier)
        given["threshold"] = {**earlier, **options.threshold}
    predictor.defaults = replace(predictor.defaults, **given)
    return configured(predictor, options)


def configured(predictor: Predictor, options: RunOptions) -> Predictor:
    """With the options that are not the engine's own. Wrong ones fail here, and not at the first text."""
    if options.context and predictor.context_key is None:
        raise InputError("--context applies only to a model that was trained with one.")
    predictor.context_key = options.context or predictor.context_key
    predictor.market_key = options.market or predictor.market_key
    if options.rules is not None:
        use_rules(predictor, options.rules)
    if options.quantities:
        _use_quantities(predictor, options.quantities, options.locale)
    elif options.locale:
        raise InputError("--locale applies only with --quantities.")
    predictor.plan()
    if predictor.settings.calibration and not is_as_tuned(predictor, options):
        logger.warning("The calibration is for the model's own threshold and overlap, and may not hold for these.")
    return predictor


def is_as_tuned(predictor: Predictor, options: RunOptions, shape: str = "entities") -> bool:
    """Whether it selects entities as it did when its calibration was fitted."""
    calibration, defaults = predictor.settings.calibration, predictor.defaults
    is_changed = options.threshold is not None or defaults.threshold is not None
    return bool(calibration) and not is_changed and predictor.plan(shape=shape).overlap == calibration["overlap"]


def use_rules(predictor: Predictor, source: Any) -> None:
    """If they cannot be read, the predictor stays as it was."""
    from .rules.rule_book import RuleBook

    predictor.rules = rules = RuleBook(source, predictor.settings)
    if rules.has_markets:
        predictor.market_key = predictor.market_key or MARKET


def _use_quantities(predictor: Predictor, types: Iterable[str], locale: str | None) -> None:
    bases = dict(map(type_and_base, [types] if isinstance(types, str) else types))
    wanted = {label: bases[label] for label in predictor.settings.known_types(bases)}
    for module in ("babel", "pint"):
        import_extra(module, "quantities")
    from .quantities.reading import Quantities

    predictor.quantities = Quantities(wanted, locale)
    if not locale:
        predictor.market_key = predictor.market_key or MARKET


def _predictor_of(pipeline: Any) -> Predictor:
    """A pipeline that came with a checkpoint has that checkpoint's classes, which may be older."""
    if isinstance(getattr(pipeline, "predictor", None), Predictor):
        return pipeline.predictor
    if not hasattr(pipeline, "options"):
        raise InputError("This pipeline's options cannot be read. Give its model's folder, or use load_pipeline.")
    from modeling_globalpointer.torch_backend import TorchBackend

    defaults = {name: getattr(pipeline.options, name, None) for name in PredictionOptions.declared()}
    settings = Settings.from_saved(pipeline.model.config.to_dict())
    return Predictor(TorchBackend(pipeline.model), pipeline.tokenizer, settings, PredictionOptions.parse(defaults))
