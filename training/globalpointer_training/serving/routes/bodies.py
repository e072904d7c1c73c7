"""Requests' bodies: what they have in common, and how they are parsed."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, ValidationInfo, WithJsonSchema

from modeling_globalpointer.text.pairs import Pair

from ..limits.refusals import Refusal, over_limit
from ..service import Service

Strings = Annotated[list[str], Field(fail_fast=True)]

_BYTES_A_VALUE, _VALUES_ALWAYS_TAKEN, _VALUES_IN_A_CONTAINERS_TIME = 8, 1_000_000, 4


class Texts:
    """Not a dataclass, whose fields pydantic would put into the API's description."""

    def __init__(self, pairs: list[Pair], is_list: bool) -> None:
        self.pairs, self.is_list = pairs, is_list


def read_texts(inputs: Any, info: ValidationInfo) -> Texts:
    """It is part of parsing, since a large request is parsed away from the event loop."""
    service: Any = info.context
    items, pairs = inputs if isinstance(inputs, list) else [inputs], []
    if len(items) > (limit := service.limits.max_texts):
        raise over_limit(413, f"There are more than {limit:,} texts.", "max_texts")
    for number, item in enumerate(items):
        if not isinstance(item.get("text") if isinstance(item, dict) else item, str):
            cause = f'item {number} is neither a string nor an object with one under "text".'
            raise Refusal(422, f"{info.field_name}: {cause}")
        pairs.append(service.predictor.pair(item))
    return Texts(pairs, isinstance(inputs, list))


def one_or_many(*schemas: dict[str, Any]) -> WithJsonSchema:
    one = {"anyOf": list(schemas)} if len(schemas) > 1 else schemas[0]
    return WithJsonSchema({"anyOf": [*schemas, {"type": "array", "items": one}]})


Inputs = Annotated[
    Texts,
    PlainValidator(read_texts),
    one_or_many({"type": "string"}, {"type": "object", "required": ["text"]}),
    Field(
        description='a text, or an object with one under "text" beside its context and its market, or a list of those'
    ),
]


class Body(BaseModel):
    # Fields that it does not declare are ignored, as the servers that clients were written for ignore them.
    model_config = ConfigDict(strict=True)
    size_limit: ClassVar[str] = "max_body_bytes"  # The option that limits its bytes.

    @classmethod
    def parse(cls, content: bytearray, service: Service) -> Self:
        _check_values(content, service, cls.size_limit)
        try:
            return cls.from_json(content, service)
        except ValidationError as error:
            faults = error.errors(include_url=False, include_context=False, include_input=False)[:3]
        if faults[0]["type"] == "json_invalid":
            raise Refusal(400, f"{faults[0]['msg']}.")
        # Only a place's first part can be known to be ours. The others may be keys that the client made up.
        fields = {field.alias or name for name, field in cls.model_fields.items()}
        field = next((part for part in faults[0]["loc"][:1] if part in fields), "the body")
        raise Refusal(422, f"Something is wrong with {field} ({faults[0]['type']}).", "; ".join(map(_describe, faults)))

    @classmethod
    def from_json(cls, content: bytearray, service: Service) -> Self:
        return cls.model_validate_json(content, context=service)


def _check_values(content: bytearray, service: Service, option: str) -> None:
    """No other request moves while one is parsed, and a body of tiny values would take seconds."""
    containers = content.count(b"[") + content.count(b"{")
    limit = max(getattr(service.limits, option) // _BYTES_A_VALUE, _VALUES_ALWAYS_TAKEN)
    if content.count(b",") + _VALUES_IN_A_CONTAINERS_TIME * containers > limit:
        raise over_limit(413, "The body has too many commas and brackets.", option)


def _describe(fault: Any) -> str:
    place = ".".join(f"{part!s:.60}" for part in fault["loc"])
    return f"{place or 'body'}: {fault['msg']}"
