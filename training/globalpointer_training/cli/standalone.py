"""`python EXPORT predict` and `python EXPORT serve`. An export carries this module and all that it imports."""

from ..core.outputs import STANDARD_STREAM
from ..runtime.predict import predict
from ..serving.server import serve
from . import run_command
from .commands import COMMANDS
from .parser import build_parser

_TEXTS = {"metavar": "TEXTS", "nargs": "?", "default": STANDARD_STREAM, "help": "a file (default: standard input)"}
_ARGUMENTS = {predict: [("data", _TEXTS)], serve: []}


def main(export: str) -> int:
    commands = {f.__name__: COMMANDS[f.__name__]._replace(arguments=arguments) for f, arguments in _ARGUMENTS.items()}
    parser = build_parser(commands, "python EXPORT")
    parser.set_defaults(model=export)
    return run_command(commands, parser.parse_args())
