"""From whatever a user calls a model to a `Predictor`. Only a PyTorch model imports torch."""

import copy
import os
from dataclasses import replace
from typing import Any

from modeling_globalpointer.predictor import PredictionOptions, Predictor
from modeling_globalpointer.settings import Settings

from ..core.errors import InputError
from ..core.hub_names import claim_revision
from .model_files import is_export, model_folder
from .onnx_backend import load_export
from .options import RunOptions

Model = Any  # A folder, a name on the Hub, a pipeline or a `Predictor`.


def load_predictor(model: Model, options: Any = None) -> Predictor:
    """`options` are any command's. Those that concern prediction become the predictor's defaults."""
    options = options or RunOptions()
    run = RunOptions.parse(options.given(RunOptions))
    if not isinstance(model, str | os.PathLike):
        if run.device or run.precision != "auto":
            raise InputError("A pipeline keeps its device and precision. Give those to load_pipeline.")
        predictor = copy.copy(model if isinstance(model, Predictor) else _predictor_of(model))
    elif is_export(folder := model_folder(claim_revision(model, options))):
        predictor = load_export(folder)
    else:
        from .pipelines import open_pipeline

        return open_pipeline(folder, run).predictor
    run.set_context(predictor)
    given = run.given(PredictionOptions)
    if "threshold" in given:
        given["threshold"] = predictor.plan(replace(run, types=predictor.settings.labels)).thresholds
    predictor.defaults = replace(predictor.defaults, **given)
    predictor.plan()
    return predictor


def _predictor_of(pipeline: Any) -> Predictor:
    """A pipeline that came with a checkpoint has that checkpoint's classes, which may be older."""
    if isinstance(getattr(pipeline, "predictor", None), Predictor):
        return pipeline.predictor
    from modeling_globalpointer.torch_backend import TorchBackend

    own = vars(pipeline.options) if hasattr(pipeline, "options") else vars(pipeline)["_forward_params"]
    defaults = PredictionOptions.parse({name: own.get(name) for name in PredictionOptions.declared()})
    settings = Settings.from_saved(pipeline.model.config.to_dict())
    return Predictor(TorchBackend(pipeline.model), pipeline.tokenizer, settings, defaults)
