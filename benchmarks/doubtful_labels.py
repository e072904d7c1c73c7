"""What an LLM's labels, or a list of brands, add to 100 trusted documents.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/doubtful_labels.py [NAME ...] [--dev] [--seeds 0 1 2]
"""

import random
from pathlib import Path
from typing import Any

from globalpointer_training import evaluate, prelabel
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
LLM_SETS = ("movie", "restaurant", "bc5cdr")


def with_llm(name: str, seed: int) -> dict[str, dict[str, Any]]:
    """What each model trains on. The LLM's labels of the trusted texts are not among it."""
    folder = corpus("llm-labels") / name
    pairs = list(zip(*(documents_of(folder / f"train.{who}.jsonl") for who in ("gold", "llm")), strict=True))
    random.Random(seed).shuffle(pairs)
    trusted, rest = [gold for gold, _ in pairs[:TRUSTED]], [llm | {"labelled_by": "llm"} for _, llm in pairs[TRUSTED:]]
    return {
        "with the LLM's labels": {"data": trusted + rest},
        "with the rest as raw texts": {"data": trusted, "unlabelled": [document["text"] for document in rest]},
        "100 trusted alone": {"data": trusted},
    }


def llm_row(name: str, split: str, seeds: list[int], output: Path) -> dict[str, str]:
    folder, scores = corpus("llm-labels") / name, dict[str, list[float]]()
    for seed in seeds:
        for number, (mix, data) in enumerate(with_llm(name, seed).items()):
            result = cached(
                output / f"{name}.{number}.{seed}.{split}.json", score, data, seed, folder / f"{split}.jsonl"
            )
            scores.setdefault(mix, []).append(result["f1"])
    own = evaluate(folder / "train.llm.jsonl", folder / "train.gold.jsonl")["f1"]
    return {mix: mean_and_spread(values) for mix, values in scores.items()} | {"the LLM": mean_and_spread([own])}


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
    arguments = parser.parse_args()
    where = "dev" if arguments.dev else "test", arguments.seeds, arguments.output
    show({name: llm_row(name, *where) for name in LLM_SETS if name in arguments.names})
    if "brands" in arguments.names:
        show({"100 trusted alone": list_row(False, *where), "with the list": list_row(True, *where)})


if __name__ == "__main__":
    main()
