"""The queue and the batcher. A gate before the model lets each test decide what is waiting when it runs."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import torch
from servers import Gate, approximately, receive, serving, wait_until

from globalpointer_training import load_pipeline
from globalpointer_training.serving.limits.admission import Reservation
from globalpointer_training.serving.limits.costs import Meter
from globalpointer_training.serving.scheduling.batcher import Batcher
from globalpointer_training.serving.scheduling.inference import infer
from globalpointer_training.serving.scheduling.jobs import Job
from modeling_globalpointer.text.pairs import Pair
from toys import found, make_model, queries

TEXT = "buy red Acme boots"
LONG_TEXT = " ".join(item["text"] for item in queries(1000))


@pytest.fixture(scope="module")
def server(trained):
    with serving(trained, max_queue=6, device="cpu") as client:  # A GPU takes larger batches, with more padding.
        yield client


@pytest.fixture
def gate(server, monkeypatch):
    yield (gate := Gate(server, monkeypatch))
    gate.open()


def test_requests_share_a_batch_and_keep_their_own_answers(gate, trained):
    options = [{}, {}, {"threshold": 0.002}, {"types": ["COLOR"]}, {"overlap": "flat"}]
    connections = gate.queue_up(*({"inputs": TEXT, "parameters": own} for own in options))
    gate.open()
    ner = load_pipeline(trained, precision="fp32")
    assert [receive(each)[1] for each in connections] == approximately([ner(TEXT, **own) for own in options])
    assert gate.batches == [[6], [6] * 4]


def test_a_flood_of_spans_for_one_request_costs_another_none(gate, trained):
    text, options = "red Acme hat " * 9, [{}, {"threshold": 0}, {"threshold": 0, "types": ["COLOR"]}]
    connections = gate.queue_up(*({"inputs": text, "parameters": own} for own in options))
    gate.open()
    assert found(receive(connections[2])[1]) == found(load_pipeline(trained, precision="fp32")(text, **options[2]))
    assert [receive(connection)[0] for connection in connections[:2]] == [200, 200]


def test_a_long_text_and_short_ones_take_turns(gate):
    long, *short = gate.queue_up({"inputs": LONG_TEXT}, {"inputs": TEXT}, {"inputs": TEXT})
    gate.passes.release(2)
    assert [receive(connection)[0] for connection in short] == [200, 200]
    wait_until(lambda: len(gate.batches) == 3)
    assert gate.batches == [[512], [6, 6], [512]]
    gate.open()
    assert receive(long)[0] == 200
    assert len(gate.batches) > 10


@pytest.mark.parametrize("long_texts", [1, 10])
def test_long_texts_together_get_one_clients_share(server, monkeypatch, long_texts):
    service, tokens = server.service, Counter()
    batcher = Batcher(service.predictor, lambda _: None)

    def infer(_, batch):
        for piece in batch:
            tokens[piece.job.meter.characters > 100] += len(piece.window.input_ids)
            piece.settle({})

    def ask(text):
        meter = Meter([Pair(text)], service.limits, Reservation(service.admission))
        batcher.queue.put(Job([Pair(text)], service.plan, meter))

    async def eight_clients_with_short_texts():
        for _ in range(long_texts):
            ask(LONG_TEXT * 3)
        for _ in range(600):
            for _ in range(8):
                ask("red Acme hat " * 6)
            batcher._run_round()

    monkeypatch.setattr("globalpointer_training.serving.scheduling.batcher.infer", infer)
    asyncio.run(eight_clients_with_short_texts())
    assert tokens[True] / (tokens[False] / 8) == pytest.approx(1, rel=0.25)


def test_batches_that_run_side_by_side_settle_every_window(server, monkeypatch):
    texts = [item["text"] + " new" * (number % 40) for number, item in enumerate(queries(200))]
    alone = server.answer("/", {"inputs": texts})
    with ThreadPoolExecutor(4) as pool:
        monkeypatch.setattr(server.service.predictor.backend, "map", pool.map)
        assert server.answer("/", {"inputs": texts}) == approximately(alone)


def test_a_free_core_begins_the_next_round_while_another_is_still_busy(server, monkeypatch):
    has_begun, may_end = Event(), Event()

    def slow_on_long_windows(predictor, batch):
        if len(batch[0].window.input_ids) > 100:
            has_begun.set()
            may_end.wait(30)
        infer(predictor, batch)

    with ThreadPoolExecutor(3) as pool:
        monkeypatch.setattr(server.service.predictor.backend, "map", pool.map)
        monkeypatch.setattr("globalpointer_training.serving.scheduling.batcher.infer", slow_on_long_windows)
        slow = pool.submit(server.answer, "/", {"inputs": [TEXT, "red hat " * 100]})
        assert has_begun.wait(30)
        assert server.answer("/", {"inputs": TEXT})
        assert not slow.done()
        may_end.set()
        assert len(slow.result()) == 2


def test_a_full_queue_refuses_at_once_and_stays_healthy(gate, server):
    connections = gate.queue_up(*[{"inputs": TEXT}] * 6)
    status, answer = server.ask("/", {"inputs": TEXT})
    assert (status, answer["error_type"], server.ask("/health")[0]) == (429, "Overloaded", 200)
    gate.open()
    assert [receive(connection)[0] for connection in connections] == [200] * 6


def test_a_client_that_hangs_up_costs_no_more_work(gate, server):
    for connection in gate.queue_up({"inputs": LONG_TEXT}, {"inputs": "red"}):
        connection.close()
    wait_until(lambda: server.service.waiting == 0)
    gate.open()
    server.answer("/", {"inputs": TEXT})
    assert gate.batches == [[512], [6]]


def test_a_text_that_the_model_fails_on_spoils_no_other(gate, server, tokenizer, monkeypatch, warnings_logged):
    embeddings = server.service.predictor.backend.model.base_model.get_input_embeddings()
    damaged = embeddings.weight.detach().clone()
    damaged[tokenizer.vocab["Oslo"]] = torch.nan
    monkeypatch.setattr(embeddings, "weight", torch.nn.Parameter(damaged))
    connections = gate.queue_up(*({"inputs": text} for text in (TEXT, "red hat", "Oslo hat", "blue hat")))
    gate.open()
    assert [receive(connection)[0] for connection in connections] == [200, 200, 424, 200]
    assert (gate.batches[1], "Oslo" in warnings_logged()) == ([4, 4, 4], False)


def test_each_text_keeps_its_own_memory(tokenizer, tmp_path, monkeypatch):
    model = make_model(memory_layers=1, window_length=16, window_overlap=0, threshold=0.9)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    requests = [[LONG_TEXT[:300], TEXT, LONG_TEXT[500:700]], [LONG_TEXT[900:1300]], [TEXT]]
    with serving(tmp_path, max_batch_tokens=100) as server:
        gate = Gate(server, monkeypatch)
        connections = gate.queue_up(*({"inputs": texts} for texts in requests))
        gate.open()
        answers = [receive(connection)[1] for connection in connections]
    assert answers == approximately(list(map(load_pipeline(tmp_path, precision="fp32"), requests)))
    assert all(answers[0])


def test_a_port_in_use_is_a_clear_error(server, trained, cli):
    code, _, err = cli("serve", trained, "--port", server.port)
    assert (code, f"Cannot listen on port {server.port} of 127.0.0.1" in err) == (2, True)
