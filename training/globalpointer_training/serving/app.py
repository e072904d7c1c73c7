"""The ASGI application: which function answers at each path."""

from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from .limits.admission import check_key
from .limits.refusals import Refusal
from .routes import description, entities, label_studio, schemas, vectors
from .routes.endpoint import Endpoint, Operation, refuse
from .routes.pages import docs_page, try_page
from .service import Service

_ENTITY_OPERATIONS = [
    Operation("/", entities.find_entities, schemas.Entities),
    Operation("/setup", label_studio.setup, schemas.Setup),
    Operation("/predict", label_studio.predict, schemas.Predictions),
    Operation("/webhook", label_studio.webhook, schemas.Status),
]
_BARE_ENCODER_OPERATIONS = [Operation("/", vectors.embed, schemas.Vectors)]
_OTHER_OPERATIONS = [
    Operation("/embed", vectors.embed, schemas.Vectors),
    Operation("/embed_all", vectors.embed_all, schemas.TokenVectors),
    Operation("/v1/embeddings", vectors.openai_embeddings, schemas.OpenAIVectors),
    Operation("/info", description.info, schemas.Info),
]


def make_app(service: Service, api_key: str | None = None) -> Starlette:
    operations = (_ENTITY_OPERATIONS if service.has_head else _BARE_ENCODER_OPERATIONS) + _OTHER_OPERATIONS
    api = description.describe_api(operations, service, has_key=bool(api_key))
    docs = docs_page(api)
    home = try_page() if service.has_head else docs
    keyless: dict[str, Callable[[], Response]] = {
        "/": lambda: HTMLResponse(home),
        "/docs": lambda: HTMLResponse(docs),
        "/openapi.json": lambda: JSONResponse(api),
        "/health": lambda: JSONResponse({"status": "UP"}),
    }

    async def metrics(request: Request) -> Response:
        """A scraper that sends no key gets all but the markets."""
        authorization = request.headers.get("authorization")
        try:
            if api_key and authorization:
                check_key(authorization, api_key)
        except Refusal as refusal:
            return refuse(service, request, refusal, "GET /metrics")
        content = service.metrics.as_text(names_markets=bool(authorization or not api_key))
        return Response(content, media_type=CONTENT_TYPE_LATEST)

    async def no_route(request: Request, error: Any) -> Response:
        refusal = Refusal(error.status_code, f"{error.detail}. /docs lists the routes.")
        return refuse(service, request, refusal, "a request")

    routes = [Route(each.path, Endpoint(service, each, api_key), methods=[each.method]) for each in operations]
    routes += [Route(path, _on_event_loop(respond)) for path, respond in keyless.items()]
    routes.append(Route("/metrics", metrics))
    return Starlette(routes=routes, lifespan=lambda _: service.running(), exception_handlers={HTTPException: no_route})


def _on_event_loop(respond: Callable[[], Response]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return respond()

    return endpoint
