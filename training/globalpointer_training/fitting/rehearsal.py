"""Made-up texts, on which an update is held to the old model's answers.

The old data is gone, and a few one-sided corrections are most simply learned by changing every answer. So the model
also rehearses runs of words from its own vocabulary. They mean nothing, but they are in all of its languages.
Every other run keeps to one script. Without those, a rule for Turkish suffixes spreads to Japanese particles.
"""

import random
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from modeling_globalpointer.pairs import CONTEXT, MARKET
from modeling_globalpointer.predictor import Predictor

from ..core.document import Document
from .spool import Spool
from .teaching import taught, unlabelled

MAX_REHEARSED = 2000  # More epochs go through the same texts again.
FEWEST_TOKENS, MOST_TOKENS = 4, 12
LEAST_SCRIPT_SHARE = 0.025
_DOCUMENTS_READ = 2000


class Word(NamedTuple):
    token_id: int
    letters: str


def rehearsed_texts(old: Predictor, tokenizer: Any, documents: Spool, count: int, seed: int) -> list[Document]:
    """They avoid the new texts' tokens, on which the new labels have the last word."""
    pairs = [old.pair(document) for document in islice(documents, _DOCUMENTS_READ)]
    taken = {token for pair in pairs for window in old.cutter(pair.text) for token in window.input_ids}
    vocabulary = sorted((index, token) for token, index in tokenizer.get_vocab().items())
    words = [Word(index, letters) for index, token in vocabulary if index not in taken and (letters := _letters(token))]
    scripts = _by_script(words[: len(words) // 4])
    generator, markets = random.Random(seed), list(old.settings.markets or [""])

    def made_up() -> Iterator[Any]:
        for number in range(count if words else 0):
            if number % 2 and len(scripts) > 1:
                text = " ".join(word.letters for word in _drawn(generator.choice(scripts), generator))
            else:
                text = tokenizer.decode([word.token_id for word in _drawn(words, generator)])
            yield {"text": text, CONTEXT: generator.choice(pairs).context, MARKET: generator.choice(markets)}

    return list(taught(old, map(unlabelled, made_up()), is_same_model=True))


def _drawn(words: list[Word], generator: random.Random) -> list[Word]:
    """Vocabularies number their tokens from the commonest, and this draws them by Zipf's law."""
    length = generator.randint(FEWEST_TOKENS, MOST_TOKENS)
    return [words[int((len(words) + 1) ** generator.random()) - 1] for _ in range(length)]


def _by_script(words: list[Word]) -> list[list[Word]]:
    """Only the scripts that have many of the words. Japanese mixes three, so those count as one."""
    scripts = defaultdict(list)
    for word in words:
        name = unicodedata.name(word.letters[0], "").partition(" ")[0]
        scripts["CJK" if name in ("HIRAGANA", "KATAKANA") else name].append(word)
    return [own for own in scripts.values() if len(own) >= LEAST_SCRIPT_SHARE * len(words)]


def _letters(token: str) -> str:
    """They are empty if the token is no word."""
    letters = token.lstrip("#▁Ġ")
    return letters if letters.isalpha() and (len(letters) > 1 or not letters.isascii()) else ""
