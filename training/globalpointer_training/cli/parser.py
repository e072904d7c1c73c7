"""The commands' arguments. An option that is not given stays `None`, and the function's own default applies."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib.metadata import version
from typing import Any

from ..formats.offsets import ENDS, UNITS
from ..formats.sources import FORMATS
from ..formats.writing import WRITERS
from ..options import MIN_AGREEMENT, PRECISIONS, TrainingOptions

_DATA = "a file, a folder, a data set's name on the Hub, or - for standard input"
_MODEL = "a trained or exported model: a folder, or a name on the Hub"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="globalpointer", description="Named-entity recognition, nested and flat.")
    parser.add_argument("--version", action="version", version=version("globalpointer-transformers"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add_arguments in (_demo, _check, _train, _evaluate, _predict, _convert, _export):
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


def _train(parser: ArgumentParser) -> None:
    """Train a model. If it is killed, the same command resumes it."""
    defaults = TrainingOptions()
    parser.add_argument("data", metavar="TRAIN", help=_DATA)
    _eval_arguments(parser, "the data by which the best epoch is chosen (default: keep the last)")
    parser.add_argument(
        "--encoder", metavar="NAME", help=f"an encoder or a trained model (default: {defaults.encoder})"
    )
    parser.add_argument("--output", metavar="DIR", required=True, help="the model's folder")
    _flag(parser, "--overwrite", "replace a finished model, or another unfinished run, in that folder")
    parser.add_argument("--push-to-hub", metavar="REPO", help="upload the model, as in you/model")
    _flag(parser, "--private", "make a new repository private")

    group = parser.add_argument_group("training")
    _number(group, "--epochs", "passes over the data (default: 6, and more for small data)")
    group.add_argument("--seed", type=int, metavar="N", help=f"(default: {defaults.seed})")
    _number(group, "--batch-size", f"the most windows in a batch (default: {defaults.batch_size})")
    _number(group, "--max-batch-tokens", f"the most tokens in a batch (default: {defaults.max_batch_tokens})")
    _number(group, "--accumulation-steps", "batches in a step (default: 1)")
    group.add_argument("--learning-rate", type=float, metavar="X", help="the encoder's (default: from its width)")
    group.add_argument(
        "--head-learning-rate", type=float, metavar="X", help=f"(default: {defaults.head_learning_rate})"
    )
    _precision_argument(group)
    _flag(group, "--freeze-embeddings", "leave the word embeddings as they are: quicker with large vocabularies")
    _flag(group, "--gradient-checkpointing", "use less memory and more time")

    group = parser.add_argument_group("model")
    group.add_argument("--head-type", choices=("standard", "efficient"), help="efficient suits many types")
    _number(group, "--head-size", "the size of a query or key (default: 64)")
    group.add_argument("--position-encoding", choices=("rope", "none"), help="(default: rope)")
    _window_arguments(group)
    _reading_arguments(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Score a model on annotated data."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _flag(parser, "--json", "print the scores as JSON, from 0 to 1")
    _pipeline_arguments(parser)
    _reading_arguments(parser)


def _predict(parser: ArgumentParser) -> None:
    """Find the entities in documents, or in a file of one text a line."""
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="INPUT", help=_DATA)
    _writing_arguments(parser)
    _pipeline_arguments(parser)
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


def _eval_arguments(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--eval", dest="eval_data", metavar="DEV", help=purpose)
    parser.add_argument(
        "--eval-split", metavar="NAME", help="its split, if it has several (default: validation or dev)"
    )


def _window_arguments(group: Any) -> None:
    _number(group, "--window-length", "tokens in a window (default: 512, or what the encoder holds)")
    group.add_argument("--window-overlap", type=int, metavar="N", help="tokens that windows share (default: a quarter)")
    _number(group, "--max-span-length", "the longest entity, in tokens (default: no limit)")
    group.add_argument(
        "--split-tokens", action=BooleanOptionalAction, help="cut tokens at punctuation, digits and CJK (default: on)"
    )


def _pipeline_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("prediction")
    group.add_argument("--threshold", type=_share, metavar="X", help="the score to exceed (default: the model's)")
    group.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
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


def _precision_argument(group: Any) -> None:
    group.add_argument("--precision", choices=PRECISIONS, help="auto uses half precision where the device has it")


def _flag(group: Any, name: str, purpose: str) -> None:
    group.add_argument(name, action="store_true", default=None, help=purpose)


def _number(group: Any, name: str, purpose: str) -> None:
    group.add_argument(name, type=_positive, metavar="N", help=purpose)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a positive whole number, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")
    return float(text)
