"""The commands. Each calls a function of the package, whose options are its flags, and shows what that returns."""

import pkgutil
from typing import Any, NamedTuple


class Command(NamedTuple):
    summary: str
    function: str  # Named, so that only the command that runs is imported.
    arguments: list[tuple[str, dict[str, Any]]]  # The function's parameters that are no options, for argparse.
    describe: str | None = None  # The function that turns its result into text.
    has_json: bool = False


_SOURCE = "a file, a folder, a data set's name on the Hub, or - for standard input"
_MODEL_HELP = "a trained or exported model: a folder, or a name on the Hub"
_GUESSER_HELP = f"{_MODEL_HELP}; or a file of predictions for the same texts"

_DATA = "data", {"metavar": "DATA", "help": _SOURCE}
_TEXTS = "data", {"metavar": "TEXTS", "help": f"one text a line, or documents: {_SOURCE}"}
_MODEL = "model", {"metavar": "MODEL", "help": _MODEL_HELP}
_FOLDER = "--output", {"metavar": "DIR", "required": True, "help": "the folder to write"}
_FILE = "--output", {"metavar": "FILE", "help": "replaced only when all is written (default: standard output)"}

COMMANDS = {
    "demo": Command(
        "Train on a small built-in sample, and show the entities found in new texts.", "demo.running:demo", []
    ),
    "check": Command(
        "Describe a data set and find its faults.",
        "fitting.check:check",
        [_DATA],
        "analysis.data_report:describe_data",
        True,
    ),
    "adapt": Command(
        "Continue an encoder's pre-training on raw texts. If it is killed, the same command resumes it.",
        "fitting.adapt.adapt:adapt",
        [_TEXTS, _FOLDER],
        "analysis.training_report:describe_adapting",
    ),
    "train": Command(
        "Train a model. If it is killed, the same command resumes it.",
        "fitting.train:train",
        [
            ("data", {"metavar": "TRAIN", "nargs": "+", "help": f"one or more of: {_SOURCE}"}),
            ("--output", _FOLDER[1] | {"required": False}),
        ],
        "analysis.training_report:describe_training",
        True,
    ),
    "distill": Command(
        "Train a small, quick model on a larger one's scores. If it is killed, the same command resumes it.",
        "fitting.distill.distill:distill",
        [("teacher", {"metavar": "TEACHER", "help": _MODEL_HELP}), ("data", _TEXTS[1] | {"nargs": "+"}), _FOLDER],
        "analysis.training_report:describe_distilling",
        True,
    ),
    "tune": Command(
        "Choose the threshold and fit a calibration on held-out data, and save both in the model's config.",
        "fitting.tune:tune",
        [_MODEL, _DATA],
        "analysis.reports:describe_tuning",
        True,
    ),
    "evaluate": Command(
        "Score a model, or any system's predictions, on annotated data.",
        "runtime.evaluate:evaluate",
        [("model", {"metavar": "MODEL", "help": _GUESSER_HELP}), _DATA],
        "analysis.reports:describe_evaluation",
        True,
    ),
    "predict": Command("Find the entities in texts.", "runtime.predict:predict", [_MODEL, _TEXTS]),
    "serve": Command(
        "Answer HTTP requests for entities and vectors.",
        "serving.server:serve",
        [("model", {"metavar": "MODEL", "help": f"{_MODEL_HELP}; or, for vectors alone, an encoder"})],
    ),
    "view": Command(
        "Write an HTML page that shows entities and, with a model, its errors.",
        "viewing.page:view",
        [_DATA, ("--model", {"metavar": "MODEL", "help": _GUESSER_HELP})],
    ),
    "prelabel": Command(
        "Label raw texts with a list's terms or by asking an LLM, to correct or to train on.",
        "labelling.prelabelling:prelabel",
        [_TEXTS, ("--terms", {"metavar": "FILE", "help": "a table: term, label and optionally id"})],
        "labelling.prelabelling:describe_plan",
    ),
    "suggest": Command(
        "Pick the texts to label next: uncertain, unlike each other, and not yet labelled.",
        "labelling.suggesting:suggest",
        [_MODEL, ("data", _TEXTS[1] | {"metavar": "POOL"})],
    ),
    "audit": Command(
        "Rank documents by how likely their labels are wrong. It trains several models.",
        "labelling.auditing:audit",
        [_DATA],
    ),
    "embed": Command(
        "Write a vector for each text, token or found entity, as Parquet.",
        "runtime.vectors:embed",
        [("model", {"metavar": "MODEL", "help": f"an encoder, or {_MODEL_HELP}"}), _TEXTS],
    ),
    "convert": Command("Rewrite any supported format in another.", "formats.documents:convert", [_DATA, _FILE]),
    "export": Command(
        "Write a model as ONNX, and measure how well it agrees with the original on texts like those to be served.",
        "interop.exporting:export",
        [_MODEL, _TEXTS, _FOLDER],
        "analysis.reports:describe_export",
    ),
    "import": Command(
        "Make a checkpoint from weights trained with bert4torch or GlobalPointer_pytorch.",
        "interop.importing:import_model",
        [("weights", {"metavar": "WEIGHTS", "help": "a state dict, from torch.save or as safetensors"}), _FOLDER],
    ),
}


def resolve(name: str) -> Any:
    return pkgutil.resolve_name(f"globalpointer_training.{name}")
