"""Made-up texts, which stand in for the old data in an update.

They mean nothing, but they have the words that the model was trained on, and words of all its other languages too.
"""

import random
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import cycle, islice
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.windows import Window

from ..data.spool import Spool
from .usual_tokens import UsualTokens, bare

TEXTS, FEWEST_TOKENS, MOST_TOKENS, MOST_USUAL_TOKENS = 2000, 4, 12, 48
LEAST_SCRIPT_SHARE = 0.025
_LEAST_RISK = 0.05
_SKIPPED_RANKS = 10  # Without it, the commonest few of the usual tokens would make up most of each text.


def rehearsed_windows(old: Predictor, tokenizer: Any, documents: Spool, tokens: UsualTokens, seed: int) -> list[Window]:
    """Half are runs of one list of usual tokens, as long as the new texts. The rest are runs from the vocabulary."""
    generator, pairs = random.Random(seed), [old.pair(document) for document in islice(documents, TEXTS)]
    lengths = [min(len(next(old.cutter(pair.text)).input_ids), MOST_USUAL_TOKENS) for pair in pairs]
    lists = tokens.old or [[]]
    risks = [_LEAST_RISK + tokens.share_among(usual) for usual in lists]  # An update disturbs texts like its own most.

    def texts() -> Iterator[str]:
        for words in cycle(_vocabularies(tokenizer, tokens.new)):
            [usual] = generator.choices(lists, risks)
            yield tokenizer.decode(_drawn(usual, generator.choice(lengths), generator, _SKIPPED_RANKS))
            yield " ".join(_drawn(words, generator.randint(FEWEST_TOKENS, MOST_TOKENS), generator))

    return [next(old.cutter(text, generator.choice(pairs).context)) for text in islice(texts(), TEXTS) if text]


def _drawn(tokens: list[Any], count: int, generator: random.Random, skipped: int = 1) -> list[Any]:
    """By Zipf's law, as lists and vocabularies both have their commonest tokens first."""
    ranks = (skipped * (1 + len(tokens) / skipped) ** generator.random() - skipped for _ in range(count))
    return [tokens[int(rank)] for rank in ranks] if tokens else []


def _vocabularies(tokenizer: Any, new: Container[int]) -> list[list[str]]:
    """All words, and those of each script that has many. The new labels have the last word on their own tokens."""
    vocabulary = sorted((index, bare(token)) for token, index in tokenizer.get_vocab().items())
    words = [word for index, word in vocabulary if index not in new and word.isalpha()]
    common, scripts = words[: len(words) // 4], defaultdict(list)
    for word in common:
        scripts[_script(word)].append(word)
    return [words, *(own for own in scripts.values() if len(own) >= LEAST_SCRIPT_SHARE * len(common))]


def _script(word: str) -> str:
    """Japanese mixes three, so those count as one."""
    name = unicodedata.name(word[0], "").partition(" ")[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA") else name
