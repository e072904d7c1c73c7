"""The OpenAPI description, from the routes' docstrings and bodies."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from .vector_routes import VERSION

_SCHEMAS = "#/components/schemas/"
_KEY_IF_SET: list[dict[str, list[str]]] = [{}, {"key": []}]


class Operation(NamedTuple):
    path: str
    body: type[BaseModel] | None
    answer: Callable[..., Coroutine[Any, Any, Any]]

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


class Error(BaseModel):
    error: str | dict[str, str] = Field(description="the cause; for /v1/embeddings, under message")
    error_type: str = Field(description="Validation, Unauthorized, Overloaded or Backend")


def describe_api(operations: list[Operation]) -> dict[str, Any]:
    paths: dict[str, Any] = {}
    for operation in operations:
        responses = {"200": {"description": "The answer"}, "4XX": {"description": "A refusal", **_json(Error)}}
        body = {"requestBody": {"required": True, **_json(operation.body)}} if operation.body else {}
        details = {"summary": operation.answer.__doc__, "responses": responses, "security": _KEY_IF_SET, **body}
        paths[operation.path] = {operation.method.lower(): details}
    for path, summary in (("/health", "200 once the model is ready."), ("/metrics", "Metrics for Prometheus.")):
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": "The answer"}}}}

    bodies: list[type[BaseModel]] = [Error, *(operation.body for operation in operations if operation.body)]
    _, schemas = models_json_schema([(body, "validation") for body in bodies], ref_template=_SCHEMAS + "{model}")
    return {
        "openapi": "3.1.0",
        "info": {"title": "GlobalPointer", "version": VERSION},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _json(body: type[BaseModel]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + body.__name__}}}}
