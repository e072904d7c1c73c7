"""The commands. Each calls the package's function of its name, and shows what that returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

from modeling_globalpointer.options import Options

from ..analysis import reports
from ..analysis.difference_report import describe_with_difference
from ..analysis.distilling_report import describe_distilling
from ..demo.options import DemoOptions
from ..fitting.options import AdaptOptions, CheckOptions, DistillOptions, TrainOptions, TuneOptions
from ..formats.options import ConvertOptions
from ..interop.options import ExportOptions, ImportOptions
from ..labelling.options import AuditOptions, PrelabelOptions, SuggestOptions
from ..runtime.options import EmbedOptions, EvaluateOptions, PredictOptions
from ..serving.options import ServeOptions
from ..viewing.options import ViewOptions


class Command(NamedTuple):
    summary: str
    options: type[Options]
    arguments: list[tuple[str, dict[str, Any]]]  # The function's own parameters, as argparse takes them.
    describe: Callable[[Any], str] | None = None
    has_json: bool = False


_SOURCE = "a file, a folder, a data set's name on the Hub, or - for standard input"
_MODEL_HELP = "a trained or exported model: a folder, or a name on the Hub"
_GUESSER_HELP = f"{_MODEL_HELP}; or a file of predictions for the same texts"

_DATA = "data", {"metavar": "DATA", "help": _SOURCE}
_TEXTS = "data", {"metavar": "TEXTS", "help": f"one text a line, or documents: {_SOURCE}"}
_MODEL = "model", {"metavar": "MODEL", "help": _MODEL_HELP}
_FOLDER = "--output", {"metavar": "DIR", "required": True, "help": "the folder to write"}

COMMANDS = {
    "demo": Command(
        "Train on a small built-in sample, and show the entities found in new texts.", DemoOptions, [], str
    ),
    "check": Command("Describe a data set and find its faults.", CheckOptions, [_DATA], reports.describe_data, True),
    "adapt": Command(
        "Continue an encoder's pre-training on raw texts. If it is killed, the same command resumes it.",
        AdaptOptions,
        [_TEXTS, _FOLDER],
        reports.describe_adapting,
    ),
    "train": Command(
        "Train a model. If it is killed, the same command resumes it.",
        TrainOptions,
        [("data", {"metavar": "TRAIN", "nargs": "+", "help": f"one or more of: {_SOURCE}"}), _FOLDER],
        reports.describe_scores,
    ),
    "distill": Command(
        "Train a small, quick model on a larger one's scores. If it is killed, the same command resumes it.",
        DistillOptions,
        [("teacher", {"metavar": "TEACHER", "help": _MODEL_HELP}), ("data", _TEXTS[1] | {"nargs": "+"}), _FOLDER],
        describe_distilling,
        True,
    ),
    "tune": Command(
        "Choose the threshold on held-out data, and save it in the model's config.",
        TuneOptions,
        [_MODEL, _DATA],
        reports.describe_tuning,
        True,
    ),
    "evaluate": Command(
        "Score a model, or any system's predictions, on annotated data.",
        EvaluateOptions,
        [("model", {"metavar": "MODEL", "help": _GUESSER_HELP}), _DATA],
        describe_with_difference,
        True,
    ),
    "predict": Command("Find the entities in texts.", PredictOptions, [_MODEL, _TEXTS]),
    "serve": Command(
        "Answer HTTP requests for entities and vectors.",
        ServeOptions,
        [("model", {"metavar": "MODEL", "help": f"{_MODEL_HELP}; or, for vectors alone, an encoder"})],
    ),
    "view": Command(
        "Write an HTML page that shows entities and, with a model, its errors.",
        ViewOptions,
        [_DATA, ("--model", {"metavar": "MODEL", "help": _GUESSER_HELP})],
    ),
    "prelabel": Command(
        "Mark a list's terms in raw texts, to correct or to train on.",
        PrelabelOptions,
        [_TEXTS, ("--terms", {"metavar": "FILE", "required": True, "help": "a table: term, label and optionally id"})],
    ),
    "suggest": Command(
        "Pick the texts to label next: uncertain, unlike each other, and not yet labelled.",
        SuggestOptions,
        [_MODEL, ("data", _TEXTS[1] | {"metavar": "POOL"})],
    ),
    "audit": Command(
        "Rank documents by how likely their labels are wrong. It trains several models.", AuditOptions, [_DATA]
    ),
    "embed": Command(
        "Write a vector for each text, token or found entity, as Parquet.",
        EmbedOptions,
        [("model", {"metavar": "MODEL", "help": f"an encoder, or {_MODEL_HELP}"}), _TEXTS],
    ),
    "convert": Command("Rewrite any supported format in another.", ConvertOptions, [_DATA]),
    "export": Command(
        "Write a model as ONNX, and measure how well it agrees with the original on texts like those to be served.",
        ExportOptions,
        [_MODEL, _TEXTS, _FOLDER],
        reports.describe_export,
    ),
    "import": Command(
        "Make a checkpoint from weights trained with bert4torch or GlobalPointer_pytorch.",
        ImportOptions,
        [("weights", {"metavar": "WEIGHTS", "help": "a state dict, from torch.save or as safetensors"}), _FOLDER],
    ),
}
