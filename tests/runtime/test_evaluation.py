import json
import random
import shutil

import pytest
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2

from globalpointer_training import InputError, evaluate, train, tune
from globalpointer_training.analysis import thresholds
from modeling_globalpointer import AutoModelForGlobalPointerNER
from toys import QUICK, document, queries, write_jsonl

TEXT = "red Acme rain boots for Bo"
GOLD = document(TEXT, ("red", "COLOR"), ("Acme", "BRAND"), ("Acme rain boots", "PRODUCT"), ("Bo", "NAME"))
GUESS = document(TEXT, ("red", "COLOR"), ("Acme", "NAME"), ("rain boots", "PRODUCT"), ("for", "BRAND"))


def test_explains_a_file_of_predictions(tmp_path, cli):
    gold = write_jsonl(tmp_path / "gold.jsonl", [GOLD | {"meta": {"market": market}} for market in ("de", "jp")])
    guesses = write_jsonl(tmp_path / "guesses.jsonl", [GUESS, GOLD])
    scores = json.loads(cli("evaluate", guesses, gold, "--by", "meta.market", "--json").out)
    assert scores["errors"] == {"missed": 1, "false_hit": 1, "wrong_type": 1, "wrong_boundary": 1}
    assert scores["confusion"] == {"BRAND": {"NAME": 1}}
    assert {name: row["recall"] for name, row in scores["recall_by_length"].items()} == {
        "1-2": 0.5,
        "3-5": 0.75,
        "11-20": 0.5,
    }
    assert {name: row["recall"] for name, row in scores["recall_by_depth"].items()} == {"0": 4 / 6, "1": 0.5}
    assert {name: row["f1"] for name, row in scores["by"].items()} == {"de": 0.25, "jp": 1}
    assert (scores["f1"], scores["f1_interval"]) == (0.625, [0.25, 1])
    assert "BRAND as NAME" in cli("evaluate", guesses, gold).out
    assert cli("evaluate", guesses, gold, "--by", "language").code == 2


def test_the_interval_narrows_with_the_square_root_of_the_data(tmp_path):
    def width(count):
        low, high = evaluate(write_jsonl(tmp_path / "guesses.jsonl", [GUESS, GOLD] * count), [GOLD] * 2 * count)[
            "f1_interval"
        ]
        return high - low

    assert width(50) == pytest.approx(2 * 1.96 * 0.375 / 10, rel=0.15)
    assert width(200) == pytest.approx(width(50) / 2, rel=0.15)


@pytest.mark.parametrize(
    ("guesses", "message"), [([GUESS], "ends before"), ([GUESS, document("x")], "line 2 has another text")]
)
def test_predictions_for_other_texts_are_refused(guesses, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate(write_jsonl(tmp_path / "guesses.jsonl", guesses), [GOLD, GOLD])


def test_the_text_column_reaches_predictions_that_have_it(tmp_path):
    rows = "headline,title,BRAND\nred Acme boots,Boots,Acme\nblue Zed hat,Hat,{}\n"
    (tmp_path / "gold.csv").write_text(rows.format("Zed"))
    (tmp_path / "guesses.csv").write_text(rows.format("blue"))
    write_jsonl(tmp_path / "guesses.jsonl", [document("red Acme boots", ("Acme", "BRAND")), document("blue Zed hat")])
    for name in ("guesses.csv", "guesses.jsonl"):
        assert evaluate(tmp_path / name, tmp_path / "gold.csv", text_column="headline")["recall"] == 0.5


def test_equals_seqeval_in_strict_mode(tmp_path):
    rng = random.Random(0)

    def sentence():
        tags = []
        while len(tags) < 6:
            label = rng.choice("AB")
            tags += rng.choice([["O"], [f"B-{label}"], [f"B-{label}", f"I-{label}"]])
        return tags[:6]

    tags = {name: [sentence() for _ in range(200)] for name in ("gold", "guesses")}
    for name, sentences in tags.items():
        (tmp_path / name).write_text("\n".join("".join(f"w {tag}\n" for tag in row) for row in sentences))
    scores = evaluate(tmp_path / "guesses", tmp_path / "gold")
    for average, name in (("micro", "f1"), ("macro", "macro_f1")):
        assert scores[name] == pytest.approx(f1_score(*tags.values(), mode="strict", scheme=IOB2, average=average))


def unreliable(count, seed):
    """Only some colours and brands were labelled, so a model rightly doubts them."""
    rng, shares = random.Random(seed), {"red": 0.3, "blue": 0.3, "Acme": 0.7}
    return [
        item
        | {
            "entities": [
                e for e in item["entities"] if rng.random() < shares.get(item["text"][e["start"] : e["end"]], 1)
            ]
        }
        for item in queries(count, seed)
    ]


@pytest.fixture(scope="module")
def doubtful(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("doubtful")
    train(unreliable(600, seed=0), folder, encoder=encoder, epochs=4, threshold=0.5, **QUICK)
    return folder


@pytest.mark.parametrize("options", [[], ["--per-type"]], ids=str)
def test_tune_saves_a_threshold_that_gives_the_scores_it_reports(
    options, doubtful, dev_file, tmp_path, cli, monkeypatch
):
    monkeypatch.setattr(thresholds, "ENOUGH_ENTITIES", 40)
    model = shutil.copytree(doubtful, tmp_path / "model")
    before = evaluate(model, dev_file)["f1"]
    report = json.loads(cli("tune", model, dev_file, "--json", *options).out)
    assert report["before"]["f1"] == before < report["after"]["f1"] == evaluate(model, dev_file)["f1"]
    assert json.loads((model / "config.json").read_text())["threshold"] == report["threshold"]
    assert isinstance(report["threshold"], dict) == bool(options)


def test_tune_reaches_a_wanted_precision_or_says_that_it_cannot(doubtful):
    report = tune(doubtful, unreliable(200, seed=1), min_precision=0.99, save=False)
    assert report["before"]["precision"] < 0.99 <= report["after"]["precision"]
    assert report["after"]["recall"] > 0.5
    assert json.loads((doubtful / "config.json").read_text())["threshold"] == 0.5
    with pytest.raises(InputError, match="No threshold gives"):
        tune(doubtful, [document("red Acme hat", ("hat", "BRAND"))], min_precision=0.9, save=False)


def test_a_model_in_memory_scores_as_its_folder_does(trained, dev_file):
    assert evaluate(AutoModelForGlobalPointerNER.from_pretrained(trained), dev_file) == evaluate(trained, dev_file)
