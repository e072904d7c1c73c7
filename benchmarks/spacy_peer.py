"""spaCy's small CNN, as `spacy init config --optimize efficiency` sets it up, trained on the same data."""

import random
from pathlib import Path
from typing import Any

import spacy
from spacy.training import Example

from accuracy import Run
from globalpointer_training import read_documents

EPOCHS, BATCH_SIZE = 12, 64


def trained(run: Run, folder: Path) -> Any:
    """The best epoch on dev."""
    if not folder.exists():
        spacy.util.fix_random_seed(0)
        nlp = spacy.util.load_model_from_config(spacy.cli.init_config(lang="en", pipeline=["ner"]), auto_fill=True)
        examples = [_example(nlp, document) for document in read_documents(run.train)]
        optimizer, dev, best = nlp.initialize(lambda: examples), list(read_documents(run.dev)), (-1.0, b"")
        for _ in range(EPOCHS):
            random.shuffle(examples)
            for batch in spacy.util.minibatch(examples, BATCH_SIZE):
                nlp.update(batch, sgd=optimizer, drop=0.1)
            best = max(best, (f1(nlp, dev), nlp.to_bytes()))
        nlp.from_bytes(best[1]).to_disk(folder)
    return spacy.load(folder)


def _spans(document: Any) -> set[tuple[int, int, str]]:
    return {(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]}


def _example(nlp: Any, document: Any) -> Example:
    return Example.from_dict(nlp.make_doc(document["text"]), {"entities": sorted(_spans(document))})


def f1(nlp: Any, documents: list[Any]) -> float:
    correct = total = 0
    for document, doc in zip(documents, nlp.pipe(document["text"] for document in documents), strict=True):
        found = {(span.start_char, span.end_char, span.label_) for span in doc.ents}
        correct, total = correct + len(found & _spans(document)), total + len(found) + len(_spans(document))
    return 2 * correct / total
