"""Flags from the declarations of options. One that is not given stays `None`, and its default applies later."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Mapping
from dataclasses import Field
from importlib.metadata import version
from typing import Any

from modeling_globalpointer.text.options import types_of

from ..core.signatures import groups_of, help_of
from .commands import COMMANDS, Command, resolve

_NUMBERS = {int: "N", float: "X"}


def build_parser(commands: Mapping[str, Command] = COMMANDS, prog: str = "globalpointer") -> ArgumentParser:
    parser = ArgumentParser(prog=prog, description="Named-entity recognition, nested and flat.")
    parser.add_argument("--version", action="version", version=version("globalpointer-transformers"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", parser_class=_CommandParser)
    for name, command in commands.items():
        subparsers.add_parser(name, help=command.summary, command=command)
    return parser


class _CommandParser(ArgumentParser):
    """It reads its function's options only once it is chosen, as that imports the function."""

    def __init__(self, command: Command, **keywords: Any) -> None:
        super().__init__(description=command.summary, allow_abbrev=False, **keywords)
        self._waiting: Command | None = command

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:  # type: ignore[override]
        if command := self._waiting:
            self._waiting = None
            self._add_arguments(command)
        return super().parse_known_args(*arguments, **keywords)

    def _add_arguments(self, command: Command) -> None:
        for argument, details in command.arguments:
            self.add_argument(argument, **details)
        if command.has_json:
            self.add_argument("--json", action="store_true", help="print the result as JSON")
        for group in groups_of(resolve(command.function)):
            section = self.add_argument_group(group.heading.lower()) if group.parameter else self
            for name, declaration in group.options.items():
                if flag := flag_of(declaration):
                    section.add_argument(flag, dest=name, default=None, **_details(declaration))


def flag_of(declaration: Field[Any]) -> str | None:
    return declaration.metadata.get("flag", f"--{declaration.name.replace('_', '-')}")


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
