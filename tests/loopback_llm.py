"""A server on loopback that speaks OpenAI's chat protocol, and answers as a test tells it to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Failure(NamedTuple):
    status: int
    error: dict = {"message": "it failed"}
    headers: dict = {"retry-after-ms": "1"}
    in_list: bool = False  # As Gemini sends it.


def completion(content, finish_reason="stop", **message):
    content = content if isinstance(content, str | list | None) else json.dumps(content)
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = request["messages"][-1]["content"]
        with server.lock:
            server.requests.append(request | {"headers": self.headers, "time": time.monotonic()})
            server.texts.append(text)
            server.running += 1
            server.most_running, attempt = max(server.most_running, server.running), server.texts.count(text)
        answer = server.answer(text, attempt) if self.path == "/v1/chat/completions" else Failure(404)
        with server.lock:
            server.running -= 1
        is_failure = isinstance(answer, Failure)
        body = {"error": answer.error} if is_failure else answer if "choices" in answer else completion(answer)
        body = [body] if is_failure and answer.in_list else body
        with suppress(ConnectionError):
            self.send_response(answer.status if is_failure else 200)
            for name, value in ({"Content-Type": "application/json"} | (answer.headers if is_failure else {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def running_llm(answer):
    """`answer(text, attempt)` gives quotations by type, a `completion` or a `Failure`. Attempts count from 1."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(answer=answer, requests=[], texts=[], running=0, most_running=0, lock=threading.Lock())
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def quotations_of(document):
    quotations = {}
    for entity in document["entities"]:
        quotations.setdefault(entity["label"], []).append(document["text"][entity["start"] : entity["end"]])
    return quotations
