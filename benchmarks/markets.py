"""Markets and updates, for the tables of the manual.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/markets.py [NAME ...] [--split dev] [--seeds 0] [--languages tr]

one-language  An English model of xSID is updated with 100 labels of one language, with and without kept labels.
splitting     That English model beside one that spells out Chinese and Japanese words.
in-turn       Five languages are added one after another, beside one model that is trained on all at once.
sampling      That one model again, with its small markets repeated towards the square root of each market's size.
shops         jd-titles and QueryNER in one model, beside a model for each.
corrections   That model is updated with 60 corrected texts of one market.

Finished runs are skipped.
"""

import random
import shutil
from argparse import Namespace
from functools import cache
from pathlib import Path
from typing import Any

from globalpointer_training import evaluate, predict, train, write_documents
from harness import (
    MULTILINGUAL,
    SEEDS,
    argument_parser,
    cached,
    corpus,
    documents_of,
    mean_and_spread,
    table,
    train_once,
)

LANGUAGES = ("en", "zh", "tr", "ar", "de", "ja", "da")
IN_TURN = ("zh", "tr", "ar", "de", "ja")
ENGLISH_SENTENCES, VALID_SENTENCES, LABELS, CORRECTIONS = 3000, 300, 100, 60
AT_ONCE_EPOCHS = 6  # The default for that data.
SHOPS = ("jd-titles", "queryner")
SHOP_OPTIONS = {"encoder": MULTILINGUAL, "epochs": 3, "overlap": "flat", "threshold": 0.5}

Scores = dict[str, float]


@cache
def xsid(language: str, part: str) -> list[Any]:
    """The languages translate the same sentences, so each gets the same ones as labels, as far as it has them."""
    documents = documents_of(corpus(f"xsid/{language}.{'test' if part == 'test' else 'valid'}.conll"))
    documents = [{"text": item["text"], "entities": item["entities"], "market": language} for item in documents]
    if part == "test":
        return documents
    order = random.Random(0).sample(range(VALID_SENTENCES), VALID_SENTENCES)
    labelled = [number for number in order if number < len(documents)][:LABELS]
    return [item for number, item in enumerate(documents) if (number in labelled) == (part == "labels")]


def english() -> list[Any]:
    return [item | {"market": "en"} for item in documents_of(corpus("xsid/en.train.jsonl"))[:ENGLISH_SENTENCES]]


def english_model(output: Path) -> Path:
    return train_once(english(), output / "en", encoder=MULTILINGUAL)


def language_scores(model: Path, split: str) -> Scores:
    def measure() -> Scores:
        scores = evaluate(model, [item for language in LANGUAGES for item in xsid(language, split)], by="market")
        return {language: scores["by"][language]["f1"] for language in LANGUAGES}

    return cached(model.with_suffix(f".{split}.json"), measure)


def row(name: str, runs: list[Scores]) -> list[str]:
    return [name, *(mean_and_spread(run[market] for run in runs) for market in runs[0])]


def one_language(run: Namespace) -> list[Any]:
    old = english_model(run.output)
    starts = {"": old, ", no kept labels": shutil.copytree(old, run.output / "en-alone", dirs_exist_ok=True)}
    rows = [["model", *LANGUAGES], row("English alone", [language_scores(old, run.split)])]
    for language in run.languages:
        for note, start in starts.items():
            folders = {seed: run.output / f"{language}-{'alone-' * bool(note)}{seed}" for seed in run.seeds}
            models = [train_once(xsid(language, "labels"), f, encoder=start, seed=s) for s, f in folders.items()]
            rows.append(row(f"updated with {language}{note}", [language_scores(model, run.split) for model in models]))
    return rows


def splitting(run: Namespace) -> list[Any]:
    output, split = run.output, run.split
    models = {
        "split_punctuation": english_model(output),
        "split_tokens": train_once(english(), output / "en-split", encoder=MULTILINGUAL, split_tokens=True),
    }
    return [["setting", *LANGUAGES], *(row(name, [language_scores(model, split)]) for name, model in models.items())]


def at_once(output: Path, split: str, power: float = 1, seed: int = 0) -> Scores:
    copies = round((ENGLISH_SENTENCES / LABELS) ** (1 - power))
    documents = english() + copies * [item for language in IN_TURN for item in xsid(language, "labels")]
    epochs = round(AT_ONCE_EPOCHS * (ENGLISH_SENTENCES + LABELS * len(IN_TURN)) / len(documents))  # As many steps.
    options = {"encoder": MULTILINGUAL, "epochs": epochs, "seed": seed}
    return language_scores(train_once(documents, output / f"at-once-{copies}-{seed}", **options), split)


def one_after_another(output: Path, split: str, seed: int) -> Scores:
    model = english_model(output)
    for step, language in enumerate(IN_TURN):
        name = f"{'-'.join(IN_TURN[: step + 1])}-{seed}"
        model = train_once(xsid(language, "labels"), output / name, encoder=model, seed=seed)
    return language_scores(model, split)


def in_turn(run: Namespace) -> list[Any]:
    output, split = run.output, run.split
    return [
        ["model", *LANGUAGES],
        row("five updates in turn", [one_after_another(output, split, seed) for seed in run.seeds]),
        row("at once", [at_once(output, split, seed=seed) for seed in run.seeds]),
    ]


def sampling(run: Namespace) -> list[Any]:
    output, split = run.output, run.split
    return [["power", *LANGUAGES], *(row(str(power), [at_once(output, split, power)]) for power in (1, 0.5))]


def shop(name: str, split: str) -> list[Any]:
    return [item | {"market": name} for item in documents_of(corpus(f"{name}/{split}.jsonl"))]


def joint_model(output: Path) -> Path:
    files = [output / f"{name}.jsonl" for name in SHOPS]
    for name, file in zip(SHOPS, files, strict=True):
        write_documents(shop(name, "train"), file)
    return train_once(files, output / "shops", market="market", types_per_file=True, **SHOP_OPTIONS)


def shop_scores(model: Path, split: str, names: tuple[str, ...] = SHOPS) -> Scores:
    def measure() -> Scores:
        return {name: evaluate(model, shop(name, split))["f1"] for name in names}

    return cached(model.with_suffix(f".{split}.json"), measure)


def shops(run: Namespace) -> list[Any]:
    output, split = run.output, run.split
    joint, own = joint_model(output), {}
    for name in SHOPS:
        model = train_once(shop(name, "train"), output / name, **SHOP_OPTIONS)
        own |= shop_scores(model, split, (name,))
    strays = []
    for name in SHOPS:
        types = {entity["label"] for item in shop(name, "train") for entity in item["entities"]}
        strays.append(
            sum(e["label"] not in types for item in predict(joint, shop(name, split)) for e in item["entities"])
        )
    rows = [row("a model for each", [own]), row("one model", [shop_scores(joint, split)])]
    return [["model", *SHOPS], *rows, ["its entities of the other market's types", *strays]]


def spans(document: Any) -> set[tuple[Any, ...]]:
    return {(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]}


def corrections(run: Namespace) -> list[Any]:
    """The corrections are texts that the model got wrong: of dev to score on test, and of train to score on dev."""
    output, split = run.output, run.split
    old = joint_model(output)
    rows = [["model", *SHOPS, "as corrected"], [*row("before", [shop_scores(old, split)]), 0]]
    for name in SHOPS:
        pool = shop(name, "dev" if split == "test" else "train")[:300]
        wrong = [gold for gold, found in zip(pool, predict(old, pool), strict=True) if spans(gold) != spans(found)]
        texts, scores, learned = wrong[:CORRECTIONS], [], []
        for seed in run.seeds:
            model = output / f"corrected-{name}-{split}-{seed}"
            update = cached(model.with_suffix(".json"), train, texts, model, encoder=old, seed=seed)["update"]
            scores.append(shop_scores(model, split))
            learned.append(str(update["as_labelled"]))
        rows.append([*row(f"corrected in {name}", scores), f"{', '.join(learned)} of {len(texts)}"])
    return rows


BENCHMARKS = {
    each.__name__.replace("_", "-"): each for each in (one_language, splitting, in_turn, sampling, shops, corrections)
}


def main() -> None:
    parser = argument_parser(__doc__, BENCHMARKS, output="runs/markets")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--languages", nargs="+", choices=IN_TURN, default=IN_TURN[:3], help="for one-language")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(table(BENCHMARKS[name](arguments)), flush=True)


if __name__ == "__main__":
    main()
