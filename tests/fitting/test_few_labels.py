"""Few labels, raw texts, and a list's marks."""

import random

import pytest

from globalpointer_training import evaluate, load_pipeline, prelabel, train
from globalpointer_training.fitting import recipe
from globalpointer_training.fitting.metrics import SpanMetrics
from toys import COLORS, FILLERS, QUICK, document, found, queries

NAMES = [first + second for first in "KLMNPQ" for second in "uvwxyz"]


def titles(names, count, seed):
    """A brand is known by its capital and its place."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        color, name = rng.choice(COLORS), rng.choice(names)
        documents.append(document(f"{rng.choice(FILLERS)} {color} {name} hat", (color, "COLOR"), (name, "BRAND")))
    return documents


def test_a_small_training_lowers_its_threshold_and_scores_few_of_its_epochs(encoder, dev_file, tmp_path, monkeypatch):
    calls, score = [], SpanMetrics.__call__
    monkeypatch.setattr(SpanMetrics, "__call__", lambda *arguments: calls.append(1) or score(*arguments))
    train(titles(NAMES, 20, 0), tmp_path, eval_data=dev_file, encoder=encoder)
    assert (load_pipeline(tmp_path).model.config.threshold, len(calls)) == (0.05, 8)
    assert "| batch_size | 16 |" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("is_marked_incomplete", [True, False])
def test_a_list_does_not_teach_that_other_brands_are_none(is_marked_incomplete, encoder, tmp_path):
    terms = [{"term": name, "label": "BRAND"} for name in NAMES[::2]]
    marked = list(prelabel([item["text"] for item in titles(NAMES, 400, 1)], terms))
    if not is_marked_incomplete:
        marked = [{key: item[key] for key in ("text", "entities")} for item in marked]
    train([*titles(NAMES, 40, 0), *marked], tmp_path, encoder=encoder, **QUICK | {"epochs": 8, "threshold": 0.5})
    scores = evaluate(tmp_path, titles(NAMES[1::2], 100, 2), precision="fp32")["per_type"]
    assert (scores["BRAND"]["recall"] > 0.9) == is_marked_incomplete
    complete = {item["text"] for item in titles(NAMES, 40, 0)}  # Those overrule the list's copies of them.
    row = f"| documents labelled by terms | {sum(item['text'] not in complete for item in marked)} |"
    assert (row in (tmp_path / "README.md").read_text()) == is_marked_incomplete


def test_a_list_alone_gives_a_model_that_finds_more_than_the_list(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "STEPS_ON_MARKS", 30)
    terms = [{"term": name, "label": "BRAND"} for name in random.Random(0).sample(NAMES, 18)]
    train(prelabel([item["text"] for item in titles(NAMES, 400, 1)], terms), tmp_path, encoder=encoder, **QUICK)
    assert evaluate(tmp_path, titles(NAMES, 100, 2), precision="fp32")["per_type"]["BRAND"]["recall"] > 0.8


def test_raw_texts_are_labelled_by_a_first_model_and_keep_their_nesting(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "FINAL_STEPS", 100)
    raw = [item["text"] for item in queries(200, seed=8)]
    train(queries(60), tmp_path, unlabelled=raw, encoder=encoder, **QUICK)
    assert found(load_pipeline(tmp_path)("red Acme hat")) == [
        ("Acme", "BRAND"),
        ("Acme hat", "PRODUCT"),
        ("red", "COLOR"),
    ]
    assert "| documents labelled by model | 200 |" in (tmp_path / "README.md").read_text()
