"""The tokens that a model's training texts often had. It keeps their ids, which is all that an update has of those."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from modeling_globalpointer.text.pairs import market_of
from modeling_globalpointer.text.windows import WindowCutter

from ...core.document import Document

MOST_IN_A_MARKET, MOST_IN_A_STEP, FEWEST_TEXTS = 1000, 20_000, 2
_TEXTS_READ = 2000  # Of each market.


class UsualTokens:
    """Those of a config, beside the tokens of the documents that it is about to be trained on.

    Only tokens of letters count, so that no number from a text is kept.
    """

    def __init__(self, documents: Iterable[Document], tokenizer: Any, config: Any) -> None:
        self.old = [list(map(int, ids.split())) for ids in getattr(config, "usual_tokens", ())]
        self._counts = defaultdict[str, Counter[int]](Counter)  # How many texts of each market have each token.
        cutter, read = WindowCutter(tokenizer, config), Counter[str]()
        is_word = cache(lambda token: bare(tokenizer.convert_ids_to_tokens(token)).isalpha())
        for document in documents:
            read[market := market_of(document, config.market)] += 1
            if read[market] <= _TEXTS_READ:
                self._counts[market].update(filter(is_word, dict.fromkeys(next(cutter(document["text"])).input_ids)))
        self.new = sum(self._counts.values(), Counter[int]())

    def share_among(self, known: Iterable[int]) -> float:
        """Of the new texts' tokens."""
        return sum(self.new[token] for token in known) / max(1, self.new.total())

    def familiar_share(self) -> float | None:
        return self.share_among(set().union(*self.old)) if self.old else None

    def extended(self) -> list[str]:
        """For the config: the old lists, and one for each market that they cover badly. The commonest come first."""
        known, lists = set().union(*self.old), list(self.old)
        for counts in self._counts.values():
            common = counts.most_common(min(MOST_IN_A_MARKET, MOST_IN_A_STEP // len(self._counts)))
            usual = [token for token, count in common if count >= FEWEST_TEXTS]
            if 2 * len(known.intersection(usual)) < len(usual):
                lists.append(usual)
        return [" ".join(map(str, ids)) for ids in lists]


def bare(token: str) -> str:
    """Without its mark for the start or the middle of a word."""
    return token.lstrip("#▁Ġ")
