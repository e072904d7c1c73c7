"""Export to ONNX, checked against the original on the user's own texts."""

import os
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

from modeling_globalpointer import GlobalPointerPipeline

from .errors import InputError, import_extra
from .formats.reading import DocumentReader
from .metrics import Span, Tally
from .models import Source
from .onnx_graph import write_graph
from .onnx_model import ONNX_FILE, OnnxModel
from .options import MIN_AGREEMENT
from .prediction import load_pipeline
from .resuming import refuse_to_replace

MAX_TEXTS = 1000


def export(
    model: Source,
    data: Any,
    output: str | os.PathLike[str],
    *,
    int8: bool = False,
    min_agreement: float | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Write a folder that `predict`, `evaluate` and `load_pipeline` run on ONNX Runtime.

    Args:
        data: Texts like those to be served. The first 1,000 are predicted by both models.
        int8: Whether to quantize the encoder's weights.
        min_agreement: The F1 between the two models' entities below which nothing is written.
        reading: The options of `read_documents`.

    Returns:
        `agreement`, the number of `texts`, and the entities found by the `original` and the `exported` model.
    """
    folder = Path(output)
    if (folder / "model.safetensors").exists():
        raise InputError(f"{folder} holds a PyTorch model. Export to a folder of its own.")
    if not overwrite:
        refuse_to_replace(folder)
    for name in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(name, "onnx")
    reader = DocumentReader(data, **reading, annotated=False)
    texts = [document["text"] for document in islice(reader, MAX_TEXTS)]
    original = load_pipeline(model, device="cpu", precision="fp32")
    if isinstance(original.model, OnnxModel):
        raise InputError(f"{model} is an export already. Give the model that it was made from.")
    if original.model.config.memory_layers:
        raise InputError(f"{model} has memory layers, and an ONNX export cannot carry memory from window to window.")
    expected = _spans(original, texts)
    if not any(expected):
        raise InputError(f"{model} finds no entity in {reader.name}, so an export cannot be checked on it.")

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as name:
        draft = Path(name)
        write_graph(original.model, draft / ONNX_FILE, int8)
        original.model.config.save_pretrained(draft)
        original.tokenizer.save_pretrained(draft)
        report = _compare(expected, _spans(load_pipeline(draft), texts))
        floor = MIN_AGREEMENT["int8" if int8 else "float32"] if min_agreement is None else min_agreement
        if report["agreement"] < floor:
            raise InputError(
                f"The export agrees with the original at {report['agreement']:.2%}, below the floor of {floor:.2%}: "
                f"it finds {report['exported']:,} entities for {report['original']:,}. Nothing was written. "
                f"{'Export without --int8, or lower' if int8 else 'To accept that, lower'} --min-agreement."
            )
        folder.mkdir(exist_ok=True)
        for file in draft.iterdir():
            file.replace(folder / file.name)
    return report


def _spans(pipeline: GlobalPointerPipeline, texts: list[str]) -> list[list[Span]]:
    return [[(entity["start"], entity["end"], entity["entity_group"]) for entity in row] for row in pipeline(texts)]


def _compare(expected: list[list[Span]], found: list[list[Span]]) -> dict[str, Any]:
    tally = Tally()
    for pair in zip(found, expected, strict=True):
        tally.add(*pair)
    scores = tally.scores()
    return {"agreement": scores["f1"], "texts": len(found), "original": scores["gold"], "exported": scores["predicted"]}
