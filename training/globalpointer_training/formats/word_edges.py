"""Where a word can start and end: Unicode's rules, fitted to the ways in which shops write names and sizes."""

import regex

from .words import UNSPACED

APOSTROPHE = r"['\u2018\u2019\u201b\uff07`\N{ACUTE ACCENT}\N{MODIFIER LETTER APOSTROPHE}\N{PRIME}]"
TATWEEL = r"\N{ARABIC TATWEEL}"  # It only stretches a word.

# Korean has spaces, but its particles are joined to the names that they follow. So it has a rule of its own.
_WITHOUT_EDGES = rf"[[{UNSPACED}\p{{Hangul}}]--[\p{{Latin}}\d]]"
# Such as ① and ℹ, which Unicode files under numbers and letters.
_BULLET = r"[\p{Decomposition_Type=Circle}\p{Extended_Pictographic}]"
LETTER = rf"[\p{{L}}--{_WITHOUT_EDGES}--{_BULLET}--{APOSTROPHE}--{TATWEEL}]"
_ALPHANUMERIC = rf"[{LETTER}[\p{{N}}--{_WITHOUT_EDGES}--{_BULLET}]]"

# Accents, soft hyphens, joiners and direction marks neither start a word nor end one. A keycap makes a digit an emoji.
_MARKS = rf"[[\p{{Word_Break=Extend}}\p{{Word_Break=Format}}\p{{Word_Break=ZWJ}}{TATWEEL}]--\p{{Me}}]*"
_FRACTION_BAR = r"[/\N{FRACTION SLASH}\N{DIVISION SLASH}\N{FULLWIDTH SOLIDUS}]"


def _joined(before: str, joiner: str, after: str) -> str:
    """Matches on both sides of the joiner."""
    return rf"(?<={before}){joiner}{after}|(?<={before}{joiner}){after}"


_INSIDE_CHARACTER = (
    r"[\p{Word_Break=Extend}\p{Hangul_Syllable_Type=V}\p{Hangul_Syllable_Type=T}]",
    r"[\p{Line_Break=Conditional_Japanese_Starter}--\p{Lm}]",  # Small kana.
)
_INSIDE_SYLLABLE = (  # Of Thai, Lao, Khmer or Myanmar.
    r"(?<=[\p{Logical_Order_Exception}\p{Indic_Syllabic_Category=Invisible_Stacker}])",
    r"[\p{Indic_Syllabic_Category=Vowel_Dependent}--\p{Logical_Order_Exception}]",
    r"(?<=\N{THAI CHARACTER MAI HAN-AKAT}\p{M}?)",  # A vowel that needs a consonant after it.
    r"\p{Thai}\p{M}?\p{Indic_Syllabic_Category=Consonant_Killer}",  # A silent consonant ends a syllable.
)
_INSIDE_WORD = (
    rf"(?<={_ALPHANUMERIC}{_MARKS}){_MARKS}{_ALPHANUMERIC}",
    _joined(LETTER + _MARKS, "(?:[&＆]|&amp;)", LETTER),
)
_INSIDE_NUMBER = (
    _joined(r"\d", r"[[\p{Word_Break=MidNum}\p{Word_Break=MidNumLet}:'\N{ARABIC DECIMAL SEPARATOR}]--[;；]]", r"\d"),
    _joined(r"\d", r"[\p{Line_Break=Glue}\N{THIN SPACE}]", r"\d{3}(?!\d)"),
    _joined(r"(?<![\d.,])[1-9]\d?", " ", r"000(?!\d)"),  # After a plain space, other digits may stand alone.
    r"(?<=(?<![\w.])\.)\d",
    # A slash also stands between choices, as in "iPhone 12/13" and "8/128 GB", so only likely fractions count.
    _joined(r"(?<!\d)\d", _FRACTION_BAR, r"(?:\d|1[02])(?!\d)"),
    _joined(r"(?<!\d)1", _FRACTION_BAR, r"\d"),
    _joined(r"(?<!\d)\d?[13579]", _FRACTION_BAR, r"(?:16|32|64)(?!\d)"),
    _joined(
        r"(?<![\w.,/])\d\d?",
        r"[ \p{Line_Break=Glue}\p{Dash}]",
        rf"(?:[1357]{_FRACTION_BAR}(?:[2348]|16)(?!\d)|\p{{Decomposition_Type=Fraction}})",
    ),
)
_INSIDE = (*_INSIDE_CHARACTER, *_INSIDE_SYLLABLE, *_INSIDE_WORD, *_INSIDE_NUMBER)

# A name starts after the article in "l'iPhone" and "dell'Acme". Nothing does in "don't", "O'Neill" and "Nike'ın".
_AFTER_APOSTROPHE = (
    rf"(?<={LETTER}{_MARKS}{APOSTROPHE})(?<!(?i:\b[ld]|ll|qu).)(?!(?<=\p{{Ll}}.)\p{{Lu}}\p{{Ll}}){LETTER}"
    rf"|(?<={_ALPHANUMERIC}{APOSTROPHE})[sS]\b"
)
# A name ends before the suffix in "Acme's" and "Nike'ın". Nothing does in "don't" and "L'Oréal".
_BEFORE_APOSTROPHE = rf"(?<={LETTER}){APOSTROPHE}(?i:t|d|m|n|ll|re|ve)\b|(?<=\b{LETTER}){APOSTROPHE}{LETTER}"
_INSIDE_KOREAN_WORD = rf"(?<=\p{{Hangul}}{_MARKS})\p{{Hangul}}"


def _any_of(*rules: str) -> regex.Pattern[str]:
    plainly_an_edge = r"(?<= )[A-Za-z]|(?<=[A-Za-z]) |\p{Han}"  # Most are, and this spares them the rules.
    return regex.compile(f"(?!{plainly_an_edge})(?:{'|'.join(rules)})", regex.V1)


_NO_START = _any_of(*_INSIDE, _AFTER_APOSTROPHE, _INSIDE_KOREAN_WORD)
_NO_END = _any_of(*_INSIDE, _BEFORE_APOSTROPHE)
_IN_A_NUMBER = _any_of(r"(?<=\d)\d", *_INSIDE_NUMBER)


def is_inside_number(text: str, place: int) -> bool:
    return _IN_A_NUMBER.match(text, place) is not None


def is_whole_words(text: str, start: int, end: int) -> bool:
    """Whether a word can start and end there. Chinese and Japanese have an edge between any two characters."""
    return (start == 0 or not _NO_START.match(text, start)) and (end == len(text) or not _NO_END.match(text, end))
