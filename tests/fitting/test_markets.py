"""Several markets in one model."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from servers import serving
from transformers import AutoConfig, pipeline

from globalpointer_training import (
    InputError,
    check,
    distill,
    evaluate,
    export,
    load_pipeline,
    predict,
    prepare,
    train,
    tune,
    view,
)
from globalpointer_training.fitting.distill import texts as lessons
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from modeling_globalpointer.torch_backend import TorchBackend
from toys import QUICK, document, found, queries, quoted, write_jsonl

TEXT = "red Acme hat"
ANSWERS = {"de": [("Acme", "BRAND"), ("red", "COLOR")], "jp": [("Acme", "BRAND"), ("hat", "THING")]}
ITEMS = [{"text": TEXT, "shop": market} for market in ANSWERS]


def of_market(market, count, seed=0):
    """Both label brands. One adds colours, and the other things."""
    documents = []
    for item in queries(count, seed):
        (brand, _), (product, _), (color, _) = quoted(item)
        own = (color, "COLOR") if market == "de" else (product.split()[1], "THING")
        documents.append(document(item["text"], (brand, "BRAND"), own) | {"shop": market})
    return documents


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markets")
    write_jsonl(folder / "dev.jsonl", of_market("de", 60, 5) + of_market("jp", 10, 6))
    return [
        write_jsonl(folder / f"{market}.jsonl", of_market(market, 100, seed)) for seed, market in enumerate(ANSWERS)
    ]


@pytest.fixture(scope="module")
def dev(files):
    return files[0].with_name("dev.jsonl")


@pytest.fixture(scope="module")
def model(files, dev, encoder):
    folder = dev.with_name("model")
    options = QUICK | {"epochs": 10, "threshold": 0.5, "freeze_embeddings": False}
    train(files, folder, eval_data=dev, encoder=encoder, market="shop", types_per_file=True, **options)
    return folder


def test_a_text_gets_only_its_markets_types_and_shares_its_batch(model, monkeypatch):
    batches, find = [], TorchBackend.find
    monkeypatch.setattr(TorchBackend, "find", lambda self, batch, *a: batches.append(batch) or find(self, batch, *a))
    ner = pipeline("ner", model, trust_remote_code=True)
    assert list(map(found, ner(ITEMS))) == list(map(found, load_pipeline(model)(ITEMS))) == list(ANSWERS.values())
    assert [len(batch.input_ids) for batch in batches] == [2]
    assert found(ner(ITEMS[0], threshold=0.01, ignore_labels=["BRAND"])) == [("red", "COLOR")]


def test_a_missing_or_unknown_market_gets_all_types_and_is_counted(model, warnings_logged):
    answers = predict(model, [{"text": TEXT}, {"text": TEXT, "shop": "fr"}, ITEMS[0]])
    assert [len(item["entities"]) for item in answers] == [3, 3, 2]
    assert "1 of 3 texts have no market under 'shop'" in warnings_logged()
    assert "1 of 3 texts have an unknown market, such as ['fr']" in warnings_logged()


def test_tables_exports_and_arrow_batches_take_the_market(model, dev, tmp_path):
    export(model, dev, tmp_path / "export")
    (tmp_path / "feed.csv").write_text(f"text,country\n{TEXT},de\n{TEXT},jp\n")
    assert list(map(quoted, predict(tmp_path / "export", tmp_path / "feed.csv", market="country"))) == [
        *ANSWERS.values()
    ]
    rows = with_entities(load_predictor(tmp_path / "export"), pa.Table.from_pylist(ITEMS), "text").to_pylist()
    assert list(map(quoted, rows)) == list(ANSWERS.values())


def test_the_server_takes_the_market_and_counts_the_others(model):
    with serving(model) as client:
        answers = client.answer("/", {"inputs": [*ITEMS, TEXT, {"text": TEXT, "shop": "fr"}]})
        metrics, info = client.answer("/metrics"), client.answer("/info")
    assert (list(map(found, answers[:2])), list(map(len, answers[2:]))) == (list(ANSWERS.values()), [3, 3])
    assert all(f'globalpointer_markets_total{{state="{state}"}} 1.0' in metrics for state in ("missing", "unknown"))
    assert (info["market"], list(info["markets"])) == ("shop", ["de", "jp"])


def test_only_a_model_with_markets_needs_the_new_format(model, trained):
    config, plain = (json.loads(Path(folder, "config.json").read_text()) for folder in (model, trained))
    assert (config["format_version"], plain["format_version"], config["overlap"]) == (3, 2, "flat")
    assert config["markets"] == {"de": {"types": ["BRAND", "COLOR"]}, "jp": {"types": ["BRAND", "THING"]}}
    fewer = AutoConfig.from_pretrained(model, id2label={0: "COLOR"})
    assert fewer.markets == {"de": {"types": ["COLOR"]}, "jp": {"types": []}}


def test_each_market_is_reported(model, dev, cli):
    assert {name: row["gold"] for name, row in evaluate(model, dev)["markets"].items()} == {"de": 120, "jp": 20}
    assert check(dev, market="shop")["markets"]["jp"] == {
        "documents": 10,
        "entities": 20,
        "per_type": {"BRAND": 10, "THING": 10},
    }
    assert all(
        "\njp  " in cli(*command).out for command in (["check", dev, "--encoder", model], ["evaluate", model, dev])
    )
    assert "| jp | 100 | BRAND, THING | the model's | 100.00 |" in (model / "README.md").read_text()
    assert '"market": "shop"' in view(dev, model).html


def test_a_market_with_enough_entities_is_tuned_and_a_given_threshold_still_wins(model, dev, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    assert list(tune(folder, dev)["markets"]) == ["de"]
    config = json.loads((folder / "config.json").read_text())
    assert ["threshold" in own for own in config["markets"].values()] == [True, False]
    config["markets"]["de"]["threshold"] = 0.9999999999
    (folder / "config.json").write_text(json.dumps(config))
    assert list(map(found, load_pipeline(folder)(ITEMS))) == [[], ANSWERS["jp"]]
    assert found(load_pipeline(folder, threshold=0.5)(ITEMS[0])) == ANSWERS["de"]
    assert found(load_pipeline(folder, threshold={"COLOR": 0.5})(ITEMS[0])) == [("red", "COLOR")]
    assert found(load_pipeline(folder)(ITEMS[0], threshold={"COLOR": 0.5})) == [("red", "COLOR")]


def test_an_update_keeps_the_markets_and_may_open_another(model, tmp_path):
    recipe = train([item | {"shop": "DE"} for item in of_market("de", 5)], encoder=model, dry_run=True).as_dict()
    assert (recipe["market"], recipe["markets"]) == ("shop", AutoConfig.from_pretrained(model).markets)
    opening = [document("new hat", ("new", "STATE")) | {"shop": "fr"}]
    markets = train(opening, encoder=model, types_per_file=True, dry_run=True).as_dict()["markets"]
    assert markets == recipe["markets"] | {"fr": {"types": ["STATE"]}}


def test_a_student_has_its_teachers_markets(model, dev, tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "ENOUGH_TEXTS", 0)
    raw = [{"text": item["text"], "shop": item["shop"]} for market in ANSWERS for item in of_market(market, 40, 7)]
    teacher = shutil.copytree(model, tmp_path / "teacher")
    config = json.loads((teacher / "config.json").read_text()) | {"threshold": 0.5}
    config["markets"]["de"]["threshold"] = {"BRAND": 1 - 1e-9, "COLOR": 0.1}
    (teacher / "config.json").write_text(json.dumps(config))
    distill(teacher, raw, tmp_path / "student", eval_data=dev, epochs=1, precision="fp32")
    ner = load_pipeline(tmp_path / "student")
    assert list(map(found, ner(ITEMS))) == [[each for each in ANSWERS["de"] if each[1] != "BRAND"], ANSWERS["jp"]]
    assert ner.model.config.markets["de"]["threshold"]["COLOR"] == pytest.approx(0.25)


def test_a_key_that_no_document_has_is_refused(encoder, model, dev):
    with pytest.raises(InputError, match="a market under the key 'country'"):
        train(dev, encoder=encoder, market="country", dry_run=True)
    with pytest.raises(InputError, match="a market under the key 'country'"):
        evaluate(model, dev, market="country")


def test_a_market_in_two_spellings_is_one_in_training_and_in_scores(encoder, model):
    documents = [item | {"shop": name} for item, name in zip(of_market("de", 4), ["DE", "de"] * 2, strict=True)]
    job = prepare(documents, encoder=encoder, market="shop", types_per_file=True)
    assert (list(job.model.config.markets), job.data_report["markets"]["DE"]["documents"]) == (["DE"], 4)
    report = evaluate(model, documents, against=model)
    assert (report["markets"]["de"]["gold"], list(report["against"]["markets"])) == (8, ["de"])
