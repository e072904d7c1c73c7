"""Made-up texts, on which an update is held to the old model's answers.

The old data is gone, and a few one-sided corrections are most simply learned by changing every answer. So the model
also rehearses runs of words from its own vocabulary. They mean nothing, but they are in all of its languages.
"""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from modeling_globalpointer.pairs import CONTEXT, MARKET
from modeling_globalpointer.predictor import Predictor

from ..core.document import Document
from .spool import Spool
from .teaching import taught, unlabelled

MAX_REHEARSED = 2000  # More epochs go through the same texts again.
FEWEST_TOKENS, MOST_TOKENS = 4, 12
_DOCUMENTS_READ = 2000


def rehearsed_texts(old: Predictor, tokenizer: Any, documents: Spool, count: int, seed: int) -> list[Document]:
    """They avoid the new texts' tokens, on which the new labels have the last word."""
    pairs = [old.pair(document) for document in islice(documents, _DOCUMENTS_READ)]
    taken = {token for pair in pairs for window in old.cutter(pair.text) for token in window.input_ids}
    words = sorted(index for token, index in tokenizer.get_vocab().items() if index not in taken and _is_word(token))
    generator, markets = random.Random(seed), list(old.settings.markets or [""])

    def made_up() -> Iterator[Any]:
        for _ in range(count if words else 0):
            # Vocabularies number their tokens from the commonest, and this draws them by Zipf's law.
            length = generator.randint(FEWEST_TOKENS, MOST_TOKENS)
            ranks = [int((len(words) + 1) ** generator.random()) for _ in range(length)]
            text = tokenizer.decode([words[rank - 1] for rank in ranks])
            yield {"text": text, CONTEXT: generator.choice(pairs).context, MARKET: generator.choice(markets)}

    return list(taught(old, map(unlabelled, made_up()), is_same_model=True))


def _is_word(token: str) -> bool:
    letters = token.lstrip("#▁Ġ")
    return letters.isalpha() and (len(letters) > 1 or not letters.isascii())
