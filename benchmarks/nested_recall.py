"""Recall on dev by an entity's place in a nest, at several thresholds.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/nested_recall.py [RUN ...]

A RUN is one of accuracy.py's. Its model is trained if it is missing.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from accuracy import define_runs, trained
from globalpointer_training import evaluate, predict
from harness import argument_parser, documents_of, table
from modeling_globalpointer.text.spans import Span

THRESHOLDS = (0.5, 0.3, 0.1)


def holds(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end and outer[:2] != inner[:2]


def places(span: Span, gold: list[Span]) -> Iterator[str]:
    if not (outers := [other for other in gold if holds(other, span)]):
        yield "outer" if any(holds(span, other) for other in gold) else "alone"
        return
    yield "inner"
    yield f"inner, within {'their own' if any(outer.label == span.label for outer in outers) else 'another'} type"
    for edge in ("start", "end"):
        if any(getattr(outer, edge) == getattr(span, edge) for outer in outers):
            yield f"inner, with the outer's {edge}"


def print_table(name: str, model: Path) -> None:
    dev = documents_of(define_runs()[name].dev)
    scores = defaultdict(list)  # Of the gold entities in each place.
    for document, answer in zip(dev, predict(model, dev, threshold=min(THRESHOLDS)), strict=True):
        found = {Span(e["start"], e["end"], e["label"]): e["score"] for e in answer["entities"]}
        gold = list({Span(e["start"], e["end"], e["label"]) for e in document["entities"]})
        for span in gold:
            for place in places(span, gold):
                scores[place].append(found.get(span, 0))
    rows = [["place", "entities", *(f"recall at {threshold}" for threshold in THRESHOLDS)]]
    for place, values in sorted(scores.items()):
        recalls = (f"{100 * fmean(value > threshold for value in values):.0f}" for threshold in THRESHOLDS)
        rows.append([place, str(len(values)), *recalls])
    print(f"{name}, dev F1 {100 * evaluate(model, dev)['f1']:.1f}\n{table(rows)}", flush=True)


def main() -> None:
    arguments = argument_parser(__doc__, define_runs(), default=["genia-default"]).parse_args()
    for name in arguments.names:
        print_table(name, trained(name, arguments.output))


if __name__ == "__main__":
    main()
