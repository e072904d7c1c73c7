"""The routes."""

from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from . import answers, entity_routes, info_route, label_studio_routes, vector_routes
from .endpoint import Endpoint, Operation, refuse
from .openapi import describe_api
from .pages import docs_page, try_page
from .refusals import Refusal
from .service import Service

_ENTITY_OPERATIONS = [
    Operation("/", entity_routes.find_entities, answers.Entities),
    Operation("/setup", label_studio_routes.setup, answers.Setup),
    Operation("/predict", label_studio_routes.predict, answers.Predictions),
    Operation("/webhook", label_studio_routes.webhook, answers.Status),
]
_BARE_ENCODER_OPERATIONS = [Operation("/", vector_routes.embed, answers.Vectors)]
_OTHER_OPERATIONS = [
    Operation("/embed", vector_routes.embed, answers.Vectors),
    Operation("/embed_all", vector_routes.embed_all, answers.TokenVectors),
    Operation("/v1/embeddings", vector_routes.openai_embeddings, answers.OpenAIVectors),
    Operation("/info", info_route.info, answers.Info),
]


def make_app(service: Service, api_key: str | None = None) -> Starlette:
    operations = (_ENTITY_OPERATIONS if service.has_head else _BARE_ENCODER_OPERATIONS) + _OTHER_OPERATIONS
    api = describe_api(operations, service, has_key=bool(api_key))
    docs = docs_page(api)
    home = try_page(service.predictor) if service.has_head else docs
    keyless: dict[str, Callable[[], Response]] = {
        "/": lambda: HTMLResponse(home),
        "/docs": lambda: HTMLResponse(docs),
        "/openapi.json": lambda: JSONResponse(api),
        "/health": lambda: JSONResponse({"status": "UP"}),
        "/metrics": lambda: Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST),
    }

    async def no_route(request: Request, error: Any) -> Response:
        refusal = Refusal(error.status_code, f"{error.detail}. /docs lists the routes.")
        return refuse(service, request, refusal, "a request")

    routes = [Route(each.path, Endpoint(service, each, api_key), methods=[each.method]) for each in operations]
    routes += [Route(path, _on_event_loop(respond)) for path, respond in keyless.items()]
    return Starlette(routes=routes, lifespan=lambda _: service.running(), exception_handlers={HTTPException: no_route})


def _on_event_loop(respond: Callable[[], Response]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return respond()

    return endpoint
