"""The texts that a student learns from: the user's, less a few that are held out, and more that are made up."""

import logging
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.spans import outer_first

from ...core.document import Document, gold_spans, with_predictions, with_types
from ...core.errors import InputError
from ..data.spool import Spool
from ..weak_labels.pseudo_labels import soft_labelled, soft_labelled_with_answers, unlabelled

logger = logging.getLogger(__name__)

HELD_OUT_ONE_IN, MAX_HELD_OUT = 20, 1000
ENOUGH_TEXTS, ENOUGH_CHARACTERS, MOST_MADE_PER_TEXT = 36_000, 3_000_000, 30
_CHECKED_TEXTS = 10_000  # So many are held in memory, to be checked and to make others from.
_SWAPPED_ENTITIES, _SCRAMBLED_WORDS = 0.6, 0.25


class StudentTexts:
    """Iterating gives the user's documents. Only the types that their source has entities of count as labelled.

    Args:
        holds_out: Whether to set some texts aside as `held_out`, to measure the student's agreement on.
        made_up: How many texts to make up. By default, as many as are lacking.
    """

    def __init__(self, spool: Spool, teacher: Predictor, holds_out: bool, made_up: int | None) -> None:
        self.spool, self._teacher, self._labels = spool, teacher, set(teacher.settings.labels)
        self._held_out: dict[str, Document] = {}
        unknown, characters, count = Counter[str](), 0, 0
        for document in spool:
            text = document["text"]
            characters += len(text)
            unknown.update(e["label"] for e in document["entities"] if e["label"] not in self._labels)
            if holds_out and len(self._held_out) < MAX_HELD_OUT and zlib.crc32(text.encode()) % HELD_OUT_ONE_IN == 0:
                self._held_out[text] = document
            count += text not in self._held_out
        self.held_out = list(self._held_out.values())
        if unknown:
            logger.warning(f"Entities of types that the teacher lacks were left out: {dict(unknown)!r:.300}.")
        if not any(document["text"].strip() for document in self) or (holds_out and not self.held_out):
            raise InputError("There are too few different texts to train on some and hold others out. Give --eval.")
        self.made_up = _texts_lacking(spool.count, characters) if made_up is None else made_up

        first = list(self._first())
        self.unchecked = count - len(first)
        self._with_targets, answers = zip(*soft_labelled_with_answers(teacher, first), strict=True)
        self._answered = [
            document
            if document["entities"]
            else with_predictions(document, Answer.of(document["text"], spans)) | {"labelled_by": "model"}
            for document, spans in zip(first, answers, strict=True)
        ]

    def __iter__(self) -> Iterator[Document]:
        for source, _, document in self.spool.with_sources():
            if document["text"] not in self._held_out:
                document = with_types(document, self._labels)
                annotated = document.get("annotated_labels")
                annotated = sorted(self.spool.types[source]) if annotated is None else annotated
                yield document | {"annotated_labels": annotated if document["entities"] else []}

    def with_answers(self) -> Iterator[tuple[str, Document]]:
        """The first documents, with the teacher's entities where they have no labels."""
        return ((f"text {number}", document) for number, document in enumerate(self._answered, 1))

    def with_targets(self, seed: int) -> Iterator[Document]:
        """All the documents, and those that are made up from the pieces of the ones that `with_answers` gave."""
        augmenter = Augmenter([document for document in self._answered if document["text"].strip()], seed)
        if self.unchecked:
            logger.info(f"The student also learns from the {self.unchecked:,} documents after those that were checked.")
        if self.made_up:
            logger.info(f"Making up {self.made_up:,} more texts, by swapping entities and by cutting and joining.")
        made_up = (unlabelled(augmenter.make(number)) for number in range(self.made_up))
        return chain(
            self._with_targets,
            soft_labelled(self._teacher, chain(islice(self, len(self._with_targets), None), made_up)),
        )

    def _first(self) -> Iterator[Document]:
        characters = 0
        for document in islice(self, _CHECKED_TEXTS):
            if characters < ENOUGH_CHARACTERS:
                yield document
            characters += len(document["text"])


def _texts_lacking(count: int, characters: int) -> int:
    enough = min(ENOUGH_TEXTS, count * ENOUGH_CHARACTERS // characters, count * (1 + MOST_MADE_PER_TEXT))
    return max(0, enough - count)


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

    def _swapped(self, index: int) -> str:
        """The text, with some entities replaced by others of their types."""
        return "".join(
            self._random.choice(self._mentions[label]) if label and self._random.random() < _SWAPPED_ENTITIES else text
            for text, label in self._pieces[index]
        )

    def _spliced(self, index: int) -> str:
        """The start of the text and the end of another."""
        first, second = self._words(index), self._words()
        return "".join(first[: self._random.randint(1, len(first))] + second[self._random.randrange(len(second)) :])

    def _scrambled(self, index: int) -> str:
        """The text, with some words replaced by any others."""
        return "".join(
            self._random.choice(self._words()) if self._random.random() < _SCRAMBLED_WORDS else word
            for word in self._words(index)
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
