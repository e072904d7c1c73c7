import json
import weakref

import numpy as np
import pytest

from globalpointer_training import InputError, predict, suggest
from globalpointer_training.core import document as documents_module
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.picking import most_uncertain, spread_out
from toys import document, parse_jsonl, queries, write_jsonl


def test_picks_what_the_model_is_unsure_of_with_its_predictions(trained):
    odd = "Acme Norvik red hat boots blue Tamsa Oslo scarf green"
    [pick] = suggest(trained, [*(d["text"] for d in queries(30)), odd], count=1)
    assert pick == next(predict(trained, [odd])) | {"labelled_by": "model"}


def test_a_near_copy_of_a_pick_waits():
    vectors = np.array([[1, 0, 0], [1, 0.01, 0], [0, 1, 0], [0, 0, 1]])
    assert spread_out(np.array([1, 0.9, 0.3, 0.2]), vectors, 9) == [0, 2, 3, 1]


def test_skips_what_is_labelled_repeated_or_blank(trained, tmp_path, cli):
    done = write_jsonl(tmp_path / "done.jsonl", [document("blue cap")])
    listed = document("Acme hat", ("Acme", "BRAND")) | {"labelled_by": "terms", "incomplete": True}
    raw = [{"text": text} for text in ("red hat", "Blue  cap", "new scarf", "NEW scarf", " ")]
    pool = write_jsonl(tmp_path / "pool.jsonl", [*raw, listed, document("red hat", ("red", "COLOR"))])
    result = cli("suggest", trained, pool, "--count", 5, "--labelled", done)
    picks = parse_jsonl(result.out)
    assert sorted(pick["text"] for pick in picks) == ["Acme hat", "new scarf"]
    assert {(pick["labelled_by"], pick.get("incomplete")) for pick in picks} == {("model", None)}
    assert result.err.count("Warning") == result.err.count("only 2 different texts") == 1

    tasks = json.loads(cli("suggest", trained, pool, "--to", "label-studio").out)
    assert {key for task in tasks for key in task["data"]} == {"text"}
    assert "also an input" in cli("suggest", trained, pool, "--labelled", done, "--output", done).err
    with pytest.raises(InputError, match="not labelled yet"):
        suggest(trained, done, labelled=done)


def test_a_feed_keeps_its_columns(trained, tmp_path, cli):
    (tmp_path / "feed.csv").write_text("sku,title,maker\n007,red Acme boots,Acme\n")
    header, row = cli("suggest", trained, tmp_path / "feed.csv", "--count", 1, "--to", "csv").out.splitlines()
    assert header.startswith("sku,title,maker,BRAND,COLOR,PRODUCT,globalpointer:")
    assert row.startswith("007,red Acme boots,Acme,Acme,red,Acme boots,text=")


def test_a_json_feed_is_not_labelled_and_keeps_its_keys(trained, tmp_path):
    row = {"sku": "007", "title": "red Acme boots", "maker": "Acme"}
    for pool in ([row], write_jsonl(tmp_path / "feed.jsonl", [row])):
        [pick] = suggest(trained, pool, count=1)
        assert pick.items() >= row.items()


def test_holds_only_a_shortlist_of_the_pool(trained, monkeypatch):
    class Tracked(dict):
        pass

    def pool():
        for number in range(600):
            alive[number] = item = Tracked(text=f"red hat {number}")
            held.append(len(alive))
            yield item

    alive, held = weakref.WeakValueDictionary(), []
    monkeypatch.setattr(documents_module, "_BLOCK_DOCUMENTS", 20)
    assert len(most_uncertain(load_predictor(trained), pool(), 10)) == 10
    assert max(held) < 160  # The shortlist, and the blocks that are read ahead.
