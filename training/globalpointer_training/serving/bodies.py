"""What requests' bodies have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from modeling_globalpointer.pairs import Pair, pair_of

from .refusals import Refusal

Strings = Annotated[list[str], Field(fail_fast=True)]
Texts = Annotated[str | Strings, Field(description="a text of any length, or a list of texts")]

Input = str | dict[str, Any]
# `as_pairs` checks these, since a union's errors would list every branch.
Inputs = Annotated[
    SkipValidation[Input | list[Input]],
    Field(description="a text of any length, or an object with its text and its context, or a list of those"),
]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


def as_pairs(inputs: Any, context_key: str | None) -> list[Pair]:
    pairs = []
    for number, item in enumerate(inputs if isinstance(inputs, list) else [inputs]):
        if not isinstance(item.get("text") if isinstance(item, dict) else item, str):
            raise Refusal(422, f'inputs: item {number} is neither a string nor an object with one under "text".')
        pairs.append(pair_of(item, context_key))
    return pairs
