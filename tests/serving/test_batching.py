"""The queue and the batcher. A gate before the model lets each test decide what is waiting when it runs."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import torch
from servers import Gate, approximately, receive, serving, wait_until

from globalpointer_training import load_pipeline
from globalpointer_training.runtime.onnx.backend import OnnxBackend
from globalpointer_training.serving.limits.admission import Reservation
from globalpointer_training.serving.limits.costs import Meter
from globalpointer_training.serving.scheduling.batcher import Batcher
from globalpointer_training.serving.scheduling.jobs import Job, Work
from modeling_globalpointer.text.pairs import Pair
from toys import make_model, queries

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


def test_requests_with_the_same_parameters_share_a_batch(gate, trained):
    options = [{}, {}, {"shape": "entities"}, {"overlap": "cover"}, {"overlap": "cover"}, {"types": ["COLOR"]}]
    connections = gate.queue_up(*({"inputs": TEXT, "parameters": own} for own in options))
    gate.open()
    ner = load_pipeline(trained, precision="fp32")
    assert [receive(each)[1] for each in connections] == approximately([ner(TEXT, **own) for own in options])
    assert gate.batches == [[6], [6, 6], [6, 6], [6]]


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
def test_long_texts_together_get_one_clients_share(server, long_texts):
    service, tokens = server.service, Counter()
    batcher = Batcher(service.predictor, lambda _: None)

    def ask(text):
        windows = service.plan.cutter.cut([Pair(text)]) if len(text) > 100 else None
        batcher.queue.put(
            Job([Pair(text)], service.plan, Meter(service.limits, Reservation(service.admission)), None, windows)
        )

    async def eight_clients_with_short_texts():
        for _ in range(long_texts):
            ask(LONG_TEXT * 3)
        for _ in range(600):
            for _ in range(8):
                ask("red Acme hat " * 6)
            batcher._plan_round(wait=0)
            while batcher._ready:
                work, [rows] = batcher._ready.pop()
                tokens[work.jobs[0].is_long] += work.windows.lengths[rows].sum()

    asyncio.run(eight_clients_with_short_texts())
    assert tokens[True] / (tokens[False] / 8) == pytest.approx(1, rel=0.25)


@pytest.fixture(scope="module")
def side_by_side(exported):
    """An export's batches run on several cores at once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxBackend, "workers", 2)
        with serving(exported) as client:
            yield client


def test_batches_that_run_side_by_side_settle_every_window(side_by_side, server):
    texts = [item["text"] + " new" * (number % 40) for number, item in enumerate(queries(200))]
    assert side_by_side.answer("/", {"inputs": texts}) == approximately(server.answer("/", {"inputs": texts}))


def test_a_free_core_begins_the_next_round_while_another_is_still_busy(side_by_side, monkeypatch):
    server, has_begun, may_end = side_by_side, Event(), Event()

    def slow_on_long_windows(work, predictor, rows, run=Work.run):
        if work.windows.lengths[rows[0]] > 100:
            has_begun.set()
            may_end.wait(30)
        return run(work, predictor, rows)

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Work, "run", slow_on_long_windows)
        slow = pool.submit(server.answer, "/", {"inputs": ["red hat " * count for count in (1, 10, 30, 100)]})
        assert has_begun.wait(30)
        assert server.answer("/", {"inputs": TEXT})
        assert not slow.done()
        may_end.set()
        assert len(slow.result()) == 4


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
