"""What rules, quantities, confidence, a cover and alternatives cost an int8 export on QueryNER's queries.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/answers_cost.py

It uses the model of benchmarks/answers.py, and trains that if it is missing.
"""

import copy
import dataclasses
import logging
import random
import string
from collections import deque
from typing import Any

from answers import part, tuned
from globalpointer_training import predict, tune
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from harness import argument_parser, in_int8, machine, race, table

FEW, MANY, PATTERN_SHARE = 10, 100_000, 0.1


def rules(count: int) -> list[dict[str, str]]:
    """Ten that are found in queries, and made-up ones that are not. A tenth are patterns."""
    terms = [{"term": term} for term in ("nike", "apple", "lego", "adidas", "sony", "samsung", "disney", "hp", "dell")]
    found = [term | {"label": "creator"} for term in terms] + [{"pattern": r"\b\d+ ?(oz|ml|lbs?)\b", "label": "UoM"}]
    rng, made_up = random.Random(0), []
    for _ in range(count - len(found)):
        word = "".join(rng.choices(string.ascii_lowercase, k=9))
        made_up.append({"pattern": rf"\b{word}-\d+"} if rng.random() < PATTERN_SHARE else {"term": word})
    return [{"label": "creator", "action": "force"} | rule for rule in (*found, *made_up)]


def main() -> None:
    parser = argument_parser(__doc__, output="runs/answers")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    logging.getLogger("globalpointer_training.runtime.predict").setLevel(logging.ERROR)  # Each round would warn.
    dev, texts = part("queryner", "dev"), list(dict.fromkeys(item["text"] for item in part("queryner", "test")))
    steps, rows = {"quantities": ["UoM"], "locale": "en"}, [["overlap", "steps", "texts a second", "time"]]
    for overlap in ("flat", "cover"):
        folder = in_int8(tuned("queryner", overlap, arguments.output), dev)
        if not load_predictor(folder).settings.calibration:
            tune(folder, dev)
        calibrated = load_predictor(folder)
        plain = copy.copy(calibrated)
        plain.settings = dataclasses.replace(plain.settings, calibration=None)
        variants: dict[str, Any] = {
            "none": (plain, {}),
            f"{FEW} rules": (plain, {"rules": rules(FEW)}),
            f"{MANY:,} rules": (plain, {"rules": rules(MANY)}),
            "quantities": (plain, steps),
            "confidence": (calibrated, {}),
            f"{FEW} rules, quantities and confidence": (calibrated, steps | {"rules": rules(FEW)}),
            "3 alternatives": (plain, {"alternatives": 3}),
        }
        loaded = {name: load_predictor(model, RunOptions(**options)) for name, (model, options) in variants.items()}
        times = race({name: lambda m=m: deque(predict(m, texts), 0) for name, m in loaded.items()}, arguments.rounds)
        rows += [
            [overlap, name, f"{len(texts) / t:,.0f}", f"{t / times['none'] - 1:+.0%}"] for name, t in times.items()
        ]
    print(machine(), table(rows), sep="\n")


if __name__ == "__main__":
    main()
