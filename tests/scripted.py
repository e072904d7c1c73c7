"""The engine on scores that a test dictates."""

from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.shapes import in_shape
from modeling_globalpointer.answers.steps import Selection
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.spans import Span
from toys import LABELS, make_tokenizer


class NoNetwork:
    batch_size, batch_tokens, call_tokens, workers = 64, 99, 99, 1


def engine(settings=None, **options):
    settings = {"id2label": LABELS, "window_length": 64, "window_overlap": 16, "split_tokens": True} | (settings or {})
    predictor = Predictor(NoNetwork(), make_tokenizer(), Settings(**settings))
    return load_predictor(predictor, RunOptions.parse(options))


def answer(predictor, document, scores):
    """`scores` has a score for each (quotation, type)."""
    pair = predictor.pair(document)
    spans = {Span(at := pair.text.index(part), at + len(part), label): s for (part, label), s in scores.items()}
    plan = predictor.plan()
    floors = plan.floors()
    found = {span: score for span, score in spans.items() if score > floors[span.label]}
    return Selection.among([pair], [found], plan).answers().one_by_one()[0]


def entities(predictor, document, scores):
    return in_shape("entities", answer(predictor, document, scores))
