"""Clients that stall a server on loopback or ask too much of it, for serving.py to run beside the honest ones."""

import asyncio
import json
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from threading import Event, Thread
from typing import Any
from urllib.request import urlopen

STALLED_CLIENTS, COSTLY_CLIENTS = 304, 4

_OF_EACH_STALL, _NEVER_READING = 100, 4
_SECONDS_BETWEEN_TRIES, _SECONDS_WITHOUT_READING = 0.5, 30


def post(body: dict[str, Any], path: str = "/") -> bytes:
    content = json.dumps(body).encode()
    head = b"POST %s HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (path.encode(), len(content))
    return head + content


def hostile_requests(texts: list[str], window: int) -> list[tuple[str, bytes, float]]:
    """For each client: its name, what it sends, and the seconds for which it leaves an answer unread."""
    text, everything = " ".join(islice(cycle(texts), 100_000)), {"threshold": 0, "overlap": "all"}
    stalls = {"nothing": b"", "half its headers": b"POST / HTTP/1.1\r\nHost:"}
    stalls["half a body of 1 MB"] = post({"inputs": " " * 1_000_000})[:500_000]
    costly = {
        "a stride near the window's length": {"inputs": text[:5000], "parameters": {"stride": window - 4}},
        "250 kB at a threshold of 0": {"inputs": text[:250_000], "parameters": everything},
        "2 MB of blanks at a threshold of 0": {"inputs": ("boots" + " " * 7900) * 250, "parameters": everything},
        "a text of 250 kB": {"inputs": text[:250_000]},
    }
    unread = "never reads its vectors", post({"inputs": text[:1000]}, "/embed_all"), _SECONDS_WITHOUT_READING
    clients = [(f"sends {name}", request, 0) for name, request in stalls.items()] * _OF_EACH_STALL
    clients += [unread] * _NEVER_READING + [(f"sends {name}", post(body), 0) for name, body in costly.items()]
    assert len(clients) == STALLED_CLIENTS + COSTLY_CLIENTS
    return clients


@contextmanager
def abusing(port: int, texts: list[str]) -> Iterator[Counter[tuple[str, str]]]:
    """Each client comes back whenever it is answered or dropped. It yields the count of each client's outcomes."""
    outcomes: Counter[tuple[str, str]] = Counter()
    is_over = Event()
    with urlopen(f"http://127.0.0.1:{port}/info") as info:
        window = json.load(info)["max_input_length"]

    async def client(name: str, request: bytes, deaf_seconds: float) -> None:
        while True:
            outcomes[name, await attempt(port, request, deaf_seconds)] += 1
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def clients() -> None:
        tasks = [asyncio.create_task(client(*each)) for each in hostile_requests(texts, window)]
        await asyncio.to_thread(is_over.wait)
        for task in tasks:
            task.cancel()

    (thread := Thread(target=asyncio.run, args=[clients()])).start()
    try:
        yield outcomes
    finally:
        is_over.set()
        thread.join()


async def attempt(port: int, request: bytes, deaf_seconds: float) -> str:
    """The status of a whole answer, or "dropped"."""
    loop, reply = asyncio.get_running_loop(), bytearray()
    with socket.socket() as connection, suppress(ConnectionError):
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)  # Or the kernel would read for it.
        await loop.sock_connect(connection, ("127.0.0.1", port))
        await loop.sock_sendall(connection, request)
        reply += await loop.sock_recv(connection, 1)
        await asyncio.sleep(deaf_seconds)
        while chunk := await loop.sock_recv(connection, 2**18):
            reply += chunk
    head, _, body = bytes(reply).partition(b"\r\n\r\n")
    return head[9:12].decode() if b"content-length: %d\r\n" % len(body) in head + b"\r\n" else "dropped"
