"""Export to ONNX, checked against the original on the user's own texts."""

import logging
import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.text.batches import batch_by_length
from modeling_globalpointer.text.options import SHARE, option
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.windows import WindowCutter

from ..analysis.reliability import calibration_error
from ..analysis.scores import Tally
from ..core.errors import InputError, import_extra
from ..core.model_folders import (
    CONFIG,
    GRAPH,
    MAIN,
    REQUIREMENTS,
    STANDALONE_CODE,
    WEIGHTS,
    claimed_folder,
    replacing_model,
)
from ..core.outputs import Source
from ..core.signatures import OVERWRITE, with_options
from ..fitting.calibration import NOT_CARRIED
from ..formats.options import ReadingOptions, claim_revision
from ..formats.texts import TextReader
from ..runtime.model_files import is_export, model_folder
from ..runtime.onnx.backend import load_export
from .standalone import add_standalone_code

logger = logging.getLogger(__name__)

MIN_AGREEMENT, MIN_SMALL_AGREEMENT = 0.995, 0.95
MAX_CONFIDENCE_SHIFT = 0.03
MAX_TEXTS, MAX_CALIBRATION_WINDOWS = 1000, 256
FLOAT32_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)


@with_options
def export(
    model: Source,
    data: Any,
    output: Source,
    *,
    int8: bool = option(False, "quantize the encoder"),
    trim_vocabulary: bool = option(False, "keep only the tokens of the texts' scripts, for a far smaller file"),
    min_agreement: float | None = option(
        None,
        f"fail below this F1 with the original (default: {MIN_AGREEMENT}, or {MIN_SMALL_AGREEMENT} if smaller)",
        range=SHARE,
    ),
    overwrite: bool = OVERWRITE,
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Write a folder that `predict`, `evaluate` and `load_pipeline` run on ONNX Runtime, and that also runs alone.

    Args:
        data: Texts like those to be served. The first 1,000 are predicted by both models.

    Returns:
        `agreement`, the number of `texts`, the entities found by the `original` and the `exported` model, and the
        `float32_layers` that int8 had to leave. For a calibrated model, `calibration` says whether that was `kept`.
    """
    model, reading = claim_revision(model, reading)
    if Path(output, WEIGHTS).exists():
        raise InputError(f"{output} holds a PyTorch model. Export to a folder of its own.")
    for name in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(name, "onnx")
    if min_agreement is None:
        min_agreement = MIN_SMALL_AGREEMENT if int8 or trim_vocabulary else MIN_AGREEMENT

    writes = (REQUIREMENTS, MAIN, STANDALONE_CODE)
    with claimed_folder(Path(output), overwrite, [data], writes=writes), replacing_model(Path(output)) as draft:
        original, reader = _load_original(model), TextReader(data, reading)
        stream = original.predictor.pairs(reader)
        texts = list(islice(stream, MAX_TEXTS))
        expected = list(original.predictor.answers(texts))
        if not any(answer.spans for answer in expected):
            raise InputError(f"{model} finds no entity in {reader.name}, so an export cannot be checked on it.")
        tokenizer = _write_tokenizer(original, chain(texts, stream) if trim_vocabulary else None, draft)
        original.model.config.to_json_file(draft / CONFIG)
        add_standalone_code(draft)
        # Scales are chosen on every other text. With the rest, the agreement shows how they hold on new ones.
        for float_layers in _write_graphs(original.model, tokenizer, texts[::2], draft / GRAPH, int8):
            found = list(load_export(draft).answers(texts))
            report: dict[str, Any] = _compare(expected, found) | {"float32_layers": float_layers}
            if report["agreement"] >= min_agreement:
                if original.model.config.calibration:
                    report["calibration"] = _settle_calibration(original.model.config, expected, found, draft)
                return report
            if int8:
                logger.info(f"Agreement is {report['agreement']:.2%} with {float_layers} linear layers in float32.")
        raise InputError(
            f"The export agrees with the original at {report['agreement']:.2%}, below the floor of "
            f"{min_agreement:.2%}: it finds {report['exported']:,} entities for {report['original']:,}. "
            "Nothing was written. To accept that, lower --min-agreement."
        )


def _load_original(model: Source) -> Any:
    from ..runtime.pipelines import load_pipeline

    if is_export(folder := model_folder(model)):
        raise InputError(f"{model} is an export already. Give the model that it was made from.")
    original = load_pipeline(folder, device="cpu", precision="fp32")
    if original.model.config.memory_layers:
        raise InputError(f"{model} has memory layers, and an ONNX export cannot carry memory from window to window.")
    return original


def _write_tokenizer(original: Any, trim_to: Iterable[Pair] | None, folder: Path) -> Any:
    from .trimming import trim_vocabulary

    original.tokenizer.save_pretrained(folder)
    tokenizer = original.tokenizer.backend_tokenizer
    if trim_to is not None:
        tokenizer = trim_vocabulary(
            original.model, tokenizer, (part for pair in trim_to for part in (pair.text, pair.context) if part)
        )
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return tokenizer


def _write_graphs(model: Any, tokenizer: Any, texts: list[Pair], path: Path, int8: bool) -> Iterator[int | None]:
    """Write ever more exact graphs, the quickest first. After each, yield how many layers int8 left in float32."""
    from .onnx_graph import fused_graph, write_graph
    from .quantizing import Quantizer

    if not int8:
        write_graph(model, path)
        yield None
        return
    windows = WindowCutter(tokenizer, model.config).cut(texts)
    rows = np.flatnonzero(np.arange(len(windows)) - windows.text.searchsorted(windows.text) < 4)  # Each text's first.
    rows = rows[:: len(rows) // MAX_CALIBRATION_WINDOWS + 1]
    batches = [windows.batch(rows[batch]) for batch in batch_by_length(windows.lengths[rows], 64, 1024)]
    quantizer = Quantizer(fused_graph(model), batches[::-1])  # The last also ranks the layers, so it should be full.
    for count in sorted({math.ceil(share * len(quantizer.layers)) for share in FLOAT32_SHARES}):
        path.write_bytes(quantizer.quantized(quantizer.layers[:count]).SerializeToString())
        yield count


def _settle_calibration(config: Any, expected: list[Any], found: list[Any], folder: Path) -> dict[str, Any]:
    """The export keeps it only if its confidences are true, where the original's stand for the true rates."""
    exported, original = ([answer.confidence for answer in answers] for answers in (found, expected))
    shift = calibration_error(list(zip(exported, original, strict=True))) or 0
    if shift > MAX_CONFIDENCE_SHIFT:
        config.calibration = None
        config.to_json_file(folder / CONFIG)
        logger.warning(f"The export shifts the texts' confidence by {shift:.3f}. {NOT_CARRIED}")
    return {"shift": shift, "kept": shift <= MAX_CONFIDENCE_SHIFT}


def _compare(expected: list[Answer], found: list[Answer]) -> dict[str, Any]:
    """Relations count towards the agreement as entities do."""
    entities, both = Tally(), Tally()
    for pair in zip(found, expected, strict=True):
        entities.add(*(list(answer.spans) for answer in pair))
        both.add(*([*answer.spans, *(answer.relations or ())] for answer in pair))
    scores = entities.scores()
    return {
        "agreement": both.scores()["f1"],
        "texts": len(found),
        "original": scores["gold"],
        "exported": scores["predicted"],
    }
