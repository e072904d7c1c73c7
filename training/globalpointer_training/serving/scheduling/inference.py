"""One batch through the model. Each window gets the result that it would have got alone."""

from modeling_globalpointer.answers.backend import MAX_SPANS_PER_TOKEN
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.spans import Scored

from .jobs import Piece


def infer(predictor: Predictor, batch: list[Piece]) -> None:
    """Settle each piece, or give its job an error."""
    try:
        results = _spans(predictor, batch) if batch[0].job.pool is None else _vectors(predictor, batch)
    except Exception as error:
        if len(batch) == 1:
            batch[0].job.error = error
        else:  # Only the one at fault should fail.
            for piece in batch:
                infer(predictor, [piece])
    else:
        for piece, result in zip(batch, results, strict=True):
            piece.settle(result)


def _vectors(predictor: Predictor, batch: list[Piece]) -> list[object]:
    encoded = predictor.vectors((piece.job.pool, piece.window) for piece in batch)
    return [pool and pool(states[window.owned_tokens]) for pool, window, states in encoded]


def _spans(predictor: Predictor, batch: list[Piece]) -> list[Scored]:
    """The batch runs at the lowest of its jobs' thresholds, and each then keeps what is above its own."""
    job, _, _, window = batch[0]
    if not predictor.is_free(window):
        found, job.memory = predictor.find([window], job.plan, None if window.is_first else job.memory)
        return found
    if all(piece.job.plan is job.plan for piece in batch):  # As when no request has parameters.
        return predictor.find([piece.window for piece in batch], job.plan)[0]
    lowest = job.floors
    for thresholds in (piece.job.floors for piece in batch):
        if thresholds != lowest:
            lowest = {label: min(value, thresholds[label]) for label, value in lowest.items()}
    warns = all(piece.job.plan.faintest == 1 for piece in batch)
    shared = job.plan.bare()._replace(thresholds=lowest, markets={}, warns=warns)
    found, _ = predictor.find([piece.window for piece in batch], shared)
    return [
        spans if piece.job.floors == lowest else _own_spans(predictor, piece, spans)
        for piece, spans in zip(batch, found, strict=True)
    ]


def _own_spans(predictor: Predictor, piece: Piece, spans: Scored) -> Scored:
    if len(spans) >= MAX_SPANS_PER_TOKEN * len(piece.window.input_ids):  # Unwanted spans may have pushed out its own.
        return _spans(predictor, [piece])[0]
    for span in [span for span, score in spans.items() if score <= piece.job.floors[span.label]]:
        del spans[span]
    return spans
