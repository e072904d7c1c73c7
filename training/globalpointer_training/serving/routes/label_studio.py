"""Label Studio's ML backend. Its requests also hold credentials, which are never read."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Iterator
from statistics import fmean
from typing import Any, ClassVar, Self

import orjson
from pydantic import ConfigDict, Field

from modeling_globalpointer.answers.shapes import Entity
from modeling_globalpointer.text.pairs import Pair, value_at

from ..limits.costs import check_answer
from ..limits.refusals import Refusal, as_refusal
from ..service import Service
from ..versions import digest
from .bodies import Body
from .label_config import read_controls

logger = logging.getLogger(__name__)

_UNNAMED_FIELD = "$undefined$"  # Where Label Studio keeps the lines of a plain text file.
_TASKS_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 50_000
_LONGEST_SILENCE = 10  # In seconds. After 100, Label Studio gives up and stores nothing.

_LABEL_CONFIG = "the project's labelling interface, as XML"


class SetupRequest(Body):
    label_config: str = Field(alias="schema", description=_LABEL_CONFIG)


class PredictRequest(Body):
    size_limit: ClassVar[str] = "max_label_studio_bytes"

    tasks: list[Any] = Field(description="objects whose data holds the field that label_config names")
    label_config: str = Field(description=_LABEL_CONFIG)

    @classmethod
    def from_json(cls, content: bytearray, service: Service) -> Self:
        """With Python's parser, since pydantic's would refuse all tasks for half an emoji in one."""
        try:
            parsed = json.loads(content, object_hook=_without_results)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, "Invalid JSON.", str(error)) from None
        return cls.model_validate(parsed)


class Event(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"action": "START_TRAINING"}]})


async def setup(service: Service, request: SetupRequest) -> Any:
    """Checks that a Label Studio project can show the model's entities, and gives the model_version."""
    project = _Project(service, request.label_config)
    offered = {label for control in project.controls for label in control.labels}
    if missing := [label for label in service.predictor.types if label not in offered]:
        logger.warning(f"A Label Studio project has no <Label> for {missing!r:.500}, and will not get those types.")
    return {"model_version": project.version}


async def predict(service: Service, request: PredictRequest) -> Any:
    """Predictions for Label Studio's tasks. A task that cannot be read gets an error in its place."""
    return _Project(service, request.label_config).stream(request.tasks)


async def webhook(service: Service, event: Event) -> Any:
    """Accepts Label Studio's events and ignores them, as the server does not train."""
    return {"status": "ignored"}


class _Project:
    def __init__(self, service: Service, label_config: str) -> None:
        self._service, self.controls = service, read_controls(label_config, service.predictor.types)
        self._fields = list(dict.fromkeys(control.field for control in self.controls))
        self.version = digest(service.version, self.controls)

    async def stream(self, tasks: list[Any]) -> AsyncIterator[bytes]:
        """The tasks run a few at a time, so that any number of them keeps within the limits of one request."""
        yield b'{"results":['
        for number, group in enumerate(self._groups(tasks)):
            work = asyncio.create_task(self._predict(group))
            try:
                while not (await asyncio.wait([work], timeout=_LONGEST_SILENCE))[0]:
                    yield b" "
            finally:
                work.cancel()
            yield b"," * bool(number) + b",".join(work.result())
        yield b"]}"

    def _groups(self, tasks: list[Any]) -> Iterator[list[Any]]:
        group: list[Any] = []
        characters, most = 0, min(_TASKS_AT_ONCE, self._service.limits.max_texts)
        for task in tasks:
            group.append(task)
            characters += sum(len(_text(task, field) or "") for field in self._fields)
            if len(group) >= most or characters >= _CHARACTERS_AT_ONCE:
                yield group
                group, characters = [], 0
        if group:
            yield group

    async def _predict(self, tasks: list[Any]) -> list[bytes]:
        """If they fail together, each half is tried alone, until the one at fault is found."""
        service = self._service
        try:
            pairs = await service.background.collect(
                self._pair(task, field) for task in tasks for field in self._fields
            )
            found = iter(await service.entities(pairs, service.plan))
            return await service.background.collect(self._predictions(len(tasks), found))
        except Exception as error:
            if len(tasks) == 1:
                service.report(refusal := as_refusal(error), _name(tasks[0]))
                return [json.dumps(refusal.as_json()).encode()]
        half = len(tasks) // 2
        return await self._predict(tasks[:half]) + await self._predict(tasks[half:])

    def _pair(self, task: Any, field: str) -> Pair:
        if (text := _text(task, field)) is None:
            raise Refusal(422, "Its data has no text in the field that <Text> names.", f"It is {field!r}.")
        return self._service.predictor.pair(task["data"] | {"text": text})

    def _predictions(self, count: int, found: Iterator[list[Entity]]) -> Iterator[bytes]:
        size = 0
        for _ in range(count):
            entities = {field: next(found) for field in self._fields}
            regions, arrows = [], []
            for control in self.controls:
                regions += control.regions(entities[control.field])
                arrows += control.relations(entities[control.field])
            score = fmean([region["score"] for region in regions] or [0])
            prediction = orjson.dumps({"result": regions + arrows, "score": score, "model_version": self.version})
            check_answer(size := size + len(prediction), self._service.limits)
            yield prediction


def _without_results(node: dict[str, Any]) -> dict[str, Any]:
    """Each task comes with its annotations and earlier predictions, which may be a hundred times its size."""
    if "data" in node:
        node.pop("annotations", None)
        node.pop("predictions", None)
    return node


def _text(task: Any, field: str) -> str | None:
    if not isinstance(data := isinstance(task, dict) and task.get("data"), dict):
        return None
    value = data.get(_UNNAMED_FIELD) if (value := value_at(data, field)) is None else value
    if type(value) in (int, float):  # A table's cell such as 501 is imported as a number, and shown as its digits.
        return str(value).removesuffix(".0")
    return value if isinstance(value, str) else None


def _name(task: Any) -> str:
    number = task.get("id") if isinstance(task, dict) else None
    return f"Label Studio's task {number!s:.20}" if type(number) is int else "a task of Label Studio's"
