"""GLiNER's texts per second, in its own environment. Its head is untrained and finds nothing, which is least work."""

import argparse
import json
from pathlib import Path

from gliner import GLiNER
from transformers import AutoConfig

from harness import race


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GlobalPointer model, for its types")
    parser.add_argument("encoder")
    parser.add_argument("texts", type=Path, help="a JSON list")
    arguments = parser.parse_args()
    labels = list(json.loads((arguments.model / "config.json").read_text())["label2id"])
    texts, width = json.loads(arguments.texts.read_text()), AutoConfig.from_pretrained(arguments.encoder).hidden_size
    model = GLiNER.from_config({"model_name": arguments.encoder, "hidden_size": width}).eval()
    work = {"GLiNER": lambda: model.inference(texts, labels, flat_ner=False, threshold=1.0, batch_size=32)}
    print(json.dumps(len(texts) / race(work, rounds=3)["GLiNER"]))


if __name__ == "__main__":
    main()
