"""Transformers pipelines for models and for exports."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from modeling_globalpointer import GlobalPointerPipeline
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.pipeline import WordOptions
from modeling_globalpointer.torch_backend import TorchBackend

from ..core.hub_names import at_revision
from ..core.outputs import Source
from ..core.signatures import REVISION, with_options
from .carried import with_carried
from .configuring import configured
from .devices import pick_device, torch_backend
from .model_files import is_export, model_folder
from .onnx.backend import load_export
from .options import RunOptions
from .pretrained import STOCK_TOKENS, load_config, load_model, load_tokenizer


@with_options
def load_pipeline(model: Source, *, revision: str | None = REVISION, run: RunOptions) -> GlobalPointerPipeline:
    """A pipeline for a finished model or an export. It runs this package's code, never the folder's."""
    return open_pipeline(model_folder(at_revision(model, revision)), run)


def open_pipeline(folder: Path, options: RunOptions) -> GlobalPointerPipeline:
    options = with_carried(folder, options)
    defaults = options.of_engine()
    config = load_config(folder, **{name: defaults.pop(name) for name in ("threshold", "overlap") if name in defaults})
    tokenizer = load_tokenizer(folder, config)
    if is_export(folder):
        pipeline = _ExportPipeline(load_export(folder, config), tokenizer, defaults)
    else:
        # Once there is a process group, the pipeline takes the model's device and ignores its own argument.
        network = load_model(folder, config=config).to(device := pick_device(options.device))
        pipeline = GlobalPointerPipeline(network, tokenizer, device=device, **defaults)
        pipeline.predictor = replace(pipeline.predictor, backend=torch_backend(network, options.precision))
    pipeline.predictor = configured(pipeline.predictor, options)
    return pipeline


def load_bare_encoder(source: Source, device: str | None, context: str | None = None) -> Predictor:
    """For vectors alone. It keeps the stock tokens, and as many of them in a window as it can."""
    length = load_config(source).widest_default_window
    settings = STOCK_TOKENS | {"window_length": length, "context": context, "context_length": length // 2}
    network = load_model(source, **settings).to(pick_device(device))
    return Predictor(TorchBackend(network), load_tokenizer(source, network.config), network.config)


class _ExportPipeline(GlobalPointerPipeline):
    """The base class would look for PyTorch weights. Its `model` is the backend, which has the `config`."""

    def __init__(self, predictor: Predictor, tokenizer: Any, defaults: dict[str, Any]) -> None:
        self.options, self.model, self.tokenizer = WordOptions.parse(defaults), predictor.backend, tokenizer
        self.predictor = replace(predictor, defaults=self.options)
        self.task, self.device = "", torch.device("cpu")

    def __repr__(self) -> str:
        return "GlobalPointerPipeline: an export"
