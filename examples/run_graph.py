"""Runs an export's graph with nothing of this package: a model for a port to another language.

It follows the manual's steps one by one, for one text at a time, and is written to be read and not to be quick.
Run as a program, it compares itself with the checks that the export holds:

    pip install numpy onnxruntime tokenizers
    python run_graph.py EXPORT
"""

import json
import math
import re
import sys
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

UNREADABLE = (
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffd]"
)
OTHER_WIDTHS = r"[\uff01-\uff9f\U0001d400-\U0001d7ff][\u3000\uff01-\uff9f\U0001d400-\U0001d7ff]*"
COMPOSING = r"[\u1160-\u11ff\ud7b0-\ud7ff\uff9e\uff9f]"
UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"


class Token(NamedTuple):
    id: int
    start: int | None = None  # Where an entity that starts on it would start, if one may.
    end: int | None = None
    type: int = 0


class Entity(NamedTuple):
    start: int
    end: int
    label: str
    logit: float


class Graph:
    def __init__(self, folder: Path) -> None:
        self.config, self.porting, saved = (
            json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "porting", "tokenizer")
        )
        saved |= {"pre_tokenizer": self.porting["pre_tokenizer"], "truncation": None, "padding": None}
        self.tokenizer = Tokenizer.from_str(json.dumps(saved | {"post_processor": None}))
        self.tokenizer.encode_special_tokens = True
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.labels = [self.config["id2label"][str(number)] for number in range(len(self.config["id2label"]))]

    def __call__(self, text: str, context: str = "", market: str = "") -> list[Entity]:
        thresholds, overlap = self.thresholds(market), self.config["overlap"]
        candidates = set()
        for window, owned in self.windows(text, context):
            logits = self.logits(window)
            candidates |= self.spans(window, owned, logits, thresholds)
            for first, last in words(text, window, owned) if overlap == "cover" and thresholds else ():
                typed = [self.entity(window, logits, first, last, label) for label in thresholds]
                candidates.add(max(typed, key=lambda entity: entity.logit - logit(thresholds[entity.label])))
        return sorted(choose(candidates, text, thresholds, overlap))

    def tokens(self, text: str) -> list[Token]:
        """Steps 1 to 3."""
        text = re.sub(UNREADABLE, " ", text)
        if self.config.get("fold_widths"):
            text = re.sub(OTHER_WIDTHS, lambda run: plain_widths(run[0]), text)
        encoding = self.tokenizer.encode(text)
        tokens = [Token(number) for number in encoding.ids]
        previous, covered = None, 0

        def close(limit: int) -> None:
            end = covered
            while end < limit and (unicodedata.category(text[end])[0] == "M" or re.match(COMPOSING, text[end])):
                end += 1
            if previous is not None:
                tokens[previous] = tokens[previous]._replace(end=end)

        for index, (start, end) in enumerate(encoding.offsets):
            visible = [place for place in range(start, end) if not is_blank(text[place])]
            if not visible or tokens[index].id == self.porting["space_id"]:
                continue
            if visible[0] >= covered:
                close(visible[0])
                tokens[index] = tokens[index]._replace(start=visible[0])
            previous, covered = index, max(covered, visible[-1] + 1)
        close(len(text))
        return tokens

    def windows(self, text: str, context: str) -> list[tuple[list[Token], range]]:
        """Steps 4 and 5. Each window comes with the tokens on which its entities may start."""
        config, porting, tokens = self.config, self.porting, self.tokens(text)
        before, after = ([Token(number) for number in porting[name]] for name in ("before_text", "after_text"))
        size = config["window_length"] - len(before) - len(after)
        if config.get("context"):
            opening, closing = ([Token(n, type=t) for n, t in porting[k]] for k in ("before_context", "after_context"))
            size -= len(opening) + config["context_length"] + len(closing)
            if own := self.tokens(context.strip())[: config["context_length"]]:
                after += [*opening, *(Token(token.id, type=porting["context_type"]) for token in own), *closing]
        step, lead = size - config["window_overlap"], len(before) + config["window_overlap"] // 4
        windows = []
        for first in range(0, max(len(tokens) - size, 0) + step, step):
            window = [*before, *tokens[first : first + size], *after]
            is_last = first + size >= len(tokens)
            windows.append((window, range(lead if first else 0, len(window) if is_last else lead + step)))
        return windows

    def logits(self, window: list[Token]) -> np.ndarray:
        """Step 6. They are indexed by type, first token and last token."""
        rows = {
            "input_ids": [token.id for token in window],
            "attention_mask": [1] * len(window),
            "token_type_ids": [token.type for token in window],
        }
        inputs = {each.name: np.array([rows[each.name]], np.int64) for each in self.session.get_inputs()}
        [query], [key], [start_bias], [end_bias] = self.session.run(["query", "key", "start_bias", "end_bias"], inputs)
        return query @ key.swapaxes(1, 2) + start_bias[:, :, None] + end_bias[:, None, :]

    def thresholds(self, market: str) -> dict[str, float]:
        """Step 7. The types that are not wanted are left out."""
        markets = {loose(name): own for name, own in (self.config.get("markets") or {}).items()}
        own = markets.get(loose(market), {})
        thresholds = dict.fromkeys(self.labels, 0.5)
        for given in (self.config["threshold"], own.get("threshold", {})):
            if isinstance(given, dict):
                thresholds |= given
            else:
                values = given if isinstance(given, list) else [given] * len(self.labels)
                thresholds = dict(zip(self.labels, values, strict=True))
        return {label: value for label, value in thresholds.items() if value < 1 and label in own.get("types", [label])}

    def spans(self, window: list[Token], owned: range, logits: np.ndarray, thresholds: dict[str, float]) -> set[Entity]:
        """Step 8."""
        trained = int(self.session.get_modelmeta().custom_metadata_map["longest_trained_span"])
        longest = min(trained or math.inf, self.config.get("max_span_length") or math.inf)
        is_cover = self.config["overlap"] == "cover"
        floors: dict[str, float] = {}
        for market in ("", *(self.config.get("markets") or ())):
            for label, value in self.thresholds(market).items():
                floors[label] = min(value, floors.get(label, 0.001 if is_cover else 1))
        spans = [
            self.entity(window, logits, first, last, label)
            for label, floor in floors.items()
            for first, last in np.argwhere(logits[self.labels.index(label)] > logit(floor)).tolist()
            if first in owned and 0 <= last - first < longest and None not in (window[first].start, window[last].end)
        ]
        best = sorted(spans, key=lambda span: -span.logit)[: 8 * len(window)]
        wanted = (span for span in best if span.label in thresholds)
        return {span for span in wanted if is_cover or sigmoid(span.logit) > thresholds[span.label]}

    def entity(self, window: list[Token], logits: np.ndarray, first: int, last: int, label: str) -> Any:
        return Entity(window[first].start, window[last].end, label, logits.item(self.labels.index(label), first, last))


def words(text: str, window: list[Token], owned: range) -> list[tuple[int, int]]:
    """Step 9: the first and the last token of each word that starts in this window."""
    found: list[tuple[int, int]] = []
    first = open_end = None
    for last, token in enumerate(window):
        first = first if token.start is None else last
        if first is None or token.end is None:
            continue
        piece = text[window[first].start : token.end]
        is_word, is_spaced = any(map(str.isalnum, piece)), not re.match(UNSPACED, piece)
        if is_word and is_spaced and window[first].start == open_end:
            found[-1], open_end = (found[-1][0], last), token.end
        elif is_word and first in owned:
            found.append((first, last))
            open_end = token.end if is_spaced else None
    return found


def choose(candidates: set[Entity], text: str, thresholds: dict[str, float], overlap: str) -> list[Entity]:
    """Step 10."""
    if overlap == "all":
        return list(candidates)

    def worth(entity: Entity) -> float:
        if overlap != "cover":
            return sigmoid(entity.logit) - thresholds[entity.label]
        letters = sum(map(str.isalnum, text[entity.start : entity.end]))
        return entity.logit - logit(thresholds[entity.label]) + 10_000 * letters

    places: dict[tuple[int, int], list[Entity]] = {}
    for entity in sorted(candidates, key=lambda entity: (entity.end, -worth(entity))):
        places.setdefault(entity[:2], []).append(entity)

    @cache
    def best_inside(outer: tuple[int, int]) -> tuple[float, list[Entity]]:
        best = [(outer[0], 0.0, list[Entity]())]  # The best choice that ends by each of these characters.
        for (start, end), typed in places.items():
            if outer[0] <= start and end <= outer[1] and (start, end) != outer:
                own = typed if overlap == "nested" else typed[:1]
                inner_total, inner = best_inside((start, end)) if overlap == "nested" else (0, [])
                _, total, chosen = next(each for each in reversed(best) if each[0] <= start)
                if (total := total + sum(map(worth, own)) + inner_total) >= best[-1][1]:
                    best.append((end, total, chosen + own + inner))
        return best[-1][1:]

    return best_inside((-1, len(text)))[1]


def loose(market: str) -> str:
    return market.strip().casefold().replace("_", "-")


def plain_widths(run: str) -> str:
    return "".join(unicodedata.normalize("NFKC", each) for each in run) if any(map(str.isalnum, run)) else run


def is_blank(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) in ("Cc", "Cf")


def sigmoid(value: float) -> float:
    return math.exp(-np.logaddexp(0, -value))


def logit(score: float) -> float:
    return math.log((score + 1e-30) / (1 - score + 1e-30))


def failed_checks(graph: Graph) -> list[str]:
    failures, config = [], graph.config
    for check in graph.porting["checks"]:
        graph.config = config | check["config"]
        text, context = check["text"], check["context"]
        found = graph(text, context, check["market"])
        expected = sorted((each["start"], each["end"], each["label"], each["score"]) for each in check["entities"])
        steps = {
            "tokens": [list(token[:3]) for token in graph.tokens(text)] == check["tokens"],
            "windows": [[token.id for token in window] for window, _ in graph.windows(text, context)]
            == check["windows"],
            "entities": [each[:3] for each in found] == [each[:3] for each in expected]
            and np.allclose([sigmoid(each.logit) for each in found], [each[3] for each in expected], atol=0.01),
        }
        failures += [f"{check['about']}: other {step}" for step, is_right in steps.items() if not is_right]
    graph.config = config
    return failures


if __name__ == "__main__":
    sys.exit("\n".join(failed_checks(Graph(Path(sys.argv[1])))) or print("All checks pass."))
