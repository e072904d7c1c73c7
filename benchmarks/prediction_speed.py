"""Text in to entities out, against the stock token-classification pipeline on the same encoder."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from globalpointer_training import export, load_pipeline
from globalpointer_training.runtime.devices import pick_precision
from timing import race, seconds

BATCH_SIZE = 32


def stock_pipeline(encoder: str, labels: list[str], device: str) -> Any:
    """Its head is untrained and tags every token O, which leaves it the least work after the encoder."""
    tags = ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BI")]
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label=dict(enumerate(tags)))
    model.classifier.bias.data[0] = 100
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    return pipeline(
        "ner", model, tokenizer=tokenizer, aggregation_strategy="simple", batch_size=BATCH_SIZE, device=device
    )


def share_outside_encoder(ner: Any, texts: list[str], device: str) -> float:
    marks: list[float] = []

    def mark(*_: Any) -> None:
        seconds(lambda: None, device)  # Waits for the device.
        marks.append(time.perf_counter())

    with ner.model.backbone.register_forward_pre_hook(mark), ner.model.backbone.register_forward_hook(mark):
        total = seconds(lambda: ner(texts), device)
    return 1 - (sum(marks[1::2]) - sum(marks[::2])) / total


def latency(ner: Any, texts: list[str], device: str) -> dict[str, float]:
    times = [1000 * seconds(lambda text=text: ner(text), device) for text in texts]
    return {"median": statistics.median(times), "p99": statistics.quantiles(times, n=100)[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("encoder")
    parser.add_argument("texts", type=Path, help="a JSON list")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--latency", action="store_true")
    arguments = parser.parse_args()
    texts, device = json.loads(arguments.texts.read_text()), arguments.device

    ours = load_pipeline(arguments.model, device=device, precision="fp32", batch_size=BATCH_SIZE)
    contenders = {"stock": stock_pipeline(arguments.encoder, [*ours.model.config.label2id], device), "float32": ours}
    if (default := pick_precision("auto", ours.device)) != "fp32":
        contenders[default] = load_pipeline(arguments.model, device=device, batch_size=BATCH_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        export(arguments.model, texts, folder, int8=True, min_agreement=0)
        contenders["int8"] = load_pipeline(folder, batch_size=BATCH_SIZE)
    for ner in contenders.values():
        ner(texts[:BATCH_SIZE])
    with torch.inference_mode():
        times = race({name: lambda ner=ner: ner(texts) for name, ner in contenders.items()}, device, rounds=3)
    result: dict[str, Any] = {"texts per second": {name: len(texts) / time for name, time in times.items()}}
    result["outside the encoder"] = share_outside_encoder(ours, texts, device)
    if arguments.latency:
        result["milliseconds"] = {name: latency(ner, texts[:500], device) for name, ner in contenders.items()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
