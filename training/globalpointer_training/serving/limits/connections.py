"""Deadlines and limits for clients' connections, of which uvicorn by itself has none.

When room runs out, the client that has stalled the longest is dropped. To turn newcomers away instead would let stalled
clients lock the others out.
"""

import asyncio
import time
from typing import Any, cast

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..options import Limits
from .refusals import Refusal, over_limit

SLOWEST_BYTES_A_SECOND = 10_000
MAX_HEAD_BYTES, MAX_HEADERS, MAX_PIPELINED = 65_536, 100, 16
ANSWERING = "globalpointer.answering"  # In a request's scope: the tasks that are of no use once its client has gone.

_CHECKS_IN_A_TIMEOUT, _SECONDS_TO_CLOSE = 10, 0.25


class Connections:
    """All of one server's."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.buffered_bytes = limits, 0
        self.open: set[Connection] = set()
        largest = max(limits.max_body_bytes, limits.max_label_studio_bytes, limits.max_answer_bytes)
        self._room = max(limits.max_buffered_bytes, 2 * largest)

    def protocol(self) -> type[asyncio.Protocol]:
        """The class for uvicorn to make each connection from."""
        return type("Connection", (Connection,), {"peers": self})

    def admit(self, newcomer: "Connection") -> None:
        if len(self.open) >= (limit := self.limits.max_connections):
            stalled = (each for each in self.open if each.awaits_client)
            if longest := min(stalled, key=lambda each: each.deadline, default=None):
                longest.drop(over_limit(429, f"There are more than {limit:,} connections.", "max_connections"))
        self.open.add(newcomer)

    def count(self, change: int) -> None:
        self.buffered_bytes += change
        while change > 0 and self.buffered_bytes > self._room:
            longest = min((each for each in self.open if each.buffered_bytes), key=lambda each: each.deadline)
            longest.drop(over_limit(429, f"More than {self._room:,} bytes are on their way.", "max_buffered_bytes"))


class Connection(HttpToolsProtocol):
    """A client has `client_timeout` seconds in hand. Waiting for it uses them up, and its bytes earn them back."""

    peers: Connections

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.buffered_bytes = self._received = self._unsent = self._head_bytes = 0
        self.parser = cast(Any, _Http1Parser(self))
        self.plain_head: bytes | None = None  # Of a request that asks for an upgrade, until it is parsed again.
        self._is_in_body = False
        self._unanswered: list[Any] = []
        self._answering: set[asyncio.Task[Any]] = set()
        self._restart_clock()
        self._check_later()
        self.peers.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    @property
    def awaits_client(self) -> bool:
        is_reading = len(self._unanswered) <= self._is_in_body
        return is_reading or self.transport.get_write_buffer_size() > 0

    def data_received(self, data: bytes) -> None:
        if self._unanswered or not self._is_in_body:  # The rest of a refused body is thrown away, and earns nothing.
            self._received += len(data)
            self._earn(len(data))
        if not self._is_in_body:
            self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.drop(Refusal(431, f"The headers have more than {MAX_HEAD_BYTES:,} bytes."))
        self._recount()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MAX_HEADERS:
            raise ValueError("Too many headers.")  # uvicorn answers 400.
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and b"upgrade" in dict(self.headers):
            lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
            lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self.plain_head = b"\r\n".join([*lines, b"", b""])
            return
        if len(self._unanswered) > MAX_PIPELINED:
            raise ValueError("Too many requests at once.")
        cast(dict[str, Any], self.scope)[ANSWERING] = self._answering
        super().on_headers_complete()
        if self.scope["method"] == "POST":  # The answer to HEAD would have no body to go with.
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))
        self._unanswered.append(self.cycle)
        self._is_in_body, self._head_bytes = True, 0

    def on_message_complete(self) -> None:
        if self.plain_head:
            return
        super().on_message_complete()
        self._is_in_body = False
        if len(self._unanswered) <= 1:  # The application has it now, and counts it itself.
            self._received = 0
            self.flow.resume_reading()  # A large body pauses it, and then a hang-up would go unnoticed.

    def on_response_complete(self) -> None:
        del self._unanswered[:1]
        if not self._unanswered:
            self._received = self._head_bytes
        self._restart_clock()
        self._recount()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._restart_clock()  # An answer that is sent in parts refills the buffer before the next check.
        super().resume_writing()

    def drop(self, refusal: Refusal) -> None:
        is_half_sent = self._received > 0 and not any(cycle.response_started for cycle in self._unanswered)
        has_unsent = self.transport.get_write_buffer_size() > 0
        if is_half_sent or has_unsent or self._unanswered:  # To close an idle connection refuses nothing.
            refusal.log("a connection")
        if is_half_sent and not has_unsent and not self.transport.is_closing():
            self.transport.write(_as_response(refusal))
            self.transport.close()
            self.loop.call_later(_SECONDS_TO_CLOSE, self.transport.abort)
        else:
            self.transport.abort()
        self._forget()

    def _check_later(self) -> None:
        self._timer = self.loop.call_later(self.peers.limits.client_timeout / _CHECKS_IN_A_TIMEOUT, self._check)

    def _check(self) -> None:
        self._check_later()
        if not self.awaits_client:
            self._restart_clock()
        self._recount()
        if time.monotonic() > self.deadline and self in self.peers.open:
            stalled = "read its answer" if self._unsent else "send its request"
            self.drop(over_limit(408, f"The client was too slow to {stalled}.", "client_timeout"))

    def _restart_clock(self) -> None:
        self.deadline = time.monotonic() + self.peers.limits.client_timeout

    def _earn(self, moved_bytes: int) -> None:
        latest = time.monotonic() + self.peers.limits.client_timeout
        self.deadline = min(self.deadline + moved_bytes / SLOWEST_BYTES_A_SECOND, latest)

    def _recount(self) -> None:
        if self in self.peers.open:
            unsent = self.transport.get_write_buffer_size()
            self._earn(max(self._unsent - unsent, 0))
            change = self._received + unsent - self.buffered_bytes
            self._unsent, self.buffered_bytes = unsent, self._received + unsent
            self.peers.count(change)

    def _forget(self) -> None:
        self._timer.cancel()
        self.peers.open.discard(self)
        self.peers.count(-self.buffered_bytes)
        self.buffered_bytes = self._received = 0
        for cycle in self._unanswered:  # uvicorn tells only the last of those that came at once.
            cycle.disconnected = True
            cycle.message_event.set()
        self._unanswered = []
        while self._answering:
            self._answering.pop().cancel()


class _Http1Parser:
    """Java's client and `curl --http2` ask for an upgrade to HTTP/2, which a server may ignore.

    httptools then skips the request's body, so the request is parsed again without that header.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection, self._parser = connection, connection.parser

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                if not (head := self._connection.plain_head):
                    raise
                data, self._connection.plain_head = head + data[upgrade.args[0] :], None
                self._parser = httptools.HttpRequestParser(self._connection)  # The old one may have met "close".
                self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's has.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)


class _HeadWithBody:
    """A transport that sends a whole answer in one write, where uvicorn makes two. Each costs a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""

    def write(self, data: bytes) -> None:
        if data.startswith(b"HTTP/") and b"\r\ncontent-length:" in data:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


def _as_response(refusal: Refusal) -> bytes:
    body = orjson.dumps(refusal.as_json())
    head = b"HTTP/1.1 %d \r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (refusal.status, len(body)) + body
