"""Paging, filters, search and the reader's place."""

import pytest
from looking import BOX_OF_WORD, SETTLE, boxes, misplaced, related, resize, shown

from globalpointer_training import view
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.viewing.page import make_page
from toys import document, queries

HITS = "[...CSS.highlights.get('hit')].map(hit => hit.startContainer.data.slice(hit.startOffset, hit.endOffset))"
BELOW_HEADER = """selector => document.querySelector(selector).getBoundingClientRect().top
    - document.querySelector("header").getBoundingClientRect().bottom"""


def test_five_thousand_documents_are_drawn_a_page_at_a_time_and_all_searched(show):
    page = show(view([*queries(4999), document("the last one")]).html)
    assert (page.locator("article").count(), page.text_content("#count")) == (50, "5,000 of 5,000 texts")
    page.click("#more")
    assert page.locator("article").count() == 100
    page.fill("#search", "LAST")
    assert page.locator(".text").all_text_contents() == ["the last one"]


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


def test_a_resize_draws_a_page_of_texts_a_frame_from_the_readers_place_outwards(show):
    page = show(view([document(f"{n} " + "lorem ipsum " * 6 + "end", ("end", "A")) for n in range(200)]).html)
    page.evaluate("while (!more.hidden) showMore()")
    place = "article:nth-child(150)"
    page.evaluate("distance => scrollBy(0, distance)", page.evaluate(BELOW_HEADER, place))
    page.evaluate(SETTLE)
    page.evaluate("""() => {
        const real = draw;
        window.frames_ = [];
        draw = (views, ...rest) => { frames_.push(views.map((view) => drawn.indexOf(view))); real(views, ...rest) };
    }""")
    resize(page, 320)
    page.locator(".layer[hidden]").first.wait_for(state="detached")
    frames = page.evaluate("frames_")
    assert (list(map(len, frames)), frames[0][0], misplaced(page)) == ([50] * 4, 149, [])
    assert page.evaluate(BELOW_HEADER, place) == pytest.approx(0, abs=3)


def test_search_ignores_spacing_and_the_style_of_quotes_and_dashes(show):
    words = {"new york": "New \r\n York", "don't": "Don’t", "isn’t": "isn't", '"a"  b': "“a”\u00a0b", "5-7": "5–7"}
    words |= {"laufschuh": "Lauf\u00adschuh", "levi's": "Levi´s"}
    page = show(view([document(f"so  {word}  it") for word in words.values()]).html)
    for query, word in words.items():
        page.fill("#search", query)
        assert (page.locator("article").count(), page.evaluate(HITS)) == (1, [word])


def test_search_folds_and_highlights_texts_and_ids(show):
    words = {"cafe\u0301": "café", "café ": "cafe\u0301", "istanbul": "İSTANBUL", "ΟΔΟΣ": "οδοσ", "οδος": "ΟΔΟΣ"}
    words |= {"strasse": "Straße", "ガ": "ｶﾞ"}
    page = show(view([document(f"🔥ß {'α '.join(words.values())}"), document("this") | {"id": "SKU-7"}]).html)
    for query, word in words.items():
        page.fill("#search", query)
        assert word in page.evaluate(HITS)
    page.fill("#search", "sku-7")
    assert (shown(page, ".text"), page.evaluate(HITS)) == (["this"], ["SKU-7"])


def is_in_sight(page, word):
    box = page.evaluate(BOX_OF_WORD, word)
    return boxes(page, "header")[0]["bottom"] <= box["top"] and box["bottom"] <= 600


def test_show_more_leaves_the_reader_at_the_first_new_text(show):
    page = show(view(queries(150)).html)
    page.locator("#more").scroll_into_view_if_needed()
    page.evaluate(SETTLE)
    before = page.evaluate("scrollY")
    page.click("#more")
    page.evaluate(SETTLE)
    assert page.evaluate("scrollY") == before
    assert 0 < boxes(page, "article")[50]["top"] < 600
    page.keyboard.press("Space")  # It turns a page, and does not press the button again.
    assert page.locator("article").count() == 100


def test_a_reload_and_back_keep_the_place_also_past_the_first_page(show):
    page, place = show(view(queries(200)).html), "article:nth-child(120)"
    for _ in range(2):
        page.click("#more")
    page.evaluate("distance => scrollBy(0, distance - 30)", page.evaluate(BELOW_HEADER, place))
    page.reload()
    assert page.evaluate(BELOW_HEADER, place) == pytest.approx(30, abs=1)
    page.select_option("#type", "BRAND")
    assert page.evaluate("scrollY") == 0
    page.go_back()
    page.evaluate(SETTLE)
    assert page.evaluate(BELOW_HEADER, place) == pytest.approx(30, abs=1)


def test_search_brings_each_hit_of_a_long_text_into_view(show):
    filler = "lorem ipsum\n" * 100
    page = show(view([document(f"{filler}needle1 {filler}needle2 {filler}", ("needle2", "A"))]).html)
    page.fill("#search", "needle")
    for key, expected in ((None, [True, False]), ("Enter", [False, True]), ("Shift+Enter", [True, False])):
        if key:
            page.press("#search", key)
        assert [is_in_sight(page, word) for word in ("needle1", "needle2")] == expected


def test_search_tells_letters_apart_but_not_their_optional_marks(show):
    page = show(view(list(map(document, ["мой", "мои", "її", "іі", "ёлка", "за́мок", "ガス", "カス", "كَتَبَ"]))).html)
    same = {query: query for query in ("мой", "мои", "її", "іі", "カス")}
    for query, text in (same | {"МОИ\u0306": "мой", "елка": "ёлка", "замок": "за́мок", "كتب": "كَتَبَ"}).items():
        page.fill("#search", query)
        assert (shown(page, ".text"), page.evaluate(HITS)) == ([text], [text])


def test_relations_are_found_by_their_label_and_by_the_type_of_either_end(show):
    both, one = related("red hat Acme", (0, 1, "COLOR_OF"), (2, 1, "MAKES")), related("Acme red hat", (2, 1, "MAKES"))
    page = show(view([both, one]).html)
    assert "An arrow is a relation" in page.inner_text("body")
    page.select_option("#type", "COLOR")
    assert shown(page, ".relation:not(.dimmed)") == ["COLOR_OF"]
    page.select_option("#type", "")
    page.fill("#search", "color_")
    assert (shown(page, ".text"), page.evaluate(HITS)) == (["red hat Acme"], ["COLOR_"])
    page.fill("#search", "")
    page.select_option("#relation", "COLOR_OF")
    assert shown(page, ".caption:not(.dimmed)") == ["COLOR", "PRODUCT", "COLOR_OF"]
    assert page.locator("article").count() == 1
    assert "arrow" not in show(view([document("red")]).html).inner_text("body")


def test_the_switch_takes_relations_and_their_room_away_and_keeps_the_place(show):
    page = show(view([related(f"red hat Acme {n}", (0, 1, "COLOR_OF"), (2, 1, "MAKES")) for n in range(50)]).html)
    place, height = "article:nth-child(20)", boxes(page, "article")[0]["height"]
    page.evaluate("distance => scrollBy(0, distance)", page.evaluate(BELOW_HEADER, place))
    page.mouse.click(*(boxes(page, "#arrows")[0][side] + 5 for side in "xy"))
    for _ in range(2):
        assert page.locator(".relation, .arrow").count() == 0
        assert boxes(page, "article")[0]["height"] <= height - 21
        assert page.evaluate(BELOW_HEADER, place) == pytest.approx(0, abs=1)
        page.reload()


def test_texts_are_filtered_by_any_key_with_few_values(show):
    items = [
        document(f"text {n}") | {"meta": {"lang": "de" if n % 3 else "tr"}, "sku": n, "shop": "one", "tags": ["a"]}
        for n in range(300)
    ]
    page = show(view([*items, document("no key") | {"shop": "one"}]).html)
    assert shown(page, "#key option") == ["none", "meta.lang"]
    page.select_option("#key", "meta.lang")
    assert shown(page, "#value option") == ["all", "(none) (1)", "de (200)", "tr (100)"]
    page.select_option("#value", "tr")
    page.reload()
    assert (page.text_content("#count"), shown(page, ".text")[:2]) == ("100 of 301 texts", ["text 0", "text 3"])
    page.select_option("#key", "")
    assert page.text_content("#count") == "301 of 301 texts"


def test_the_market_has_a_filter_however_many_values_it_has(show):
    reader = DocumentReader([document(f"text {n}") | {"meta": {"shop": n}, "odd": n % 2} for n in range(300)])
    page = show(make_page([], list(reader.with_places()), reader, market="meta.shop").html)
    page.select_option("#market", "7")
    assert (shown(page, ".text"), shown(page, ".place")[0].endswith("market 7")) == (["text 7"], True)
    page.select_option("#key", "odd")
    page.select_option("#value", "0")
    assert shown(page, ".text") == []
