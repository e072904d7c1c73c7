"""Time and memory of one command on a made-up input of a given size, with a one-layer encoder."""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from transformers import AutoTokenizer, BertConfig

from globalpointer_training import load_pipeline, predict, read_documents, write_documents
from harness import ENGLISH, extra_megabytes, seconds
from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig

SENTENCE = "The activation of the receptor requires oxygen production in human cells, as reported earlier. "


def save_tiny_model(folder: Path) -> None:
    """So small that what is measured is the work around it. It finds an entity in about every fifty characters."""
    torch.manual_seed(0)
    encoder = BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
    model = AutoModelForGlobalPointerNER(GlobalPointerConfig(text_config=encoder, id2label={0: "A"}, max_span_length=8))
    tokenizer = AutoTokenizer.from_pretrained(ENGLISH)
    logits = model.eval()(**tokenizer(SENTENCE * 20, return_tensors="pt")).logits
    model.config.threshold = logits.flatten().topk(40).values[-1].sigmoid().item()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["predict one text", "predict lines", "convert lines"])
    parser.add_argument("megabytes", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, count = Path(name), arguments.megabytes * 10**6 // len(SENTENCE)
        line = json.dumps({"text": SENTENCE, "label": [[4, 14, "A"]]}) + "\n"
        with (folder / "input").open("w") as file:
            file.writelines([SENTENCE if arguments.work == "predict one text" else line] * count)
        save_tiny_model(folder)
        ner = load_pipeline(folder, device="cpu")
        documents = read_documents(folder / "input") if "convert" in arguments.work else predict(ner, folder / "input")
        result = {}

        def work() -> None:
            result["seconds"] = seconds(lambda: write_documents(documents, folder / "output"))

        result["megabytes"] = extra_megabytes(work)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
