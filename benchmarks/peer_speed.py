"""GLiNER's or SpanMarker's texts per second. It runs in that peer's environment.

Their heads are untrained and set to find nothing, which leaves them the least work after the model.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import race

BATCH_SIZE = 32

Predict = Callable[[list[str]], Any]


def gliner(encoder: str, labels: list[str], device: str) -> Predict:
    from gliner import GLiNER
    from transformers import AutoConfig

    width = AutoConfig.from_pretrained(encoder).hidden_size
    model = GLiNER.from_config({"model_name": encoder, "hidden_size": width}).to(device).eval()
    return lambda texts: model.inference(texts, labels, flat_ner=False, threshold=1.0, batch_size=BATCH_SIZE)


def span_marker(encoder: str, labels: list[str], device: str) -> Predict:
    from span_marker import SpanMarkerModel

    model = SpanMarkerModel.from_pretrained(encoder, labels=["O", *labels]).to(device).eval()
    model.classifier.bias.data[0] = 100
    return lambda texts: model.predict(texts, batch_size=BATCH_SIZE)


def main() -> None:
    peers = {"gliner": gliner, "span-marker": span_marker}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("model", type=Path, help="a GlobalPointer model, for its types")
    parser.add_argument("encoder")
    parser.add_argument("texts", type=Path, help="a JSON list")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    labels = list(json.loads((arguments.model / "config.json").read_text())["label2id"])
    texts = json.loads(arguments.texts.read_text())
    predict = peers[arguments.peer](arguments.encoder, labels, arguments.device)
    predict(texts[:4])
    print(json.dumps(len(texts) / race({"peer": lambda: predict(texts)}, arguments.device, rounds=1)["peer"]))


if __name__ == "__main__":
    main()
