"""Overlap, segments, trees and the choice of types."""

import json
from itertools import chain, combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from globalpointer_training import evaluate, load_pipeline, read_documents
from modeling_globalpointer import GlobalPointerPipeline
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Span
from scripted import engine
from snippet import make_trainer
from toys import found, make_model, quoted

THRESHOLDS = {"A": 0.5, "B": 0.2}
PLAN = engine({"id2label": {0: "A", 1: "B"}}, threshold=THRESHOLDS).plan()
PLACES = st.tuples(st.sampled_from("AB"), st.integers(0, 7), st.integers(1, 5))
SPANS = st.dictionaries(PLACES, st.floats(0.501, 1), max_size=9).map(
    lambda scores: {Span(start, start + length, label): score for (label, start, length), score in scores.items()}
)


def selection(texts, spans, **changes):
    return Selection.among(list(map(Pair, texts)), spans, PLAN._replace(**changes))


def clash(one, other, overlap):
    (start, end), (other_start, other_end) = sorted([one, other], key=lambda span: (span[0], -span[1]))
    return other_start < end and (overlap == "flat" or end < other_end) and start <= other_start


def is_allowed(spans, overlap):
    return not any(clash(one, other, overlap) for one, other in combinations(spans, 2))


def margin(spans, scores):
    return sum(scores[span] - THRESHOLDS[span.label] for span in spans)


@pytest.mark.parametrize("overlap", ["nested", "flat"])
@settings(max_examples=120)
@given(block=st.lists(SPANS, min_size=1, max_size=4))
def test_equals_brute_force(overlap, block):
    for spans, chosen in zip(block, selection(["a" * 12] * len(block), block, overlap=overlap).chosen(), strict=True):
        check_against_brute_force(overlap, spans, chosen)


def check_against_brute_force(overlap, spans, chosen):
    subsets = chain.from_iterable(combinations(spans, size) for size in range(len(spans) + 1))
    best = max(margin(subset, spans) for subset in subsets if is_allowed([span[:2] for span in subset], overlap))
    assert chosen.items() <= spans.items()
    assert is_allowed([span[:2] for span in chosen], overlap)
    assert margin(chosen, spans) == pytest.approx(best)


@pytest.fixture(scope="module")
def noisy(tokenizer):
    """An untrained model with short windows finds spans that cross each other and the windows' edges."""
    return GlobalPointerPipeline(make_model(window_length=12, window_overlap=6), tokenizer)


TEXT = " buy red Acme boots, today for free shipping! " * 3


@pytest.mark.parametrize("overlap", ["nested", "flat"])
def test_holds_across_windows(noisy, overlap):
    def bounds(**options):
        return [(entity["start"], entity["end"]) for entity in noisy(TEXT, **options)]

    assert not is_allowed(bounds(), overlap)
    assert is_allowed(bounds(overlap=overlap), overlap)
    assert max(bounds(overlap=overlap))[0] > 100


@given(text=st.text(max_size=30) | st.just(TEXT))
def test_segments_join_to_the_text(noisy, text):
    segments = noisy(text, shape="segments")
    assert "".join(segment["word"] for segment in segments) == text
    assert [segment for segment in segments if segment["entity_group"]] == noisy(text, overlap="flat")


def test_a_tree_holds_each_nested_entity_once_inside_its_parent(noisy):
    def walk(nodes, start, end):
        for node in nodes:
            assert start <= node["start"] < node["end"] <= end
            children, start = node.pop("children"), node["end"]
            yield node
            yield from walk(children, node["start"], node["end"])

    assert list(walk(noisy(TEXT, shape="tree"), 0, len(TEXT))) == noisy(TEXT, overlap="nested")


def test_the_command_gives_shapes_and_chosen_types(trained, tmp_path, cli):
    (tmp_path / "in.txt").write_text("buy red Acme boots")

    def run(*options):
        return json.loads(cli("predict", trained, tmp_path / "in.txt", *options).out)

    color, product = run("--shape", "tree")["tree"]
    assert (color["children"], product["text"], [child["text"] for child in product["children"]]) == (
        [],
        "Acme boots",
        ["Acme"],
    )
    result = run("--shape", "segments", "--types", "COLOR,BRAND")
    assert [(piece["text"], piece["label"]) for piece in result["segments"]] == [
        ("buy ", None),
        ("red", "COLOR"),
        (" ", None),
        ("Acme", "BRAND"),
        (" boots", None),
    ]
    assert quoted(*read_documents([result])) == [("Acme", "BRAND"), ("red", "COLOR")]
    assert len(run("--overlap", "flat")["entities"]) == 2
    code, _, err = cli("predict", trained, tmp_path / "in.txt", "--types", "brand")
    assert (code, "no type 'brand'" in err) == (2, True)


def test_the_config_sets_overlap_for_the_pipeline_and_the_trainer(trained, dev_file, tmp_path):
    AutoModel.from_pretrained(trained, overlap="flat").save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(trained).save_pretrained(tmp_path)
    assert len(found(load_pipeline(tmp_path)("red Acme boots"))) == 2
    recall = make_trainer(tmp_path, dev_file, dev_file, tmp_path).evaluate()["eval_recall"]
    assert recall == evaluate(tmp_path, dev_file)["recall"] == 2 / 3
