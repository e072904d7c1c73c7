"""The default encoder's speed on QueryNER's texts, each figure beside its baseline. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/deberta_speed.py [NAME ...] [--device cuda --precision bf16]

The encoder has mDeBERTa-v3-base's shape, random weights and XLM-R's tokenizer, whose vocabulary is as large.
An export runs on the CPU whatever the device, and training takes a GPU if it sees one.
"""

import gc
import time
from argparse import Namespace
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

from transformers import AutoConfig, AutoModel, AutoTokenizer, Trainer, TrainerCallback, set_seed

from globalpointer_training import export, find_labels, load_documents, load_pipeline
from globalpointer_training.runtime.devices import HALF_DTYPES
from harness import (
    argument_parser,
    corpus,
    documents_of,
    extra_megabytes,
    machine,
    milliseconds_alone,
    seconds,
    table,
    temporary_model,
    texts_of,
    texts_per_second,
)
from modeling_globalpointer import AutoModelForGlobalPointerNER
from stock import stock_pipeline

TEXTS, LONE_TEXTS, ROUNDS, ENTITIES_A_TEXT = 320, 40, 3, 2
TRAINING_TEXTS, TRAINING_TEXTS_ON_GPU = 512, 2048
SIZE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
SHAPES = {
    "bert": {},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 256,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
        "type_vocab_size": 0,
    },
}


def queries() -> list[str]:
    return texts_of(corpus("queryner/test.jsonl"))[:TEXTS]


def encoder(kind: str, output: Path) -> Path:
    if not (folder := output / kind).exists():
        set_seed(0)
        AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=251_000, **SIZE, **SHAPES[kind])).save_pretrained(
            folder
        )
        AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base").save_pretrained(folder)
    return folder


def model(kind: str, output: Path) -> Path:
    """Its threshold is set so that it finds as many entities as a trained one, and has as much to decode."""
    if not (folder := output / f"{kind}-model").exists():
        labels = find_labels(load_documents(corpus("queryner/dev.jsonl")))
        network = AutoModelForGlobalPointerNER.from_pretrained(encoder(kind, output), id2label=labels, overlap="flat")
        network.save_pretrained(folder)
        AutoTokenizer.from_pretrained(encoder(kind, output)).save_pretrained(folder)
        found = load_pipeline(folder, precision="fp32")(queries()[:LONE_TEXTS], threshold=0, overlap="all")
        scores = sorted(entity["score"] for entities in found for entity in entities)
        network.config.threshold = scores[-ENTITIES_A_TEXT * LONE_TEXTS]
        network.config.save_pretrained(folder)
    return folder


def compared(pipelines: dict[str, Any]) -> list[Any]:
    """Against the first of them."""
    speeds, first = texts_per_second(pipelines, queries(), ROUNDS), next(iter(pipelines))
    lone = milliseconds_alone(pipelines, queries()[:LONE_TEXTS], turn=1)
    rows = [
        [name, f"{speed:.0f} ({speed / speeds[first]:.2f}×)", f"{lone[name]:.1f} ms ({lone[first] / lone[name]:.2f}×)"]
        for name, speed in speeds.items()
    ]
    return [["model", "texts per second", "one text, median"], *rows]


def prediction(run: Namespace) -> list[Any]:
    ours = load_pipeline(model("deberta-v2", run.output), device=run.device, precision=run.precision)
    stock = stock_pipeline(str(encoder("deberta-v2", run.output)), ours.model.config.labels, run.device)
    stock.model.to(HALF_DTYPES.get(run.precision))
    return compared({"stock": stock, "ours": ours})


def int8(run: Namespace) -> list[Any]:
    output = run.output
    for kind in SHAPES:
        if not (output / f"{kind}-int8").exists():
            export(model(kind, output), queries()[:LONE_TEXTS], output / f"{kind}-int8", int8=True, min_agreement=0)
    return compared({kind: load_pipeline(output / f"{kind}-int8") for kind in SHAPES})


class StepClock(TrainerCallback):
    """Loading and saving are left out, as they take the same time however long an epoch is."""

    def __init__(self, device: str) -> None:
        self.seconds, self._device = 0.0, device

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self._start = time.perf_counter()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        seconds(lambda: None, self._device)  # Waits for the device.
        self.seconds += time.perf_counter() - self._start


def epoch(run: Namespace, documents: list[Any], *switched_off: str) -> tuple[float, float]:
    """Its seconds, and the megabytes that it takes at its peak."""
    clock, train = StepClock(run.device), Trainer.train

    def timed(trainer: Trainer, **keywords: Any) -> Any:
        trainer.add_callback(clock)
        return train(trainer, **keywords)

    options = {"encoder": encoder("deberta-v2", run.output), "epochs": 1, "token_loss": 0, "precision": run.precision}
    gc.collect()  # The last run's model.
    with ExitStack() as stack:
        stack.enter_context(patch.object(Trainer, "train", timed))
        for name in switched_off:
            stack.enter_context(patch(name, lambda *_: TrainerCallback()))
        megabytes = extra_megabytes(lambda: stack.enter_context(temporary_model(documents, **options)), run.device)
    return clock.seconds, megabytes


def training(run: Namespace) -> list[Any]:
    attention = "modeling_globalpointer.modeling.keep_rows_in_reach"
    embeddings = "globalpointer_training.fitting.job.OnlyRowsInUse"
    is_gpu = run.device != "cpu"
    documents = documents_of(corpus("queryner/train.jsonl"))[: TRAINING_TEXTS_ON_GPU if is_gpu else TRAINING_TEXTS]
    if is_gpu:
        epoch(run, documents)  # Loads the kernels.
    epochs = {
        "stock attention, all word embeddings": epoch(run, documents, attention, embeddings),
        "stock attention, the word embeddings in use": epoch(run, documents, attention),
        "ours": epoch(run, documents),
    }
    rows = [["training", f"seconds for {len(documents):,} queries", "MB of the GPU"]]
    for name, (taken, megabytes) in epochs.items():
        rows.append([name, f"{taken:.1f} ({taken / epochs['ours'][0]:.2f}×)", f"{megabytes:,.0f}"])
    return rows if is_gpu else [row[:2] for row in rows]


def main() -> None:
    benchmarks = {each.__name__: each for each in (prediction, int8, training)}
    parser = argument_parser(__doc__, benchmarks, output="runs/deberta")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", nargs="+", choices=("fp32", *HALF_DTYPES), default=["fp32"])
    arguments = parser.parse_args()
    print(machine(arguments.device))
    for name, precision in product(arguments.names, arguments.precision):
        run = Namespace(output=arguments.output, device=arguments.device, precision=precision)
        print(precision, table(benchmarks[name](run)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
