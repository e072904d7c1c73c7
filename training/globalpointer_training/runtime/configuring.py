"""A `Predictor` under a command's options, with the steps that need other libraries than a checkpoint may ask for."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import MARKET

from ..core.errors import InputError, import_extra
from .options import NEEDED_BY, STEPS, RunOptions
from .quantities import type_and_base

logger = logging.getLogger(__name__)


def configured(predictor: Predictor, options: RunOptions) -> Predictor:
    """The options become its defaults. Wrong ones fail here, and not at the first text."""
    if options.context and predictor.context_key is None:
        raise InputError("--context applies only to a model that was trained with one.")
    off: dict[str, Any] = dict.fromkeys(options.turned_off().intersection(STEPS))
    options = options.in_force()
    for name, step in NEEDED_BY.items():
        if getattr(options, name) is not None and getattr(options, step) is None:
            raise InputError(f"--{name.replace('_', '-')} applies only with --{step}.")
    given = options.of_engine()
    if isinstance(options.threshold, Mapping) and (earlier := predictor.defaults.threshold) is not None:
        # A dict changes only the types that it names.
        earlier = earlier if isinstance(earlier, Mapping) else predictor.settings.thresholds(earlier)
        given["threshold"] = {**earlier, **options.threshold}
    predictor = replace(
        predictor,
        defaults=replace(predictor.defaults, **given),
        context_key=options.context or predictor.context_key,
        market_key=options.market or predictor.market_key,
        **off,
    )
    if options.rules is not None:
        predictor = with_rules(predictor, options.rules)
    if options.quantities:
        predictor = _with_quantities(predictor, options.quantities, options.locale)
    if options.terms is not None:
        from .rules.catalogue import Catalogue

        least = 1 if options.min_similarity is None else options.min_similarity
        predictor = replace(predictor, terms=Catalogue(options.terms, least, predictor.types))
    predictor.plan()
    if predictor.settings.calibration and not is_as_tuned(predictor):
        logger.warning("The calibration is for the model's own threshold and overlap, and may not hold for these.")
    return predictor


def is_as_tuned(predictor: Predictor, shape: str = "entities") -> bool:
    """Whether it selects entities as it did when its calibration was fitted."""
    calibration, is_changed = predictor.settings.calibration, predictor.defaults.threshold is not None
    return bool(calibration) and not is_changed and predictor.plan(shape=shape).overlap == calibration["overlap"]


def with_rules(predictor: Predictor, source: Any) -> Predictor:
    from .rules.rule_book import RuleBook

    rules = RuleBook(source, predictor.settings, predictor.market_key)
    return replace(predictor, rules=rules, market_key=predictor.market_key or (MARKET if rules.markets else None))


def _with_quantities(predictor: Predictor, types: Iterable[str], locale: str | None) -> Predictor:
    bases = dict(map(type_and_base, [types] if isinstance(types, str) else types))
    wanted = {label: bases[label] for label in predictor.settings.known_types(bases, predictor.added_types)}
    for module in ("babel", "pint"):
        import_extra(module, "quantities")
    from .quantities.reading import Quantities

    market_key = predictor.market_key or (None if locale else MARKET)
    return replace(predictor, quantities=Quantities(wanted, locale), market_key=market_key)
