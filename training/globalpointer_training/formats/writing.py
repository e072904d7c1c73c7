"""Documents out: JSON Lines, CoNLL and Label Studio pre-annotations."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean
from typing import Any

import regex
from tqdm import tqdm

from ..core.document import Document
from ..core.outputs import STANDARD_STREAM, Source, open_output, protect_inputs
from .options import ConvertOptions, WritingOptions
from .reading import DocumentReader
from .records import Notes, summarise, without
from .words import UNSPACED

logger = logging.getLogger(__name__)

_WORD = regex.compile(rf"(?V1)[\w--[{UNSPACED}]]+|[^\s\x1c-\x1f]\p{{M}}*")
_BREAKS = regex.compile(r"[\n-\r\x1c-\x1f\x85\u2028\u2029]")


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)  # Data sets may hold dates.


def _json_lines(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    return (_json(document) + "\n" for document in documents)


def _conll(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    """IOB2 under a `# text =` line. Words are cut at every entity's edges, and the outermost entities are kept."""
    for document in documents:
        text = _BREAKS.sub(" ", document["text"])
        lines, position = [f"# text = {text}"], 0
        for entity in sorted(document["entities"], key=lambda entity: (entity["start"], -entity["end"])):
            words = _WORD.findall(text, entity["start"], entity["end"])
            if entity["start"] < position or not words:
                notes["nested, overlapping or blank entities were left out, as CoNLL has one tag a word"] += 1
                continue
            lines += [f"{word}\tO" for word in _WORD.findall(text, position, entity["start"])]
            lines += [f"{word}\t{'I' if index else 'B'}-{entity['label']}" for index, word in enumerate(words)]
            position = entity["end"]
        lines += [f"{word}\tO" for word in _WORD.findall(text, position)]
        if len(document) > 2:
            notes["documents lost their extra keys"] += 1
        yield "\n".join(lines) + "\n\n"


def _label_studio(documents: Iterable[Document], notes: Notes) -> Iterator[str]:
    """Tasks for a project with <Labels name="label" toName="text"> and <Text name="text" value="$text"/>."""
    yield "["
    for number, document in enumerate(documents):
        entities = document["entities"]
        results = [_region(document["text"], entity, index) for index, entity in enumerate(entities)]
        prediction: dict[str, Any] = {"model_version": "globalpointer", "result": results}
        if scores := [result["score"] for result in results if "score" in result]:
            prediction["score"] = fmean(scores)
        yield f"{',' * bool(number)}\n{_json({'data': without(document, 'entities'), 'predictions': [prediction]})}"
    yield "\n]\n"


def _region(text: str, entity: dict[str, Any], index: int) -> dict[str, Any]:
    start, end = entity["start"], entity["end"]
    value = {"start": start, "end": end, "text": text[start:end], "labels": [entity["label"]]}
    score = {"score": entity["score"]} if isinstance(entity.get("score"), float) else {}
    return {"id": f"e{index}", "from_name": "label", "to_name": "text", "type": "labels", "value": value, **score}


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
    to = WritingOptions.parse({"to": to}).to or ("conll" if str(output).lower().endswith(".conll") else "jsonl")
    notes: Notes = Counter()
    with open_output(output) as stream:
        stream.writelines(WRITERS[to](documents, notes))
    if notes:
        logger.warning(f"{output or 'standard output'}: {summarise(notes)}.")


def write_with_progress(documents: Iterable[Document], options: WritingOptions) -> None:
    shares_terminal = options.output in (None, STANDARD_STREAM) and sys.stdout.isatty()
    write_documents(tqdm(documents, unit=" texts", disable=shares_terminal or None), options.output, to=options.to)


def convert(data: Any, output: Source | None = None, **keywords: Any) -> None:
    """Rewrite any source that `read_documents` takes in another format."""
    options = ConvertOptions.parse(keywords | {"output": output})
    protect_inputs(output, data)
    write_with_progress(DocumentReader(data, options), options)
