"""How far a new model's tokens are split.

Splitting lets an entity start and end anywhere. But an encoder that knows Chinese or Japanese words reads them far
worse when they are spelt out, also in a market that the model meets only later: see docs/data.md.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from modeling_globalpointer.text.tokens import knows_unspaced_words

CHEAP_GROWTH, WORTHWHILE_RECALL = 1.1, 0.1
_ENOUGH_ENTITIES = 100


class Split(NamedTuple):
    split_tokens: bool
    split_punctuation: bool


WHOLLY, AT_PUNCTUATION, NOT_AT_ALL = Split(True, False), Split(False, True), Split(False, False)


class SplitChoice:
    """Counts what each of the `candidates` costs and gains, and chooses one. They come from the finest on."""

    def __init__(self, tokenizer: Any, config: Any, open_settings: Collection[str]) -> None:
        self.candidates = [Split(config.split_tokens, config.split_punctuation)]
        self._spares_words = "split_tokens" in open_settings and knows_unspaced_words(tokenizer)
        if "split_tokens" in open_settings:
            is_open = self._spares_words and "split_punctuation" in open_settings
            others = [AT_PUNCTUATION, NOT_AT_ALL] if is_open else [Split(False, config.split_punctuation)]
            self.candidates = [WHOLLY, *others]
        self._tokens = Counter[Split]()
        self._entities = self._in_changed_texts = self._gained = 0

    def add(self, entities: int, outcomes: Mapping[Split, tuple[int, int]]) -> None:
        """`outcomes` has one text's number of tokens, and of entities that are out of reach."""
        self._tokens.update({split: tokens for split, (tokens, _) in outcomes.items()})
        self._entities += entities
        finest, *others = outcomes.values()
        if others and others[0] != finest:
            self._in_changed_texts += entities
            self._gained += others[0][1] - finest[1]

    def choose(self) -> Split:
        # Only the texts that it changes count, or a small market's need would drown in a large one of Latin script.
        if self._gained > WORTHWHILE_RECALL * max(self._in_changed_texts, min(self._entities, _ENOUGH_ENTITIES)):
            return WHOLLY
        harmless = self.candidates[1:] if self._spares_words else self.candidates
        return next(split for split in harmless if self._tokens[split] <= CHEAP_GROWTH * self._tokens[harmless[-1]])
