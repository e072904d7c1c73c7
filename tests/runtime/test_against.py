import json

import numpy as np
import pytest

from globalpointer_training import evaluate, predict
from toys import document, queries, write_jsonl

RIGHT, NOTHING = document("red hat", ("red", "COLOR"), ("hat", "PRODUCT")), document("red hat")
HALF = document("red hat", ("red", "COLOR"), ("hat", "BRAND"))


def test_a_paired_interval_shows_a_win_that_two_intervals_hide(tmp_path):
    new = write_jsonl(tmp_path / "new.jsonl", [RIGHT] * 55 + [NOTHING] * 45)
    old = write_jsonl(tmp_path / "old.jsonl", [RIGHT] * 50 + [NOTHING] * 50)
    scores = evaluate(new, [RIGHT] * 100, against=old)
    assert scores["f1_interval"][0] < evaluate(old, [RIGHT] * 100)["f1_interval"][1]

    drawn = np.random.default_rng(1).integers(100, size=(4000, 100))
    new_f1, old_f1 = (2 * (drawn < right).sum(1) / (100 + (drawn < right).sum(1)) for right in (55, 50))
    assert scores["against"]["interval"] == pytest.approx(np.quantile(new_f1 - old_f1, [0.025, 0.975]), abs=0.004)
    assert scores["against"]["interval"][0] > 0
    assert scores["against"]["difference"] == pytest.approx(110 / 155 - 100 / 150)


def test_names_what_was_fixed_and_broken_per_type(tmp_path, cli):
    gold = write_jsonl(tmp_path / "gold.jsonl", [RIGHT, RIGHT])
    new = write_jsonl(tmp_path / "new.jsonl", [RIGHT, document("red hat", ("hat", "PRODUCT"))])
    old = write_jsonl(tmp_path / "old.jsonl", [HALF, RIGHT])
    against = json.loads(cli("evaluate", new, gold, "--against", old, "--json").out)["against"]
    rows = {name: (row["fixed"], row["broken"], row["wrong_removed"]) for name, row in against["per_type"].items()}
    assert rows == {"BRAND": (0, 0, 1), "COLOR": (0, 1, 0), "PRODUCT": (1, 0, 0)}
    assert against["per_type"]["COLOR"]["difference"] == pytest.approx(-1 / 3)
    assert against["broken_entities"] == [
        {"place": f"{gold}, line 2", "start": 0, "end": 3, "label": "COLOR", "text": "red"}
    ]
    assert "not clearly better" in cli("evaluate", new, gold, "--against", old).out


def test_a_file_against_a_model_on_data_from_a_pipe(trained, tmp_path, cli, monkeypatch):
    gold = write_jsonl(tmp_path / "gold.jsonl", queries(9, seed=5))
    predict(trained, gold, output=tmp_path / "new.jsonl")
    with gold.open() as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        result = cli("evaluate", tmp_path / "new.jsonl", "-", "--against", trained, "--threshold", 1)
    assert "The new model is better" in result.out
    assert "It fixed 27 entities and broke 0." in result.out
