"""Calibration, confidence and drift."""

import csv
import json
import random
import re
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from servers import serving
from transformers import AutoModel

from globalpointer_training import (
    InputError,
    distill,
    evaluate,
    export,
    load_pipeline,
    predict,
    read_documents,
    suggest,
    tune,
    view,
)
from globalpointer_training.analysis.reliability import accepted, calibration_error
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.texts import TextReader
from globalpointer_training.interop import exporting
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from scripted import answer, engine
from toys import document, queries, write_jsonl

TEXT = "red Acme hat"


def noisy(count, seed):
    """In the market "b", 40% of the colours are not labelled, so a model that finds them all is often wrong there."""
    rng, documents = random.Random(seed), queries(count, seed)
    for number, item in enumerate(documents):
        item["market"] = "ab"[number % 2]
        if item["market"] == "b" and rng.random() < 0.4:
            del item["entities"][0]
    return documents


def calibration_of(model):
    return json.loads((model / "config.json").read_text()).get("calibration")


@pytest.fixture(scope="module")
def tuned(trained, tmp_path_factory):
    model = shutil.copytree(trained, tmp_path_factory.mktemp("tuned") / "model")
    tune(model, noisy(600, seed=7), market="market")
    return model


def test_chances_are_the_true_rates_of_each_market(tuned, trained):
    test = noisy(600, seed=8)
    report = evaluate(tuned, test, market="market")
    assert report["wholly_right"] == pytest.approx(0.8, abs=0.04)
    assert max(report["calibration"]["entity_error"], report["calibration"]["text_error"]) < 0.05
    assert report["calibration"]["accepted"][1]["share"] >= 0.5
    sure, unsure = predict(tuned, [{"text": TEXT, "market": name} for name in "ab"], market="market")
    assert (sure["confidence"] > 0.95, unsure["confidence"]) == (True, pytest.approx(0.6, abs=0.15))
    [plain] = predict(trained, [TEXT])
    assert [entity["score"] for entity in sure["entities"]] == pytest.approx([e["score"] for e in plain["entities"]])
    assert ("confidence" in plain, "calibration" in evaluate(trained, test[:9])) == (False, False)


def test_a_file_of_predictions_has_the_same_report(tuned, tmp_path, cli):
    data = write_jsonl(tmp_path / "test.jsonl", noisy(60, seed=9))
    predict(tuned, data, output=tmp_path / "out.jsonl")
    assert evaluate(tmp_path / "out.jsonl", data)["calibration"] == evaluate(tuned, data)["calibration"]
    assert "texts to accept unread" in cli("evaluate", tmp_path / "out.jsonl", data).out


def test_each_type_has_its_share_of_entities_to_accept(tmp_path, cli):
    gold = write_jsonl(tmp_path / "gold.jsonl", [document(TEXT, ("red", "COLOR"), ("Acme", "BRAND"))] * 20)
    guesses = [document(TEXT, ("red" if n < 9 else "hat", "COLOR"), ("Acme", "BRAND")) for n in range(20)]
    for number, item in enumerate(guesses):
        item["entities"] = [entity | {"probability": 1 - number / 20} for entity in item["entities"]]
    path = write_jsonl(tmp_path / "guesses.jsonl", guesses)
    rows = evaluate(path, gold)["calibration"]["accepted_per_type"]
    assert {label: [row["share"] for row in own] for label, own in rows.items()} == {
        "BRAND": [1, 1],
        "COLOR": [0.5, 0.45],
    }
    assert re.search(r"COLOR +95% +9 +45.0% +0.6000", cli("evaluate", path, gold).out)


def test_the_error_and_the_accepted_texts():
    outcomes = [(0.95, True)] * 9 + [(0.95, False), (0.55, True), (0.55, False)]
    assert calibration_error(outcomes) == pytest.approx((0.5 + 0.1) / 12)
    assert [accepted(outcomes, accuracy)["texts"] for accuracy in (0.8, 0.9, 0.95)] == [12, 10, 0]


def test_spans_that_were_nearly_chosen_lower_the_confidence():
    usual = {"confidence": [0.5, 0.1], "entities": [1, 1]}
    fit = {"entity_weights": [0, 1, -0.5], "text_weights": [0, 1, -0.5, 0], "texts": 99, "usual": usual}
    settings = {"calibration": {"overlap": "all", "overall": fit, "markets": {}}}
    red, others = {("red", "COLOR"): 0.9}, ({}, {("hat", "PRODUCT"): 0.4}, {("red Acme", "BRAND"): 0.4})
    alone, apart, rival = (answer(engine(settings), TEXT, red | other) for other in others)
    assert alone.spans == apart.spans == rival.spans
    assert alone.confidence > apart.confidence > rival.confidence
    assert alone.entity_keys == apart.entity_keys != rival.entity_keys
    faint = answer(engine(settings, alternatives=2), TEXT, red | {("hat", "PRODUCT"): 0.01})
    assert faint.confidence == alone.confidence
    forced = answer(engine(settings, rules=[{"term": "hat", "label": "BRAND", "action": "force"}]), TEXT, {})
    assert forced.entity_keys["probability"] == [1]


def test_every_way_out_has_the_confidence(tuned, tmp_path, cli):
    texts = ["", TEXT]
    expected = pytest.approx([item["confidence"] for item in predict(tuned, texts, precision="fp32")], abs=1e-3)
    ner = load_pipeline(tuned, precision="fp32")
    assert "probability" in ner(TEXT)[0]
    assert [reply["confidence"] for reply in ner(texts, details=True)] == expected
    assert predict(ner, pd.DataFrame({"text": texts}))["confidence"].tolist() == expected
    assert with_entities(load_predictor(ner), pa.table({"text": texts}), "text")["confidence"].to_pylist() == expected

    page = view([{"text": TEXT, "entities": []}], ner).html
    assert (re.search(r'"confidence": 0\.\d', page) is not None, '"probability"' in page) == (True, True)

    (tmp_path / "feed.csv").write_text(f"title,confidence\n,high\n{TEXT},low\n")
    out = cli("predict", tuned, tmp_path / "feed.csv", "--to", "csv", "--precision", "fp32").out
    rows = list(csv.DictReader(out.splitlines()))
    assert [float(row["confidence_predicted"]) for row in rows] == expected
    assert [row["confidence"] for row in rows] == ["high", "low"]

    with serving(tuned, market="market") as client:
        replies = client.answer("/", {"inputs": texts, "parameters": {"details": True}})
        assert [reply["confidence"] for reply in replies] == expected
        client.answer("/", {"inputs": {"text": TEXT, "market": "b"}})
        metrics = client.answer("/metrics")
    assert 'globalpointer_entities_sum{market="b"} 3.0' in metrics
    assert 'globalpointer_usual_entities{market="a",statistic="mean"} 3.0' in metrics


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", None])
def test_a_table_has_each_entitys_probability_which_is_no_type(name, tuned, tmp_path):
    ner, feed = load_pipeline(tuned, precision="fp32"), pd.DataFrame({"text": ["red Acme hat blue", "1 0"]})
    table = tmp_path / name if name else predict(ner, feed)
    if name:
        predict(ner, feed, output=table)
    row = next(iter(TextReader(table)))
    cell = row["COLOR_probability"]
    expected = [entity["probability"] for entity in ner(row["text"]) if entity["entity_group"] == "COLOR"]
    assert list(map(float, cell.split(" | ") if isinstance(cell, str) else cell)) == pytest.approx(expected, abs=1e-4)
    assert name is None or list(row).index("COLOR_probability") == list(row).index("COLOR") + 1
    assert (len(list(reader := DocumentReader(table))), reader.types) == (2, {"BRAND", "COLOR", "PRODUCT"})


def test_suggest_picks_the_least_confident_text_first(tuned):
    pool = [item | {"entities": []} for item in noisy(30, seed=3)]
    lowest = min(item["confidence"] for item in predict(tuned, pool, market="market"))
    assert suggest(tuned, pool, count=2, market="market")[0]["confidence"] == pytest.approx(lowest, abs=1e-3)


def test_drift_is_told_for_the_market_that_has_it(tuned, warnings_logged):
    feed = noisy(200, seed=5)
    list(predict(tuned, feed, market="market"))
    list(predict(tuned, feed, market="market", types=["BRAND"]))
    assert not warnings_logged()
    list(predict(tuned, [*feed[::2], *[{"text": "free shipping", "market": "b"}] * 50], market="market"))
    [warning] = warnings_logged().splitlines()
    assert warning.startswith("50 texts of the market 'b' are unlike")
    assert "entities per text are 0.00 where 3.00 is usual" in warning


@pytest.mark.parametrize("options", [{"threshold": 0.9}, {"overlap": "flat"}])
def test_another_selection_draws_a_warning(tuned, options, warnings_logged):
    load_pipeline(tuned, **options)
    assert "may not hold" in warnings_logged()


def test_too_few_texts_give_no_calibration_and_a_damaged_one_is_refused(tuned, tmp_path, warnings_logged):
    model = shutil.copytree(tuned, tmp_path / "model")
    tune(model, [*queries(5), *(item | {"incomplete": True} for item in queries(50))])
    assert (calibration_of(model), "and there are 5" in warnings_logged()) == (None, True)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"calibration": {"overall": 1}}))
    with pytest.raises(InputError, match="tune the model again"):
        load_pipeline(model)


def test_a_student_is_tuned_as_its_teacher_was(tuned, tmp_path):
    distill(tuned, [item["text"] for item in queries(60)], student := tmp_path / "student", layers=1, epochs=1)
    assert calibration_of(student)["markets"].keys() == {"a", "b"}
    assert list(read_documents(f"{student}.labels/tuning")) == list(read_documents(f"{tuned}.labels/tuning"))


def test_any_training_step_drops_it(tuned, tokenizer):
    model = AutoModel.from_pretrained(tuned)
    inputs = tokenizer([TEXT], return_tensors="pt")
    inputs["span_targets"] = inputs["input_ids"].new_tensor([[[0, 2, 2]]])
    model(**inputs)
    assert model.train().eval().config.calibration
    model.train()(**inputs)
    assert model.config.calibration is model.eval().config.calibration is None


def test_an_export_keeps_it_only_where_it_holds(tuned, dev_file, tmp_path, monkeypatch, warnings_logged):
    report = export(tuned, dev_file, tmp_path / "int8", int8=True)["calibration"]
    assert (report["kept"], calibration_of(tmp_path / "int8")) == (True, calibration_of(tuned))
    monkeypatch.setattr(exporting, "MAX_CONFIDENCE_SHIFT", report["shift"] / 2)
    export(tuned, dev_file, tmp_path / "int8", int8=True, overwrite=True)
    assert (calibration_of(tmp_path / "int8"), "does not hold" in warnings_logged()) == (None, True)
