"""What an LLM's labels, or a list of brands, add to 100 trusted documents.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/doubtful_labels.py [NAME ...] [--dev] [--seeds 0 1 2] [--texts N]

The real LLMs here are all poor teachers. `good-teacher` is restaurant's gold labels, a quarter of them spoiled.
"""

import random
import re
from pathlib import Path
from typing import Any

from globalpointer_training import evaluate, prelabel
from globalpointer_training.analysis.scores import Tally
from globalpointer_training.core.document import gold_spans
from harness import (
    ENGLISH,
    SEEDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    mean_and_spread,
    table,
    temporary_model,
)

TRUSTED, BRAND = 100, "creator"
GOOD, SPOILED_SHARE = "good-teacher", 0.25
LLM_SETS = {"movie": "movie", "restaurant": "restaurant", "bc5cdr": "bc5cdr", GOOD: "restaurant"}


def spoiled(document: Any, types: list[str], generator: random.Random) -> Any:
    """Some of its entities are missed, get another type, or have an edge moved by a word."""
    words, entities = [word.span() for word in re.finditer(r"\S+", document["text"])], []
    for entity in document["entities"]:
        fault = generator.choice(("missed", "type", "edge")) if generator.random() < SPOILED_SHARE else None
        start, end, label = entity["start"], entity["end"], entity["label"]
        if fault == "type":
            label = generator.choice([other for other in types if other != label])
        elif fault == "edge":
            before, after = [w for w in words if w[1] <= start][-1:], [w for w in words if w[0] >= end][:1]
            inside = [w for w in words if start <= w[0] < end]
            edges = [(w[0], end) for w in before + inside[1:2]] + [(start, w[1]) for w in after + inside[-2:-1]]
            start, end = generator.choice(edges or [(start, end)])
        others = [*entities, *(other for other in document["entities"] if other["start"] > entity["start"])]
        if fault != "missed" and not any(other["start"] < end and start < other["end"] for other in others):
            entities.append({"start": start, "end": end, "label": label})
    return document | {"entities": entities}


def gold_and_llm(name: str) -> tuple[list[Any], list[Any]]:
    folder = corpus("llm-labels") / LLM_SETS[name]
    gold = documents_of(folder / "train.gold.jsonl")
    if name != GOOD:
        return gold, documents_of(folder / "train.llm.jsonl")
    types, generator = sorted({entity["label"] for d in gold for entity in d["entities"]}), random.Random(0)
    return gold, [spoiled(document, types, generator) for document in gold]


def with_llm(name: str, seed: int, texts: int | None) -> dict[str, dict[str, Any]]:
    """What each model trains on. The LLM's labels of the trusted texts are not among it."""
    pairs = list(zip(*gold_and_llm(name), strict=True))
    random.Random(seed).shuffle(pairs)
    trusted, rest = [gold for gold, _ in pairs[:TRUSTED]], [llm for _, llm in pairs[TRUSTED:][:texts]]
    return {
        "with the LLM's labels": {"data": trusted + [document | {"labelled_by": "llm"} for document in rest]},
        "with the rest as raw texts": {"data": trusted, "unlabelled": [document["text"] for document in rest]},
        "100 trusted alone": {"data": trusted},
        "mixed, with no judging": {"data": trusted + rest},
    }


def llm_row(name: str, texts: int | None, split: str, seeds: list[int], output: Path) -> dict[str, str]:
    test, scores = corpus("llm-labels") / LLM_SETS[name] / f"{split}.jsonl", dict[str, list[float]]()
    for seed in seeds:
        for number, (mix, data) in enumerate(with_llm(name, seed, texts).items()):
            result = cached(output / f"{name}.{texts or 'all'}.{number}.{seed}.{split}.json", score, data, seed, test)
            scores.setdefault(mix, []).append(result["f1"])
    tally = Tally()
    for gold, llm in zip(*gold_and_llm(name), strict=True):
        tally.add(gold_spans(llm), gold_spans(gold))
    return {mix: mean_and_spread(values) for mix, values in (scores | {"the LLM": [tally.scores()["f1"]]}).items()}


def score(data: dict[str, Any], seed: int, test: Any) -> Any:
    with temporary_model(**data, encoder=ENGLISH, seed=seed) as model:
        return evaluate(model, test)


def brands_in(document: Any) -> list[tuple[str, Any]]:
    entities = (entity for entity in document["entities"] if entity["label"] == BRAND)
    return [(document["text"][entity["start"] : entity["end"]].lower(), entity) for entity in entities]


def with_list(has_list: bool, split: str, seed: int) -> dict[str, float]:
    """The list has half of the training set's brands."""
    documents, test = (documents_of(corpus("queryner"), split=name) for name in ("train", split))
    generator = random.Random(seed)
    generator.shuffle(documents)
    brands = sorted({name for document in documents for name, _ in brands_in(document)})
    listed = set(generator.sample(brands, len(brands) // 2))
    marked = prelabel(documents[TRUSTED:], [{"term": name, "label": BRAND} for name in sorted(listed)])
    unlisted = [d | {"entities": [entity for name, entity in brands_in(d) if name not in listed]} for d in test]
    with temporary_model(documents[:TRUSTED] + (list(marked) if has_list else []), encoder=ENGLISH, seed=seed) as model:
        scores = evaluate(model, test)
        recall = evaluate(model, unlisted)["per_type"][BRAND]["recall"]
    return {"recall of unlisted brands": recall, "F1 of brands": scores["per_type"][BRAND]["f1"], "F1": scores["f1"]}


def list_row(has_list: bool, split: str, seeds: list[int], output: Path) -> dict[str, str]:
    runs = [
        cached(output / f"brands.{has_list}.{seed}.{split}.json", with_list, has_list, split, seed) for seed in seeds
    ]
    return {name: mean_and_spread(run[name] for run in runs) for name in runs[0]}


def show(rows: dict[str, dict[str, str]]) -> None:
    if rows:
        print(table([["", *next(iter(rows.values()))], *([name, *row.values()] for name, row in rows.items())]))


def main() -> None:
    parser = argument_parser(__doc__, [*LLM_SETS, "brands"], output="runs/doubtful")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--dev", action="store_true", help="score on dev")
    parser.add_argument("--texts", type=int, help="use only so many beside the trusted ones")
    arguments = parser.parse_args()
    where = "dev" if arguments.dev else "test", arguments.seeds, arguments.output
    show({name: llm_row(name, arguments.texts, *where) for name in LLM_SETS if name in arguments.names})
    if "brands" in arguments.names:
        show({"100 trusted alone": list_row(False, *where), "with the list": list_row(True, *where)})


if __name__ == "__main__":
    main()
