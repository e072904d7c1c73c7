"""The routes, and what every request goes through: the key, the limits, parsing and errors."""

import asyncio
import base64
import hmac
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import orjson
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ..core.errors import InputError
from . import entity_routes, label_studio_routes, vector_routes
from .openapi import Operation, describe_api
from .pages import docs_page, try_page
from .refusals import Refusal
from .service import Service

Endpoint = Callable[[Request], Awaitable[Response]]

_VECTOR_ROUTES: dict[str, Any] = {
    "/": vector_routes.embed,  # A model with a head finds entities here instead.
    "/embed": vector_routes.embed,
    "/embed_all": vector_routes.embed_all,
    "/v1/embeddings": vector_routes.openai_embeddings,
    "/info": vector_routes.info,
}
_ENTITY_ROUTES: dict[str, Any] = {
    "/": entity_routes.find_entities,
    "/setup": label_studio_routes.setup,
    "/predict": label_studio_routes.predict,
    "/webhook": label_studio_routes.webhook,
}
_HUNG_UP = 499  # Nobody reads it.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def make_app(service: Service, api_key: str | None = None) -> Starlette:
    answers = _VECTOR_ROUTES | (_ENTITY_ROUTES if service.has_head else {})
    operations = [Operation(path, _body_of(answer), answer) for path, answer in answers.items()]
    api = describe_api(operations)
    docs = docs_page(api)
    home = try_page() if service.has_head else docs
    keyless: dict[str, Callable[[], Response]] = {
        "/": lambda: HTMLResponse(home),
        "/docs": lambda: HTMLResponse(docs),
        "/openapi.json": lambda: JSONResponse(api),
        "/health": lambda: JSONResponse({"status": "UP"}),
        "/metrics": lambda: Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST),
    }

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        service.batcher.start()
        yield
        service.batcher.stop()

    async def no_route(request: Request, error: Any) -> Response:
        return _refuse(service, request, Refusal(error.status_code, f"{error.detail}. /docs lists the routes."))

    routes = [Route(each.path, _endpoint(service, each, api_key), methods=[each.method]) for each in operations]
    routes += [Route(path, _on_event_loop(respond)) for path, respond in keyless.items()]
    return Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: no_route})


def _body_of(answer: Callable[..., Any]) -> type[BaseModel] | None:
    """A route takes the service and, if it is posted to, a body."""
    _, *others = inspect.signature(answer).parameters.values()
    return others[0].annotation if others else None


def _on_event_loop(respond: Callable[[], Response]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        return respond()

    return endpoint


def _endpoint(service: Service, operation: Operation, api_key: str | None) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        start = time.perf_counter()
        try:
            if api_key and not hmac.compare_digest(_key_of(request), api_key.encode()):
                raise Refusal(401, "This needs the API key, as a bearer token or as the password of basic auth.")
            content = await _read(request, service.limits.max_body_bytes)
            bodies = [_parse(content, operation.body)] if operation.body else []
            answer = _serialize(await _while_connected(request, operation.answer(service, *bodies)))
        except ClientDisconnect:
            return Response(status_code=_HUNG_UP)
        except InputError as error:
            return _refuse(service, request, Refusal(422, str(error)))
        except Refusal as refusal:
            return _refuse(service, request, refusal)
        service.metrics.duration.observe(time.perf_counter() - start)
        return Response(answer, media_type="application/json")

    return endpoint


def _key_of(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # The only kind that Label Studio sends.
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1")


async def _read(request: Request, limit: int) -> bytearray:
    content = bytearray()
    if int(request.headers.get("content-length", 0)) <= limit:
        async for chunk in request.stream():  # A chunked body states no length.
            content += chunk
            if len(content) > limit:
                break
        else:
            return content
    raise Refusal(413, f"The body has more than {limit:,} bytes. --max-body-bytes sets that limit.")


def _parse(content: bytearray, body: type[BaseModel]) -> BaseModel:
    try:
        return body.model_validate_json(content)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)[:3]
        causes = (f"{'.'.join(f'{part!s:.60}' for part in fault['loc']) or 'body'}: {fault['msg']}" for fault in faults)
        raise Refusal(400 if faults[0]["type"] == "json_invalid" else 422, "; ".join(causes)) from None


async def _while_connected(request: Request, answer: Coroutine[Any, Any, Any]) -> Any:
    """Once the body is read, all that can still be received is that the client hung up."""
    work, hang_up = asyncio.create_task(answer), asyncio.ensure_future(request.receive())
    hang_up.add_done_callback(lambda _: work.cancel())
    try:
        return await work
    except asyncio.CancelledError:
        if hang_up.done():
            raise ClientDisconnect from None
        raise
    finally:
        hang_up.cancel()


def _serialize(answer: Any) -> bytes:
    try:
        return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:  # A tree at a threshold near 0 can be too deep.
        raise Refusal(422, f"The answer cannot be written as JSON: {error}") from None


def _refuse(service: Service, request: Request, refusal: Refusal) -> Response:
    service.metrics.failures.labels(refusal.error_type).inc()
    is_openai = request.scope["path"].startswith("/v1/")  # Its client shows the cause only in this shape.
    content = {"error": {"message": str(refusal)} if is_openai else str(refusal), "error_type": refusal.error_type}
    return JSONResponse(content, refusal.status, _HEADERS.get(refusal.status))
