"""The scores of spans that a model considered, and not only of those that it chose."""

from modeling_globalpointer.answers.plan import Plan, PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor


def faint_plan(predictor: Predictor, faintest: float) -> Plan:
    """If a window has too many such spans, its faintest are left out with no warning, as no entity is lost."""
    return predictor.plan(PredictionOptions(threshold=faintest)).bare()._replace(warns=False)
