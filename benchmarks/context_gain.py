"""OA-Mine with and without each title's category as its context.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/context_gain.py [--seeds 0 1 2]
"""

import argparse
import os
import tempfile
from pathlib import Path

from accuracy import ENGLISH, RATES
from globalpointer_training import evaluate, read_documents, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--contexts", nargs="+", default=["", "category"], help='the keys; "" is none')
    arguments = parser.parse_args()
    data = Path(os.environ["GLOBALPOINTER_DATA"], "oa-mine")
    test = list(read_documents(data, split="test"))
    for seed in arguments.seeds:
        for key in arguments.contexts:
            tests = {f"with {key}": test, f"{key} missing": [d | {key: None} for d in test]} if key else {"alone": test}
            with tempfile.TemporaryDirectory() as model:
                train(data, model, encoder=ENGLISH, seed=seed, context=key or None)
                for name, documents in tests.items():
                    scores = evaluate(model, documents)
                    print(f"seed {seed}, {name}:", *(f"{rate} {100 * scores[rate]:.2f}" for rate in RATES), flush=True)


if __name__ == "__main__":
    main()
