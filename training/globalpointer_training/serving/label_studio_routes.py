"""Label Studio's ML backend. Its requests also hold credentials, which are never read."""

import logging
from statistics import fmean
from typing import Any, NamedTuple
from xml.etree import ElementTree

from pydantic import BaseModel, Field

from modeling_globalpointer.pairs import Pair, context_of, value_at
from modeling_globalpointer.shapes import Entity

from ..core.errors import InputError
from ..formats.writing import label_studio_relation
from .service import Service

logger = logging.getLogger(__name__)

_UNNAMED_FIELD = "$undefined$"  # Where Label Studio keeps the lines of a plain text file.
_MAX_CONFIG, _MAX_CONTROLS = 500_000, 32


class SetupRequest(BaseModel):
    label_config: str = Field(alias="schema", description="the project's labelling interface, as XML")


class Task(BaseModel):
    data: dict[str, Any] = Field(description="it holds the field that label_config names")


class PredictRequest(BaseModel):
    tasks: list[Task] = Field(fail_fast=True, description="each gets one prediction")
    label_config: str = Field(description="the project's labelling interface, as XML")


class Event(BaseModel):
    pass


class _Control(NamedTuple):
    """A <Labels> tag, and the <Text> tag that it marks."""

    name: str
    to_name: str
    field: str
    labels: dict[str, str]  # The project's name for each of the model's types that it offers.


async def setup(service: Service, request: SetupRequest) -> Any:
    """Checks that a Label Studio project can show the model's entities, and gives the model_version."""
    offered = {label for control in _controls(service, request.label_config) for label in control.labels}
    if missing := [label for label in service.predictor.settings.labels if label not in offered]:
        logger.warning(f"A Label Studio project has no <Label> for {missing!r:.500}, and will not get those types.")
    return {"model_version": service.version}


async def predict(service: Service, request: PredictRequest) -> Any:
    """Predictions for Label Studio's tasks, under results."""
    controls = _controls(service, request.label_config)
    fields = list(dict.fromkeys(control.field for control in controls))
    key = service.predictor.context_key
    pairs = [Pair(_text(task, field), context_of(task.data, key)) for task in request.tasks for field in fields]
    found = iter(await service.entities(pairs, service.plan))
    predictions = []
    for _ in request.tasks:
        entities = {field: next(found) for field in fields}
        regions = [region for control in controls for region in _regions(control, entities[control.field])]
        score = fmean([region["score"] for region in regions] or [0])
        arrows = [arrow for control in controls for arrow in _relations(control, entities[control.field])]
        predictions.append({"result": regions + arrows, "score": score, "model_version": service.version})
    return {"results": predictions}


async def webhook(service: Service, event: Event) -> Any:
    """Accepts Label Studio's events and ignores them, as the server does not train."""
    return {"status": "ignored"}


def _controls(service: Service, label_config: str) -> list[_Control]:
    if len(label_config) > _MAX_CONFIG or "<!DOCTYPE" in label_config:  # That could define entities which multiply.
        raise InputError(f"label_config must have no DOCTYPE, and at most {_MAX_CONFIG:,} characters.")
    try:
        view = ElementTree.fromstring(label_config)
    except ElementTree.ParseError as error:
        raise InputError(f"label_config is not valid XML: {error}") from None
    types = set(service.predictor.settings.labels)
    fields = {tag.get("name"): tag.get("value", "") for tag in view.iter("Text") if tag.get("valueType") != "url"}
    controls = []
    for tag in view.iter("Labels"):
        labels = {
            kind.strip(): label.get("alias") or label.get("value", "")
            for label in tag.findall("Label") + tag.findall("*/Label")
            for kind in (label.get("value", ""), *label.get("predicted_values", "").split(","))
            if kind.strip() in types
        }
        if labels and (field := fields.get(to_name := tag.get("toName", ""), "")).startswith("$"):
            controls.append(_Control(tag.get("name", ""), to_name, field[1:], labels))
    if not 0 < len(controls) <= _MAX_CONTROLS:
        raise InputError(
            f'label_config needs 1 to {_MAX_CONTROLS} <Labels> for a <Text value="$field">, '
            f"with a <Label> for one of the model's types: {sorted(types)}."
        )
    return controls


def _text(task: Task, field: str) -> str:
    text = value_at(task.data, field)
    if not isinstance(text := task.data.get(_UNNAMED_FIELD) if text is None else text, str):
        raise InputError(f"A task's data has no text under {field!r}, which label_config names.")
    return text


def _regions(control: _Control, entities: list[Entity]) -> list[dict[str, Any]]:
    return [
        {
            "id": f"{control.name}-{index}",
            "from_name": control.name,
            "to_name": control.to_name,
            "type": "labels",
            "score": entity["score"],
            "value": {"start": entity["start"], "end": entity["end"], "text": entity["word"], "labels": [label]},
        }
        for index, entity in enumerate(entities)
        if (label := control.labels.get(entity["entity_group"]))
    ]


def _relations(control: _Control, entities: list[Entity]) -> list[dict[str, Any]]:
    """Those whose ends are both regions of this control."""
    return [
        label_studio_relation(relation, f"{control.name}-")
        for entity in entities
        for relation in entity.get("relations", ())
        if all(entities[relation[end]]["entity_group"] in control.labels for end in ("head", "tail"))
    ]
