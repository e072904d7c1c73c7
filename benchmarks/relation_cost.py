"""What relations add to the time of prediction: two CoNLL04 models, side by side. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/relation_cost.py
"""

import argparse
from pathlib import Path

from accuracy import define_runs, in_int8, trained
from globalpointer_training import load_pipeline, read_documents
from timing import race

WITHOUT, WITH, ROUNDS = "conll04-entities", "conll04", 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs"))
    output, run = parser.parse_args().output, define_runs()[WITH]
    texts = [document["text"] for document in read_documents(run.test)]
    checkpoints = {name: trained(name, output) for name in (WITHOUT, WITH)}
    exports = {name: in_int8(model, run.dev) for name, model in checkpoints.items()}
    for kind, models in (("float32", checkpoints), ("int8", exports)):
        pipelines = {name: load_pipeline(model, device="cpu", precision="fp32") for name, model in models.items()}
        times = race({name: lambda ner=ner: ner(texts) for name, ner in pipelines.items()}, "cpu", ROUNDS)
        rates = ", ".join(f"{name} {len(texts) / time:,.0f}" for name, time in times.items())
        print(f"{kind}, texts per second: {rates}; relations add {times[WITH] / times[WITHOUT] - 1:.0%}")


if __name__ == "__main__":
    main()
