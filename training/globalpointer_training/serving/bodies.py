"""What requests' bodies have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Strings = Annotated[list[str], Field(fail_fast=True)]
Texts = Annotated[str | Strings, Field(description="a text of any length, or a list of texts")]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


def as_list(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts
