"""Real servers in threads of the test's process, on loopback."""

import json
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from globalpointer_training.runtime.options import RunOptions
from globalpointer_training.serving.options import Limits
from globalpointer_training.serving.server import listen, load_service, make_server
from processes import COMMAND, start

LABEL_CONFIG = """<View>
  <Labels name="tags" toName="shown">
    <Label value="BRAND"/> <Label value="Colour" predicted_values="COLOR"/> <Label value="SIZE"/>
  </Labels>
  <Text name="shown" value="$title"/>
</View>"""


class Client:
    timeout = 60

    def __init__(self, port, service=None):
        self.port, self.url, self.service = port, f"http://127.0.0.1:{port}", service

    def send(self, path, body=None, headers=None, method=None):
        """Gives the connection, without waiting. A dict goes as JSON, and an iterator in chunks."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=self.timeout)
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, content, headers or {})
        return connection

    def ask(self, path, body=None, headers=None, method=None):
        return receive(self.send(path, body, headers, method))

    def answer(self, path, body=None):
        status, answer = self.ask(path, body)
        assert status == 200, answer
        return answer


class Gate:
    """Each batch is noted, as its windows' lengths, and then waits for a pass."""

    def __init__(self, server, monkeypatch):
        self.server, self.batches, self.passes = server, [], threading.Semaphore(0)
        find = server.service.predictor.backend.find

        def gated(batch, *arguments, **keywords):
            self.batches.append(batch.attention_mask.sum(1).tolist())
            self.passes.acquire(timeout=30)  # Or a test that failed would hold up those after it.
            return find(batch, *arguments, **keywords)

        monkeypatch.setattr(server.service.predictor.backend, "find", gated)

    def queue_up(self, *bodies):
        """The first holds the model, and the others wait behind it in order."""
        connections = []
        for count, body in enumerate(bodies, 1):
            connections.append(self.server.send("/", body))
            wait_until(lambda count=count: self.batches and self.server.service.waiting == count)
        return connections

    def open(self):
        self.passes.release(10_000)


def receive(connection):
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content.decode()


@contextmanager
def serving(model, api_key=None, port=0, **options):
    options = {"precision": "fp32"} | options
    groups = (kind.parse({name: options.pop(name, None) for name in kind.declared()}) for kind in (Limits, RunOptions))
    service = load_service(model, *groups, **options)
    server, listener = make_server(service, api_key), listen("127.0.0.1", port)
    thread = threading.Thread(target=server.run, args=([listener],))
    client = Client(listener.getsockname()[1], service)
    thread.start()
    try:
        yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def serving_in_a_process(model, *flags, python=()):
    """Its client has the `process`, and the `log` until it listened."""
    with start(*python, *COMMAND, "serve", model, "--port", 0, *flags) as process:
        try:
            log = ""
            while "Serving" not in (line := process.stderr.readline() or pytest.fail(log[-2000:])):
                log += line
            client = Client(int(line.rpartition("http://127.0.0.1:")[2]))
            client.process, client.log = process, log
            yield client
        finally:
            process.kill()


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
