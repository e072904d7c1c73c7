"""Label Studio's ML backend, with the requests of its 1.23. test_real_label_studio.py has the real one."""

import json
import shutil
from dataclasses import dataclass

import pytest
from servers import LABEL_CONFIG, Gate, serving

from globalpointer_training.runtime.options import RunOptions
from globalpointer_training.serving.options import Limits
from globalpointer_training.serving.routes import label_studio as label_studio_routes
from globalpointer_training.serving.server import load_service
from modeling_globalpointer.text.options import option

TEXT = "buy red Acme boots"


@pytest.fixture(scope="module")
def server(exported):
    with serving(exported, max_body_bytes=10_000, max_texts=8, max_windows=16) as client:
        yield client


def request_for(*titles):
    tasks = [{"id": number, "data": {"title": title}} for number, title in enumerate(titles, 1)]
    return {"tasks": tasks, "project": "1.1", "label_config": LABEL_CONFIG, "params": {"context": None}}


def words(prediction):
    return [region["value"]["text"] for region in prediction["result"]]


def test_it_gets_its_own_names(server, warnings_logged):
    setup = {"project": "1.1", "schema": LABEL_CONFIG, "hostname": "", "access_token": "secret", "extra_params": None}
    version = server.answer("/setup", setup)["model_version"]
    assert "no <Label> for ['PRODUCT']" in warnings_logged()
    tasks = [{"data": {"title": "blue Norvik hat today \U0001f600", "text": TEXT}}, {"data": {"$undefined$": ""}}]
    first, second = server.answer("/predict", request_for() | {"tasks": tasks})["results"]
    assert [region["value"] for region in first["result"]] == [
        {"start": 0, "end": 4, "text": "blue", "labels": ["Colour"]},
        {"start": 5, "end": 11, "text": "Norvik", "labels": ["BRAND"]},
    ]
    assert {(r["from_name"], r["to_name"], r["type"]) for r in first["result"]} == {("tags", "shown", "labels")}
    assert (first["model_version"], first["score"] > 0.5, second["result"]) == (version, True, [])
    assert server.answer("/webhook", {"action": "START_TRAINING", "project": {"id": 1}}) == {"status": "ignored"}


def test_a_batch_may_be_over_every_limit_of_one_request(server):
    titles = [TEXT, "blue Tamsa hat"] * 100 + [TEXT + " " * 20_000] + ["red Acme hat " * 500] * 6
    results = server.answer("/predict", request_for(*titles))["results"]
    assert list(map(words, results[:201])) == [["red", "Acme"], ["blue", "Tamsa"]] * 100 + [["red", "Acme"]]
    assert ["result" in each for each in results[201:]] == [True] * 6
    assert server.answer("/predict", request_for()) == {"results": []}


def test_a_bad_task_fails_alone_and_the_log_names_it(server, warnings_logged):
    request = request_for(TEXT, None, ["a"], "a " * 9000, 501, f"{TEXT} \ud83d")
    request["tasks"] += [7, {"data": None}]
    results = server.answer("/predict", request)["results"]
    assert ["result" in each for each in results] == [True, False, False, False, True, True, False, False]
    assert (words(results[0]), words(results[5])) == (["red", "Acme"], ["red", "Acme"])
    assert ("'title'" in results[1]["error"], "--max-windows" in results[3]["error"]) == (True, True)
    assert "task 2 with 422: Its data has no text" in warnings_logged()
    assert "task 4 with 413" in warnings_logged()


def test_a_slow_batch_keeps_label_studio_from_giving_up(server, monkeypatch):
    monkeypatch.setattr(label_studio_routes, "_LONGEST_SILENCE", 0.01)
    gate = Gate(server, monkeypatch)
    response = server.send("/predict", request_for(TEXT)).getresponse()
    start = response.read(20)
    gate.open()
    assert start.endswith(b"[" + b" " * 8)
    assert words(*json.loads(start + response.read())["results"]) == ["red", "Acme"]


def test_the_version_follows_the_projects_labels_but_not_its_looks(server):
    configs = [
        LABEL_CONFIG.replace(*change)
        for change in [("", ""), ("SIZE", "WIDTH"), ("SIZE", "PRODUCT"), ("Colour", "Hue")]
    ]
    first, *others = (server.answer("/setup", {"schema": config})["model_version"] for config in configs)
    assert [version == first for version in others] == [True, False, False]


@dataclass(frozen=True, kw_only=True)
class LaterOptions(RunOptions):
    anything: str | None = option(None, "an option that the digest was not told of")


def test_the_version_follows_all_that_decides_the_answers_and_nothing_else(exported, tmp_path):
    def version(model=exported, max_queue=1, **options):
        return load_service(model, Limits(max_queue=max_queue), LaterOptions(**options)).version

    copy = shutil.copytree(exported, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "README.md").write_text("Another card")
    assert version() == version(copy) == version(max_queue=3, batch_size=2)

    for name, brand in (("a", "Acme"), ("b", "Acme"), ("c", "Tamsa")):
        (tmp_path / f"{name}.csv").write_text(f"term,label,id\n{brand},BRAND,1\n")
    assert version(terms=tmp_path / "a.csv") == version(terms=str(tmp_path / "b.csv"))

    with (copy / "model.onnx").open("ab") as weights:
        weights.write(b"\x32\x01x")  # A doc_string, so that the graph still loads.
    changes = [{"types": ["BRAND"]}, {"threshold": 0.1}, {"overlap": "flat"}, {"anything": "new"}, {"model": copy}]
    changes += [{"terms": tmp_path / name} for name in ("a.csv", "c.csv")]
    assert len({version(), *(version(**change) for change in changes)}) == 1 + len(changes)
