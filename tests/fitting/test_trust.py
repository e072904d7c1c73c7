"""Labels that are partly wrong, beside trusted ones and alone."""

import json
import random
import re

import pytest

from globalpointer_training import evaluate, read_documents, suggest, train
from globalpointer_training.fitting.weak_labels import self_training
from globalpointer_training.fitting.weak_labels.pseudo_labels import pseudo_labelled
from globalpointer_training.fitting.weak_labels.trust import LabelSource
from globalpointer_training.runtime.loading import load_predictor
from toys import BRANDS, COLORS, FILLERS, QUICK, THINGS, document, queries, quoted, write_jsonl

FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]


def titles(count, seed, label=None):
    """`label(color, brand, thing, filler)` gives what a careless labeller marks."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        words = color, brand, thing, filler = [rng.choice(each) for each in (COLORS, BRANDS, THINGS, FILLERS)]
        entities = label(*words) if label else [(color, "COLOR"), (brand, "BRAND"), (thing, "THING")]
        each = document(f"{color} {brand} {thing} {filler} {rng.choice(FILLERS)} {rng.choice(FILLERS)}", *entities)
        documents.append(each | {"labelled_by": "llm"} if label else each)
    return documents


def careless(color, brand, thing, filler):
    """It is right on brands, misses most colours, and draws the edges of things by another rule."""
    return [(brand, "BRAND"), (f"{thing} {filler}", "THING"), *[(color, "COLOR")] * (color == "red")]


@pytest.fixture(autouse=True)
def brief_imitation(monkeypatch):
    monkeypatch.setattr(self_training, "IMITATED_DOCUMENTS", 1600)


def test_each_type_of_each_source_is_believed_as_far_as_it_deserves(cli, encoder, tmp_path):
    nonsense = titles(100, 3, lambda color, brand, thing, filler: [(filler, "BRAND")])
    data = {"gold": titles(40, 0), "llm": titles(300, 1, careless), "nonsense": nonsense}
    files = [write_jsonl(tmp_path / f"{name}.jsonl", documents) for name, documents in data.items()]
    result = cli("train", *files, "--encoder", encoder, "--epochs", 12, "--output", tmp_path / "model", *FLAGS)
    rows = re.findall(r"^(\w+)\.jsonl \(llm\) +(\w+) +40 +\S+ +\S+ +(\w+) +(\w+)$", result.err, re.MULTILINE)
    assert rows == [
        ("llm", "BRAND", "present", "absent"),
        ("llm", "COLOR", "present", "open"),
        ("llm", "THING", "open", "open"),
        ("nonsense", "BRAND", "open", "open"),
    ]
    assert "| BRAND | 40 | 100% | 100% | present | absent |" in (tmp_path / "model/README.md").read_text()
    assert evaluate(tmp_path / "model", titles(100, 2), precision="fp32")["f1"] > 0.98
    assert not list(tmp_path.glob("*to-check*"))


@pytest.mark.parametrize(
    ("slips", "trusted_colors", "is_kept"),
    [(0.2, 1, True), (0.7, 1, False), (0, 0.1, False)],
    ids=["a few slips", "many slips", "another rule for colours"],
)
def test_a_source_that_only_slips_now_and_then_is_learned_as_it_is(slips, trusted_colors, is_kept, trained):
    """The model stands in for an imitator, which learns a source's rules but not its slips, nor a hard brand."""
    rng, imitator = random.Random(0), load_predictor(trained)

    def labelled(seed, keeps):
        hard = [document(f"{FILLERS[0]} {FILLERS[1]}", (FILLERS[0], "BRAND"))] * 20
        return [d | {"entities": list(filter(keeps, d["entities"]))} for d in queries(80, seed) + hard]

    trusted = labelled(1, lambda entity: entity["label"] != "COLOR" or rng.random() < trusted_colors)
    own = labelled(2, lambda _: rng.random() >= slips)
    source = LabelSource("llm", False, None, {"BRAND", "COLOR", "PRODUCT"}, trusted)
    source.measure(imitator, own, None)
    assert source.verdict("BRAND") == (True, is_kept)
    if is_kept:
        learned = pseudo_labelled(imitator, [source.denoised(each, source.types) for each in own])
        assert list(map(quoted, learned)) == list(map(quoted, own))


def test_a_source_s_own_labels_of_the_trusted_texts_are_what_is_measured(cli, encoder, tmp_path):
    gold = titles(20, 0)
    wrong_there = [each | {"entities": [], "labelled_by": "llm"} for each in gold]
    right_elsewhere = [each | {"labelled_by": "llm"} for each in titles(30, 1)]
    data = write_jsonl(tmp_path / "data.jsonl", gold + wrong_there + right_elsewhere)
    result = cli("train", data, "--encoder", encoder, "--epochs", 1, "--output", tmp_path / "model", *FLAGS)
    assert re.search(r"BRAND +20 +unknown +0% +open +open", result.err)


@pytest.mark.parametrize(
    ("correct", "marked", "left"),
    [
        (50, 50, [("red", "BRAND")]),  # Its mark is believed, and so are its gaps.
        (10, 10, [("Tamsa", "BRAND"), ("red", "BRAND")]),  # It misses most.
        (50, 200, [("Acme", "BRAND")]),  # It marks too much, but misses nothing.
        (10, 200, [("Acme", "BRAND"), ("Tamsa", "BRAND")]),
    ],
)
def test_what_each_verdict_leaves_to_the_first_model(correct, marked, left, trained):
    source = LabelSource("llm", is_incomplete=False, documents=None)
    source.tally.gold["BRAND"], source.tally.correct["BRAND"], source.tally.predicted["BRAND"] = 50, correct, marked
    marks = document("red Acme boots blue Tamsa hat", ("red Acme", "BRAND"))
    [filled] = pseudo_labelled(load_predictor(trained), [source.denoised(marks, ["BRAND"])])
    assert [(quote.split()[0], label) for quote, label in quoted(filled) if label == "BRAND"] == left


def test_a_dry_run_shows_the_drafts_and_a_type_that_no_trusted_text_has_does_not_lengthen_them(encoder):
    rare = [document("a case", ("case", "RARE")) | {"labelled_by": "llm"}]
    plain, with_rare = (
        train(titles(40, 0) + titles(600, 1, careless) + more, encoder=encoder, dry_run=True) for more in ([], rare)
    )
    assert plain.as_dict().items() >= {"imitator_epochs": 1, "first_model_epochs": 30}.items()
    assert with_rare.as_dict()["first_model_epochs"] == 30


def test_with_no_trusted_label_it_trains_and_names_the_texts_to_check(cli, encoder, tmp_path):
    unanswered = {"text": "no answer", "entities": [], "annotated_labels": [], "incomplete": True}
    labelled = [each | {"sku": 7} for each in titles(300, 1, careless)]
    data = write_jsonl(tmp_path / "llm.jsonl", [*labelled, unanswered])
    (earlier := tmp_path / "model.to-check.jsonl").write_text("half corrected")
    result = cli("train", data, "--encoder", encoder, "--epochs", 3, "--output", tmp_path / "model", *FLAGS)
    assert f"Check these 100 texts first: {tmp_path / 'model.to-check-2.jsonl'}" in result.err
    assert ("1 documents were labelled for no type" in result.err, "first model" in result.err) == (True, False)
    picks = list(read_documents(tmp_path / "model.to-check-2.jsonl"))
    assert (len({pick["text"] for pick in picks}), earlier.read_text()) == (100, "half corrected")
    assert all(pick in list(read_documents(labelled)) for pick in picks[:3])


def test_another_market_s_labels_do_not_judge_a_new_market_s(cli, encoder, tmp_path):
    old, new = titles(30, 0), titles(30, 1, careless)
    data = [each | {"market": "de"} for each in old] + [each | {"market": "tr"} for each in new]
    arguments = write_jsonl(tmp_path / "data.jsonl", data), "--market", "market", "--encoder", encoder, "--epochs", 1
    result = cli("train", *arguments, "--output", tmp_path / "model", *FLAGS)
    assert re.search(r"THING +0 +unknown +unknown +present +absent", result.err)
    assert {pick["market"] for pick in read_documents(tmp_path / "model.to-check.jsonl")} == {"tr"}


def test_trusted_texts_with_no_entity_leave_a_recipe(encoder):
    assert train([document("for free"), *titles(30, 1, careless)], encoder=encoder, dry_run=True).first_model


def test_an_update_takes_an_llm_s_labels_and_keeps_its_other_types(trained, dev_file, tmp_path):
    def with_offers(documents, **keys):
        only = [document(f"sale {each['text']}", ("sale", "OFFER")) for each in documents]
        return [each | {"annotated_labels": ["OFFER"]} | keys for each in only]

    data = with_offers(queries(30)) + with_offers(queries(100, seed=4), labelled_by="llm")
    train(data, tmp_path, encoder=trained, epochs=8, learning_rate=3e-3, head_learning_rate=1e-2, precision="fp32")
    assert evaluate(tmp_path, dev_file, types=["BRAND", "COLOR", "PRODUCT"])["f1"] > 0.95
    assert evaluate(tmp_path, with_offers(queries(50, seed=5)))["f1"] > 0.9
    assert json.loads((tmp_path / "config.json").read_text())["history"][-1]["action"] == "updated"


def test_suggest_picks_among_texts_that_only_an_llm_has_labelled(trained):
    assert len(suggest(trained, titles(30, 1, careless), count=5)) == 5
