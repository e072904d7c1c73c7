"""Covers, confidence, drift and quantities, for the tables of the manual.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/answers.py [NAME ...] [--split dev]

cover       F1 and wholly right texts with a flat selection and with a cover, and how often an alternative is right.
confidence  The calibration's errors, the texts that can be accepted unread, and whether drift is told.
quantities  How many of oa-mine's volumes and masses get a value. It writes them all, to be judged.

Models are tuned on dev. Finished runs are skipped.
"""

import json
import logging
import random
import re
import shutil
from collections import Counter, defaultdict
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any

from globalpointer_training import evaluate, predict, tune
from globalpointer_training.analysis.reliability import calibration_error
from globalpointer_training.core.document import gold_spans
from globalpointer_training.runtime.quantities.reading import Quantities
from harness import ENGLISH, MPNET, MULTILINGUAL, argument_parser, cached, corpus, documents_of, table, train_once
from modeling_globalpointer.text.spans import Span

MOVIE_DEV, READINGS, OTHER_TEXTS = 1000, 5, 300
TRAINING = {
    "queryner": {"encoder": ENGLISH},
    "queryner-base": {"encoder": MPNET},
    "mit-movie": {"encoder": ENGLISH, "epochs": 2},
    "jd-titles": {"encoder": MULTILINGUAL, "epochs": 3, "threshold": 0.5},
}
OVERLAPS = {"queryner": "cover", "mit-movie": "flat", "jd-titles": "flat"}  # As `train` chooses them.
OTHER_DOMAINS = {"queryner": "mit-movie", "mit-movie": "queryner", "jd-titles": "cluener"}
ATTRIBUTES = ("Volume", "Net content", "Size")
# It is loose, and owes nothing to the reader, so that what the reader cannot read is counted too.
VOLUME_OR_MASS = re.compile(r"(?i)oz|ounce|\bfl\b|lb|pound|gal|quart|pint|lit[er]|gram|\d\W*(?:[mk]?g|m?l|qt|gm|gr)\b")


def corpus_of(name: str) -> str:
    return name.removesuffix("-base")


@cache
def part(name: str, split: str) -> list[Any]:
    """MIT Movie has no dev set, so one is held out of its training set."""
    if name == "cluener":
        return documents_of(next(corpus(name).glob("dev.*")))
    if name != "mit-movie":
        return documents_of(corpus(f"{corpus_of(name)}/{split}.jsonl"))
    if split == "test":
        return documents_of(corpus("mit-movie/test.json"))
    documents = documents_of(corpus("mit-movie/train.json"))
    random.Random(0).shuffle(documents)
    return documents[:MOVIE_DEV] if split == "dev" else documents[MOVIE_DEV:]


def trained(name: str, output: Path) -> Path:
    watching = {"eval_data": part(name, "dev")} if corpus_of(name) == "queryner" else {}
    return train_once(part(name, "train"), output / name, **TRAINING[name], **watching)


def tuned(name: str, overlap: str, output: Path) -> Path:
    """A copy of the model, with this overlap."""
    folder = output / f"{name}-{overlap}"
    if not (folder / "config.json").exists() or not _config(folder).get("calibration"):
        shutil.copytree(trained(name, output), folder, dirs_exist_ok=True)
        (folder / "config.json").write_text(json.dumps(_config(folder) | {"overlap": overlap, "format_version": 3}))
        tune(folder, part(name, "dev"))
    return folder


def _config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_text())


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def cover(name: str, output: Path, split: str) -> list[Any]:
    rows, gold = [], part(name, split)
    for overlap in ("flat", "cover") if name != "mit-movie" else ():
        plain = evaluate(trained(name, output), gold, overlap=overlap, threshold=0.5, precision="fp32")
        answers = list(predict(tuned(name, overlap, output), gold, alternatives=READINGS, precision="fp32"))
        listed = fmean(
            any(gold_spans(answer | reading) == gold_spans(item) for reading in answer["alternatives"])
            for answer, item in zip(answers, gold, strict=True)
        )
        scores = _scores(answers, gold, output)
        shares = (plain["f1"], plain["wholly_right"], scores["f1"], scores["wholly_right"], listed)
        rows.append([name, overlap, *map(percent, shares)])
    return rows


def _scores(answers: list[Any], gold: list[Any], output: Path) -> dict[str, Any]:
    path = output / "answers.jsonl"
    path.write_text("".join(json.dumps(answer) + "\n" for answer in answers))
    return evaluate(path, gold)


def _watched(model: Path, documents: list[Any]) -> tuple[list[Any], str]:
    """The answers, and their figures with whether `predict` warned of drift."""
    logger, handler = logging.getLogger("globalpointer_training"), BufferingHandler(1000)
    logger.addHandler(handler)
    answers = list(predict(model, documents, precision="fp32"))
    logger.removeHandler(handler)
    has_warned = any("are unlike" in record.getMessage() for record in handler.buffer)
    confidence, entities = fmean(a["confidence"] for a in answers), fmean(len(a["entities"]) for a in answers)
    return answers, f"{'warns' if has_warned else 'quiet'} ({confidence:.2f}, {entities:.1f})"


def confidence(name: str, output: Path, split: str) -> list[Any]:
    model, gold = tuned(name, OVERLAPS[corpus_of(name)], output), part(name, split)
    answers, drift = _watched(model, gold)
    _, other_drift = _watched(model, part(OTHER_DOMAINS[corpus_of(name)], "dev")[:OTHER_TEXTS])
    scores = _scores(answers, gold, output)
    pairs, report = list(zip(answers, map(gold_spans, gold), strict=True)), scores["calibration"]
    raw = [(e["score"], Span(e["start"], e["end"], e["label"]) in spans) for a, spans in pairs for e in a["entities"]]
    surest = sorted(pairs, key=lambda pair: -pair[0]["confidence"])[: len(pairs) // 5]
    errors = (calibration_error(raw), report["entity_error"], report["text_error"])
    shares = [scores["f1"], scores["wholly_right"], fmean(gold_spans(answer) == spans for answer, spans in surest)]
    shares += [row["share"] for row in report["accepted"]]
    return [[name, *(f"{error:.3f}" for error in errors), *map(percent, shares), drift, other_drift]]


def quantities(output: Path, split: str) -> list[Any]:
    """On the labelled values, each in its place in its title. Its training set stands in for a dev set.

    "Net content" has volumes, masses and counts, so a value counts as read if either dimension gives it a quantity.
    """
    counts, read = defaultdict(Counter), []
    readers = {base: Quantities(dict.fromkeys(ATTRIBUTES, base), "en-US") for base in (None, "l", "kg")}
    for document in documents_of(corpus(f"oa-mine/{'test' if split == 'test' else 'train'}.jsonl")):
        for span in (span for span in sorted(gold_spans(document)) if span.label in ATTRIBUTES):
            text, value = document["text"], document["text"][span.start : span.end]
            results = {base: reader.read(text, *span) for base, reader in readers.items()}
            given = {base: result.as_dict() for base, result in results.items() if not isinstance(result, str)}
            has_value = bool(given.keys() & ({"l"} if span.label == "Volume" else {"l", "kg"}))
            has_unit = bool(VOLUME_OR_MASS.search(value))
            counts[span.label].update(all=1, amounts=+has_unit, typed=+has_value, untyped=+(None in given))
            read += [{"title": text, "value": value, "type": span.label, "quantities": given}] * (has_unit or has_value)
    (output / f"quantities.{split}.jsonl").write_text("".join(json.dumps(item) + "\n" for item in read))
    header = ["attribute", "values", "volumes and masses", "read with a dimension", "read without"]
    return [header, *([name, *own.values()] for name, own in counts.items())]


HEADERS = {
    cover: [
        "data",
        "overlap",
        "F1",
        "wholly right",
        "F1, tuned",
        "wholly right, tuned",
        f"right in {READINGS} readings",
    ],
    confidence: [
        *("data", "error of score", "of probability", "of confidence", "F1", "wholly right", "in the surest fifth"),
        *("accepted at 90%", "at 95%", "drift", "on another domain"),
    ],
}


def main() -> None:
    parser = argument_parser(__doc__, ["cover", "confidence", "quantities"], output="runs/answers")
    parser.add_argument("--split", default="test", choices=("dev", "test"))
    parser.add_argument("--data", nargs="+", default=list(TRAINING), choices=TRAINING)
    arguments = parser.parse_args()
    output, split = arguments.output, arguments.split
    output.mkdir(parents=True, exist_ok=True)
    for measure, header in HEADERS.items():
        if (kind := measure.__name__) in arguments.names:
            runs = (cached(output / f"{kind}-{n}.{split}.json", measure, n, output, split) for n in arguments.data)
            print(table([header, *(row for rows in runs for row in rows)]))
    if "quantities" in arguments.names:
        print(table(quantities(output, split)))


if __name__ == "__main__":
    main()
