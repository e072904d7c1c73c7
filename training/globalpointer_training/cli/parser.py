"""The commands' arguments. An option that is not given stays `None`, and the function's own default applies."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib.metadata import version
from typing import Any

from ..formats.offsets import ENDS, UNITS
from ..formats.sources import FORMATS
from ..formats.writing import WRITERS
from ..options import (
    ADAPTING_EPOCHS,
    DEFAULT_ENCODER,
    MIN_AGREEMENT,
    POOLINGS,
    PRECISIONS,
    RECIPES,
    VECTOR_UNITS,
    TrainingOptions,
)

_DATA = "a file, a folder, a data set's name on the Hub, or - for standard input"
_MODEL = "a trained or exported model: a folder, or a name on the Hub"
_MODEL_OR_FILE = f"{_MODEL}; or a file of predictions for the same texts"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="globalpointer", description="Named-entity recognition, nested and flat.")
    parser.add_argument("--version", action="version", version=version("globalpointer-transformers"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add_arguments in (
        _demo,
        _check,
        _adapt,
        _train,
        _tune,
        _evaluate,
        _predict,
        _view,
        _embed,
        _convert,
        _export,
        _import,
    ):
        name, summary = add_arguments.__name__.lstrip("_"), add_arguments.__doc__
        add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def _demo(parser: ArgumentParser) -> None:
    """Train on a small built-in sample, and show the entities found in new texts."""
    parser.add_argument("--output", metavar="DIR", help="keep the model in this folder")
    parser.add_argument("--encoder", metavar="NAME", help="another encoder than the small multilingual one")
    _flag(parser, "--overwrite", "replace a model in the folder")


def _check(parser: ArgumentParser) -> None:
    """Describe a data set and find its faults."""
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _eval_arguments(parser, "another split, to search for shared texts")
    parser.add_argument("--encoder", metavar="NAME", help="find the entities that this encoder's tokens cannot express")
    _flag(parser, "--json", "print the report as JSON")
    _window_arguments(parser.add_argument_group("windows"))
    _reading_arguments(parser)


def _adapt(parser: ArgumentParser) -> None:
    """Continue an encoder's pre-training on raw texts. If it is killed, the same command resumes it."""
    parser.add_argument("data", metavar="TEXTS", help=f"one text a line, or documents: {_DATA}")
    parser.add_argument("--encoder", metavar="NAME", help=f"(default: {DEFAULT_ENCODER})")
    _output_folder_arguments(parser, "the adapted encoder's folder")
    _flag(parser, "--whole-word-mask", "choose all the tokens of a word together")
    _token_arguments(_schedule_arguments(parser, ADAPTING_EPOCHS), "on")
    _reading_arguments(parser, offsets=False)


def _train(parser: ArgumentParser) -> None:
    """Train a model. If it is killed, the same command resumes it."""
    defaults = TrainingOptions()
    parser.add_argument("data", metavar="TRAIN", nargs="+", help=f"one or more of: {_DATA}")
    _eval_arguments(parser, "the data that chooses the best epoch; may be repeated (default: keep the last)", "append")
    _flag(parser, "--types-per-file", "each file was labelled only for the types that occur in it")
    parser.add_argument(
        "--encoder", metavar="NAME", help=f"an encoder or a trained model (default: {defaults.encoder})"
    )
    _output_folder_arguments(parser, "the model's folder")
    parser.add_argument("--push-to-hub", metavar="REPO", help="upload the model, as in you/model")
    _flag(parser, "--private", "make a new repository private")

    group = _schedule_arguments(parser, "6, and more for small data")
    group.add_argument("--recipe", choices=RECIPES, help="best adds adversarial training (default: fast)")
    group.add_argument("--boundary-smoothing", type=_share, metavar="X", help="(default: 0, or the model's)")
    group.add_argument("--adversarial-noise", type=float, metavar="X", help="(default: the recipe's)")
    group.add_argument(
        "--head-learning-rate", type=float, metavar="X", help=f"(default: {defaults.head_learning_rate})"
    )
    _flag(group, "--freeze-embeddings", "leave the word embeddings as they are: quicker with large vocabularies")
    _flag(group, "--lora", "train low-rank adapters, and merge them into the saved model")
    _number(group, "--lora-rank", f"(default: {defaults.lora_rank})")

    group = parser.add_argument_group("model")
    group.add_argument("--head-type", choices=("standard", "efficient"), help="efficient suits many types")
    _number(group, "--head-size", "the size of a query or key (default: 64)")
    group.add_argument("--position-encoding", choices=("rope", "none", "relative"), help="(default: rope)")
    group.add_argument("--memory-layers", type=int, metavar="N", help="let a window read the N before it (default: 0)")
    _overlap_argument(group, "all")
    _window_arguments(group)
    _reading_arguments(parser)


def _tune(parser: ArgumentParser) -> None:
    """Choose the threshold on held-out data, and save it in the model's config."""
    parser.add_argument("model", metavar="MODEL", help="the folder of a trained or exported model")
    parser.add_argument("data", metavar="DEV", help=_DATA)
    _flag(parser, "--per-type", "give each type with enough entities a threshold of its own")
    parser.add_argument("--min-precision", type=_share, metavar="X", help="the best recall at this precision, not F1")
    parser.add_argument("--no-save", dest="save", action="store_false", help="leave the config as it is")
    _flag(parser, "--json", "print the result as JSON")
    _reading_arguments(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Score a model, or any system's predictions, on annotated data."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL_OR_FILE)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument(
        "--by", metavar="KEY", help="also score each value of this key, such as market or meta.language"
    )
    _flag(parser, "--json", "print the scores as JSON, from 0 to 1")
    _pipeline_arguments(parser)
    _reading_arguments(parser)


def _predict(parser: ArgumentParser) -> None:
    """Find the entities in documents, or in a file of one text a line."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="INPUT", help=_DATA)
    parser.add_argument(
        "--shape", choices=("entities", "segments", "tree"), help="also give the entities in this shape"
    )
    _writing_arguments(parser)
    _pipeline_arguments(parser)
    _reading_arguments(parser, offsets=False)


def _view(parser: ArgumentParser) -> None:
    """Write an HTML page that shows entities and, with a model, its errors."""
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--model", metavar="MODEL", help=_MODEL_OR_FILE)
    parser.add_argument("--output", metavar="FILE", required=True, help="the page")
    _pipeline_arguments(parser)
    _reading_arguments(parser)


def _embed(parser: ArgumentParser) -> None:
    """Write a vector for each text, token or found entity, as Parquet."""
    parser.add_argument("model", metavar="MODEL", help="an encoder or a trained model: a folder, or a name on the Hub")
    parser.add_argument("data", metavar="INPUT", help=_DATA)
    parser.add_argument("--output", metavar="FILE", required=True, help="such as vectors.parquet")
    parser.add_argument("--per", choices=VECTOR_UNITS, help="(default: text)")
    parser.add_argument("--pooling", choices=POOLINGS, help="for whole texts (default: mean)")
    _flag(parser, "--normalize", "scale each vector to length 1")
    _device_argument(parser)
    _reading_arguments(parser, offsets=False)


def _convert(parser: ArgumentParser) -> None:
    """Rewrite any supported format as JSON Lines, CoNLL or Label Studio tasks."""
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _writing_arguments(parser)
    _reading_arguments(parser)


def _export(parser: ArgumentParser) -> None:
    """Write a model as ONNX, and measure how well it agrees with the original."""
    floors = ", ".join(f"{floor} for {kind}" for kind, floor in MIN_AGREEMENT.items())
    parser.add_argument("model", metavar="MODEL", help="a trained model: a folder, or a name on the Hub")
    parser.add_argument("data", metavar="TEXTS", help=f"texts like those to be served: {_DATA}")
    parser.add_argument("--output", metavar="DIR", required=True, help="the exported model's folder")
    _flag(parser, "--int8", "quantize the encoder")
    parser.add_argument("--min-agreement", type=_share, metavar="X", help=f"fail below this F1 (default: {floors})")
    _flag(parser, "--overwrite", "replace an export in that folder")
    _reading_arguments(parser, offsets=False)


def _import(parser: ArgumentParser) -> None:
    """Make a checkpoint from weights trained with bert4torch or GlobalPointer_pytorch."""
    parser.add_argument("weights", metavar="WEIGHTS", help="a state dict, from torch.save or as safetensors")
    parser.add_argument("--encoder", metavar="NAME", required=True, help="the encoder that it was trained from")
    parser.add_argument("--labels", metavar="FILE", required=True, help="JSON: the types in order, or each with its id")
    parser.add_argument("--output", metavar="DIR", required=True, help="the model's folder")
    parser.add_argument("--position-encoding", choices=("rope", "none"), help="as it was trained (default: rope)")
    _flag(parser, "--lowercase", "it was trained with do_lower_case=True")
    _flag(parser, "--overwrite", "replace a model in that folder")


def _output_folder_arguments(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--output", metavar="DIR", required=True, help=purpose)
    _flag(parser, "--overwrite", "replace a finished model, or another unfinished run, in that folder")


def _schedule_arguments(parser: ArgumentParser, epochs: int | str) -> Any:
    defaults, group = TrainingOptions(), parser.add_argument_group("training")
    _number(group, "--epochs", f"passes over the data (default: {epochs})")
    group.add_argument("--seed", type=int, metavar="N", help=f"(default: {defaults.seed})")
    _number(group, "--batch-size", f"the most windows in a batch (default: {defaults.batch_size})")
    _number(group, "--max-batch-tokens", f"the most tokens in a batch (default: {defaults.max_batch_tokens})")
    _number(group, "--accumulation-steps", "batches in a step (default: 1)")
    group.add_argument("--learning-rate", type=float, metavar="X", help="the encoder's (default: from its width)")
    _precision_argument(group)
    _flag(group, "--gradient-checkpointing", "use less memory and more time")
    return group


def _overlap_argument(group: Any, default: str) -> None:
    purpose = f"nested: no entities cross; flat: none overlap (default: {default})"
    group.add_argument("--overlap", choices=("all", "nested", "flat"), help=purpose)


def _eval_arguments(parser: ArgumentParser, purpose: str, action: str = "store") -> None:
    parser.add_argument("--eval", dest="eval_data", action=action, metavar="DEV", help=purpose)
    parser.add_argument(
        "--eval-split", metavar="NAME", help="its split, if it has several (default: validation or dev)"
    )


def _window_arguments(group: Any) -> None:
    _token_arguments(group, "as suits the data")
    group.add_argument("--window-overlap", type=int, metavar="N", help="tokens that windows share (default: a quarter)")
    _number(group, "--max-span-length", "the longest entity, in tokens (default: no limit)")


def _token_arguments(group: Any, splitting: str) -> None:
    _number(group, "--window-length", "tokens in a window (default: 512, or what the encoder holds)")
    _flag(group, "--lowercase", "make a cased WordPiece tokenizer lower-case, as bert-base-chinese needs")
    purpose = f"cut tokens at punctuation, digits and CJK (default: {splitting})"
    group.add_argument("--split-tokens", action=BooleanOptionalAction, help=purpose)


def _pipeline_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("prediction")
    group.add_argument("--threshold", type=_share, metavar="X", help="the score to exceed (default: the model's)")
    _overlap_argument(group, "the model's")
    group.add_argument("--types", type=_names, metavar="A,B", help="find only these types")
    _device_argument(group)
    _precision_argument(group)
    _number(group, "--batch-size", "the most windows in a batch")
    _number(group, "--max-batch-tokens", "the most tokens in a batch")


def _writing_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE", help="replaced only when all is written (default: standard output)")
    parser.add_argument("--to", choices=WRITERS, help="the output's format (default: jsonl, or conll for *.conll)")


def _reading_arguments(parser: ArgumentParser, offsets: bool = True) -> None:
    group = parser.add_argument_group("reading")
    group.add_argument("--format", choices=FORMATS, metavar="NAME", help=f"overrides detection: {', '.join(FORMATS)}")
    group.add_argument("--split", metavar="NAME", help="the split of a data set or folder that has several")
    group.add_argument("--subset", metavar="NAME", help="the configuration of a data set on the Hub")
    if offsets:
        group.add_argument("--offsets", choices=UNITS, help="what the offsets count (default: characters)")
        group.add_argument("--ends", choices=ENDS, help="whether an end is part of its entity (default: by format)")
    _flag(group, "--skip-bad", "count broken records and go on")


def _device_argument(group: Any) -> None:
    group.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def _precision_argument(group: Any) -> None:
    group.add_argument("--precision", choices=PRECISIONS, help="auto uses half precision where the device has it")


def _flag(group: Any, name: str, purpose: str) -> None:
    group.add_argument(name, action="store_true", default=None, help=purpose)


def _number(group: Any, name: str, purpose: str) -> None:
    group.add_argument(name, type=_positive, metavar="N", help=purpose)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a positive whole number, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")
    return float(text)
