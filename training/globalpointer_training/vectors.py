"""An encoder's vectors for texts, tokens and found entities."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet
import torch

from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig
from modeling_globalpointer.alignment import NO_EDGE
from modeling_globalpointer.batching import batch_by_length, batch_limits, model_inputs, read_ahead
from modeling_globalpointer.document_encoder import Gold, Placement, place_entities
from modeling_globalpointer.loading import read_saved_config
from modeling_globalpointer.windows import Window, WindowCutter

from .errors import InputError
from .formats.reading import DocumentReader
from .formats.writing import open_output
from .models import Source, load_config, load_tokenizer, loading
from .onnx_model import ONNX_FILE
from .options import POOLINGS, VECTOR_UNITS
from .prediction import find_entities, load_pipeline, pick_device

Row = dict[str, Any]

_ROWS_AT_ONCE = 4096
_COLUMNS = {"document": "int64", "start": "int64", "end": "int64", "text": "string", "label": "string"}


class _Place(NamedTuple):
    """What a window belongs to."""

    document: int
    text: str
    entities: list[Placement]


def embed(
    model: Source,
    data: Any,
    *,
    per: str = "text",
    pooling: str = "mean",
    normalize: bool = False,
    device: str | None = None,
    **reading: Any,
) -> Iterator[Row]:
    """Stream rows of `document` (its number from 0), `start`, `end`, `text`, `label` and a float32 `vector`.

    Args:
        model: A bare encoder or a trained model.
        data: Any source that `predict` takes. Texts may be of any length.
        per: "text", "token", or "entity" for the mean of the tokens of each entity that the model finds.
        pooling: For texts, "mean" over all tokens, or "cls" for the first one's.
        normalize: Whether to scale each vector to length 1.
        reading: The options of `read_documents`.
    """
    for name, value, choices in (("per", per, VECTOR_UNITS), ("pooling", pooling, POOLINGS)):
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    if pooling != "mean" and per != "text":
        raise InputError(f"pooling {pooling!r} applies only to whole texts.")
    documents = DocumentReader(data, **reading, annotated=False)
    if (Path(model) / ONNX_FILE).exists():
        raise InputError(f"{model} is an export, which gives no vectors. Give the model that it was made from.")
    if per == "entity":
        pipeline = load_pipeline(model, device=device, precision="fp32")
        network, tokenizer, results = pipeline.model, pipeline.tokenizer, find_entities(pipeline, documents)
    else:
        network, tokenizer = _load(model, device)
        results = ((document, []) for document in documents)
    windows = _placed_windows(results, WindowCutter(tokenizer, network.config))
    encoded = _encode(network.backbone, windows, tokenizer.pad_token_id)
    rows = _per_text(encoded, pooling) if per == "text" else _per_span(encoded, per)
    return (row | {"vector": _unit_length(row["vector"])} for row in rows) if normalize else rows


def write_vectors(rows: Iterable[Row], output: str | os.PathLike[str]) -> None:
    """Write the rows of `embed` as Parquet, which `datasets` and pandas open."""
    schema = pyarrow.schema([*_COLUMNS.items(), ("vector", pyarrow.list_(pyarrow.float32()))])
    stream = iter(rows)
    with open_output(output) as file, pyarrow.parquet.ParquetWriter(file.buffer, schema) as writer:
        while block := list(islice(stream, _ROWS_AT_ONCE)):
            writer.write_table(pyarrow.Table.from_pylist(block, schema))


def _load(model: Source, device: str | None) -> tuple[Any, Any]:
    """A bare encoder keeps its stock tokens, and a trained model has those that it was trained on."""
    with loading(model):
        is_trained = read_saved_config(model, {}).get("model_type") == GlobalPointerConfig.model_type
        settings = {} if is_trained else {"split_tokens": False}
        tokenizer = load_tokenizer(model, load_config(model, **settings))
        return AutoModelForGlobalPointerNER.from_pretrained(model, **settings).to(pick_device(device)), tokenizer


def _placed_windows(results: Iterable[tuple[Any, Any]], cutter: WindowCutter) -> Iterator[tuple[_Place, Window]]:
    for number, (document, found) in enumerate(results):
        entities = [Gold(entity["start"], entity["end"], entity["label"]) for entity in found]
        for window, placements in place_entities(cutter(document["text"]), entities, None):
            yield _Place(number, document["text"], placements), window


Encoded = Iterator[tuple[_Place, Window, np.ndarray]]


def _encode(encoder: Any, windows: Iterable[tuple[_Place, Window]], pad_token_id: int | None) -> Encoded:
    limits = batch_limits(encoder.device, None, None)
    for buffer in read_ahead(windows, *limits):
        states: dict[int, np.ndarray] = {}
        for batch in batch_by_length([len(window.input_ids) for _, window in buffer], *limits):
            inputs = model_inputs([buffer[index][1] for index in batch], pad_token_id)
            with torch.inference_mode():
                output = encoder(**{name: inputs[name].to(encoder.device) for name in ("input_ids", "attention_mask")})
            states.update(zip(batch, output.last_hidden_state.cpu().numpy(), strict=True))
        yield from ((place, window, states.pop(index)) for index, (place, window) in enumerate(buffer))


def _per_text(encoded: Encoded, pooling: str) -> Iterator[Row]:
    """Each token counts once, in the window that owns it. So does that window's first vector, for "cls"."""
    for _, windows in groupby(encoded, lambda item: item[0].document):
        total, count = np.float64(0), 0
        for place, window, states in windows:  # noqa: B007
            owned = states[window.owned_tokens]
            total, count = total + (owned.sum(0) if pooling == "mean" else len(owned) * states[0]), count + len(owned)
        yield _row(place, 0, len(place.text), None, total / count)


def _per_span(encoded: Encoded, per: str) -> Iterator[Row]:
    for place, window, states in encoded:
        for (start, end, label), tokens, _ in place.entities if per == "entity" else _tokens(window):
            assert tokens, "The same windows found this span."
            yield _row(place, start, end, label or None, states[tokens[0] : tokens[1] + 1].mean(0))


def _tokens(window: Window) -> Iterator[Placement]:
    """Tokens that share a character, such as the bytes of an emoji, count as one."""
    for first, start in enumerate(window.starts):
        if start != NO_EDGE:
            last = next((index for index in range(first, len(window.ends)) if window.ends[index] != NO_EDGE), None)
            end = window.owned_until if last is None else window.ends[last]  # A window may end within a character.
            yield Placement(Gold(start, end, ""), (first, first if last is None else last))


def _row(place: _Place, start: int, end: int, label: str | None, vector: Any) -> Row:
    values = place.document, start, end, place.text[start:end], label
    return dict(zip(_COLUMNS, values, strict=True)) | {"vector": vector.astype(np.float32)}


def _unit_length(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)
