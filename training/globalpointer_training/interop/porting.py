"""An export's porting.json, for running its graph from another language: what the tokenizer adds, and checks.

Each check names the settings that it was made under, so it still holds when the export has been tuned.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.settings import OVERLAPS
from modeling_globalpointer.text.tokens import NO_EDGE, private_backend

PORTING = "porting.json"

# Their words are invented, so that an export shows nothing of its model's data.
_PLAIN, _CONTEXT, _MARKET = "Zorvex quillmar dravolt, brintle QX-947 okkuna", "Plimmet > vashko", "made-up"
_TEXTS = {
    "plain words": _PLAIN,
    "spaces and invisible characters": "  Zorvex\u200bquillmar\t\r\n dra\u00advolt\u00a0\ufeffbrintle ",
    "marks, widths and emoji": "🦩 Zo\u0301rve\u0308x ｑｕｉｌｌｍａｒ！ 𝐐𝐗 👩🏽‍🚀dravolt",
    "other scripts": "Зорвекс 鑫淼焱ゾルヴェクス졸벡스 زورفكس ซอร์เว็กซ์",
    "the names of special tokens": "Zorvex [SEP] quillmar </s>",
    "no text": "",
}
_SMALL_WINDOW = 24
_MOST, _GAPS = 100, 10  # The candidates in a check of selection, and the places at which its threshold may lie.


def write_porting_file(predictor: Predictor, folder: Path) -> None:
    """`predictor` runs the export, with no options."""
    settings, aligner = predictor.settings, predictor.cutter.aligner
    splits = bool(settings.split_tokens), bool(settings.split_punctuation)
    tokenizer, space_id = private_backend(predictor.tokenizer, *splits)
    content = {
        "pre_tokenizer": tokenizer.pre_tokenizer and json.loads(tokenizer.pre_tokenizer.__getstate__()),
        "space_id": space_id,
        "before_text": aligner.prefix,
        "after_text": aligner.suffix,
    }
    if template := predictor.cutter.template:
        content |= template.parts()
    lines = [f'"{name}": {json.dumps(value)}' for name, value in content.items()]
    checks = ",\n".join(json.dumps(check, ensure_ascii=False) for check in _checks(predictor))
    (folder / PORTING).write_text("{\n" + ",\n".join([*lines, f'"checks": [\n{checks}\n]']) + "\n}\n", "utf-8")


def _checks(predictor: Predictor) -> Iterator[dict[str, Any]]:
    settings, template = predictor.settings, predictor.cutter.template
    for about, text in _TEXTS.items():
        yield _check(predictor, about, Pair(text))
    if template:
        yield _check(predictor, "a context", Pair(_PLAIN, _CONTEXT))
    for market in list(settings.markets or ())[:1]:
        yield _check(predictor, "a market", Pair(_PLAIN, market=market))

    # A model may find nothing in invented words, so the other checks let a few of its best spans pass.
    plain = Pair(_PLAIN)
    threshold = _threshold_for_a_few(predictor, plain)
    for overlap in OVERLAPS:
        yield _check(predictor, f"the overlap {overlap}", plain, threshold=threshold, overlap=overlap)
    markets = {_MARKET: {"types": settings.labels[::2], "threshold": threshold}}
    yield _check(predictor, "a market's own types and threshold", plain._replace(market=_MARKET), markets=markets)

    # In small windows, a short text will do.
    length = min(predictor.cutter.length, _SMALL_WINDOW + (template.size if template else 0))
    windows = {"window_length": length, "window_overlap": min(settings.window_overlap or 0, _SMALL_WINDOW // 3)}
    long = Pair(" ".join([_PLAIN, *(f"{word} {7919 * number}" for number, word in enumerate(_PLAIN.split()))]))
    threshold = _threshold_for_a_few(_with_settings(predictor, windows), long)
    yield _check(predictor, "several windows", long, threshold=threshold, overlap="all", **windows)


def _with_settings(predictor: Predictor, changes: dict[str, Any]) -> Predictor:
    return replace(predictor, settings=replace(predictor.settings, **changes))


def _threshold_for_a_few(predictor: Predictor, pair: Pair) -> float:
    """Enough spans pass it that two cross and two nest.

    It lies in a wide gap between scores, where another CPU's rounding is not likely to cross it.
    """
    [answer] = predictor.answers([pair], predictor.faint_plan(0))
    best = sorted(answer.spans.items(), key=lambda item: -item[1])[:_MOST]
    needed: dict[bool, int] = {}
    for count, (span, _) in enumerate(best):
        for other, _ in best[:count]:
            if span.overlaps(other):
                is_nested = (span.start - other.start) * (span.end - other.end) <= 0
                needed.setdefault(is_nested, count)
    scores = [score for _, score in best[max(needed.values(), default=0) :][:_GAPS]]
    above, below = min(pairwise(scores), key=lambda gap: gap[1] / gap[0] if gap[0] else 1, default=(0.5, 0.5))
    return (above * below) ** 0.5


def _check(predictor: Predictor, about: str, pair: Pair, **changes: Any) -> dict[str, Any]:
    markets = {name: own for name, own in (predictor.settings.markets or {}).items() if name == pair.market}
    config = {"threshold": predictor.settings.threshold, "overlap": predictor.settings.overlap, "markets": markets}
    predictor = _with_settings(predictor, config | changes)
    [answer] = predictor.answers([pair], predictor.plan()._replace(warns=False))
    [windows] = predictor.cutter.cut([pair]).by_text()
    _, *columns = (column.tolist() for column in predictor.cutter.aligner([pair.text]))
    return {
        "about": about,
        "text": pair.text,
        "context": pair.context,
        "market": pair.market,
        "config": config | changes,
        "tokens": [[None if value == NO_EDGE else value for value in row] for row in zip(*columns, strict=True)],
        "windows": [window.input_ids for window in windows],
        "entities": [span._asdict() | {"score": score} for span, score in answer.spans.items()],
    }
