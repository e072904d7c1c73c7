"""Flags from the declarations of options. One that is not given stays `None`, and its default applies later."""

import inspect
from argparse import ArgumentParser, BooleanOptionalAction
from dataclasses import Field
from importlib.metadata import version
from typing import Any

from modeling_globalpointer.options import Options, types_of

from ..core.outputs import STANDARD_STREAM
from .commands import COMMANDS, Command

_NUMBERS = {int: "N", float: "X"}


def build_parser(export: str | None = None) -> ArgumentParser:
    """With `export`, it is the parser of `python EXPORT`, whose model is that folder."""
    prog = "python EXPORT" if export else "globalpointer"
    parser = ArgumentParser(prog=prog, description="Named-entity recognition, nested and flat.")
    parser.add_argument("--version", action="version", version=version("globalpointer-transformers"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in (_standalone_commands() if export else COMMANDS).items():
        own = subparsers.add_parser(name, help=command.summary, description=command.summary, allow_abbrev=False)
        for argument, details in command.arguments:
            own.add_argument(argument, **details)
        if command.has_json:
            own.add_argument("--json", action="store_true", help="print the result as JSON")
        add_options(own, command.options)
        if export:
            own.set_defaults(model=export)
    return parser


def _standalone_commands() -> dict[str, Command]:
    texts = {"metavar": "TEXTS", "nargs": "?", "default": STANDARD_STREAM, "help": "a file (default: standard input)"}
    arguments = {"predict": [("data", texts)], "serve": []}
    return {name: COMMANDS[name]._replace(arguments=arguments[name]) for name in arguments}


def add_options(parser: ArgumentParser, options: type[Options]) -> None:
    """The one-line docstring of the class that declares an option is the heading that it stands under."""
    groups: dict[str, Any] = {}
    waiting = dict(options.declared())
    for kind in options.__mro__:
        heading = "" if (kind.__doc__ or "").startswith(kind.__name__) else (kind.__doc__ or "").lower()
        for name in inspect.get_annotations(kind):
            if (declaration := waiting.pop(name, None)) and (flag := flag_of(declaration)):
                if heading not in groups:
                    groups[heading] = parser.add_argument_group(heading) if heading else parser
                groups[heading].add_argument(flag, dest=name, default=None, **_details(declaration))


def flag_of(declaration: Field[Any]) -> str | None:
    return declaration.metadata.get("flag", f"--{declaration.name.replace('_', '-')}")


def help_of(declaration: Field[Any]) -> str:
    is_shown = declaration.default is not None and not isinstance(declaration.default, bool)
    text = declaration.metadata["help"]
    return f"{text} (default: {declaration.default})" if is_shown and "(default" not in text else text


def _details(declaration: Field[Any]) -> dict[str, Any]:
    kind, facts = types_of(declaration)[0], declaration.metadata
    details: dict[str, Any] = {"help": help_of(declaration).replace("%", "%%")}
    if kind is bool:
        details["action"] = BooleanOptionalAction if declaration.default is None else "store_true"
    elif kind in _NUMBERS:
        details |= {"type": kind, "metavar": _NUMBERS[kind]}
    elif "parse" in facts:
        details["type"] = facts["parse"]
    return details | {name: facts[name] for name in ("action", "choices", "metavar", "required") if name in facts}
