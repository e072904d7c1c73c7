"""The spaCy component "globalpointer". spaCy imports this module for every pipeline, so it must stay light."""

import json
import math
import os
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, tee
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.relations import numbered
from modeling_globalpointer.answers.shapes import text_keys
from modeling_globalpointer.text.settings import FLAT_OVERLAPS

from ..core.model_folders import CONFIG, files_that_run, replacing_model
from ..runtime.loading import load_predictor
from ..runtime.model_files import model_folder, read_config
from ..runtime.options import RunOptions

_SAVED_MODEL, _SAVED_NAME = "model", "name.txt"
_LISTS, _SAVED_LISTS = ("rules", "terms"), "lists.json"
_INHERITED = ("TAG", "POS", "DEP", "ENT_TYPE", "ENT_KB_ID", "ENT_ID")
_OPTIONS = (
    *("overlap", "threshold", "types", "device", "alternatives"),
    *("rules", "quantities", "locale", "terms", "min_similarity"),
)


class GlobalPointerComponent:
    """Fills `doc.spans[spans_key]`, and `doc.ents` if the overlap is "flat" or "cover".

    Other components' spans stay on their words, and so do their entities unless one of ours overlaps them.

    Scores, relations and further keys go into the group's `attrs`. A model with a context finds it in `doc.user_data`.

    Args:
        is_saved: Whether `from_disk` will bring the model, so that nothing is loaded under its name before that.
    """

    def __init__(self, model: str, spans_key: str, is_saved: bool = False, **options: Any) -> None:
        self._name, self._spans_key, self._options = os.fspath(model), spans_key, RunOptions.parse(options)
        self._lists = {name: file for name in _LISTS if (file := getattr(self._options.in_force(), name))}
        self._loaded: Predictor | None = None
        if not is_saved:
            self._load(model)

    @property
    def labels(self) -> tuple[str, ...]:
        """The types that it may find."""
        thresholds = self._loaded.plan().thresholds if self._loaded else {}
        return tuple(label for label, threshold in thresholds.items() if threshold < 1)

    @property
    def _predictor(self) -> Predictor:
        return self._loaded or self._load(self._name)

    def _load(self, model: str | Path) -> Predictor:
        self._folder = model_folder(model).resolve()
        self._loaded = load_predictor(self._folder, self._options)
        return self._loaded

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save a copy of the model, its rules and its terms, so that the pipeline runs wherever it is moved to."""
        if not self._loaded:
            self._load(self._name)
        with replacing_model(Path(path, _SAVED_MODEL)) as draft:
            for file in files_that_run(self._folder):
                shutil.copyfile(file, draft / file.name)
            # As it is read, an older config loses the words of its training texts.
            (draft / CONFIG).write_text(json.dumps(read_config(self._folder), indent=2), "utf-8")
        for name in self._lists:
            if (source := Path(getattr(self._options, name)).resolve()) != (copy := self._copy(path, name)).resolve():
                shutil.copyfile(source, copy)
        Path(path, _SAVED_LISTS).write_text(json.dumps(self._lists), "utf-8")
        Path(path, _SAVED_NAME).write_text(self._name, "utf-8")

    def _copy(self, path: str | Path, name: str) -> Path:
        return Path(path, f"{name}.{Path(self._lists[name]).name}")

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "GlobalPointerComponent":
        """What the config names is used if no copy was saved, or if the config has since been given another."""
        saved = json.loads(file.read_text("utf-8")) if (file := Path(path, _SAVED_LISTS)).exists() else {}
        copies: Any = {name: self._copy(path, name).resolve() for name, _ in self._lists.items() & saved.items()}
        self._options = replace(self._options, **copies)
        name = Path(path, _SAVED_NAME)
        if name.exists() and name.read_text("utf-8") == self._name:
            self._load(Path(path, _SAVED_MODEL))
        elif not self._loaded:
            self._load(self._name)
        return self

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, stream: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        docs, copies = tee(stream)
        found = self._predictor(doc.user_data | {"text": doc.text} for doc in copies)
        return map(self._annotate, docs, found)

    def _annotate(self, doc: Doc, answer: Answer) -> Doc:
        found = list(answer.spans)
        _split_tokens(doc, sorted({edge for span in found for edge in span[:2]}))
        spans: Any = [doc.char_span(*span) for span in found]
        attrs: dict[str, Any] = {"scores": list(answer.spans.values()), **text_keys(answer)}
        if keys := answer.entity_keys:
            rows = (zip(keys, row, strict=True) for row in zip(*keys.values(), strict=True))
            attrs["details"] = [{name: value for name, value in row if value is not None} for row in rows]
        if answer.relations is not None:
            attrs["relations"] = numbered(answer.spans, answer.relations)
        others, scores = self._others_spans(doc)
        attrs["scores"] += scores
        doc.spans[self._spans_key] = SpanGroup(doc, name=self._spans_key, spans=[*spans, *others], attrs=attrs)
        if self._predictor.plan().overlap in FLAT_OVERLAPS:
            taken = {token.i for span in spans for token in span}
            doc.ents = (*spans, *(other for other in doc.ents if taken.isdisjoint(range(other.start, other.end))))
        return doc

    def _others_spans(self, doc: Doc) -> tuple[list[Span], list[float]]:
        """Those under our key of types that are not ours, with their scores. A `spancat` has the same default key."""
        if not (group := doc.spans.get(self._spans_key)):
            return [], []
        scores, ours = dict(enumerate(group.attrs.get("scores", ()))), self.labels
        rows = [row for row, span in enumerate(group) if span.label_ not in ours]
        return [group[row] for row in rows], [float(scores.get(row, math.nan)) for row in rows]


def _split_tokens(doc: Doc, edges: list[int]) -> None:
    """spaCy's spans are whole tokens, so a token that holds an entity's edge is cut there."""
    inside = ((t, edges[bisect_right(edges, t.idx) : bisect_left(edges, t.idx + len(t))]) for t in doc)
    if not (cuts := [(token, places) for token, places in inside if places]):
        return
    old = [*(token.idx for token in doc), len(doc.text)]
    groups = [(group, [(s.start, s.end, s.label, s.kb_id, s.id) for s in group]) for group in doc.spans.values()]
    has_sentences = doc.has_annotation("SENT_START") and not doc.has_annotation("DEP")  # A parse implies its own.
    sentence_starts = {token.idx: token.is_sent_start for token in doc}
    with doc.retokenize() as retokenizer:
        for token, places in cuts:
            pieces = [token.text[a - token.idx : b - token.idx] for a, b in pairwise([token.idx, *places, old[-1]])]
            heads = [(token, 0) if token.head == token else token.head, *[(token, 0)] * len(places)]
            # Left to itself, spaCy gives a new piece what the next token had.
            attrs: Any = {name: [getattr(token, name.lower())] * len(pieces) for name in _INHERITED}
            retokenizer.split(token, pieces, heads, attrs | {"MORPH": [str(token.morph)] * len(pieces)})
    for token in doc if has_sentences else ():
        token.is_sent_start = sentence_starts.get(token.idx, False)
    # spaCy leaves the groups' spans at their tokens' old numbers.
    new = {token.idx: token.i for token in doc} | {old[-1]: len(doc)}
    for group, spans in groups:
        for index, (start, end, label, kb_id, span_id) in enumerate(spans):
            group[index] = Span(doc, new[old[start]], new[old[end]], label, kb_id=kb_id, span_id=span_id)


@Language.factory(
    "globalpointer",
    default_config={"spans_key": "sc", **dict.fromkeys(_OPTIONS)},
    assigns=["doc.spans", "doc.ents"],
    retokenizes=True,
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    spans_key: str,
    overlap: str | None,
    threshold: float | None,
    types: list[str] | None,
    device: str | None,
    rules: str | None,
    quantities: list[str] | None,
    locale: str | None,
    terms: str | None,
    min_similarity: float | None,
    alternatives: int | None,
) -> GlobalPointerComponent:
    # `spacy.load` gives the saved meta to the pipeline before it makes the components. `nlp.meta` would overwrite it.
    is_saved = nlp.path is None and name in getattr(nlp, "_meta", {}).get("components", ())
    values = (overlap, threshold, types, device, alternatives, rules, quantities, locale, terms, min_similarity)
    options = dict(zip(_OPTIONS, values, strict=True))
    return GlobalPointerComponent(model, spans_key, is_saved, **options)
