"""Which texts a person should check first, where a model has learned from no trusted label."""

import logging
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor

from ...core.document import Document
from ...formats.records import without
from ...formats.writing import write_documents
from ...runtime.picking import SHORTLIST_PER_PICK, most_uncertain, pick_diverse
from ...runtime.processes import is_first_process

logger = logging.getLogger(__name__)

TEXTS_TO_CHECK = 100


def write_checklist(predictor: Predictor, documents: Iterable[Document], output: Path) -> None:
    """They are what `suggest` would pick. The file lies beside the model, which may be shared, and replaces none."""
    shortlist = most_uncertain(predictor, documents, SHORTLIST_PER_PICK * TEXTS_TO_CHECK)
    if not (shortlist and is_first_process()):
        return
    picks: list[Any] = [
        without(pick, "annotated_labels") for pick in pick_diverse(predictor, shortlist, TEXTS_TO_CHECK)
    ]
    names = (f"{output.resolve()}.to-check{f'-{number}' * (number > 1)}.jsonl" for number in count(1))
    path = next(path for path in map(Path, names) if not path.exists())
    try:
        write_documents(picks, path)
    except OSError as error:
        logger.warning(f"The texts to check first could not be written: {error}. `globalpointer suggest` picks them.")
        return
    logger.info(
        "With no trusted labels to judge them by, the model has learned a machine's mistakes too. "
        f"Check these {len(picks)} texts first: {path}. "
        'Correct them, remove their "labelled_by" and "incomplete", and train again on both files.'
    )
