"""What the server says of itself, in /info and as OpenAPI: its model, routes, defaults and limits.

Where Text Embeddings Inference has a name for something, it has that name here.
"""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from modeling_globalpointer.answers.pipeline_options import PipelineOptions

from ..options import Limits
from ..service import Service
from .endpoint import Operation
from .label_config import example_config
from .offsets import CODE_POINTS
from .schemas import Error, Status

VERSION = version("globalpointer-transformers")

_KEYS = {"bearer": {"type": "http", "scheme": "bearer"}, "basic": {"type": "http", "scheme": "basic"}}
_WITH_KEY = (
    "This server needs its API key on /info, on every POST, and for the markets in /metrics. "
    'Send it in the header "Authorization: Bearer KEY", or as the password of basic auth.'
)
_WITHOUT_KEY = "This server needs no API key. It would if it were started with GLOBALPOINTER_API_KEY set."
_ERRORS = {
    "400": "The body is not valid JSON.",
    "401": "The API key is missing or wrong.",
    "408": "The client was too slow to send its request.",
    "413": "The request or its answer is over one of the limits.",
    "422": "A field or a parameter is unknown, or has a wrong value.",
    "424": "The model failed on this request.",
    "429": "The server is full. Try again in a second.",
    "503": "The server is stopping.",
}


async def info(service: Service) -> Any:
    """The model, its entity types, and the server's defaults and limits."""
    limits, settings = service.limits, service.predictor.settings
    return {
        "model_id": service.name,
        "served_model_name": service.name,
        "model_version": service.version,
        "model_dtype": "float32",  # That of the vectors, whatever the weights are.
        "model_type": {"embedding": {"pooling": "mean"}},
        "labels": service.predictor.types if service.has_head else [],
        "relations": settings.relation_labels,
        "context": service.predictor.context_key,
        "market": service.predictor.market_key,
        "markets": service.predictor.settings.markets,
        "rules": service.watcher and service.watcher.status(),
        "defaults": _default_parameters(service) if service.has_head else {},
        **{name: getattr(limits, name) for name in Limits.declared()},
        "max_concurrent_requests": limits.max_queue,
        "max_client_batch_size": limits.max_texts,
        "max_input_length": service.plan.cutter.length,
        "max_batch_tokens": service.plan.max_tokens,
        "max_batch_requests": service.plan.batch_size,
        "auto_truncate": False,
        "tokenization_workers": 1,
        "version": VERSION,
    }


def _default_parameters(service: Service) -> dict[str, Any]:
    """The parameters that a request gets if it gives none, whether a flag or the model sets them."""
    predictor, plan = service.predictor, service.predictor.plan()
    defaults: dict[str, Any] = {"shape": "entities", "details": False, "offsets": CODE_POINTS}
    for name in PipelineOptions.declared():
        values = (getattr(source, name, None) for source in (plan, predictor.defaults, predictor.settings))
        if (value := next((value for value in values if value is not None), None)) is not None:
            is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            defaults[name] = list(value) if is_list else value
    thresholds = predictor.settings.thresholds(predictor.defaults.threshold)
    [first, *others] = set(thresholds.values())
    return defaults | {"threshold": thresholds if others else first, "stride": predictor.settings.window_overlap}


def describe_api(operations: list[Operation], service: Service, has_key: bool) -> dict[str, Any]:
    kinds = [Error, Status, *(kind for each in operations for kind in (each.body, each.answer) if kind)]
    adapters: Any = [(id(kind), "validation", TypeAdapter(kind)) for kind in kinds]
    schemas, named = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")

    def as_json(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[id(kind), "validation"]}}}

    paths: dict[str, Any] = {}
    errors = {status: {"description": cause, **as_json(Error)} for status, cause in _ERRORS.items()}
    for operation in operations:
        details: dict[str, Any] = {
            "summary": operation.function.__doc__,
            "security": [{name: []} for name in _KEYS if has_key],
            "responses": {"200": {"description": "The answer", **as_json(operation.answer)}, **errors},
        }
        if operation.body:
            details["requestBody"] = {"required": True, **as_json(operation.body)}
        paths[operation.path] = {operation.method.lower(): details}
    as_text = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    paths["/health"] = _keyless("Answers once the model is ready, however busy it is.", as_json(Status))
    paths["/metrics"] = _keyless(
        "Metrics for Prometheus. Those that name a market need the API key, if one is set.", as_text
    )

    if service.has_head:
        _add_defaults(named["$defs"]["Parameters"]["properties"], service, has_key)
        for name, examples in _examples(service, has_key).items():
            named["$defs"][name]["examples"] = examples
    for name in Limits.declared():
        named["$defs"]["Info"]["properties"][name]["const"] = getattr(service.limits, name)
    return {
        "openapi": "3.1.0",
        "info": {"title": "GlobalPointer", "version": VERSION, "description": _WITH_KEY if has_key else _WITHOUT_KEY},
        "paths": paths,
        "components": {"schemas": named["$defs"], "securitySchemes": _KEYS},
    }


def _keyless(summary: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": {"description": "The answer", **content}}}}


def _examples(service: Service, has_key: bool) -> dict[str, list[Any]]:
    """Bodies that this server answers. With a key, they name none of its types and markets."""
    settings, text = service.predictor.settings, "red Acme boots"
    config = example_config([] if has_key else settings.labels[:3])
    market = "de" if has_key else next(iter(settings.markets or ()), "de")
    return {
        "EntityRequest": [
            {"inputs": text},
            {"inputs": [text, "🔥 blue hat"], "parameters": {"threshold": 0.3, "details": True, "offsets": "utf-16"}},
            {"inputs": {"text": text, "market": market, "context": "Shoes"}},
        ],
        "SetupRequest": [{"schema": config}],
        "PredictRequest": [{"tasks": [{"data": {"text": text}}], "label_config": config}],
    }


def _add_defaults(parameters: dict[str, Any], service: Service, has_key: bool) -> None:
    """Anyone may read the description, so a server with a key keeps what may name its types for /info."""
    for name, value in _default_parameters(service).items():
        is_plain = isinstance(value, int | float) or name == "offsets" or "enum" in parameters[name]
        if has_key and not is_plain:
            parameters[name]["description"] += "; /info has this server's default"
        else:
            parameters[name]["default"] = value
