"""What the page says about labels, predictions, errors and audits."""

import json
import math
import re

import pytest
from looking import boxes, guess, related, shown

from globalpointer_training import InputError, evaluate, load_pipeline, view
from globalpointer_training.labelling.auditing import _findings
from globalpointer_training.viewing import errors
from modeling_globalpointer.text.spans import Span
from toys import document, queries, write_jsonl


def test_texts_and_labels_stay_text_also_in_a_notebook(show):
    text, label = '</script><img src=x onerror="throw 1"><!-- {style} &amp;', "<i>'\"</i>"
    result = view([document(text, (0, 9, label)) | {"id": "<u>"}])
    for page in (lambda: show(result.html), lambda: show(result._repr_html_()).frame_locator("iframe")):
        frame = page()
        assert (frame.locator(".text").text_content(), frame.locator(".caption").text_content()) == (text, label)
        assert frame.locator("img, i, u").count() == 0


def test_errors_are_marked_filtered_and_ranked(show, tmp_path):
    gold = [
        document("right", ("right", "A")),
        document("type", ("type", "A")),
        document("the edge", ("edge", "A")),
        document("extra"),
    ]
    guesses = [
        guess("right", ("right", "A"), score=0.99),
        guess("type", ("type", "B"), score=0.6),
        guess("the edge", ("the edge", "A"), score=0.7),
        guess("extra", ("extra", "B"), score=0.9),
    ]
    page = show(view(gold, write_jsonl(tmp_path / "guesses.jsonl", guesses)).html)
    texts = page.locator(".text").all_text_contents
    assert texts() == ["extra", "the edge", "type", "right"]
    page.select_option("#kind", "errors")
    page.select_option("#type", "B")
    assert texts() == ["extra", "type"]
    page.select_option("#kind", "wrong_type")
    assert shown(page, ".caption:not(.dimmed)") == ["A gold", "B 0.60 wrong type"]
    page.select_option("#type", "A")
    assert shown(page, ".caption:not(.dimmed)") == ["A gold", "B 0.60 wrong type"]

    def counts():
        return [int(text.split("(")[1][:-1]) for text in shown(page, "#kind option")[1:]]

    assert counts() == [2, 0, 0, 1, 1]  # All errors, missed, false hit, wrong type, wrong boundary.
    page.fill("#search", "edge")
    assert counts() == [1, 0, 0, 0, 1]


def test_the_command_shows_a_miss_with_the_score_that_it_got(show, trained, tmp_path, cli):
    path = write_jsonl(tmp_path / "gold.jsonl", queries(1))
    assert cli("view", path, "--model", trained, "--threshold", 1, "--output", tmp_path / "out.html").code == 0
    assert "BRAND 1.00 missed" in show((tmp_path / "out.html").read_text()).locator(".caption").all_text_contents()


def test_the_search_for_faint_scores_does_not_blame_the_model(trained, monkeypatch, warnings_logged):
    monkeypatch.setattr(errors, "_FAINTEST_SCORE", 1e-30)
    ner, item = load_pipeline(trained), document("buy red Acme boots " * 3, ("buy", "BRAND"))
    view([item], ner)
    assert not warnings_logged()
    ner(item["text"], threshold=1e-30)
    assert "Left out" in warnings_logged()


def test_plain_lines_show_predictions_and_no_errors(show, trained, tmp_path):
    (tmp_path / "titles.txt").write_text("red Acme boots\n")
    page = show(view(tmp_path / "titles.txt", trained).html)
    assert (page.locator(".caption").count(), page.locator(".caption b").count(), page.is_visible("#kind")) == (
        3,
        0,
        False,
    )


def test_a_text_bears_its_file_line_and_id(show, tmp_path):
    def task(text, answer, **keys):
        return json.dumps({"text": text, "spans": [], "answer": answer, "_task_hash": hash(text), **keys})

    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text("\n".join([task("no", "reject"), "", "{broken", task("one", "accept", id=0)]))
    write_jsonl(tmp_path / "in/b.jsonl", [document("two")])
    page = show(view(tmp_path / "in", skip_bad=True).html)
    assert shown(page, ".place") == [f"{tmp_path}/in/a.jsonl, line 4 · id 0", f"{tmp_path}/in/b.jsonl, line 1"]


def test_a_nan_score_and_a_file_with_no_entities_still_show_false_hits(show, tmp_path):
    guesses = write_jsonl(tmp_path / "guesses.jsonl", [guess("red", ("red", "A"), score=math.nan)])
    assert shown(show(view(guesses).html), ".caption") == ["A"]
    for gold, caption in ((document("red"), "A false hit"), ({"text": "red"}, "A")):
        assert shown(show(view(write_jsonl(tmp_path / "gold.jsonl", [gold]), guesses).html), ".caption") == [caption]


def test_shows_what_a_new_model_fixed_and_broke(show, tmp_path, cli):
    gold = [document(text, (text, "A")) for text in ("same", "better", "worse")]
    new = write_jsonl(tmp_path / "new.jsonl", [*gold[:2], document("worse")])
    old = write_jsonl(tmp_path / "old.jsonl", [gold[0], document("better", ("better", "B")), gold[2]])
    page = show(view(gold, new, against=old).html)
    assert shown(page, ".text") == ["worse", "better", "same"]
    assert shown(page, ".caption") == ["A missed, broken", "A fixed", "B no longer predicted", "A"]
    page.select_option("#kind", label="fixed (1)")
    assert shown(page, ".text") == ["better"]
    assert "also an input" in cli("view", new, "--model", new, "--against", old, "--output", old).err
    with pytest.raises(InputError, match="--model"):
        view(gold, against=old)


def test_shows_an_audit_in_its_order_with_the_original_places(show, tmp_path):
    def record(line, text, action, old, new):
        old, new = (label and {"start": 0, "end": len(text), "label": label, "score": 0.5} for label in (old, new))
        keys = {
            "place": f"a.jsonl, line {line}",
            "suspicion": 0.5,
            "changes": [{"action": action, "old": old, "new": new}],
        }
        return {"text": text, "entities": [old] if old else [], **keys}

    records = [record(9, "red", "add", None, "A"), record(2, "hat", "relabel", "A", "B")]
    page = show(view(write_jsonl(tmp_path / "audit.jsonl", records)).html)
    assert shown(page, ".place") == ["a.jsonl, line 9 · suspicion 0.50", "a.jsonl, line 2 · suspicion 0.50"]
    assert shown(page, ".caption") == ["A 0.50 add", "A 0.50 relabel", "B 0.50 to this"]
    page.select_option("#kind", label="relabel (1)")
    assert shown(page, ".text") == ["hat"]
    with pytest.raises(InputError, match=r"row 1.*changes"):
        view([records[0] | {"changes": ["add"]}])


@pytest.mark.parametrize(
    ("scores", "captions"),
    [
        ({(0, 3, "A"): 1.0, (0, 7, "B"): 0.999}, ["A", "B 1.00 not labelled"]),
        ({(0, 3, "A"): 0.6}, ["A 0.60 doubted"]),
        ({(0, 3, "A"): 0.999}, ["A"]),
    ],
)
def test_an_audit_that_proposes_no_change_shows_the_span_that_causes_the_suspicion(show, scores, captions):
    item, scores = document("red hat", ("red", "A")), {Span(*span): score for span, score in scores.items()}
    findings = _findings(item, scores, {Span(0, 3, "A"): 1})
    page = show(view([item | findings | {"place": "a.jsonl, line 1"}]).html)
    assert (findings["changes"], shown(page, ".caption")) == ([], captions)


def test_shows_the_relations_that_a_new_model_fixed_and_broke(show, tmp_path):
    def page_of(new):
        paths = [write_jsonl(tmp_path / f"{name}.jsonl", items) for name, items in (("new", new), ("old", old))]
        return show(view(gold, paths[0], against=paths[1]).html)

    same, better, worse = texts = [f"red hat Acme {name}" for name in ("same", "better", "worse")]
    gold = [related(text, MAKES) for text in texts]
    old = [gold[0], related(better, (0, 1, "OLD")), gold[2]]
    page = page_of([*gold[:2], related(worse, (0, 1, "NEW"))])
    assert shown(page, ".text") == [worse, better, same]
    captions = ["NEW false hit, new", "MAKES missed, broken", "OLD no longer predicted", "MAKES fixed", "MAKES"]
    assert shown(page, ".relation") == captions
    page.select_option("#kind", label="broken (1)")
    assert shown(page, ".relation:not(.dimmed)") == ["MAKES missed, broken"]

    page = page_of([{"text": item["text"], "entities": item["entities"]} for item in gold])
    assert "broken (2)" in shown(page, "#kind option")


def test_wrong_relations_are_marked_and_filtered(show, tmp_path):
    gold = [related("red hat Acme", (0, 1, "COLOR_OF")), related("Acme red hat", (2, 1, "MAKES"))]
    guesses = write_jsonl(tmp_path / "guesses.jsonl", [gold[0], related("Acme red hat", (1, 2, "MAKES"))])
    page = show(view(gold, guesses).html)
    assert len(shown(page, ".relation")) == 3
    page.select_option("select:has([value=wrong_relation])", "wrong_relation")
    assert shown(page, ".text") == ["Acme red hat"]
    assert page.locator(".tip.gold").count() == page.locator(".tip:not(.gold)").count() == 1


def test_a_correction_lies_right_under_its_label_and_the_suspicion_is_shown(show):
    item = document("big red wool hat", ("big red wool hat", "OLD"), ("red", "B"), ("red wool", "C"))
    old, new = item["entities"][0] | {"score": 0.1}, {"start": 4, "end": 7, "label": "OLD", "score": 0.9}
    changes = [{"action": "move", "old": old, "new": new}]
    page = show(view([item | {"place": "a.jsonl, line 1", "suspicion": 0.9, "changes": changes}]).html)
    tops = dict(zip(shown(page, ".caption"), (box["top"] for box in boxes(page, ".caption")), strict=True))
    assert tops["OLD 0.90 to this"] - tops["OLD 0.10 move"] == pytest.approx(21)
    assert shown(page, ".place") == ["a.jsonl, line 1 · suspicion 0.90"]


MAKES = (2, 1, "MAKES")
GOLD = {
    "listed": related("red hat Acme", MAKES),
    "empty": related("red hat Acme"),
    "unlisted": document("red hat Acme", ("red", "COLOR")),
}
GUESSES = {
    "right": related("red hat Acme", MAKES),
    "wrong": related("red hat Acme", (0, 1, "MAKES")),
    "omitted": document("red hat Acme", ("hat", "PRODUCT"), ("Acme", "BRAND")),
}


@pytest.mark.parametrize(
    ("golds", "guesses", "wrong"),
    [(GOLD, GUESSES, 5), (GOLD, ["omitted"], 0), (["empty", "unlisted"], GUESSES, 0)],
    ids=["both have relations", "the system has none", "the data has none"],
)
def test_the_page_counts_the_wrong_relations_that_evaluate_counts(show, tmp_path, golds, guesses, wrong):
    gold = [GOLD[name] for name in golds for _ in guesses]
    path = write_jsonl(tmp_path / "guesses.jsonl", [GUESSES[name] for _ in golds for name in guesses])
    scores = evaluate(path, gold).get("relations", {"gold": 0, "predicted": 0, "correct": 0})
    assert scores["gold"] + scores["predicted"] - 2 * scores["correct"] == wrong
    page = show(view(gold, path).html)
    assert page.locator(".relation b").count() == wrong
    assert f"wrong relation ({wrong})" in shown(page, "#kind option") or not wrong


def test_a_files_misses_rank_below_its_scored_errors_and_by_how_sure_it_was_of_their_ends(show, tmp_path):
    def answer(text, score, *relations):
        item = guess(text, ("red", "COLOR"), ("hat", "PRODUCT"), ("Acme", "BRAND"), score=score)
        return item | {"relations": [each | {"score": 0.6} for each in related(text, *relations)["relations"]]}

    texts = [f"red hat Acme {name}" for name in ("right", "unsure", "sure", "twice", "false")]
    gold = [related(text, MAKES) for text in texts]
    gold[3] = related(texts[3], MAKES, (0, 1, "COLOR_OF"))
    answers = [answer(texts[0], 1, MAKES), answer(texts[1], 0.6), answer(texts[2], 0.9), answer(texts[3], 0.9)]
    answers.append(answer(texts[4], 0.9, MAKES, (1, 2, "MAKES")))
    assert shown(show(view(gold, write_jsonl(tmp_path / "answers.jsonl", answers)).html), ".text") == texts[::-1]


def test_a_models_missed_relation_shows_the_score_that_it_got(show, learn):
    item = related("red hat Acme", MAKES)
    ner = learn([item], relations=True, epochs=30)
    [caption] = shown(show(view([item], ner, relation_threshold=1).html), ".relation")
    assert re.fullmatch(r"MAKES (0\.[5-9]\d|1\.00) missed", caption)
