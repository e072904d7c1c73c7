"""Documents out: JSON Lines, CoNLL, Label Studio pre-annotations and tables."""

import gzip
import io
import json
import logging
import os
import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import pairwise
from statistics import fmean
from typing import Any, TextIO

import regex
from tqdm import tqdm

from ..core.document import Document, has_relations
from ..core.errors import InputError
from ..core.outputs import STANDARD_STREAM, Source, open_output
from .containers import excel
from .containers.files import suffix_of
from .options import OUTPUT_FORMATS, WritingOptions
from .records import PARTLY_LABELLED, WORD_BOUNDS, Notes, as_text, summarise, without
from .sources import Reader
from .table_writing import TABLE_FORMATS, write_table
from .texts import TextReader
from .words import UNSPACED

logger = logging.getLogger(__name__)

_WORD = regex.compile(rf"(?V1)[\w--[{UNSPACED}]]+|[^\s\x1c-\x1f]\p{{M}}*")
_BREAKS = regex.compile(r"[\n-\r\x1c-\x1f\x85\u2028\u2029]")


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=as_text)  # Tables may hold dates.
    except ValueError:
        # JSON has no word for either. NaN is a data frame's empty cell, and Infinity is kept as text.
        words = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
        return _json(json.loads(json.dumps(value, default=as_text), parse_constant=words.get))


def _json_lines(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    return (_json(document) + "\n" for document in documents)


def _conll(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    """IOB2 under a `# text =` line. The outermost entities are kept."""
    for document in documents:
        text = _BREAKS.sub(" ", document["text"])
        said = [f"# {key} = {_json(value)}" for key, value in document.items() if key in PARTLY_LABELLED]
        entities = sorted(document["entities"], key=lambda entity: (entity["start"], -entity["end"]))
        words = document.get("word_bounds") or _cut_at(text, entities)
        tags = _tags(words, entities, notes)
        rows = [(text[start:end].replace("\t", " ") or " ", tag) for (start, end), tag in zip(words, tags, strict=True)]
        if document.keys() - {"text", "entities", WORD_BOUNDS, *PARTLY_LABELLED}:
            notes["documents lost their extra keys"] += 1
        yield "\n".join([f"# text = {text}", *said, *map("\t".join, rows)]) + "\n\n"


def _cut_at(text: str, entities: Iterable[dict[str, Any]]) -> list[Sequence[int]]:
    """The words of a text that came without any. They are also cut at the edges of its outermost entities."""
    edges = [0]
    for entity in entities:
        if entity["start"] >= edges[-1] and text[entity["start"] : entity["end"]].strip():
            edges += [entity["start"], entity["end"]]
    return [word.span() for part in pairwise([*edges, len(text)]) for word in _WORD.finditer(text, *part)]


def _tags(words: Sequence[Sequence[int]], entities: Iterable[dict[str, Any]], notes: Notes) -> list[str]:
    starts, ends, tags = [start for start, _ in words], [end for _, end in words], list[str]()
    for entity in entities:
        first, after = bisect_right(ends, entity["start"]), bisect_left(starts, entity["end"])
        if not len(tags) <= first < after:
            notes["nested, overlapping or blank entities were left out, as CoNLL has one tag a word"] += 1
            continue
        if starts[first] < entity["start"] or entity["end"] < ends[after - 1]:
            notes["entities started or ended inside one of their texts' words, and were widened to it"] += 1
        tags += [*["O"] * (first - len(tags)), f"B-{entity['label']}", *[f"I-{entity['label']}"] * (after - first - 1)]
    return tags + ["O"] * (len(words) - len(tags))


def _label_studio(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    """Tasks for a project with <Labels name="label" toName="text"> and <Text name="text" value="$text"/>."""
    yield "["
    for number, document in enumerate(documents):
        entities = document["entities"]
        results = [_region(document["text"], entity, index) for index, entity in enumerate(entities)]
        prediction: dict[str, Any] = {"model_version": "globalpointer", "result": results}
        if scores := [result["score"] for result in results if "score" in result]:
            prediction["score"] = fmean(scores)
        ended = ["entities", "incomplete", "labelled_by"]  # A person's corrections outdate them.
        if has_relations(document):
            results += [label_studio_relation(relation, "e") for relation in document["relations"]]
            ended.append("relations")
        task = {"data": without(document, *ended), "predictions": [prediction]}
        if document.get("annotated_labels") == []:  # An empty prediction would say that it has no entity.
            task = {"data": without(document, *ended, "annotated_labels"), "predictions": []}
        yield f"{',' * bool(number)}\n{_json(task)}"
    yield "\n]\n"


def _region(text: str, entity: dict[str, Any], index: int) -> dict[str, Any]:
    start, end = entity["start"], entity["end"]
    value = {"start": start, "end": end, "text": text[start:end], "labels": [entity["label"]]}
    score = {"score": entity["score"]} if isinstance(entity.get("score"), float) else {}
    return {"id": f"e{index}", "from_name": "label", "to_name": "text", "type": "labels", "value": value, **score}


def label_studio_relation(relation: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Between regions whose ids are `prefix` and their entity's number."""
    ends = {"from_id": f"{prefix}{relation['head']}", "to_id": f"{prefix}{relation['tail']}"}
    return ends | {"type": "relation", "direction": "right", "labels": [relation["label"]]}


WRITERS: dict[str, Callable[[Iterable[Document], Notes], Iterator[str]]] = {
    "jsonl": _json_lines,
    "conll": _conll,
    "label-studio": _label_studio,
}


def write_documents(documents: Iterable[Document], output: Source | None = None, *, to: str | None = None) -> None:
    """Write to a file, or to standard output. What the format cannot hold is counted in one warning.

    Args:
        to: The format, as in `convert`.
    """
    _write(documents, WritingOptions.parse({"output": output, "to": to}), None, None)


def write_with_progress(
    documents: Iterable[Document],
    options: WritingOptions,
    reader: Reader | None = None,
    labels: Sequence[str] | None = None,
) -> None:
    """A table has the columns of the documents' `reader`, and one for each of `labels` or else each type in them."""
    is_streamed_to_sheet = output_format(options) == "xlsx" and not isinstance(documents, Sized)
    if is_streamed_to_sheet and isinstance(reader, TextReader) and _overflows_sheet(reader):
        raise InputError(f"{reader.name} has {excel.TOO_MANY_ROWS}.")
    shares_terminal = options.output in (None, STANDARD_STREAM) and sys.stdout.isatty()
    _write(tqdm(documents, unit=" texts", disable=shares_terminal or None), options, reader, labels)


def output_format(options: WritingOptions) -> str:
    suffix = suffix_of(options.output)[1:]
    return options.to or (suffix if suffix in OUTPUT_FORMATS else "jsonl")


def _write(
    documents: Iterable[Document], options: WritingOptions, reader: Reader | None, labels: Sequence[str] | None
) -> None:
    output, suffix = options.output, suffix_of(options.output)[1:]
    name = "standard output" if output in (None, STANDARD_STREAM) else output
    if options.to is None and suffix in ("xls", "xlsm", "ods"):
        raise InputError(f"{name}: the only kind of workbook that can be written is .xlsx.")
    to = output_format(options)
    if to in ("xlsx", "parquet") and (str(output).lower().endswith(".gz") or (name != output and sys.stdout.isatty())):
        raise InputError(f"{name}: {to} is binary and already compressed. Give --output a name that ends in .{to}.")
    notes: Notes = Counter()
    with _open(output) as stream:
        if to in ("csv", "tsv") and name == output:
            stream.write("\ufeff")  # Without it, Excel reads a legacy code page.
        if to in TABLE_FORMATS:
            write_table(documents, stream, to, reader, labels, notes)
        else:
            stream.writelines(WRITERS[to](documents, notes))
    if notes:
        logger.warning(f"{name}: {summarise(notes)}.")


def _overflows_sheet(reader: TextReader) -> bool:
    """Whether that is known before the work. A pipe can be read only once, and a sheet is no longer than a sheet."""
    source = reader.source
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Sized) and len(source) >= excel.MAX_ROWS
    is_file = source != STANDARD_STREAM and os.path.isfile(source) and suffix_of(source) != ".xlsx"
    return is_file and reader.has_at_least(excel.MAX_ROWS)


@contextmanager
def _open(output: Source | None) -> Iterator[TextIO]:
    with open_output(output) as stream:
        if not str(output).lower().endswith(".gz"):
            yield stream
            return
        with io.TextIOWrapper(gzip.GzipFile("", "wb", 6, stream.buffer, mtime=0), "utf-8", newline="") as packed:
            yield packed
