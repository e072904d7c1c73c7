"""The page, in a real Chromium."""

import json
import math
import shutil
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

from globalpointer_training import InputError, load_pipeline, view
from globalpointer_training.viewing import marks
from toys import document, queries, write_jsonl

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
SETTLE = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
HITS = "[...CSS.highlights.get('hit')].map(hit => hit.startContainer.data.slice(hit.startOffset, hit.endOffset))"
PAINTED = """nodes => nodes.map(node => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = getComputedStyle(node).color;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data];
})"""
BOX_OF_WORD = """word => {
    const node = document.querySelector(".text").firstChild, range = new Range(), start = node.data.indexOf(word);
    range.setStart(node, start);
    range.setEnd(node, start + word.length);
    return range.getBoundingClientRect().toJSON();
}"""


def guess(text, *entities, score):
    item = document(text, *entities)
    return item | {"entities": [entity | {"score": score} for entity in item["entities"]]}


def shown(page, selector):
    return page.locator(selector).all_text_contents()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens some HTML. The test fails if its script fails or it asks for any other file."""
    page, problems = browser.new_page(viewport={"width": 700, "height": 600}), []
    page.on("pageerror", problems.append)
    page.on(
        "request", lambda request: request.url.partition("#")[0].endswith("page.html") or problems.append(request.url)
    )

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert problems == []


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("🔥👨‍👩‍👧 new Acme boots", "Acme"),
        ("红色耐克跑鞋男款", "耐克"),
        ("اشتريت Acme Air من دبي اليوم", "دبي"),
        ("a\n\nb c", "c"),
    ],
)
def test_a_bar_lies_right_under_its_entity(show, text, word):
    page = show(view([document(text, (word, "A"))]).html)
    [bar], box = page.eval_on_selector_all(".bar", BOXES), page.evaluate(BOX_OF_WORD, word)
    assert (bar["left"], bar["right"]) == pytest.approx((box["left"], box["right"]), abs=1.5)
    assert -2 <= bar["top"] - box["bottom"] < 8


def test_thirty_nested_and_crossing_types_never_cover_each_other_at_any_width(show):
    text = "lorem ipsum dolor sit amet " * 8
    page = show(view([document(text, *((5 * n, 5 * n + 3 + 7 * (n % 5), f"TYPE_{n}") for n in range(30)))]).html)
    for width in (700, 320):
        page.set_viewport_size({"width": width, "height": 600})
        page.evaluate(SETTLE)
        boxes = page.eval_on_selector_all(".bar, .caption", BOXES)
        assert len(set(page.locator(".caption").all_text_contents())) == 30
        assert max(box["right"] for box in boxes) <= width
        for a, b in combinations(boxes, 2):
            assert min(a["right"], b["right"]) - max(a["left"], b["left"]) < 1 or min(a["bottom"], b["bottom"]) <= max(
                a["top"], b["top"]
            )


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
    monkeypatch.setattr(marks, "_FAINTEST_SCORE", 1e-30)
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


def test_five_thousand_documents_are_drawn_a_page_at_a_time_and_all_searched(show):
    page = show(view([*queries(4999), document("the last one")]).html)
    assert (page.locator("article").count(), page.text_content("#count")) == (50, "5,000 of 5,000 texts")
    page.click("#more")
    assert page.locator("article").count() == 100
    page.fill("#search", "LAST")
    assert page.locator(".text").all_text_contents() == ["the last one"]


def test_follows_dark_mode(show):
    page, colours = show(view(queries(1)).html), []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(21, 23, 27)"]


def test_a_text_bears_its_file_line_and_id(show, tmp_path):
    def task(text, answer, **keys):
        return json.dumps({"text": text, "spans": [], "answer": answer, "_task_hash": hash(text), **keys})

    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text("\n".join([task("no", "reject"), "", "{broken", task("one", "accept", id=0)]))
    write_jsonl(tmp_path / "in/b.jsonl", [document("two")])
    page = show(view(tmp_path / "in", skip_bad=True).html)
    assert shown(page, ".place") == [f"{tmp_path}/in/a.jsonl, line 4 · id 0", f"{tmp_path}/in/b.jsonl, line 1"]


def test_filters_survive_a_reload_and_follow_back(show):
    page = show(view([document("red hat", ("red", "A")), document("red cap", ("cap", "B")), document("blue")]).html)

    def state():
        return page.input_value("#search"), page.input_value("#type"), shown(page, ".text")

    page.locator("#search").press_sequentially("red")
    page.select_option("#type", "B")
    page.reload()
    assert state() == ("red", "B", ["red cap"])
    page.goto("about:blank")
    page.go_back()
    assert state() == ("red", "B", ["red cap"])
    page.go_back()
    assert state() == ("red", "", ["red hat", "red cap"])
    page.go_back()
    assert state() == ("", "", ["red hat", "red cap", "blue"])


def test_filters_work_in_a_notebook(show):
    frame = show(view([document("red"), document("blue")])._repr_html_()).frame_locator("iframe")
    frame.locator("#search").fill("blue")
    assert shown(frame, ".text") == ["blue"]


def test_a_resize_keeps_the_readers_place_and_a_filter_starts_at_the_top(show):
    page = show(view([document(f"{n} " + "lorem ipsum " * 20, ("lorem", "A")) for n in range(50)]).html)
    below_header = """() => document.querySelectorAll("article")[30].getBoundingClientRect().top
        - document.querySelector("header").getBoundingClientRect().bottom"""
    page.evaluate(f"scrollBy(0, ({below_header})())")
    for width in (320, 1000):
        page.evaluate(SETTLE)
        page.set_viewport_size({"width": width, "height": 600})
        page.evaluate(SETTLE)
        assert page.evaluate(below_header) == pytest.approx(0, abs=3)
    page.select_option("#type", "A")
    assert page.evaluate("scrollY") == 0


def test_search_folds_and_highlights_texts_and_ids(show):
    words = {"cafe\u0301": "café", "café ": "cafe\u0301", "istanbul": "İSTANBUL", "ΟΔΟΣ": "οδοσ", "οδος": "ΟΔΟΣ"}
    words |= {"strasse": "Straße", "ガ": "ｶﾞ"}
    page = show(view([document(f"🔥ß {'α '.join(words.values())}"), document("this") | {"id": "SKU-7"}]).html)
    for query, word in words.items():
        page.fill("#search", query)
        assert word in page.evaluate(HITS)
    page.fill("#search", "sku-7")
    assert (shown(page, ".text"), page.evaluate(HITS)) == (["this"], ["SKU-7"])


def test_a_nan_score_and_a_file_with_no_entities_still_show_false_hits(show, tmp_path):
    guesses = write_jsonl(tmp_path / "guesses.jsonl", [guess("red", ("red", "A"), score=math.nan)])
    assert shown(show(view(guesses).html), ".caption") == ["A"]
    for gold, caption in ((document("red"), "A false hit"), ({"text": "red"}, "A")):
        assert shown(show(view(write_jsonl(tmp_path / "gold.jsonl", [gold]), guesses).html), ".caption") == [caption]


def test_a_bar_has_its_caption_on_each_line(show):
    page = show(view([document("one\ntwo\nthree", (0, 13, "A"))]).html)
    assert len({box["top"] for box in page.eval_on_selector_all(".caption", BOXES)}) == 3


@pytest.mark.parametrize("types", [4, 17])
def test_colours_lie_well_apart(show, types):
    page = show(view([document("a", (0, 1, f"T{n}")) for n in range(types)]).html)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours = page.eval_on_selector_all(".caption", PAINTED)
        assert min(math.dist(*pair) for pair in combinations(colours, 2)) > 35


def test_a_text_runs_in_the_direction_of_its_words(show):
    texts = ["Samsung Galaxy S21 هاتف ذكي", "Visit دبي today", "هاتف Acme Air Max Pro"]
    page = show(view(list(map(document, texts))).html)
    directions = page.eval_on_selector_all(".text", "nodes => nodes.map(node => getComputedStyle(node).direction)")
    assert directions == ["rtl", "ltr", "rtl"]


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
    assert shown(page, ".place") == ["a.jsonl, line 9", "a.jsonl, line 2"]
    assert shown(page, ".caption") == ["A 0.50 add", "A 0.50 relabel", "B 0.50 to this"]
    page.select_option("#kind", label="relabel (1)")
    assert shown(page, ".text") == ["hat"]
    with pytest.raises(InputError, match=r"row 1.*changes"):
        view([records[0] | {"changes": ["add"]}])


def related(text, *relations):
    item = document(text, ("red", "COLOR"), ("hat", "PRODUCT"), ("Acme", "BRAND"))
    return item | {"relations": [dict(zip(("head", "tail", "label"), row, strict=True)) for row in relations]}


@pytest.mark.parametrize("gap", [" ", " and so on" * 12 + " "])
def test_an_arrow_leads_from_the_head_to_the_tail_also_across_lines(show, gap):
    page = show(view([related(f"red hat{gap}Acme", (2, 1, "<b>MAKES"))]).html)
    assert set(shown(page, ".relation")) == {"<b>MAKES"}
    for selector, word in ((".riser:not(.tip)", "Acme"), (".tip", "hat")):
        [riser], box = page.eval_on_selector_all(selector, BOXES), page.evaluate(BOX_OF_WORD, word)
        assert box["left"] < riser["left"] < box["right"]
        bars = [bar for bar in page.eval_on_selector_all(".bar", BOXES) if bar["left"] < riser["left"] < bar["right"]]
        assert min(abs(riser["top"] - bar["bottom"]) for bar in bars) <= 1


def test_wrong_relations_are_marked_and_filtered(show, tmp_path):
    gold = [related("red hat Acme", (0, 1, "COLOR_OF")), related("Acme red hat", (2, 1, "MAKES"))]
    guesses = write_jsonl(tmp_path / "guesses.jsonl", [gold[0], related("Acme red hat", (1, 2, "MAKES"))])
    page = show(view(gold, guesses).html)
    assert len(shown(page, ".relation")) == 3
    page.select_option("select:has([value=wrong_relation])", "wrong_relation")
    assert shown(page, ".text") == ["Acme red hat"]
    assert page.locator(".tip.gold").count() == page.locator(".tip:not(.gold)").count() == 1
