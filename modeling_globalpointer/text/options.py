"""An option is a field of a dataclass. Its keyword, its check, its flag and its help all come from there."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import Field, field, fields
from difflib import get_close_matches
from functools import cache
from numbers import Integral, Real
from typing import Any, Self, cast, get_args

POSITIVE, NOT_NEGATIVE, SHARE = (math.ulp(0), math.inf), (0, math.inf), (0, 1)


class InputError(ValueError):
    """A mistake in a user's data, options or paths. The message names the place and the cause."""


def option(default: Any, help: str, **facts: Any) -> Any:
    """Declare an option.

    Args:
        facts: Its `choices` or its `range`. For the command line, a `flag` other than its name, a `parse` function,
            and what else argparse takes. With `flag=None`, it is for Python alone.
    """
    return field(default=default, metadata={"help": help, **facts})


def split_names(names: str) -> list[str]:
    """From a flag's value, such as "A,B"."""
    return [name.strip() for name in names.split(",")]


class Options:
    """The base of a dataclass of options."""

    @classmethod
    @cache
    def declared(cls) -> dict[str, Field[Any]]:
        return {field.name: field for field in fields(cast(Any, cls)) if "help" in field.metadata}

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """From a function's keywords. `None` stands for the default."""
        refuse_unknown(keywords, cls.declared())
        given = {name: value for name, value in keywords.items() if value is not None}
        options = cls(**given)
        vars(options)["_given"] = given
        options.check()
        return options

    def check(self) -> None:
        for name, declaration in self.declared().items():
            value = getattr(self, name)
            if (value is not None or declaration.default is not None) and (wanted := _unmet(declaration, value)):
                raise InputError(f"{name} must be {wanted}, not {value!r:.60}.")

    def given(self) -> dict[str, Any]:
        """The keywords that `parse` got."""
        return dict(vars(self).get("_given", {}))


def refuse_unknown(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(set(keywords).difference(known)):
        nearest = get_close_matches(name, known, 1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The options are {', '.join(known)}."
        raise TypeError(f"There is no option {name!r}. {hint}")


def types_of(declaration: Field[Any]) -> tuple[Any, ...]:
    return tuple(kind for kind in get_args(declaration.type) or [declaration.type] if kind is not type(None))


def _unmet(declaration: Field[Any], value: Any) -> str | None:
    """What the value should be, if it is not."""
    kinds, choices = set(types_of(declaration)), declaration.metadata.get("choices")
    if choices:
        return None if value in tuple(choices) else f"one of {', '.join(choices)}"
    if kinds == {bool}:
        return None if value in (True, False) else "true or false"
    if not kinds <= {int, float}:
        return None
    if not isinstance(value, Real if float in kinds else Integral):
        return "a number" if float in kinds else "a whole number"
    low, high = limits = declaration.metadata.get("range", POSITIVE)
    if low <= float(value) <= high and math.isfinite(value):
        return None
    return {POSITIVE: "positive", NOT_NEGATIVE: "0 or more"}.get(limits, f"from {low} to {high}")
