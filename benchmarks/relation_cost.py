"""What relations add to the time of prediction: two CoNLL04 models, side by side. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/relation_cost.py
"""

from accuracy import define_runs, trained
from globalpointer_training import load_pipeline
from harness import argument_parser, in_int8, machine, texts_of, texts_per_second

WITHOUT, WITH, ROUNDS = "conll04-entities", "conll04", 7


def main() -> None:
    output, run = argument_parser(__doc__).parse_args().output, define_runs()[WITH]
    checkpoints = {name: trained(name, output) for name in (WITHOUT, WITH)}
    exports = {name: in_int8(model, run.dev) for name, model in checkpoints.items()}
    print(machine())
    for kind, models in (("float32", checkpoints), ("int8", exports)):
        pipelines = {name: load_pipeline(model, device="cpu", precision="fp32") for name, model in models.items()}
        speeds = texts_per_second(pipelines, texts_of(run.test), ROUNDS)
        both = ", ".join(f"{name} {speed:,.0f}" for name, speed in speeds.items())
        print(f"{kind}, texts per second: {both}; relations add {speeds[WITHOUT] / speeds[WITH] - 1:.0%}")


if __name__ == "__main__":
    main()
