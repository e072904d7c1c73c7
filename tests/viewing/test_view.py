"""The page, in a real Chromium."""

import shutil
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

from globalpointer_training import load_pipeline, view
from globalpointer_training.viewing import marks
from toys import document, queries, write_jsonl

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
BOX_OF_WORD = """word => {
    const node = document.querySelector(".text").firstChild, range = new Range(), start = node.data.indexOf(word);
    range.setStart(node, start);
    range.setEnd(node, start + word.length);
    return range.getBoundingClientRect().toJSON();
}"""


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
    page.on("request", lambda request: request.url.endswith("page.html") or problems.append(request.url))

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
        page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }")
        boxes = page.eval_on_selector_all(".bar, .caption", BOXES)
        assert page.locator(".caption").count() == 30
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
    def guess(text, *entities, score):
        item = document(text, *entities)
        return item | {"entities": [entity | {"score": score} for entity in item["entities"]]}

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
    assert page.locator(".caption").all_text_contents() == ["A gold", "B 0.60 wrong type"]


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
