"""The manual's steps for running a graph elsewhere, as examples/run_graph.py follows them."""

import json
import random
import runpy
import shutil
from dataclasses import replace

import pytest

from globalpointer_training import predict
from globalpointer_training.interop import porting
from globalpointer_training.runtime.loading import load_predictor
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.settings import OVERLAPS
from modeling_globalpointer.text.windows import WindowCutter
from processes import TESTS
from toys import XLM_R, queries, read_cases

PORT = runpy.run_path(TESTS.parent / "examples/run_graph.py")
Graph, failed_checks = PORT["Graph"], PORT["failed_checks"]
HARD_TEXTS = [case["text"] for case in read_cases("hard_texts.jsonl")]
MARKETS = {"de": {"types": ["BRAND", "COLOR"]}, "fr": {"threshold": {"PRODUCT": 0.9}}, "jp": {"threshold": 0.05}}


def with_settings(exported, folder, **settings):
    config = shutil.copytree(exported, folder) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return folder


def assert_same_answers(folder, items):
    graph, entities = Graph(folder), 0
    for item, answer in zip(items, predict(folder, items), strict=True):
        ours = graph(item["text"], item.get("context", ""), item.get("market", ""))
        assert [each[:3] for each in ours] == sorted((e["start"], e["end"], e["label"]) for e in answer["entities"])
        entities += len(ours)
    assert entities > len(items)


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_the_steps_give_the_answers_of_predict(exported, tmp_path, overlap):
    settings = {"overlap": overlap, "threshold": [0.1, 0.3, 0.02], "market": "market", "markets": MARKETS}
    folder = with_settings(exported, tmp_path / "model", window_length=32, window_overlap=13, **settings)
    chance, titles = random.Random(0), [item["text"] for item in queries(200, seed=7)]
    texts = [*titles[:40], *HARD_TEXTS, *(", ".join(chance.sample(titles, count)) for count in range(1, 12))]
    assert_same_answers(
        folder, [{"text": text, "market": chance.choice([*MARKETS, "DE", "", "other"])} for text in texts]
    )


def test_an_exports_checks_pass_a_right_port_and_fail_wrong_ones(exported, tmp_path):
    assert failed_checks(Graph(with_settings(exported, tmp_path / "tuned", threshold=0.01, overlap="flat"))) == []

    class WithoutMarkets(Graph):
        def thresholds(self, market):
            return super().thresholds("")

    class WithoutOverlap(Graph):
        def __call__(self, *arguments):
            self.config["overlap"] = "all"
            return super().__call__(*arguments)

    class FirstWindowOnly(Graph):
        def windows(self, *arguments):
            return super().windows(*arguments)[:1]

    for port, name in (
        (WithoutMarkets, "market"),
        (WithoutOverlap, "overlap nested: other entities the overlap flat"),
        (FirstWindowOnly, "windows"),
    ):
        assert name in " ".join(failed_checks(port(exported)))


@pytest.mark.parametrize(
    ("name", "split"), [pytest.param(XLM_R, True, marks=pytest.mark.slow), ("FacebookAI/roberta-base", True)]
)
def test_the_steps_give_the_windows_of_other_tokenizers(exported, real_tokenizer, tmp_path, monkeypatch, name, split):
    settings = {"window_length": 32, "window_overlap": 5, "context": "context", "context_length": 3}
    folder = with_settings(exported, tmp_path / "model", split_tokens=split, **settings)
    tokenizer = real_tokenizer(name).backend_tokenizer
    predictor = load_predictor(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    monkeypatch.setattr(porting, "_checks", lambda _: ())  # The graph does not know these tokens.
    porting.write_porting_file(replace(predictor, tokenizer=tokenizer), folder)
    graph, cutter = Graph(folder), WindowCutter(tokenizer, predictor.settings)
    for text in HARD_TEXTS:
        [windows] = cutter.cut([Pair(text, "Shoes and boots")]).by_text()
        theirs = [list(zip(w.input_ids, w.starts, w.ends, w.token_type_ids, strict=True)) for w in windows]
        ours = [
            [(each.id, each.start if n in owned else None, each.end, each.type) for n, each in enumerate(window)]
            for window, owned in graph.windows(text, "Shoes and boots")
        ]
        assert json.dumps(ours).replace("null", "-1") == json.dumps(theirs)
