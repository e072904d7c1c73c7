"""Token classification, as `huggingface_hub.InferenceClient` asks for it."""

from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict, Field, create_model

from modeling_globalpointer.pipeline_options import PipelineOptions

from .bodies import Body, Inputs, Strings, as_pairs
from .refusals import Refusal
from .service import Service

_FIELDS: dict[str, Any] = {
    name: (
        Strings | None if option.type == Iterable[str] | None else option.type,
        Field(None, description=option.metadata["help"]),
    )
    for name, option in PipelineOptions.declared().items()
}
# Unknown names pass here, as `PipelineOptions` refuses them with the nearest known one.
Parameters: Any = create_model("Parameters", __config__=ConfigDict(strict=True, extra="allow"), **_FIELDS)


class EntityRequest(Body):
    inputs: Inputs
    parameters: Parameters | None = Field(None, description="the pipeline's options")


async def find_entities(service: Service, request: EntityRequest) -> Any:
    """A text gives a list of entities with entity_group, score, word, start and end. Texts give a list of those."""
    plan, shape = service.plan, "entities"
    if request.parameters:
        try:
            plan, shape = PipelineOptions.parse(dict(request.parameters)).plan(service.predictor)
        except (TypeError, OverflowError) as error:
            raise Refusal(422, f"parameters: {error}") from None
    found = await service.entities(as_pairs(request.inputs, service.predictor.context_key), plan, shape)
    return found if isinstance(request.inputs, list) else found[0]
