"""What is wrong with a data set, found before any training."""

from itertools import chain
from typing import Any

from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.settings import WINDOW_SETTINGS, ModelSettings

from ..analysis.statistics import inspect
from ..core.signatures import group, with_options
from ..formats.context import EXAMPLES_SHOWN
from ..formats.documents import DocumentReader
from ..formats.options import ReadingOptions, claim_revision
from ..formats.values import FOUND_TWICE, NOT_FOUND
from .data.sources import held_out_readers, keys_about_texts
from .options import TrainingOptions


@with_options
def check(
    data: Any,
    *,
    encoder: str | None = option(None, "find the entities that this encoder's tokens cannot express", metavar="NAME"),
    settings: dict[str, Any] | None = option(None, "any fields of GlobalPointerConfig", flag=None),
    training: TrainingOptions = group("eval_data", "eval_split", "lowercase"),
    windows: ModelSettings = group(*WINDOW_SETTINGS, "market"),
    reading: ReadingOptions,
) -> dict[str, Any]:
    """Describe a data set and its faults. The manual lists the report's keys.

    Args:
        data: Any source that `read_documents` takes.
    """
    encoder, reading = claim_revision(encoder, reading)
    settings = (settings or {}) | windows.given()
    coverage = None
    if encoder is not None:
        from .data.tokenization import Tokenization

        coverage = Tokenization(encoder, settings, training.lowercase).coverage
    keys = keys_about_texts(encoder, settings)
    reader = DocumentReader(data, reading, not_types=keys)
    report = inspect(reader.with_places(), chain(*held_out_readers(training, reading, keys)), coverage, *keys)
    values = {"values_not_found": NOT_FOUND, "values_found_twice": FOUND_TWICE}
    examples = reader.context.examples
    return report | {
        "interpretation": reader.interpretation,
        "notes": dict(reader.notes),
        "suspect_offsets": reader.suspicion,
        **{name: reader.notes[note] for name, note in values.items()},
        "value_examples": {name: examples.get(note, [])[:EXAMPLES_SHOWN] for name, note in values.items()},
    }
