"""From whatever a user calls a model to a `Predictor`. Only a PyTorch model imports torch."""

import os
from typing import Any

from modeling_globalpointer.answers.plan import PredictionOptions
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.settings import Settings

from ..core.errors import InputError
from .carried import with_carried
from .configuring import configured
from .model_files import is_export, is_tagger, model_folder
from .onnx.backend import load_export
from .options import RunOptions

Model = Any  # A folder, a name on the Hub, a PyTorch model, a pipeline or a `Predictor`.


def load_predictor(model: Model, options: RunOptions | None = None, tokenizer: Any = None) -> Predictor:
    """The options that concern prediction become the predictor's defaults. `tokenizer` is that of a PyTorch model."""
    options = options or RunOptions()
    if not isinstance(model, str | os.PathLike):
        if options.device or options.precision != "auto":
            raise InputError("A model in memory keeps its device and precision. Give those to load_pipeline.")
        if hasattr(model, "config"):
            from .pretrained import predictor_in_memory

            return configured(predictor_in_memory(model, tokenizer), options)
        return configured(model if isinstance(model, Predictor) else _predictor_of(model), options)
    if is_tagger(model):
        from .taggers import load_tagger

        return configured(load_tagger(model, options.device), options)
    if is_export(folder := model_folder(model)):
        return configured(load_export(folder), with_carried(folder, options))
    from .pipelines import open_pipeline

    return open_pipeline(folder, options).predictor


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
