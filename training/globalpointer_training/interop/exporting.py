"""Export to ONNX, checked against the original on the user's own texts."""

import logging
import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from modeling_globalpointer.batching import batch_by_length, batch_of
from modeling_globalpointer.pairs import Pair
from modeling_globalpointer.predictor import Predictor
from modeling_globalpointer.relations import Related
from modeling_globalpointer.spans import Scored
from modeling_globalpointer.windows import WindowCutter

from ..analysis.scores import Tally
from ..core.errors import InputError, import_extra
from ..core.hub_names import claim_revision
from ..core.model_folders import GRAPH, WEIGHTS, check_output_folder, replacing_model
from ..core.outputs import Source
from ..formats.texts import TextReader
from ..runtime.model_files import is_export, model_folder
from ..runtime.onnx_backend import load_export
from ..runtime.pipelines import load_pipeline
from .options import MIN_AGREEMENT, ExportOptions
from .standalone import add_standalone_code
from .trimming import trim_vocabulary

logger = logging.getLogger(__name__)

MAX_TEXTS, MAX_CALIBRATION_WINDOWS = 1000, 256
FLOAT32_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)


def export(model: Source, data: Any, output: Source, **keywords: Any) -> dict[str, Any]:
    """Write a folder that `predict`, `evaluate` and `load_pipeline` run on ONNX Runtime, and that also runs alone.

    Args:
        data: Texts like those to be served. The first 1,000 are predicted by both models.

    Returns:
        `agreement`, the number of `texts`, the entities found by the `original` and the `exported` model, and the
        `float32_layers` that int8 had to leave.
    """
    options, folder = ExportOptions.parse(keywords), Path(output)
    if (folder / WEIGHTS).exists():
        raise InputError(f"{folder} holds a PyTorch model. Export to a folder of its own.")
    check_output_folder(folder, options.overwrite, data)
    for name in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(name, "onnx")
    source = model_folder(claim_revision(model, options))
    reader = TextReader(data, options)
    stream = iter(reader)
    documents = list(islice(stream, MAX_TEXTS))
    if is_export(source):
        raise InputError(f"{model} is an export already. Give the model that it was made from.")
    original = load_pipeline(source, device="cpu", precision="fp32")
    if original.model.config.memory_layers:
        raise InputError(f"{model} has memory layers, and an ONNX export cannot carry memory from window to window.")
    # Scales and tokens are chosen on every other text. With the rest, the agreement shows how they hold on new ones.
    texts = list(original.predictor.pairs(documents))
    sample = texts[::2]
    if options.trim_vocabulary:
        seen = {pair.text for pair in sample}
        texts = [pair for pair in texts if pair.text not in seen]
    expected = _spans(original.predictor, texts)
    if not any(expected):
        raise InputError(f"{model} finds no entity in {reader.name}, so an export cannot be checked on it.")

    floor = options.given().get(
        "min_agreement", MIN_AGREEMENT["int8" if options.int8 or options.trim_vocabulary else "float32"]
    )
    with replacing_model(folder) as draft:
        original.tokenizer.save_pretrained(draft)
        tokenizer = original.tokenizer.backend_tokenizer
        if options.trim_vocabulary:
            unseen = {pair.text for pair in texts}
            others = (pair for pair in original.predictor.pairs(stream) if pair.text not in unseen)
            tokenizer = trim_vocabulary(
                original.model, tokenizer, filter(None, chain.from_iterable(chain(sample, others)))
            )
            tokenizer.save(str(draft / "tokenizer.json"), pretty=False)
        original.model.config.save_pretrained(draft)
        add_standalone_code(draft)
        for float_layers in _write_graphs(original.model, tokenizer, sample, draft / GRAPH, options.int8):
            report = _compare(expected, _spans(load_export(draft), texts)) | {"float32_layers": float_layers}
            if report["agreement"] >= floor:
                return report
            if options.int8:
                logger.info(f"Agreement is {report['agreement']:.2%} with {float_layers} linear layers in float32.")
        raise InputError(
            f"The export agrees with the original at {report['agreement']:.2%}, below the floor of {floor:.2%}: "
            f"it finds {report['exported']:,} entities for {report['original']:,}. Nothing was written. "
            f"{'Trim on more texts, or lower' if options.trim_vocabulary else 'To accept that, lower'} --min-agreement."
        )


def _write_graphs(model: Any, tokenizer: Any, texts: list[Pair], path: Path, int8: bool) -> Iterator[int | None]:
    """Write ever more exact graphs, the quickest first. After each, yield how many layers int8 left in float32."""
    from .onnx_graph import fused_graph, write_graph
    from .quantizing import Quantizer

    if not int8:
        write_graph(model, path)
        yield None
        return
    cutter = WindowCutter(tokenizer, model.config)
    windows = [window for pair in texts for window in islice(cutter(*pair), 4)]
    windows = windows[:: len(windows) // MAX_CALIBRATION_WINDOWS + 1]
    batches = batch_by_length([len(window.input_ids) for window in windows], 64, 1024)
    # The last batch also ranks the layers, so it should be a full one.
    quantizer = Quantizer(fused_graph(model), [batch_of([windows[i] for i in b]) for b in batches][::-1])
    for count in sorted({math.ceil(share * len(quantizer.layers)) for share in FLOAT32_SHARES}):
        path.write_bytes(quantizer.quantized(quantizer.layers[:count]).SerializeToString())
        yield count


def _spans(predictor: Predictor, texts: list[Pair]) -> list[Scored]:
    return [spans for _, spans in predictor(texts)]


def _compare(expected: list[Scored], found: list[Scored]) -> dict[str, Any]:
    """Relations count towards the agreement as entities do."""
    entities, both = Tally(), Tally()
    for pair in zip(found, expected, strict=True):
        entities.add(*map(list, pair))
        both.add(*([*spans, *(spans.relations if isinstance(spans, Related) else ())] for spans in pair))
    scores = entities.scores()
    return {
        "agreement": both.scores()["f1"],
        "texts": len(found),
        "original": scores["gold"],
        "exported": scores["predicted"],
    }
