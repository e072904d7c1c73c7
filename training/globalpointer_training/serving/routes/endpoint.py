"""What every request to the API goes through: the key, the limits, parsing and errors."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack
from typing import Any, NamedTuple

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ..limits.admission import check_key
from ..limits.connections import ANSWERING
from ..limits.costs import check_answer
from ..limits.refusals import Refusal, as_refusal, over_limit
from ..service import Service
from .bodies import Body

_QUICKLY_PARSED = 20_000  # In bytes.
_HUNG_UP = 499  # Nobody reads it.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Operation(NamedTuple):
    """A route's function takes the service and, if it is posted to, a body.

    It returns what is sent as JSON, or an iterator over the bytes of that. `answer` is the type that the API describes.
    """

    path: str
    function: Callable[..., Coroutine[Any, Any, Any]]
    answer: Any

    @property
    def body(self) -> type[Body] | None:
        _, *others = inspect.signature(self.function).parameters.values()
        return others[0].annotation if others else None

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


class Endpoint:
    def __init__(self, service: Service, operation: Operation, api_key: str | None) -> None:
        self._service, self._function, self._body, self._api_key = service, operation.function, operation.body, api_key
        self._name = f"{operation.method} {operation.path}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start = Request(scope, receive), time.perf_counter()
        with ExitStack() as until_sent:
            try:
                response = await self._respond(request, until_sent)
            except ClientDisconnect:
                response = Response(status_code=_HUNG_UP)
            except asyncio.CancelledError:
                refusal = Refusal(503, "The server is stopping, and has no time left for this request.")
                response = refuse(self._service, request, refusal, self._name)
            except Exception as error:
                response = refuse(self._service, request, as_refusal(error), self._name)
            await response(scope, receive, send)
        if self._body and response.status_code == 200:  # An open page asks for /info every second.
            self._service.metrics.duration.observe(time.perf_counter() - start)

    async def _respond(self, request: Request, until_sent: ExitStack) -> Response:
        if self._api_key:
            check_key(request.headers.get("authorization", ""), self._api_key)
        if not self._body:
            return self._as_response(await self._function(self._service))
        content = await self._read(request, self._body.size_limit)
        until_sent.enter_context(self._service.admission.request(len(content)))
        return self._as_response(await _while_connected(request, self._answer(self._body, content)))

    async def _read(self, request: Request, option: str) -> bytearray:
        content, limit = bytearray(), getattr(self._service.limits, option)
        if int(request.headers.get("content-length", 0)) <= limit:
            async for chunk in request.stream():  # A chunked body states no length.
                content += chunk
                if len(content) > limit:
                    break
            else:
                return content
        raise over_limit(413, f"The body has more than {limit:,} bytes.", option)

    async def _answer(self, body: type[Body], content: bytearray) -> Any:
        service = self._service
        if len(content) <= _QUICKLY_PARSED:
            return await self._function(service, body.parse(content, service))
        return await self._function(service, await service.background.call(lambda: body.parse(content, service)))

    def _as_response(self, answer: Any) -> Response:
        if isinstance(answer, AsyncIterator):
            return StreamingResponse(answer, media_type="application/json")
        try:
            content = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
        except orjson.JSONEncodeError as error:  # A tree at a threshold near 0 can be too deep.
            raise Refusal(422, "The answer cannot be written as JSON.", str(error)) from None
        if self._body:
            check_answer(len(content), self._service.limits)
        return Response(content, media_type="application/json")


def refuse(service: Service, request: Request, refusal: Refusal, refused: str) -> Response:
    service.report(refusal, refused)
    is_openai = request.scope["path"].startswith("/v1/")  # Its client shows the cause only in this shape.
    content = refusal.as_json() | ({"error": {"message": str(refusal)}} if is_openai else {})
    return JSONResponse(content, refusal.status, _HEADERS.get(refusal.status))


async def _while_connected(request: Request, answer: Coroutine[Any, Any, Any]) -> Any:
    """The connection takes the task out of this set and cancels it, if the client hangs up."""
    answering, task = request.scope[ANSWERING], asyncio.current_task()
    answering.add(task)
    try:
        return await answer
    except asyncio.CancelledError:
        if task not in answering:
            raise ClientDisconnect from None
        raise
    finally:
        answering.discard(task)
