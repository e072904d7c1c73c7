"""Clients that stall, and requests that cost too much."""

import json
import logging
import signal
import socket
import time
import tomllib
from contextlib import ExitStack, suppress

import pytest
from servers import Gate, receive, serving, serving_in_a_process, wait_until

from globalpointer_training.serving import server as server_module
from globalpointer_training.serving.limits.refusals import LINES_A_MINUTE, Throttle
from processes import TESTS
from toys import queries

TEXT = "buy red Acme boots"
LONG_TEXT = " ".join(item["text"] for item in queries(1000))
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


def post(body, path="/", length=None):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), length or len(content), content)


HALF_A_BODY, FOR_A_LARGE_ANSWER = post(b'{"inputs', length=100), post({"inputs": LONG_TEXT}, "/embed_all")


@pytest.fixture
def connect():
    """Sends some bytes on a connection with a small buffer, and leaves it open."""
    with ExitStack() as stack:

        def connect(server, content=b""):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
            connection.settimeout(60)
            connection.connect(("127.0.0.1", server.port))
            with suppress(ConnectionError):
                connection.sendall(content)
            return connection

        yield connect


def read_all(connection):
    content = b""
    with suppress(ConnectionError):
        while chunk := connection.recv(2**16):
            content += chunk
    return content


@pytest.fixture(scope="module")
def impatient(exported):
    with serving(exported, client_timeout=1) as client:
        yield client


@pytest.fixture(scope="module")
def server(exported):
    with serving(exported, max_connections=8, max_queue=8, max_held_bytes=300_000) as client:
        yield client


def test_a_client_that_stalls_its_request_is_dropped(impatient, connect):
    stalls = [b"", b"POST / HTTP/1.1\r\nHost:", HALF_A_BODY, HEALTH + b"GET /", post(b"", length=10**9)]
    replies = [read_all(connection) for connection in [connect(impatient, stall) for stall in stalls]]
    assert [reply[9:12] for reply in replies] == [b"", b"408", b"408", b"200", b"413"]
    assert b"--client-timeout" in replies[2]


def test_a_trickle_of_bytes_buys_no_time(impatient, connect):
    connection = connect(impatient, post(b"", length=10_000))

    def trickle():
        for _ in range(1000):
            connection.send(b" ")
            time.sleep(0.02)

    with pytest.raises(ConnectionError):
        trickle()


def test_a_client_that_never_reads_is_dropped(impatient, connect, warnings_logged):
    connection = connect(impatient, FOR_A_LARGE_ANSWER)
    wait_until(lambda: "too slow to read its answer" in warnings_logged())
    assert (
        0
        < len(read_all(connection))
        < 1_000_000
        < len(json.dumps(impatient.answer("/embed_all", {"inputs": LONG_TEXT})))
    )


def test_a_client_that_is_slow_but_steady_is_served(impatient, connect):
    request = post(json.dumps({"inputs": LONG_TEXT}).encode() + b" " * 100_000, "/embed_all")
    connection, reply = connect(impatient), b""
    for start in range(0, len(request), 10_000):
        connection.sendall(request[start : start + 10_000])
        time.sleep(0.1)
    while not reply.endswith(b"]]]"):
        reply += connection.recv(10_000) or pytest.fail("It was dropped.")
        time.sleep(0.006)
    assert reply.startswith(b"HTTP/1.1 200")


def test_time_with_the_model_is_not_the_clients(impatient, connect, monkeypatch):
    gate = Gate(impatient, monkeypatch)
    [connection] = gate.queue_up({"inputs": TEXT})
    read_all(connect(impatient, HALF_A_BODY))  # It came later, and its time has run out.
    gate.open()
    assert receive(connection)[0] == 200


def test_stalled_connections_make_room_for_others_but_requests_under_way_stay(server, connect, monkeypatch):
    gate = Gate(server, monkeypatch)
    [accepted] = gate.queue_up({"inputs": TEXT})
    stalled = [connect(server) for _ in range(30)]
    assert server.ask("/health")[0] == 200
    for connection in stalled[:20]:
        connection.settimeout(5)  # Their own time is not up by then.
        assert read_all(connection) == b""
    gate.open()
    assert receive(accepted)[0] == 200


def test_stalled_bytes_make_room_for_others(exported, connect):
    small = dict.fromkeys(["max_body_bytes", "max_label_studio_bytes", "max_answer_bytes"], 100_000)
    with serving(exported, max_buffered_bytes=250_000, **small) as server:
        stalled = [connect(server, post(b" " * 90_000, length=99_000)) for _ in range(3)]
        assert b"--max-buffered-bytes" in read_all(stalled[0])
        assert server.ask("/", json.dumps({"inputs": TEXT}).encode() + b" " * 90_000)[0] == 200
        for connection in stalled:
            connection.close()


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"GET /" + b"a" * 70_000, b" 431 "),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 200, b" 400 "),
        (HEALTH * 100, b" 400 "),
    ],
    ids=["a long line", "many headers", "many requests"],
)
def test_endless_heads_are_refused(server, connect, content, status):
    assert status in read_all(connect(server, content))


def test_a_few_requests_may_be_sent_at_once(impatient, connect):
    assert read_all(connect(impatient, post({"inputs": TEXT}) * 3)).count(b"HTTP/1.1 200") == 3


UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


@pytest.mark.parametrize("piece", [7, 10_000])
def test_a_wish_for_http2_is_ignored_in_every_kind_of_request(server, connect, piece, warnings_logged):
    body = json.dumps({"inputs": TEXT}).encode()
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    last = post(body).replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
    upgrading = [each.replace(b"\r\n", b"\r\n" + UPGRADE, 1) for each in (post(body), chunked, HEALTH, last)]
    content, connection = post(body).join(upgrading), connect(server)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(content), piece):
        connection.sendall(content[start : start + piece])
        time.sleep(0.001)
    replies = read_all(connection)
    assert (replies.count(b"HTTP/1.1 200"), replies.count(b'"BRAND"'), warnings_logged()) == (7, 6, "")


def test_the_server_keeps_to_the_releases_of_uvicorn_that_it_was_built_on(exported):
    extra = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]["serve"]
    bounded = {name for name in extra if name.startswith(("uvicorn", "httptools")) and "<" in name}
    assert len(bounded & set((exported / "requirements.txt").read_text().splitlines())) == 2


def test_long_requests_leave_room_for_short_ones(server, monkeypatch):
    gate = Gate(server, monkeypatch)
    connections = gate.queue_up(*[{"inputs": LONG_TEXT[:3000]}] * 7)
    assert server.ask("/", {"inputs": LONG_TEXT[:3000]})[0] == 429
    connections.append(server.send("/", {"inputs": TEXT}))
    wait_until(lambda: server.service.waiting == 8)
    gate.open()
    assert {receive(connection)[0] for connection in connections} == {200}


def test_the_bytes_held_for_requests_are_limited_and_given_back(server, monkeypatch):
    gate, large = Gate(server, monkeypatch), {"inputs": TEXT + " " * 400_000}
    [alone] = gate.queue_up(large)
    status, answer = server.ask("/", large)
    assert (status, "--max-held-bytes" in answer["error"]) == (429, True)
    gate.open()
    assert server.ask("/", {"inputs": TEXT})[0] == 200
    assert receive(alone)[0] == 200
    wait_until(lambda: server.service.admission.held_bytes == 0)


@pytest.mark.parametrize(
    ("text", "parameters", "cause", "most_batches"),
    [
        (LONG_TEXT[:4000], {"stride": 509}, "smaller stride", 0),
        ("a " * 900_000, {}, "--max-windows", 0),
        (("boots" + " " * 7900) * 250, {"threshold": 0, "overlap": "all"}, "--max-answer-bytes", 1),
        (LONG_TEXT[:9500], {"threshold": 0, "overlap": "nested", "alternatives": 20}, "fewer alternatives", 5),
    ],
    ids=["stride", "windows", "long entities", "a long search"],
)
def test_a_costly_request_is_refused_early(server, monkeypatch, text, parameters, cause, most_batches):
    (gate := Gate(server, monkeypatch)).open()
    status, answer = server.ask("/", {"inputs": text, "parameters": parameters})
    assert (status, cause in answer["error"]) == (413, True), answer
    assert len(gate.batches) <= most_batches


def test_an_answer_is_refused_for_its_real_size_alone(exported, monkeypatch):
    with serving(exported, max_answer_bytes=450_000) as server:
        assert len(server.answer("/", {"inputs": LONG_TEXT, "parameters": {"overlap": "cover"}})) > 2000
        (gate := Gate(server, monkeypatch)).open()
        status, answer = server.ask("/", {"inputs": LONG_TEXT * 9, "parameters": {"threshold": 0, "overlap": "all"}})
    assert (status, "--max-answer-bytes" in answer["error"], len(gate.batches) < 5) == (413, True, True)


def test_the_limits_hold_to_the_byte_and_the_window_and_are_in_info(exported):
    with serving(exported, max_windows=3, max_answer_bytes=1000) as server:
        assert [server.ask("/", {"inputs": [""] * count})[0] for count in (3, 4)] == [200, 413]
        assert [server.ask("/embed", {"inputs": [""] * count})[0] for count in (2, 3)] == [200, 413]
        assert server.ask("/", {"inputs": TEXT, "parameters": {"stride": 509}})[0] == 200
        assert server.answer("/info").items() >= {"max_windows": 3, "max_answer_bytes": 1000}.items()


def test_it_stops_in_time_whatever_clients_and_the_model_do(exported, connect, monkeypatch):
    monkeypatch.setattr(server_module, "SECONDS_TO_FINISH", 0.3)
    with serving(exported, client_timeout=3600) as server:
        connect(server, FOR_A_LARGE_ANSWER).recv(1)
        connect(server, HALF_A_BODY)
        gate = Gate(server, monkeypatch)
        [unfinished] = gate.queue_up({"inputs": TEXT})
    gate.open()
    status, answer = receive(unfinished)
    assert (status, "stopping" in answer["error"]) == (503, True)


def test_on_sigterm_it_finishes_what_it_accepted_and_has_logged_little(exported, connect):
    with serving_in_a_process(exported, "--client-timeout", 2, python=["-X", "importtime"]) as server:
        for _ in range(20):
            assert server.ask("/?sesame", b"sesame", {"Authorization": "Bearer sesame"})[0] == 400
            assert b" 400 " in read_all(connect(server, b"sesame\r\n"))
            assert server.ask("/", {"inputs": "red Acme hat " * 9, "parameters": {"threshold": 0}})[0] == 200
        assert server.ask("/setup", {"schema": "<sesame>"})[0] == 422
        batches = server.answer("/metrics").partition("te_batch_next_size_count")[2].split()[0]
        connect(server, HALF_A_BODY)
        connection = server.send("/", {"inputs": LONG_TEXT * 10})
        wait_until(lambda: f"te_batch_next_size_count {batches}" not in server.answer("/metrics"))
        server.process.send_signal(signal.SIGTERM)
        status, entities = receive(connection)
        log = server.log + "".join(server.process.communicate())
    assert (status, entities != [], server.process.returncode) == (200, True, 0)
    assert not any(word in log for word in ("sesame", "Acme", " torch\n", " transformers\n", "Traceback"))
    lines = ["Invalid JSON", "Invalid HTTP", "lowest-scoring", "not valid XML"]
    assert list(map(log.count, lines)) == [LINES_A_MINUTE] * 3 + [1]


ENDLESS_BATCH = """
import sys
from globalpointer_training.cli import main
from globalpointer_training.runtime.onnx.backend import OnnxBackend
from globalpointer_training.serving import server

def find(*arguments, once=OnnxBackend.find):
    print("Running", flush=True)
    while True:
        once(*arguments)

OnnxBackend.find, server.SECONDS_TO_FINISH = find, 0.1
sys.exit(main(sys.argv[3:]))
"""


def test_it_exits_cleanly_in_the_middle_of_a_batch(exported):
    with serving_in_a_process(exported, python=["-c", ENDLESS_BATCH]) as server:
        connection = server.send("/", {"inputs": LONG_TEXT})
        assert server.process.stdout.readline() == "Running\n"
        server.process.terminate()
        assert (receive(connection)[0], server.process.wait(60)) == (503, 0)


def test_the_log_opens_again_after_a_minute():
    throttle, times = Throttle(), [*range(100, 110), 161]
    passed = [time for time in times if throttle.filter(logging.makeLogRecord({"created": time}))]
    assert passed == [*times[:LINES_A_MINUTE], 161]
