"""`evaluate --fail-if-worse`."""

import json
import random
from itertools import product

import numpy as np
import pytest

from globalpointer_training.analysis.gate import Gate, _chance_of_so_little
from globalpointer_training.analysis.verdicts import Judged
from modeling_globalpointer.text.spans import Span
from toys import document, write_jsonl

GOLD = [Span(0, 1, "A"), Span(2, 3, "C")]


def guess(rng, market, accuracy):
    found = [span if rng.random() < accuracy else span._replace(label="B") for span in GOLD]
    return Judged({"text": "a b", "market": market}, GOLD, dict.fromkeys(found))


def test_equally_good_models_with_twenty_markets_and_three_types_rarely_fail():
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
        ({"de": 5, "fr": 5, "jp": 5}, {}, "the overall F1"),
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
        return write_jsonl(
            tmp_path / name, [document("a b", *[("a", "A")] * (label == "A")) | {"market": m} for m, label in labelled]
        )

    new, gold, old = written("new.jsonl", wrong_in_new), written("gold.jsonl", {}), written("old.jsonl", wrong_in_old)
    code, out, err = cli("evaluate", new, gold, "--against", old, "--fail-if-worse")
    assert out.splitlines()[-1].startswith("Passed") == (not places)
    assert (code, err) == ((1, f"Failed: the new model is worse in {places}.\n") if places else (0, ""))
    assert cli("evaluate", new, gold, "--against", old).code == 0
    assert "--against" in cli("evaluate", new, gold, "--fail-if-worse").err


def test_a_rare_type_that_vanishes_fails_among_many_and_its_texts_are_named(tmp_path, cli):
    common = [document(f"a {n}", ("a", f"T{n % 50}")) for n in range(1000)]
    rare = [document(f"mint {n}", ("mint", "FLAVOUR")) for n in range(7)]
    missed = [item | {"entities": []} for item in (*common, *rare)]
    gold = write_jsonl(tmp_path / "gold.jsonl", common + rare)
    old = write_jsonl(tmp_path / "old.jsonl", [common[0], *missed[1:50], *common[50:], *rare])
    new = write_jsonl(tmp_path / "new.jsonl", [missed[0], *common[1:], *missed[1000:]])
    code, out, err = cli("evaluate", new, gold, "--against", old, "--fail-if-worse")
    assert (code, err) == (1, "Failed: the new model is worse in the type 'FLAVOUR'.\n")
    assert f"than before: 8\n  {gold}, line 1001: 'mint 0' lost 'mint' (FLAVOUR)" in out
    against = json.loads(cli("evaluate", new, gold, "--against", old, "--json").out)["against"]
    assert (against["difference"] > 0, against["broken_texts"][-1]["text"]) == (True, "a 0")


def test_the_chance_is_that_of_trying_every_choice_of_signs():
    gains = np.array([-4, -4, -4, -2, -1, -1, 1, 3])
    sums = np.array(list(product((1, -1), repeat=len(gains)))) @ gains
    assert _chance_of_so_little(*np.unique(gains, return_counts=True)) == pytest.approx((sums <= gains.sum()).mean())
