"""A public function's options, from its signature to its keywords, its `help()` and its flags."""

import copy
import inspect
import textwrap
from collections.abc import Callable, Collection
from dataclasses import Field, make_dataclass
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from modeling_globalpointer.text.options import Options, option, refuse_unknown

Result = TypeVar("Result")

# The options that several functions take, but that belong to no group.
OVERWRITE = option(False, "replace a finished model, or another unfinished run, in the output folder")
REVISION = option(None, "a branch, tag or commit of what is named on the Hub: the model, else the data", metavar="NAME")


class Group(NamedTuple):
    """The options that a function takes of one class. Its own options are the group with no `parameter`."""

    parameter: str | None
    kind: type[Options]
    options: dict[str, Field[Any]]

    @property
    def heading(self) -> str:
        return str(self.kind.__doc__) if self.parameter else "Options"


class _Choice(NamedTuple):
    only: Collection[str]
    without: Collection[str]


def group(*only: str, without: Collection[str] = ()) -> Any:
    """The default of a parameter that takes just some of its class's options."""
    return _Choice(only, without)


def with_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Let callers give each option as a keyword, with `None` for its default. All are checked before the call.

    A parameter whose default is an `option(...)` is one option. A parameter of an `Options` class is a group: callers
    give its fields, and the function gets an instance.

        @with_options
        def tune(model, data, *, per_type: bool = option(False, "..."), reading: ReadingOptions): ...

        tune("my-model", "dev.csv", per_type=True, text_column="title")
    """
    signature = inspect.signature(function)
    groups = _groups(signature)
    options = {name: declaration for each in groups for name, declaration in each.options.items()}
    taken = {*options, *(each.parameter for each in groups)}
    plain = {name: parameter for name, parameter in signature.parameters.items() if name not in taken}

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        refuse_unknown(keywords, [*options, *plain])
        passed = {name: value for name, value in keywords.items() if name in plain}
        for each in groups:
            parsed = each.kind.parse({name: keywords.get(name) for name in each.options})
            passed |= {each.parameter: parsed} if each.parameter else {n: getattr(parsed, n) for n in each.options}
        return function(*arguments, **passed)

    keywords = [_keyword(declaration) for declaration in options.values()]
    vars(call).update(option_groups=groups, __signature__=signature.replace(parameters=[*plain.values(), *keywords]))
    call.__doc__ = "\n\n".join([inspect.cleandoc(function.__doc__ or ""), *map(_listed, groups)])
    return call


def groups_of(function: Any) -> list[Group]:
    return getattr(function, "option_groups", [])


def help_of(declaration: Field[Any]) -> str:
    is_shown = declaration.default is not None and not isinstance(declaration.default, bool)
    text = declaration.metadata["help"]
    return f"{text} (default: {declaration.default})" if is_shown and "(default" not in text else text


def _groups(signature: inspect.Signature) -> list[Group]:
    groups, own = [], []
    for name, parameter in signature.parameters.items():
        kind, default = parameter.annotation, parameter.default
        if isinstance(default, Field):
            own.append((name, kind, copy.copy(default)))
        elif inspect.isclass(kind) and issubclass(kind, Options):
            only, without = default if isinstance(default, _Choice) else ((), ())
            groups.append(
                Group(name, kind, {n: kind.declared()[n] for n in only or kind.declared() if n not in without})
            )
    if own:
        made: Any = make_dataclass("OwnOptions", own, bases=(Options,))
        groups.insert(0, Group(None, made, made.declared()))
    return groups


def _keyword(declaration: Field[Any]) -> inspect.Parameter:
    """A default that the help explains is chosen later, so the signature shows `None` for it."""
    is_chosen = "(default" in declaration.metadata["help"]
    default, kind = (None, declaration.type | None) if is_chosen else (declaration.default, declaration.type)  # type: ignore[operator]
    return inspect.Parameter(declaration.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _listed(group: Group) -> str:
    lines = (f"{name}: {help_of(declaration)}" for name, declaration in group.options.items())
    wrapped = (textwrap.fill(line, 116, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
    return "\n".join([f"{group.heading}:", *wrapped])
