"""How far thresholds move, and what `tune` keeps for a model's successors."""

import json
import random
import shutil

import pytest
from transformers import AutoModel

from globalpointer_training import InputError, evaluate, load_pipeline, read_documents, tune
from globalpointer_training.analysis.thresholds import Aim, Sweep
from globalpointer_training.analysis.verdicts import Judged
from globalpointer_training.core.document import gold_spans
from globalpointer_training.core.model_folders import claimed_folder
from globalpointer_training.fitting import tune as tuning
from globalpointer_training.fitting.tune import tune_again
from modeling_globalpointer.text.spans import Span
from toys import LABELS, document, queries

SPAN = Span(0, 1, "A")


def chosen(scored, now, **aim):
    """Each text has one span, given as its score and whether it is right."""
    sweep = Sweep(
        [[SPAN] * is_right for _, is_right in scored], lambda at: [[SPAN] * (score > at) for score, _ in scored], [now]
    )
    return sweep.threshold(range(len(scored)), {"A": now}, Aim(**aim))


def test_a_threshold_stays_where_other_ones_differ_only_by_chance():
    rng, moves = random.Random(0), 0
    for _ in range(40):  # At an F1 of 0.8, spans that are right two times in five neither help nor harm.
        doubtful = [(rng.random(), rng.random() < 0.4) for _ in range(60)]
        moves += chosen([(0.999, True)] * 48 + doubtful, 0.68) != 0.68
    assert moves <= 4


def test_a_threshold_moves_as_far_as_the_gain_is_clear():
    scored = [(0.9, True)] * 50 + [(0.4, True)] * 20 + [(0.1, True), (0.1, True), (0.1, False)]
    assert 0.3 < chosen(scored, 0.68) < 0.4


@pytest.mark.parametrize(("wrong", "low", "high"), [(1, 0.3, 0.4), (10, 0.68, 0.68)])
def test_a_threshold_falls_only_where_the_precision_holds_beyond_chance(wrong, low, high):
    scored = [(0.9, True)] * 80 + [(0.4, True)] * 20 + [(0.4, False)] * wrong
    assert low <= chosen(scored, 0.68, min_precision=0.9) <= high
    assert 0.7 < chosen([*scored, *[(0.7, False)] * 15], 0.68, min_precision=0.9) < 0.9


def test_markets_together_keep_a_precision_that_each_alone_would_lose(trained, monkeypatch):
    """The large market can give up precision for recall. The small one is wrong, and has no threshold of its own."""
    large = [(0.9, True)] * 150 + [(0.4, True)] * 50 + [(0.4, False)] * 8
    scored = [("large", *each) for each in large] + [("small", 0.9, False)] * 15
    documents = [document(f"a {n}", *[("a", "BRAND")] * row[2]) | {"market": row[0]} for n, row in enumerate(scored)]

    def scripted(predictors, placed, *_):
        for (place, item), (_, score, _) in zip(placed, scored, strict=True):
            yield place, [Judged(item, gold_spans(item), {Span(0, 1, "BRAND"): score})]

    monkeypatch.setattr(tuning, "side_by_side", scripted)
    network = AutoModel.from_pretrained(trained, threshold=0.5, market="market", markets={"large": {}, "small": {}})
    assert tune(network, documents, min_precision=0.9)["after"]["precision"] >= 0.9
    assert network.config.markets["large"]["threshold"] > 0.4 > tune(network, documents)["markets"]["large"]


def config_of(model):
    return json.loads((model / "config.json").read_text())


def kept(model):
    return [item["text"] for item in read_documents(f"{model}.labels/tuning")]


def texts(documents):
    return [item["text"] for item in documents]


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop")


def test_the_texts_are_kept_beside_the_model_and_change_with_its_config(model, cli, dev_file, monkeypatch):
    tune(model, first := queries(30, seed=2), per_type=True, min_precision=0.9)
    config = config_of(model)
    assert (kept(model), config["tuning"]["aim"]) == (texts(first), {"per_type": True, "min_precision": 0.9})
    assert "Acme" not in json.dumps(config)

    with monkeypatch.context() as patch:
        patch.setattr(tuning, "open_output", lambda path: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            tune(model, queries(30, seed=3))
    assert config_of(model) == config
    assert texts(read_documents(f"{model}.labels/tuning/{config['tuning']['documents']}")) == texts(first)

    tune(model, last := queries(30, seed=4))
    assert kept(model) == texts(last)
    assert cli("tune", model, dev_file, "--no-keep-labels").code == 0
    assert not list(model.parent.glob("*.labels/*/*"))


def test_it_does_not_write_beside_another_command(model, dev_file):
    with claimed_folder(model, True, ()), pytest.raises(InputError, match="Another command"):
        tune(model, dev_file)


def test_a_model_or_a_pipeline_in_memory_is_tuned_and_no_file_changes(model, dev_file):
    (model / "config.json").write_text(json.dumps(config := config_of(model) | {"threshold": 0.99999999}))
    ner = load_pipeline(model)
    assert tune(ner, dev_file, save=False)["threshold"] < ner.model.config.threshold
    report = tune(ner, dev_file)
    assert report["before"]["f1"] < report["after"]["f1"] == evaluate(ner, dev_file)["f1"]
    assert (ner.model.config.threshold, config_of(model)) == (report["threshold"], config)
    assert "probability" in ner("red Acme hat")[0]
    assert tune(network := AutoModel.from_pretrained(model), dev_file)["threshold"] == network.config.threshold < 0.999


def test_a_successor_is_tuned_on_the_same_texts_to_the_same_aim(model, tokenizer, tmp_path, warnings_logged):
    assert tune_again(AutoModel.from_pretrained(model), tokenizer, model) is None
    tune(model, dev := queries(40, seed=2), per_type=True, min_precision=0.95)
    new = AutoModel.from_pretrained(model, threshold=0.0, id2label=LABELS | {3: "SIZE"})
    other = [document("red", ("red", "BRAND"))]
    report = tune_again(new, tokenizer, model, other, tmp_path / "new.labels")
    assert report["before"]["precision"] < 0.95 <= report["after"]["precision"]
    assert (set(new.config.threshold), kept(tmp_path / "new")) == ({*LABELS.values(), "SIZE"}, texts(dev))
    assert new.config.calibration["overall"]["texts"] == 40
    assert "lack the newer types ['SIZE']" in warnings_logged()

    given = AutoModel.from_pretrained(model, threshold=0.001)
    assert tune_again(given, tokenizer, model, keeps_thresholds=True)["threshold"] == 0.001


def test_without_kept_texts_the_evaluation_data_stands_in(model, tokenizer, warnings_logged):
    tune(model, queries(30), min_precision=0.95, keep_labels=False)
    new = AutoModel.from_pretrained(model, threshold=0.0)
    assert (tune_again(new, tokenizer, model), new.config.calibration) == (None, None)
    assert "were not kept" in warnings_logged()
    assert tune_again(new, tokenizer, model, queries(30))["after"]["precision"] >= 0.95

    # A model from before aims were recorded may have been tuned for a precision, so its thresholds stay.
    (model / "config.json").write_text(json.dumps(config_of(model) | {"tuning": None}))
    report = tune_again(AutoModel.from_pretrained(model, threshold=0.001), tokenizer, model, queries(30))
    assert (report["threshold"], bool(report["calibration"])) == (0.001, True)


def test_data_that_came_as_words_is_scored_as_evaluate_does_and_kept(model, tokenizer):
    words = [{"tokens": ["red", "Acme-hat"], "ner_tags": ["B-COLOR", "B-PRODUCT"]}] * 25
    after = tune(model, words)["after"]
    assert after["predicted"] == evaluate(model, words)["predicted"]
    assert kept(model) == ["red Acme-hat"] * 25
    assert tune_again(AutoModel.from_pretrained(model), tokenizer, model)["after"] == after
