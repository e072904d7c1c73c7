"""More texts from few."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from modeling_globalpointer.spans import Span, outer_first

from ..core.document import Document, gold_spans


class _Piece(NamedTuple):
    """A stretch of a text with the entities in it. `label` is that of an entity that covers it all."""

    text: str
    spans: list[Span]
    label: str | None


class Augmenter:
    """Makes new documents from the pieces of some that are held in memory."""

    def __init__(self, documents: Sequence[Document], seed: int) -> None:
        self._documents, self._random = documents, random.Random(seed)
        self._pieces = [list(_pieces(document)) for document in documents]
        self._mentions: dict[str | None, list[_Piece]] = defaultdict(list)
        for piece in (piece for pieces in self._pieces for piece in pieces):
            self._mentions[piece.label].append(piece)

    def swapped(self, share: float) -> Document:
        """One of the documents, in which each entity is replaced with this chance by another of its type."""
        number, text, entities = self._random.randrange(len(self._documents)), "", list[Any]()
        for piece in self._pieces[number]:
            if piece.label and self._random.random() < share:
                piece = self._random.choice(self._mentions[piece.label])
            entities += [Span(len(text) + s.start, len(text) + s.end, s.label)._asdict() for s in piece.spans]
            text += piece.text
        annotated = self._documents[number].get("annotated_labels")
        return {"text": text, "entities": entities, "annotated_labels": annotated}

    def spliced(self) -> str:
        """The start of one text and the end of another."""
        first, second = self._words(), self._words()
        return "".join(first[: self._random.randint(1, len(first))] + second[self._random.randrange(len(second)) :])

    def scrambled(self, share: float) -> str:
        """A text in which each word is replaced with this chance by any other."""
        return "".join(
            self._random.choice(self._words()) if self._random.random() < share else w for w in self._words()
        )

    def _words(self) -> list[str]:
        """Each has a space after it. A text without spaces is cut into characters."""
        text = self._random.choice(self._documents)["text"]
        return [f"{word} " for word in text.split()] if " " in text.strip() or text.isascii() else list(text)


def _pieces(document: Document) -> Iterator[_Piece]:
    """Entities that overlap stay together."""
    text, position, groups = document["text"], 0, list[list[Span]]()
    for span in sorted(gold_spans(document), key=outer_first):
        if not groups or span.start >= max(other.end for other in groups[-1]):
            groups.append([])
        groups[-1].append(span)
    for group in groups:
        start, end = group[0].start, max(span.end for span in group)
        yield _Piece(text[position:start], [], None)
        inside = [Span(span.start - start, span.end - start, span.label) for span in group]
        yield _Piece(text[start:end], inside, group[0].label if group[0].end == end else None)
        position = end
    yield _Piece(text[position:], [], None)
