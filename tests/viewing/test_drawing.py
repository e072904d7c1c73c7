"""Where bars, arrows and captions land."""

import math
import random
import re
from itertools import combinations

import pytest
from looking import BOX_OF_WORD, BOXES, boxes, guess, misplaced, overlap, related, resize, shown

from globalpointer_training import read_documents, view
from toys import document, queries, write_jsonl

PAINTED = """nodes => nodes.map(node => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = getComputedStyle(node).color;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data];
})"""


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
        resize(page, width)
        parts = boxes(page, ".bar, .caption")
        assert len(set(shown(page, ".caption bdi"))) == 30
        assert max(box["right"] for box in parts) <= width
        assert not [pair for pair in combinations(parts, 2) if overlap(*pair)]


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


def test_follows_dark_mode(show):
    page, colours = show(view(queries(1)).html), []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(21, 23, 27)"]


def test_each_line_has_its_own_room(show):
    text = "busy\n\n \nplain\n" + "lorem ipsum " * 300 + "\nsimple\nlast"
    page = show(view([document(text, *(("busy", f"T{n}") for n in range(10)), ("simple", "T0"), ("last", "T0"))]).html)
    resize(page, 500)
    top = {word: page.evaluate(BOX_OF_WORD, word)["top"] for word in ("busy", "plain", "lorem", "simple", "last")}
    assert top["plain"] - top["busy"] > 10 * 21 + 3 * 27
    assert top["lorem"] - top["plain"] == pytest.approx(27)
    assert 27 + 21 <= top["last"] - top["simple"] < 27 + 2 * 21
    for word, bar in zip(("simple", "last"), boxes(page, ".bar")[-2:], strict=True):
        assert -2 <= bar["top"] - page.evaluate(BOX_OF_WORD, word)["bottom"] < 8
    assert boxes(page, ".caption")[-1]["bottom"] <= boxes(page, ".sheet")[0]["bottom"]
    assert page.locator(".text").text_content() == text


@pytest.mark.parametrize(
    "indent", ["\t", "    ", "\u3000", "\u00a0 ", "\u200b", "\u200b\t", "\u200e ", " \n\t", "\r\n "]
)
def test_every_bar_lies_under_its_characters_however_lines_start(show, indent):
    lines = ["Alice wrote:", "Bob Smith lives in Paris.", "Then  " + "Carol went to   Rome and " * 6, "Dan left."]
    text = f"\n{indent}".join(lines * 2)
    items = [document(text, *((*name.span(), "A") for name in re.finditer(r"[A-Z]\w+", text)))]
    page = show(view(items).html)
    for width in (1280, 768, 333):
        resize(page, width)
        assert misplaced(page) == []


def test_every_bar_of_a_public_corpus_lies_under_its_characters(show, corpora):
    page = show(view([each for each in read_documents(corpora / "nerel/test") if each["id"].startswith("1167")]).html)
    assert page.locator(".bar").count() > 20
    for width in (1280, 768, 375):
        resize(page, width)
        assert misplaced(page) == []


def test_a_wrapped_entity_keeps_its_lane_and_shows_that_it_goes_on(show):
    text = "one\ntwo\nthree"
    page = show(view([document(text, (0, 13, "A"), ("two", "B"))]).html)
    assert shown(page, ".caption") == ["A …", "… A …", "… A", "B"]
    assert page.locator(".run-on").count() == 4
    words = [page.evaluate(BOX_OF_WORD, word) for word in text.split()]
    assert len({round(bar["top"] - word["top"]) for bar, word in zip(boxes(page, ".bar")[:3], words, strict=True)}) == 1

    page = show(view([document(text, *((word, "A") for word in text.split()))]).html)
    assert (shown(page, ".caption"), page.locator(".run-on").count()) == (["A"] * 3, 0)


def test_blank_texts_and_entities_are_drawn(show):
    page = show(view([document(""), document("a \n\n b", (1, 2, "A"), (3, 4, "B")), document("  ", (0, 1, "C"))]).html)
    assert shown(page, ".caption") == ["A", "B", "C"]


def word_above(page, end, words):
    """The word whose bar a stem joins to this end of an arrow."""
    [stem] = [
        stem
        for stem in boxes(page, ".stem")
        if abs(stem["left"] - end["left"]) <= 1 and stem["top"] < end["top"] <= stem["bottom"]
    ]
    places = {word: page.evaluate(BOX_OF_WORD, word) for word in words}
    [word] = [
        word
        for word, box in places.items()
        if box["left"] <= stem["left"] <= box["right"] and -2 <= stem["top"] - box["bottom"] < 27
    ]
    return word


@pytest.mark.parametrize("gap", [" ", "\n"])
@pytest.mark.parametrize(("head", "tail"), [("Acme", "hat"), ("سامسونج", "هاتف")])
def test_an_arrow_leads_from_the_head_to_the_tail(show, gap, head, tail):
    item = document(f"{tail}{gap}{head}", (head, "A"), (tail, "B"))
    page = show(view([item | {"relations": [{"head": 0, "tail": 1, "label": "<b>MAKES"}]}]).html)
    assert set(shown(page, ".relation > bdi")) == {"<b>MAKES"}
    [root], [tip] = boxes(page, ".root"), boxes(page, ".tip")
    assert [word_above(page, end, (head, tail)) for end in (root, tip)] == [head, tail]
    if gap == " ":
        assert page.locator(".tip.leftwards" if tip["left"] < root["left"] else ".tip.rightwards").count() == 1


def test_the_halves_of_arrows_between_lines_can_be_paired(show):
    gap, words = " " * 60, ("Ann", "Bob", "Rome", "Oslo")
    item = document(f"Ann{gap}Bob\nRome{gap}Oslo", *((word, "A") for word in words))
    for pairs in ([(0, 2), (1, 3)], [(0, 3), (1, 2)], [(2, 0), (3, 1)]):
        page = show(view([item | {"relations": [{"head": a, "tail": b, "label": "R"} for a, b in pairs]}]).html)
        ends, numbers = {}, shown(page, ".number")
        for number, end in zip(numbers, boxes(page, ".root, .tip"), strict=True):
            ends.setdefault(number, []).append(words.index(word_above(page, end, words)))
        assert sorted(map(tuple, ends.values())) == pairs
        assert shown(page, ".relation i") == [words[tail] for _, tail in pairs]


def tangle(words, seed):
    """Nested entities close together, with relations between any of them."""
    chance, text = random.Random(seed), " ".join(words * 4)
    spans = [match.span() for match in re.finditer(r"\S+", text)]
    starts = chance.sample(range(len(spans) - 2), 14)
    entities = [(spans[n][0], spans[n + chance.randrange(3)][1], chance.choice(["A", "ORGANIZATION"])) for n in starts]
    pairs = [(chance.randrange(14), chance.randrange(14)) for _ in range(12)]
    return document(text, *entities) | {"relations": [{"head": a, "tail": b, "label": "PART_OF"} for a, b in pairs]}


def assert_clear(page):
    for article in page.locator("article").all():
        captions, lines = (article.locator(name).evaluate_all(BOXES) for name in (".caption", ".arrow, .bar"))
        assert not [pair for pair in combinations(captions, 2) if overlap(*pair)]
        assert not [caption for caption in captions if any(overlap(caption, line) for line in lines)]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_no_line_strikes_a_caption(show):
    scripts = ["a red Acme hat of wool", "هاتف ذكي من Acme في دبي", "红 耐克 跑鞋 男款 新 夏季"]
    page = show(view([tangle(words.split(), seed) for words in scripts for seed in range(3)]).html)
    assert page.locator(".relation").count() >= 9 * 12
    for width in (1000, 320):
        resize(page, width)
        assert_clear(page)


def test_public_corpora_are_compact_and_clear(show, corpora):
    [article] = [each for each in read_documents(corpora / "nerel/dev") if each["id"].startswith("231153")]
    page = show(view([article, *list(read_documents(corpora / "conll04/dev.json"))[:30]]).html)
    resize(page, 1280)
    assert boxes(page, "article")[0]["height"] < 4500
    assert_clear(page)


def test_pointing_at_half_an_arrow_marks_the_other_half_and_both_entities(show):
    page = show(view([related("red hat\nAcme", (2, 1, "MAKES"))]).html)
    page.locator(".relation").last.hover()
    assert shown(page, ".caption.pointed") == ["PRODUCT", "BRAND", "1 MAKES → hat", "1 MAKES"]


def test_details_show_any_further_key_of_an_entity(show, tmp_path):
    def details(page):
        page.click(".caption")
        return dict(zip(shown(page, ".details:visible dt"), shown(page, ".details dd"), strict=True))

    gold, answer = document("0.5 l", (0, 5, "SIZE")), guess("0.5 l", (0, 5, "SIZE"), score=0.9)
    gold["entities"][0]["id"] = "S1"
    answer["entities"][0] |= {"id": "<i>S2", "quantity": {"value": 0.5, "unit": "l"}, "new key": math.nan}
    answers = write_jsonl(tmp_path / "answers.jsonl", [answer])
    expected = {"text": "0.5 l", "label": "SIZE", "score": "0.9", "start": "0", "end": "5"}
    expected |= {"id": "<i>S2", "quantity": '{"value": 0.5, "unit": "l"}', "new key": "NaN"}
    assert details(show(view(answers).html)) == expected
    assert details(show(view([{"text": "0.5 l"}], answers).html)) == expected
    assert details(show(view([gold], answers).html)) == expected | {"gold id": "S1"}


def test_details_open_and_close_by_keyboard(show):
    page = show(view([related("red hat Acme", (2, 1, "MAKES"))]).html)
    page.locator("header :is(select, input):visible").last.focus()
    for key, value in (("Enter", "COLOR"), ("Space", "PRODUCT"), ("Enter", "BRAND"), ("Enter", "MAKES")):
        page.keyboard.press("Tab")
        assert not page.is_visible(".details")
        resize(page, page.viewport_size["width"] - 10)  # As a zoom does. The focus stays.
        page.keyboard.press(key)
        assert value in shown(page, ".details:visible dd")
    page.keyboard.press("Escape")
    assert not page.is_visible(".details")
