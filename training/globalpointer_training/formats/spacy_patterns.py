"""The texts that a pattern of spaCy's EntityRuler stands for."""

import math
from itertools import product
from typing import Any

MAX_TEXTS = 1000

_SPELLINGS = ("ORTH", "TEXT", "LOWER", "NORM")


def texts_of_pattern(pattern: Any) -> list[str]:
    """A pattern is a phrase, or a list of tokens. One that asks for more than spellings gives none."""
    if not isinstance(pattern, list):
        return [pattern] if isinstance(pattern, str) else []
    choices = [_spellings(token) for token in pattern]
    if math.prod(map(len, choices)) > MAX_TEXTS:
        return []
    return [" ".join(filter(None, words)) for words in product(*choices) if any(words)]


def _spellings(token: Any) -> list[str]:
    """An optional token may also be spelt as nothing."""
    rules = {str(name).upper(): rule for name, rule in token.items()} if isinstance(token, dict) else {}
    operator = rules.pop("OP", "1")
    if len(rules) != 1 or operator not in ("1", "?"):
        return []
    [(attribute, rule)] = rules.items()
    words = rule["IN"] if isinstance(rule, dict) and rule.keys() == {"IN"} else [rule]
    if attribute not in _SPELLINGS or not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return []
    return [*words, ""] if operator == "?" else words
