"""Token classification, as `huggingface_hub.InferenceClient` asks for it."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import ConfigDict, Field, create_model, field_validator

from modeling_globalpointer.answers.pipeline_options import PipelineOptions
from modeling_globalpointer.answers.shapes import Form
from modeling_globalpointer.text.options import refuse_unknown
from modeling_globalpointer.text.pairs import CONTEXT, MARKET
from modeling_globalpointer.text.settings import MAX_TYPES

from ...core.errors import InputError
from ...formats.offsets import UNITS
from ..limits.refusals import Refusal
from ..service import Service
from .bodies import Body, Inputs, Strings
from .offsets import CODE_POINTS, recount

_MAX_NAME_CHARACTERS, _QUICKLY_RECOUNTED = 2000, 2000
_NO_EFFECT = dict.fromkeys(["batch_size", "max_batch_tokens"], "has no effect, as the server makes its own batches")


def _field(name: str, option: Any) -> tuple[Any, Any]:
    """The API's description gives this server's own defaults, in place of what the help says of them."""
    description = _NO_EFFECT.get(name) or option.metadata["help"].partition(" (default:")[0]
    choices: Any = {"enum": [*option.metadata["choices"], None]} if "choices" in option.metadata else None
    kind = Strings | None if option.type == Iterable[str] | None else option.type
    return kind, Field(None, description=description, json_schema_extra=choices)


_FIELDS: dict[str, Any] = {name: _field(name, option) for name, option in PipelineOptions.declared().items()}
_OFFSETS = "what start and end count: code points, or utf-16 for Java and JavaScript, or bytes of UTF-8 for Go and Rust"
_FIELDS["offsets"] = Literal[UNITS] | None, Field(None, description=_OFFSETS)
# Unknown names pass here, as they are refused later, with the nearest known one.
Parameters: Any = create_model("Parameters", __config__=ConfigDict(strict=True, extra="allow"), **_FIELDS)


class EntityRequest(Body):
    model_config = ConfigDict(extra="forbid")

    inputs: Inputs
    parameters: Parameters | None = Field(None, description="the pipeline's options, and offsets")

    @field_validator("parameters", mode="before")
    @classmethod
    def _check_size(cls, parameters: Any) -> Any:
        """It would take seconds to describe what is wrong with each of a million names or values."""
        if isinstance(parameters, dict):
            sizes = (len(value) for value in parameters.values() if isinstance(value, list | dict))
            if sum(map(len, parameters)) > _MAX_NAME_CHARACTERS or any(size > MAX_TYPES for size in sizes):
                raise Refusal(413, f"parameters has too many names, or more than {MAX_TYPES:,} values under one.")
        return parameters


async def find_entities(service: Service, request: EntityRequest) -> Any:
    """Finds entities. A text gives a list of them in order of start, and a list of texts gives a list of those."""
    plan, form, pairs = service.plan, Form(), request.inputs.pairs
    parameters = dict(request.parameters or ())
    unit = parameters.pop("offsets", None) or CODE_POINTS
    for name in parameters.keys() & {CONTEXT, MARKET}:
        raise Refusal(422, f'A {name} belongs to its text, as in "inputs": {{"text": "...", "{name}": "..."}}.')
    if any(value is not None or name not in _FIELDS for name, value in parameters.items()):
        try:
            refuse_unknown(parameters, _FIELDS)
            plan, form = PipelineOptions.parse(parameters).plan(service.predictor)
        except (InputError, TypeError, OverflowError) as error:
            raise Refusal(422, "A parameter is unknown, or has a wrong value.", str(error)) from None
    found = await service.entities(pairs, plan, form)
    if unit != CODE_POINTS:
        recounted = (recount(answer, pair.text, unit) for pair, answer in zip(pairs, found, strict=True))
        is_quick = sum(len(pair.text) for pair in pairs) <= _QUICKLY_RECOUNTED
        found = list(recounted) if is_quick else await service.background.collect(recounted, len(pairs))
    return found if request.inputs.is_list else found[0]
