"""More texts from few."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from modeling_globalpointer.spans import outer_first

from ..core.document import Document, gold_spans


class Augmenter:
    """Makes new texts from the pieces of documents that are held in memory."""

    def __init__(self, documents: Sequence[Document], seed: int) -> None:
        self._documents, self._random = documents, random.Random(seed)
        self._pieces = [list(_pieces(document)) for document in documents]
        self._mentions: dict[str | None, list[str]] = defaultdict(list)
        for text, label in chain.from_iterable(self._pieces):
            self._mentions[label].append(text)

    def make(self, number: int) -> Document:
        """One of the documents with another text, so that it keeps any context."""
        index = self._random.randrange(len(self._documents))
        makers = [self._swapped, self._swapped, self._swapped, self._spliced, self._scrambled]
        return self._documents[index] | {"text": makers[number % len(makers)](index).strip(), "entities": []}

    def _swapped(self, index: int, share: float = 0.6) -> str:
        """The text, in which each entity is replaced with this chance by another of its type."""
        return "".join(
            self._random.choice(self._mentions[label]) if label and self._random.random() < share else text
            for text, label in self._pieces[index]
        )

    def _spliced(self, index: int) -> str:
        """The start of the text and the end of another."""
        first, second = self._words(index), self._words()
        return "".join(first[: self._random.randint(1, len(first))] + second[self._random.randrange(len(second)) :])

    def _scrambled(self, index: int, share: float = 0.25) -> str:
        """The text, in which each word is replaced with this chance by any other."""
        return "".join(
            self._random.choice(self._words()) if self._random.random() < share else w for w in self._words(index)
        )

    def _words(self, index: int | None = None) -> list[str]:
        """Those of this text or of any, each with a space after it. A text without spaces is cut into characters."""
        text = (self._random.choice(self._documents) if index is None else self._documents[index])["text"]
        return [f"{word} " for word in text.split()] if " " in text.strip() or text.isascii() else list(text)


def _pieces(document: Document) -> Iterator[tuple[str, str | None]]:
    """The outermost entities with their types, and the text between them."""
    text, position = document["text"], 0
    for start, end, label in sorted(gold_spans(document), key=outer_first):
        if start >= position:
            yield from ((text[position:start], None), (text[start:end], label))
            position = end
    yield text[position:], None
