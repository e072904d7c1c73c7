"""From documents to documents with predicted entities."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object

from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig, GlobalPointerPipeline
from modeling_globalpointer.configuration import Threshold
from modeling_globalpointer.loading import read_saved_config

from .errors import InputError
from .formats.reading import Document, DocumentReader
from .models import Source, load_config, load_tokenizer, loading
from .onnx_model import ONNX_FILE, OnnxModel
from .precision import HALF_DTYPES, pick_precision
from .processes import processes, refuse_shared_stdin
from .spool import blocks

Model = Source | GlobalPointerPipeline
Entities = list[dict[str, Any]]


def load_pipeline(
    model: Source,
    *,
    device: str | None = None,
    precision: str = "auto",
    threshold: Threshold | None = None,
    overlap: str | None = None,
    types: Iterable[str] | None = None,
    batch_size: int | None = None,
    max_batch_tokens: int | None = None,
) -> GlobalPointerPipeline:
    """A pipeline for a finished model or an exported folder. It runs this package's code, never the checkpoint's.

    Args:
        device: By default this process's accelerator, or else the CPU. Exported models run on the CPU.
        precision: "fp32", "bf16", "fp16", or "auto" for half precision where the device has it natively.
    """
    settings = {name: value for name, value in (("threshold", threshold), ("overlap", overlap)) if value is not None}
    with loading(model):
        if read_saved_config(model, {}).get("model_type") != GlobalPointerConfig.model_type:
            raise InputError(f"{model} is not a GlobalPointer model. To make one from it, run `globalpointer train`.")
        config = load_config(model, **settings)
        tokenizer = load_tokenizer(model, config)
        if (Path(model) / ONNX_FILE).exists():
            network, place = OnnxModel(config, Path(model) / ONNX_FILE), torch.device("cpu")
        else:
            network, place = AutoModelForGlobalPointerNER.from_pretrained(model, config=config), pick_device(device)
            if dtype := HALF_DTYPES.get(pick_precision(precision, place)):
                network.backbone.forward = torch.autocast(place.type, dtype)(network.backbone.forward)
    options = {"types": types, "batch_size": batch_size, "max_batch_tokens": max_batch_tokens}
    pipeline = GlobalPointerPipeline(network, tokenizer, device=place, **options)
    try:
        pipeline([])
    except ValueError as error:
        raise InputError(str(error)) from None
    return pipeline


def pick_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or processes().device).device
    except (AssertionError, RuntimeError) as error:  # torch asserts that it was built for a device.
        raise InputError(f"Cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


def as_pipeline(model: Model) -> GlobalPointerPipeline:
    return load_pipeline(model) if isinstance(model, str | os.PathLike) else model


def predict(model: Model, data: Any, *, shape: str = "entities", **reading: Any) -> Iterator[Document]:
    """Stream the documents of `data` in order, each with the model's entities in place of its own.

    Under `accelerate launch` the processes share the work, and each gets every document.

    Args:
        model: A model's folder or name, or a pipeline from `load_pipeline`.
        data: Any source that `read_documents` takes, a file of one text a line, or an iterable of texts.
        shape: "segments" or "tree" adds a key of that name, with the same entities in that shape.
        reading: The options of `read_documents`.
    """
    refuse_shared_stdin(data)
    reader = DocumentReader(data, **reading, default_splits=("test",), annotated=False)
    results = find_entities(as_pipeline(model), reader, shape=shape)
    if shape == "entities":
        return (document | {"entities": found} for document, found in results)
    return (document | {"entities": list(_flatten(found)), shape: found} for document, found in results)


def find_entities(
    pipeline: GlobalPointerPipeline, documents: Iterable[Document], **options: Any
) -> Iterator[tuple[Document, Entities]]:
    state, with_text = processes(), options.get("shape", "entities") != "entities"
    count = state.num_processes
    for block in blocks(documents, scale=count):
        found = pipeline([document["text"] for document in block[state.process_index :: count]], **options)
        shares = gather_object([found])
        for index, document in enumerate(block):
            yield document, [_renamed(entity, with_text) for entity in shares[index % count][index // count]]


def _renamed(found: dict[str, Any], with_text: bool) -> dict[str, Any]:
    """From the stock pipeline's keys to a document's."""
    entity = {"start": found["start"], "end": found["end"], "label": found["entity_group"], "score": found["score"]}
    if with_text:
        entity["text"] = found["word"]
    if "children" in found:
        entity["children"] = [_renamed(child, with_text) for child in found["children"]]
    return entity


def _flatten(nodes: Entities) -> Iterator[dict[str, Any]]:
    for node in nodes:
        if node["label"] is not None:
            yield {key: node[key] for key in ("start", "end", "label", "score")}
        yield from _flatten(node.get("children", []))
