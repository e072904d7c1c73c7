"""OA-Mine with and without each title's category as its context.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/context_gain.py [--seeds 0 1 2]
"""

import argparse

from globalpointer_training import evaluate
from harness import ENGLISH, SEEDS, corpus, documents_of, rates, temporary_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--contexts", nargs="+", default=["", "category"], help='the keys; "" is none')
    arguments = parser.parse_args()
    data = corpus("oa-mine")
    test = documents_of(data, split="test")
    for seed in arguments.seeds:
        for key in arguments.contexts:
            tests = {f"with {key}": test, f"{key} missing": [d | {key: None} for d in test]} if key else {"alone": test}
            with temporary_model(data, encoder=ENGLISH, seed=seed, context=key or None) as model:
                for name, documents in tests.items():
                    print(f"seed {seed}, {name}: {rates(evaluate(model, documents))}", flush=True)


if __name__ == "__main__":
    main()
