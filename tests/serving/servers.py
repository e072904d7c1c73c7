"""Real servers in threads of the test's process, on loopback."""

import json
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from globalpointer_training.runtime.options import CatalogueOptions, RunOptions
from globalpointer_training.serving.options import Limits
from globalpointer_training.serving.server import listen, load_service, make_server


class Client:
    def __init__(self, port, service=None):
        self.port, self.url, self.service = port, f"http://127.0.0.1:{port}", service

    def send(self, path, body=None, headers=None):
        """Gives the connection, without waiting. A dict goes as JSON, and an iterator in chunks."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        return connection

    def ask(self, path, body=None, headers=None):
        return receive(self.send(path, body, headers))

    def answer(self, path, body=None):
        status, answer = self.ask(path, body)
        assert status == 200, answer
        return answer


def receive(connection):
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content.decode()


@contextmanager
def serving(model, api_key=None, **options):
    options = {"precision": "fp32"} | options
    groups = (
        kind.parse({name: options.pop(name, None) for name in kind.declared()})
        for kind in (Limits, RunOptions, CatalogueOptions)
    )
    service = load_service(model, *groups, **options)
    server, listener = make_server(service, api_key), listen("127.0.0.1", 0)
    thread = threading.Thread(target=server.run, args=([listener],))
    client = Client(listener.getsockname()[1], service)
    thread.start()
    try:
        yield client
    finally:
        server.should_exit = True
        thread.join()


def wait_until(condition):
    for _ in range(30_000):
        if condition():
            return
        time.sleep(0.002)
    pytest.fail("It never happened.")


def approximately(answer):
    """Scores depend on the batch in their last digits."""
    if isinstance(answer, list):
        return list(map(approximately, answer))
    if isinstance(answer, dict):
        return {key: approximately(value) for key, value in answer.items()}
    return pytest.approx(answer, abs=1e-4) if isinstance(answer, float) else answer
