"""Terms, values and ids match by the same rules. In these texts, ⟦brackets⟧ stand around what must be found."""

import re

import pytest
from hypothesis import given, strategies

from globalpointer_training.formats.matching import SearchableText, fold
from globalpointer_training.formats.term_finder import TermFinder
from globalpointer_training.runtime.rules.catalogue import Catalogue
from globalpointer_training.runtime.rules.terms import Term

SAME_NAMES = {
    "case and width": [("Straße", "STRASSE"), ("acme", "ＡＣＭＥ"), ("ΟΔΟΣ", "οδος"), ("ナイギ", "ﾅｲｷﾞ")],
    "accents": [("café", "cafe\u0301"), ("Việt", "Vie\u0302\u0323t"), ("애플", "\u110b\u1162\u1111\u1173\u11af")],
    "Turkish": [("kırmızı", "KIRMIZI"), ("ipek", "İpek"), ("ipek", "IPEK"), ("İpek", "i\u0307pek"), ("ışık", "Işık")],
    "invisible marks": [("Velmora", f"Vel{mark}mora") for mark in "\u00ad\u200b\u200c\u200d\u200e\u2060\u2066\ufeff"],
    "spaces": [("Harnby Cross", f"Harnby{space}Cross") for space in ("\u00a0", "\u3000", " \t", "\u200b ", "\r\n")],
    "hyphens": [("Tor-Vex", f"Tor{hyphen}Vex") for hyphen in "\u2010\u2011\u2012\u2013\u2014\u2212\uff0d\ufe63"],
    "apostrophes": [("Odda's", f"Odda{apostrophe}s") for apostrophe in "’‘´`ʼ′＇"],
    "inches": [('12" pan', f"12{mark} pan") for mark in "”″＂"],
    "Arabic and Hebrew marks": [("قطن", "قطـــن"), ("قطن", "قُطْنٌ"), ("أحمر", "احمر"), ("שלום", "שָׁלוֹם")],
    "units": [("500 ml", "500ml"), ("500 ml", "500㎖"), ("6 x 330 ml", "6x330ml"), ("2 л", "2л"), ("15 %", "15%")],
    "models": [("iPhone 13", "iPhone13"), ("小米 13", "小米13"), ("H&M", "H & M")],
    "digits": [("500 g", "٥٠٠ g"), ("500 g", "５００ｇ"), ("1 1/2 in", "1½ in")],
    "escapes": [("Holt & Vane", f"Holt {escape} Vane") for escape in ("&amp;", "&#38;", "&#x26;", "&amp;amp;")]
    + [("Odda's", "Odda&#39;s"), ("café", "caf&eacute;"), ("Harnby Cross", "Harnby&nbsp;Cross")],
}
PAIRS = [pytest.param(*pair, id=kind) for kind, pairs in SAME_NAMES.items() for pair in pairs]

EDGES = [
    # Other letters
    ("cafe", "cafe\u0301 café ⟦cafe⟧"),
    ("kır", "kir KİR ⟦KIR⟧"),
    ("kir", "kır ⟦KİR⟧"),
    ("мои", "мой"),
    ("ขาว", "ข้าว"),
    # Marks and emoji
    ("Acme", "❤️⟦Acme⟧✔️ 1️⃣⟦Acme⟧ ℹ️⟦Acme⟧ ①⟦Acme⟧ 👍🏽⟦Acme⟧ ⟦Acme⟧™ ⟦Acme⟧® \u200f⟦Acme⟧\u200e"),
    ("mora", "Vel\u00admora Vel\u200dmora Vel\u200emora é\u0301mora"),
    ("Vel", "Vel\u00admora Vel\u2060mora"),
    ("red", "⟦red⟧\u200bboots ⟦red⟧-blue ⟦red⟧/blue ⟦red⟧_blue"),
    ("قط", "قطـــن قطُن"),
    # Joined words
    ("M", "K&M M&S K&amp;M I'm I’M M'Lady ⟦M⟧ & ⟦M⟧"),
    ("Don", "don't DON’T don´t ⟦Don⟧'s '⟦Don⟧' ⟦Don⟧'un"),
    ("we", "we'll we're we've"),
    ("t", "don't ⟦t⟧"),
    ("S", "Men's MEN'S 90's ⟦S⟧"),
    ("L", "L'Oréal l’eau ⟦L⟧"),
    ("Neill", "O'Neill"),
    ("Acme", "l'⟦Acme⟧ dell’⟦Acme⟧ Kids'⟦Acme⟧"),
    ("R&D", "⟦R&D⟧; ⟦R&amp;D⟧;"),
    # Numbers
    ("5 l", "0,5 l 1.5 l .5 l 15 l ０，５ l ٠٫٥ l 4/5 l, ⟦5 l⟧ No.⟦5 l⟧ red,⟦5 l⟧ 2;⟦5 l⟧"),
    ("500 g", "2,500 g 2.500 g 2'500 g 2\u202f500 g 2\u00a0500 g, pack of 2 ⟦500 g⟧"),
    ("size 1", "size 1,5 size 1.5 size 1/2 size 1½ size 1 1/2 size 10 ⟦size 1⟧, ⟦size 1⟧."),
    ("16 inch", "15/16 inch 3⁄16 inch"),
    ("1/2 inch", "1 1/2 inch 2-1/2 inch 11/2 inch, PVC ⟦1/2 inch⟧"),
    ("iPhone 12", "⟦iPhone 12⟧/13"),
    ("128 GB", "8/⟦128 GB⟧"),
    ("64 GB", "4/⟦64 GB⟧"),
    ("9", "16:9"),
    # Scripts without spaces
    ("애플", "파인애플 ⟦애플⟧의 (⟦애플⟧) LG⟦애플⟧"),
    ("애프", "\u110b\u1162\u1111\u1173\u11af"),
    ("กา", "ขนมเกาหลี การ์ตูน ขาย⟦กา⟧ใหม่"),
    ("ก", "กา กำ กะ แก"),
    ("น", "กัน"),
    ("ກາ", "ເກາ ⟦ກາ⟧"),
    ("キ", "キャップ"),
    ("耐克", "红色⟦耐克⟧Air跑鞋"),
]


def terms(*texts):
    return [Term(text, "A", text) for text in texts]


def by_term(name, text):
    return [hit[:2] for hit in TermFinder(terms(name)).find_all(text)]


def by_value(name, text):
    return SearchableText(text).find(name)


@pytest.mark.parametrize(("one", "other"), PAIRS)
def test_two_spellings_of_a_name_match_as_terms_values_and_ids(one, other):
    for name, written in ((one, other), (other, one)):
        text, expected = f"new: {written} (sale)", [(5, 5 + len(written))]
        assert by_term(name, text) == by_value(name, text) == expected
        assert Catalogue([{"term": name, "label": "A", "id": "7"}], 1).match(written, "A") == ("7", 1)


@pytest.mark.parametrize(("name", "marked"), EDGES)
def test_a_name_is_found_only_as_whole_words(name, marked):
    text = re.sub("[⟦⟧]", "", marked)
    found = enumerate(re.finditer("⟦.*?⟧", marked))
    expected = [(match.start() - 2 * number, match.end() - 2 * number - 2) for number, match in found]
    assert by_term(name, text) == expected
    assert by_value(name, text) == ([place for place in expected if text[slice(*place)] == name] or expected)


@pytest.mark.parametrize(
    ("term", "text"),
    [("Asa", "as a"), ("as a", "Asa"), ("A4", "a 4"), ("12", "1 2"), ("1,5", "1, 5"), ("机壳", "手机 壳")],
)
def test_a_space_that_parts_words_is_part_of_a_terms_spelling(term, text):
    assert by_term(term, text) == []


def test_all_hits_come_with_all_their_terms():
    listed = terms("new", "New Balance", "balance bike", "NEW", "\u200e")
    hits = TermFinder(listed).find_all("new balance bike")
    assert hits == [(0, 3, (listed[0], listed[3])), (0, 11, (listed[1],)), (4, 16, (listed[2],))]


def test_a_zero_width_space_may_part_a_terms_words():
    assert by_term("Harnby Cross", "Harnby\u200bCross") == [(0, 12)]


AWKWARD = strategies.sampled_from([*"aAxßİı15,./'& \x1c\u200b\u0301\ufe0f½™耐애กเـ\ud800", "&amp;", "&#0;"])
TEXTS = strategies.lists(AWKWARD | strategies.characters(), max_size=12).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_whatever_is_found_is_spelt_as_the_name(before, name, after):
    text = f"{before} {name} {after}"
    for start, end in by_term(name, text) + by_value(name, text):
        assert fold(text[start:end]) == fold(name)
    if fold(name):
        assert len(by_value(name, name)) == 1
