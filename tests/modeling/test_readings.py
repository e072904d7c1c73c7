"""Covers and alternatives."""

import json
import math
import re
from itertools import chain, combinations, pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_selection import is_allowed, selection

from globalpointer_training import evaluate, load_pipeline, predict, train, tune
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from modeling_globalpointer import GlobalPointerPipeline
from modeling_globalpointer.answers.rules import Ruling
from modeling_globalpointer.text.spans import Span
from scripted import answer, engine, entities
from toys import QUICK, document, found, make_model, queries, write_jsonl

TEXT, THRESHOLDS = "ab c,de", {"A": 0.5, "B": 0.2}
PLACES = st.tuples(st.integers(0, 6), st.integers(1, 4), st.sampled_from("AB"))
SPANS = st.dictionaries(PLACES, st.floats(0.001, 0.999), max_size=9).map(
    lambda scores: {Span(at, min(at + size, len(TEXT)), label): s for (at, size, label), s in scores.items()}
)
LONG = "cheap Kinderlaufschuhe, qzx 500ml & 红色 " + " ".join(item["text"] for item in queries(150, seed=4))


def all_readings(spans, overlap):
    """With their odds."""

    def letters(subset):
        return sum(character.isalnum() for span in subset for character in TEXT[span.start : span.end])

    def odds(span):
        return spans[span] / (1 - spans[span]) * (1 - THRESHOLDS[span.label]) / THRESHOLDS[span.label]

    subsets = list(chain.from_iterable(combinations(spans, size) for size in range(len(spans) + 1)))
    if overlap != "all":
        rule = "nested" if overlap == "nested" else "flat"
        subsets = [subset for subset in subsets if is_allowed([span[:2] for span in subset], rule)]
    if overlap == "cover":
        most = max(map(letters, subsets))
        subsets = [subset for subset in subsets if letters(subset) == most]
    return {frozenset(subset): math.prod(map(odds, subset)) for subset in subsets}


@settings(max_examples=100)
@given(block=st.lists(SPANS, min_size=1, max_size=3))
def test_a_cover_equals_brute_force(block):
    for spans, cover in zip(block, selection([TEXT] * len(block), block, overlap="cover").chosen(), strict=True):
        readings = all_readings(spans, "cover")
        assert readings[frozenset(cover)] == pytest.approx(max(readings.values()))


@pytest.mark.parametrize("overlap", ["all", "nested", "flat", "cover"])
@given(before=SPANS, spans=SPANS, count=st.integers(1, 12))
def test_alternatives_equal_brute_force(overlap, before, spans, count):
    readings = all_readings(spans, overlap)
    shares = {reading: odds / sum(readings.values()) for reading, odds in readings.items()}
    _, best = selection([TEXT] * 2, [before, spans], overlap=overlap, alternatives=count).answers().alternatives
    assert [share for share, _ in best] == pytest.approx(sorted(shares.values(), reverse=True)[:count])
    assert [shares[frozenset(reading.spans)] for _, reading in best] == pytest.approx([share for share, _ in best])
    assert len({frozenset(reading.spans) for _, reading in best}) == len(best)


def test_a_long_text_has_alternatives_though_their_probabilities_underflow():
    spans = {Span(at, at + 1, "A"): 0.6 for at in range(0, 4000, 2)}
    [best] = selection(["a " * 2000], [spans], overlap="flat", alternatives=3).answers().alternatives
    assert [(share, len(reading.spans)) for share, reading in best] == [(0, 2000), (0, 1999), (0, 1999)]


@pytest.mark.parametrize("overlap", ["all", "nested", "flat"])
@given(spans=SPANS, forced=SPANS, forbidden=SPANS.map(lambda spans: list(spans)[:2]))
def test_rules_take_out_just_the_spans_that_they_should(overlap, spans, forced, forbidden):
    def conflict(one, other):
        return one[:2] == other[:2] or (overlap != "all" and not is_allowed([one[:2], other[:2]], overlap))

    def is_forbidden(span, ban):
        cuts = (ban.start < edge < ban.end and TEXT[edge - 1 : edge + 1].isalpha() for edge in span[:2])
        return span == ban or (span.label == ban.label and any(cuts))

    kept = {}
    for span in list(forced)[:3]:
        kept |= {} if any(conflict(span, other) for other in kept) else {span: 1.0}
    left = {
        span: score
        for span, score in spans.items()
        if not (any(conflict(span, other) for other in kept) or any(is_forbidden(span, ban) for ban in forbidden))
    }
    ruling = Ruling(dict.fromkeys(list(forced)[:3], "a rule"), forbidden)
    ruled = selection(["?", TEXT], [{}, spans], overlap=overlap, rules=lambda pair: pair.text == TEXT and ruling)
    assert ruled.chosen() == selection(["?", TEXT], [{}, left | kept], overlap=overlap).chosen()


def test_rules_hold_in_a_cover_and_in_every_alternative():
    scores = {("red", "COLOR"): 0.9, ("red", "BRAND"): 0.01, ("Acme", "BRAND"): 0.3, ("Acme hat", "PRODUCT"): 0.9}
    scores |= {("Acme", "COLOR"): 0.1}
    rules = [
        {"term": "red", "label": "COLOR", "action": "forbid"},
        {"term": "hat", "label": "COLOR", "action": "force"},
    ]
    predictor = engine(overlap="cover", rules=rules, alternatives=5)
    assert found(entities(predictor, "red Acme hat", scores)) == [("Acme", "BRAND"), ("hat", "COLOR"), ("red", "BRAND")]
    assert [round(share, 2) for share, _ in answer(predictor, "red Acme hat", scores).alternatives] == [0.79, 0.21]
    flat = answer(engine(overlap="flat", rules=rules, alternatives=20), "red Acme hat", scores).alternatives
    assert [Span(9, 12, "COLOR") in reading.spans for _, reading in flat] == [True] * 6


def left_over(text, cover):
    assert all(one["end"] <= other["start"] for one, other in pairwise(cover))
    held = {at for entity in cover for at in range(entity["start"], entity["end"])}
    return [match[0] for match in re.finditer(r"\w", text) if match.start() not in held]


@pytest.mark.parametrize("stride", [None, 0])
def test_both_backends_cover_every_word_alike_across_windows(trained, exported, stride, warnings_logged):
    pipelines = [load_pipeline(model, overlap="cover", precision="fp32") for model in (trained, exported)]
    ours, theirs = (ner([LONG, "", "free"], stride=stride) for ner in pipelines)
    assert (left_over(LONG, ours[0]), ours[1], len(ours[2])) == ([], [], 1)
    assert ours == [[entity | {"score": pytest.approx(entity["score"], abs=1e-4)} for entity in e] for e in theirs]
    assert not warnings_logged()


def test_a_cover_has_only_the_types_that_are_wanted_and_allowed(exported):
    rules = [{"pattern": r"\w+", "label": "COLOR", "action": "forbid"}]
    cover = load_pipeline(exported, overlap="cover", types=["BRAND", "COLOR"], rules=rules)("red")
    assert found(cover) == [("red", "BRAND")]


def test_alternatives_leave_the_answer_as_it_is_and_reach_every_way_out(exported, tmp_path):
    ner, text = load_pipeline(exported), "red Acme hat"
    reply = ner(text, alternatives=3)
    assert reply["entities"] == ner(text) == ner(text, alternatives=3, details=False)
    assert found(reply["alternatives"][0]["entities"]) == found(ner(text))
    shares = pytest.approx([reading["probability"] for reading in reply["alternatives"]], abs=1e-5)
    [written] = predict(exported, [text], alternatives=3)
    [row] = with_entities(
        load_predictor(exported, RunOptions(alternatives=3)), pa.table({"text": [text]}), "text"
    ).to_pylist()
    for each in (written, row):
        assert [reading["probability"] for reading in each["alternatives"]] == shares
    for suffix in ("csv", "xlsx", "parquet"):
        predict(exported, [text, ""], alternatives=3, output=tmp_path / f"out.{suffix}")
        assert evaluate(tmp_path / f"out.{suffix}", [written, document("")])["f1"] == 1


def test_train_chooses_a_cover_if_the_labels_are_one(encoder, tmp_path):
    def cut_up(item):
        color, brand, thing = re.search(r"(red|blue|green) (\w+) (\w+)", item["text"]).groups()
        return document(f"{color} {brand}, {thing}", (color, "COLOR"), (brand, "BRAND"), (thing, "PRODUCT"))

    covered, model = list(map(cut_up, queries(40))), tmp_path / "model"
    gappy = [item | {"text": f"{item['text']} today", "market": "b"} for item in covered]
    data = write_jsonl(tmp_path / "covered.jsonl", covered)
    scores = train(data, model, eval_data=data, encoder=encoder, epochs=6, **QUICK)
    config = json.loads((model / "config.json").read_text())
    assert (config["overlap"], config["format_version"]) == ("cover", 3)
    assert scores["f1"] == evaluate(model, data, precision="fp32")["f1"] > 0
    assert tune(model, data)["after"]["f1"] == evaluate(model, data)["f1"]

    def overlap(documents, **options):
        return train(documents, dry_run=True, **options).as_dict()["overlap"]

    assert overlap(gappy, encoder=encoder) == "flat"
    assert overlap(covered * 20 + gappy, encoder=encoder, market="market") == "flat"
    assert overlap(gappy, encoder=str(model)) == "cover"  # An update keeps it.


@pytest.mark.parametrize("types", [None, ["COLOR"], []])
@pytest.mark.parametrize("max_span_length", [None, 1])
def test_the_covers_of_a_whole_batch_are_those_chosen_text_by_text(tokenizer, types, max_span_length):
    thresholds = {"BRAND": 0.001, "COLOR": 0.00101, "PRODUCT": 0.00099}
    model = make_model(overlap="cover", threshold=thresholds, max_span_length=max_span_length)
    ner = GlobalPointerPipeline(model, tokenizer, types=types)
    texts = [item["text"] for item in queries(40)] + ["", "?!", "(red) 山岳, hats!", " boots" * 9]
    one_by_one = list(map(ner, texts))
    assert ner(texts) == [[pytest.approx(entity) for entity in entities] for entities in one_by_one]
    assert ner(["", "?!"]) == [[], [pytest.approx(entity) for entity in one_by_one[41]]]
    labels = {entity["entity_group"] for entities in one_by_one for entity in entities}
    assert len(labels) > 1 if types is None else labels == set(types)


@pytest.mark.parametrize("types", [None, ["COLOR"], []])
def test_rules_and_chances_are_the_same_in_the_covers_of_a_whole_batch(tokenizer, types):
    usual = {"confidence": [0.5, 0.1], "entities": [2, 1]}
    fit = {"entity_weights": [0, 0.5, -1], "text_weights": [0, 1, -1, 0], "texts": 99, "usual": usual}
    model = make_model(overlap="cover", calibration={"overlap": "cover", "overall": fit, "markets": {}})
    model.head.start_from_prior()
    model.head.qk.bias.data *= 0.746  # The scores now lie on both sides of that of a rival.
    rules = [{"term": "red", "label": "COLOR", "action": "force"}, {"term": "boots", "label": "", "action": "forbid"}]
    ner = GlobalPointerPipeline(model, tokenizer, types=types).predictor
    ner = load_predictor(ner, RunOptions.parse({"rules": rules}))
    texts = [item["text"] for item in queries(40)] + ["", "?!"]
    assert 0 < sum(bool(ner.rules(ner.pair(text))) for text in texts) < 30
    for ours, text in zip(ner(texts), texts, strict=True):
        [expected] = ner([text])
        assert (ours.spans, ours.confidence) == (
            pytest.approx(expected.spans, rel=1e-4),
            pytest.approx(expected.confidence, rel=1e-4),
        )
        assert ours.entity_keys == {name: pytest.approx(own, abs=1e-5) for name, own in expected.entity_keys.items()}
