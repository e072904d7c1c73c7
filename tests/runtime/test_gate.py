"""`evaluate --fail-if-worse`."""

import random

import pytest

from globalpointer_training.analysis.gate import Gate
from globalpointer_training.analysis.verdicts import Judged
from modeling_globalpointer.text.spans import Span
from toys import document, write_jsonl

GOLD = [Span(0, 1, "A"), Span(2, 3, "A")]


def guess(rng, market, accuracy):
    found = [span if rng.random() < accuracy else span._replace(label="B") for span in GOLD]
    return Judged({"text": "a b", "market": market}, GOLD, dict.fromkeys(found))


def test_equally_good_models_with_twenty_markets_rarely_fail():
    rng, failures = random.Random(0), 0
    for _ in range(100):
        gate = Gate("market")
        for market in range(20):
            for _ in range(3 + 3 * market):
                gate.add(guess(rng, market, 0.8), guess(rng, market, 0.8))
        failures += bool(gate.report()["worse"])
    assert failures <= 6


@pytest.mark.parametrize(
    ("wrong_in_new", "wrong_in_old", "places"),
    [
        ({"jp": 20}, {"de": 40}, "the market 'jp'"),
        ({"de": 5, "fr": 5, "jp": 5}, {}, "all texts"),
        ({"jp": 2}, {}, None),
        ({}, {"jp": 20}, None),
    ],
    ids=["hidden by a gain elsewhere", "a little everywhere", "within chance", "better"],
)
def test_the_command_exits_with_1_and_names_the_place(wrong_in_new, wrong_in_old, places, tmp_path, cli):
    def written(name, wrong):
        labelled = [
            (market, "B" if n < wrong.get(market, 0) else "A") for market in ("de", "fr", "jp") for n in range(50)
        ]
        return write_jsonl(tmp_path / name, [document("a b", ("a", label)) | {"market": m} for m, label in labelled])

    new, gold, old = written("new.jsonl", wrong_in_new), written("gold.jsonl", {}), written("old.jsonl", wrong_in_old)
    code, _, err = cli("evaluate", new, gold, "--against", old, "--fail-if-worse")
    assert (code, err) == ((1, f"Failed: the new model is worse in {places}.\n") if places else (0, ""))
    assert cli("evaluate", new, gold, "--against", old).code == 0
    assert "--against" in cli("evaluate", new, gold, "--fail-if-worse").err
