"""An encoder's vectors for texts, tokens and found entities."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice, tee
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.options import option
from modeling_globalpointer.text.spans import Span
from modeling_globalpointer.text.tokens import NO_EDGE
from modeling_globalpointer.text.windows import Placement, Window, place_entities

from ..core.errors import InputError
from ..core.outputs import Source, open_output, protect_inputs
from ..core.signatures import group, with_options
from ..formats.options import ReadingOptions, claim_revision
from ..formats.texts import TextReader
from .loading import load_predictor
from .model_files import is_trained
from .options import RunOptions
from .sharding import find_entities

Row = dict[str, Any]

_ROWS_AT_ONCE = 4096
_COLUMNS = {"document": "int64", "start": "int64", "end": "int64", "text": "string", "label": "string"}


class _Place(NamedTuple):
    """What a window belongs to."""

    document: int
    text: str
    entities: list[Placement]


@with_options
def embed(
    model: Source,
    data: Any,
    *,
    output: Source | None = option(None, "such as vectors.parquet", metavar="FILE", required=True),
    per: str = option("text", "what gets a vector", choices=("text", "token", "entity")),
    pooling: str = option("mean", "for whole texts: of all tokens, or the first", choices=("mean", "cls")),
    normalize: bool = option(False, "scale each vector to length 1"),
    run: RunOptions = group("context", "device"),
    reading: ReadingOptions,
) -> Any:
    """Stream rows of `document` (its number from 0), `start`, `end`, `text`, `label` and a float32 `vector`.

    With `output`, it writes them there as Parquet instead.

    Args:
        model: A bare encoder or a trained model.
        data: Any source that `predict` takes. Texts may be of any length.
    """
    protect_inputs(output, data, model=model)
    if pooling != "mean" and per != "text":
        raise InputError(f"pooling {pooling!r} applies only to whole texts.")
    model, reading = claim_revision(model, reading)
    documents = TextReader(data, reading)
    if per == "entity" or is_trained(model):
        predictor = load_predictor(model, replace(run, precision="fp32"))
    else:
        from .pipelines import load_bare_encoder

        predictor = load_bare_encoder(model, run.device, run.context)
    if per == "entity":
        answers = (answer for _, answer in find_entities(predictor, documents))
    else:
        answers = (Answer(pair, {}) for pair in predictor.pairs(documents))
    encoded = _encoded(answers, predictor)
    rows = _per_text(encoded, pooling) if per == "text" else _per_span(encoded, per)
    if normalize:
        rows = (row | {"vector": _unit_length(row["vector"])} for row in rows)
    return rows if output is None else write_vectors(tqdm(rows, unit=" vectors", disable=None), output)


def write_vectors(rows: Iterable[Row], output: Source) -> None:
    """Write the rows of `embed` as Parquet, which `datasets` and pandas open."""
    import pyarrow.parquet

    schema = pyarrow.schema([*_COLUMNS.items(), ("vector", pyarrow.list_(pyarrow.float32()))])
    stream = iter(rows)
    with open_output(output) as file, pyarrow.parquet.ParquetWriter(file.buffer, schema) as writer:
        while block := list(islice(stream, _ROWS_AT_ONCE)):
            writer.write_table(pyarrow.Table.from_pylist(block, schema))


Encoded = Iterator[tuple[_Place, Window, np.ndarray]]


def _encoded(answers: Iterable[Answer], predictor: Predictor) -> Encoded:
    answers, copies = tee(answers)
    by_text = groupby(predictor.vectors(answer.pair for answer in copies), itemgetter(0))
    for (number, own), answer in zip(by_text, answers, strict=True):
        rows, more = tee(own)
        placed = place_entities((window for _, window, _ in more), list(answer.spans), None)
        for (_, _, states), (window, placements) in zip(rows, placed, strict=True):
            yield _Place(number, answer.pair.text, placements), window, states


def _per_text(encoded: Encoded, pooling: str) -> Iterator[Row]:
    """Each token counts once, in the window that owns it. So does that window's first vector, for "cls"."""
    for _, windows in groupby(encoded, lambda item: item[0].document):
        total, count = np.float64(0), 0
        for place, window, states in windows:  # noqa: B007
            owned = states[window.owned_tokens]
            total, count = total + (owned.sum(0) if pooling == "mean" else len(owned) * states[0]), count + len(owned)
        yield _row(place, 0, len(place.text), None, total / count)


def _per_span(encoded: Encoded, per: str) -> Iterator[Row]:
    for place, window, states in encoded:
        for (start, end, label), tokens, _ in place.entities if per == "entity" else _tokens(window):
            assert tokens, "The same windows found this span."
            yield _row(place, start, end, label or None, states[tokens[0] : tokens[1] + 1].mean(0))


def _tokens(window: Window) -> Iterator[Placement]:
    """Tokens that share a character, such as the bytes of an emoji, count as one."""
    for first, start in enumerate(window.starts):
        if start != NO_EDGE:
            last = next((index for index in range(first, len(window.ends)) if window.ends[index] != NO_EDGE), None)
            end = window.owned_until if last is None else window.ends[last]  # A window may end within a character.
            yield Placement(Span(start, end, ""), (first, first if last is None else last))


def _row(place: _Place, start: int, end: int, label: str | None, vector: Any) -> Row:
    values = place.document, start, end, place.text[start:end], label
    return dict(zip(_COLUMNS, values, strict=True)) | {"vector": vector.astype(np.float32)}


def _unit_length(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)
