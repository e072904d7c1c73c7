"""What memory across windows gives: on a made-up task that needs it, and on NEREL with short windows.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/memory_gain.py [made-up] [nerel]
"""

import random
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from globalpointer_training import evaluate
from harness import (
    ENGLISH,
    MULTILINGUAL,
    NO_AIDS,
    argument_parser,
    corpus,
    documents_of,
    race,
    rates,
    texts_of,
    train_once,
)
from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerPipeline

NAMES = ["Alder", "Boston", "Clark", "Dover", "Essex", "Ford", "Grant", "Hudson"]
FILLERS = ["and", "then", "it", "was", "said", "that", "there", "so"]
FIRST_ARTICLES, FURTHER_ARTICLES, TIMED_ARTICLES = 300, 120, 20


def introductions(count: int, seed: int) -> list[dict[str, Any]]:
    """Model-labelled. A name is introduced as a city or a company in one window, and mentioned in the next."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        name, kind = rng.choice(NAMES), rng.choice(["city", "company"])
        before = f"{' '.join(rng.choices(FILLERS, k=rng.randrange(4)))} {name} is a {kind}".split()
        text = " ".join([*before, *rng.choices(FILLERS, k=rng.randrange(12, 16) - len(before)), "we saw", name])
        documents.append(
            {"text": text, "entities": [{"start": len(text) - len(name), "end": len(text), "label": kind}]}
        )
    return documents


def load(folder: Path, **settings: Any) -> GlobalPointerPipeline:
    model = AutoModelForGlobalPointerNER.from_pretrained(folder, **settings)
    return GlobalPointerPipeline(model, AutoTokenizer.from_pretrained(folder))


def trained(data: Any, folder: Path, **options: Any) -> Path:
    return train_once(data, folder, freeze_embeddings=True, **NO_AIDS, **options)


def made_up(output: Path) -> None:
    for layers in (0, 1):
        options = {"window_length": 14, "window_overlap": 2, "memory_layers": layers, "epochs": 3}
        folder = trained(introductions(500, 0), output / f"made-up-{layers}", encoder=ENGLISH, **options)
        # The better of the two types, so that guessing gives 50.
        f1 = evaluate(load(folder, threshold=0.2, overlap="flat"), introductions(500, 1))["f1"]
        print(f"made-up, {layers} memory layers: F1 {100 * f1:.1f}", flush=True)


def nerel(output: Path) -> None:
    """One model with short windows, trained on further articles with and without a memory layer."""
    data = corpus("nerel")
    articles = random.Random(0).sample(documents_of(data), FIRST_ARTICLES + FURTHER_ARTICLES)
    first, further = articles[:FIRST_ARTICLES], articles[FIRST_ARTICLES:]
    options = {"window_length": 128, "window_overlap": 32, "epochs": 1, "max_batch_tokens": 512}
    start = trained(first, output / "nerel-start", encoder=MULTILINGUAL, **options)
    options |= {"encoder": str(start), "learning_rate": 5e-5, "head_learning_rate": 3e-4}
    plain, memory = (trained(further, output / f"nerel-{n}", memory_layers=n, **options) for n in (0, 1))
    pipelines = {
        "overlap 32": load(plain),
        "overlap 64": load(plain, window_overlap=64),
        "overlap 32, memory": load(memory),
    }
    texts = texts_of(data, split="test")[:TIMED_ARTICLES]
    seconds = race({name: lambda ner=ner: ner(texts) for name, ner in pipelines.items()}, rounds=1)
    for name, ner in pipelines.items():
        print(f"nerel, {name}: {rates(evaluate(ner, data))}, {seconds[name]:.1f} s", flush=True)


def main() -> None:
    parts = {"made-up": made_up, "nerel": nerel}
    arguments = argument_parser(__doc__, parts).parse_args()
    for name in arguments.names:
        parts[name](arguments.output)


if __name__ == "__main__":
    main()
