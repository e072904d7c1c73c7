"""Export to ONNX, checked against the original on the user's own texts."""

import json
import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.batches import batch_by_length
from modeling_globalpointer.text.options import SHARE, option
from modeling_globalpointer.text.pairs import MARKET, Pair
from modeling_globalpointer.text.settings import FORMAT_VERSION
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
from ..core.signatures import OVERWRITE, group, with_options
from ..fitting.calibration import NOT_CARRIED
from ..formats.options import ReadingOptions, claim_revision
from ..formats.texts import TextReader
from ..runtime.carried import CARRIED, as_flags, carried_files, to_carry, write_carried_files
from ..runtime.configuring import configured
from ..runtime.loading import Model, load_predictor
from ..runtime.model_files import EXPORTED_FROM, is_export, model_folder, read_config
from ..runtime.onnx.backend import load_export
from ..runtime.options import STEPS, RunOptions
from .porting import PORTING, write_porting_file
from .standalone import add_standalone_code

logger = logging.getLogger(__name__)

MIN_AGREEMENT, MIN_SMALL_AGREEMENT = 0.995, 0.95
MAX_CONFIDENCE_SHIFT = 0.03
MAX_TEXTS, MAX_CALIBRATION_WINDOWS = 1000, 256
FLOAT32_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)


@with_options
def export(
    model: Model,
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
    tokenizer: Any = option(None, "that of a model in memory (default: the one that it was loaded with)", flag=None),
    overwrite: bool = OVERWRITE,
    run: RunOptions = group("rules", "quantities", "locale", "terms", "min_similarity", "market"),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Write a folder that `predict`, `evaluate` and `load_pipeline` run on ONNX Runtime, and that also runs alone.

    It carries the prediction options, and uses them wherever it runs.

    Args:
        model: A model's folder or name. Or a model or a pipeline in memory, which stays as it is.
        data: Texts like those to be served. The first 1,000 are predicted by both models.

    Returns:
        `agreement`, the number of `texts`, the entities found by the `original` and the `exported` model, and the
        `float32_layers` that int8 had to leave. `carries` has its options, as flags. For a calibrated model,
        `calibration` says whether that was `kept`.
    """
    model, reading = claim_revision(model, reading)
    if Path(output, WEIGHTS).exists():
        raise InputError(f"{output} holds a PyTorch model. Export to a folder of its own.")
    for name in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(name, "onnx")
    if min_agreement is None:
        min_agreement = MIN_SMALL_AGREEMENT if int8 or trim_vocabulary else MIN_AGREEMENT

    own = load_predictor(model) if hasattr(model, "tokenizer") else None  # That of a pipeline.
    run = _with_options_of(own, run)
    carried, output = to_carry(run), Path(output)
    inputs = [data, run.rules, run.terms]
    writes = (REQUIREMENTS, MAIN, STANDALONE_CODE, PORTING, *carried_files(carried))
    with claimed_folder(output, overwrite, inputs, writes=writes) as scratch, replacing_model(output) as draft:
        original, reader = _load_original(model, own, tokenizer, scratch), TextReader(data, reading)
        config, predictor = original.model.config, configured(original.predictor, run)
        if isinstance(model, str | os.PathLike) and os.path.isdir(model):
            config.update({EXPORTED_FROM: Path(model).resolve().name})
        write_carried_files(draft, run, predictor)
        stream = predictor.pairs(reader)
        texts = list(islice(stream, MAX_TEXTS))
        expected = list(original.predictor.answers(texts))  # With no rules, which would hide a difference.
        if not any(answer.spans for answer in expected):
            raise InputError(f"The model finds no entity in {reader.name}, so an export cannot be checked on it.")
        tokenizer = _write_tokenizer(original, chain(texts, stream) if trim_vocabulary else None, draft)
        _write_config(config, carried, draft)
        add_standalone_code(draft)
        # Scales are chosen on every other text. With the rest, the agreement shows how they hold on new ones.
        for float_layers in _write_graphs(original.model, tokenizer, texts[::2], draft / GRAPH, int8):
            found = list((exported := load_export(draft)).answers(texts))
            report = _compare(expected, found)
            report.update(float32_layers=float_layers, carries=as_flags(carried))
            if report["agreement"] >= min_agreement:
                if config.calibration:
                    report["calibration"] = _settle_calibration(config, expected, found)
                    _write_config(config, carried, draft)
                write_porting_file(exported, draft)
                _warn_of_forgotten(output, carried.keys() | run.turned_off())
                return report
            if int8:
                logger.info(f"Agreement is {report['agreement']:.2%} with {float_layers} linear layers in float32.")
        raise InputError(
            f"The export agrees with the original at {report['agreement']:.2%}, below the floor of "
            f"{min_agreement:.2%}: it finds {report['exported']:,} entities, and the original {report['original']:,}. "
            "Nothing was written. To accept that, lower --min-agreement."
        )


def _with_options_of(own: Predictor | None, run: RunOptions) -> RunOptions:
    """An export of a pipeline answers as that does."""
    for step in STEPS:
        if getattr(own, step, None) and getattr(run, step) is None:
            raise InputError(f'The pipeline has {step}. Give export the same {step}= to carry them, or {step}="none".')
        if isinstance(rows := getattr(run, step), Iterator):  # They are read twice.
            run = replace(run, **dict[str, Any]({step: list(rows)}))
    if own is None:
        return run
    context = None if own.context_key == own.settings.context else own.context_key
    market = run.market or (None if own.market_key in (own.settings.market, MARKET) else own.market_key)
    return replace(
        run, types=own.defaults.types, alternatives=own.defaults.alternatives, context=context, market=market
    )


def _load_original(model: Model, own: Predictor | None, tokenizer: Any, scratch: Path) -> Any:
    """A model in memory is copied, since exporting changes its device, its precision and its vocabulary."""
    from ..runtime.pipelines import load_pipeline
    from ..runtime.pretrained import tokenizer_of

    defaults = own.defaults if own else RunOptions()
    if not isinstance(model, str | os.PathLike):
        network, tokenizer = (model.model, model.tokenizer) if own else (model, tokenizer)
        if not hasattr(network, "save_pretrained"):
            raise InputError("Only a PyTorch model or its pipeline can be exported. Is this an export already?")
        tokenizer = tokenizer_of(network, tokenizer)
        network.save_pretrained(model := scratch / "model")
        tokenizer.save_pretrained(model)
    if is_export(folder := model_folder(model)):
        raise InputError(f"{model} is an export already. Give the model that it was made from.")
    original = load_pipeline(
        folder, device="cpu", precision="fp32", threshold=defaults.threshold, overlap=defaults.overlap
    )
    if defaults.relation_threshold is not None:
        original.model.config.relation_threshold = defaults.relation_threshold
    if original.model.config.memory_layers:
        raise InputError("The model has memory layers, and an ONNX export cannot carry memory from window to window.")
    return original


def _write_config(config: Any, carried: dict[str, Any], folder: Path) -> None:
    """With options, it has the newest format. Earlier releases then refuse it, and do not answer without them."""
    options = {CARRIED: carried, "format_version": FORMAT_VERSION} if carried else {}
    (folder / CONFIG).write_text(json.dumps(json.loads(config.to_json_string()) | options, indent=2) + "\n")


def _warn_of_forgotten(output: Path, given: set[str]) -> None:
    earlier = read_config(output).get(CARRIED, {}) if (output / CONFIG).exists() else {}
    if lost := {name: value for name, value in earlier.items() if name not in given}:
        logger.warning(f"The export that this one replaces carried {as_flags(lost)}, and this one does not.")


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


def _settle_calibration(config: Any, expected: list[Any], found: list[Any]) -> dict[str, Any]:
    """The export keeps it only if its confidences are true, where the original's stand for the true rates."""
    exported, original = ([answer.confidence for answer in answers] for answers in (found, expected))
    shift = calibration_error(list(zip(exported, original, strict=True))) or 0
    if shift > MAX_CONFIDENCE_SHIFT:
        config.calibration = None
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
