"""A slice of an epoch on CLUENER with BERT-base, against the usual loop. It runs in bert4torch's environment."""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from bert4torch.layers import GlobalPointer
from bert4torch.losses import MultilabelCategoricalCrossentropy
from datasets import Dataset
from transformers import AutoModel, AutoTokenizer, TrainerCallback

from globalpointer_training import find_labels, load_documents
from globalpointer_training.options import TrainingOptions
from globalpointer_training.recipe import build_trainer
from modeling_globalpointer import AutoModelForGlobalPointerNER, DataCollatorForGlobalPointer, DocumentEncoder

ENCODER, BATCH_SIZE, WARM_STEPS, STEPS = "google-bert/bert-base-chinese", 16, 2, 16


class Clock(TrainerCallback):
    """Seconds per token of text, after the first steps. Sorted batches differ too much to compare by the step."""

    def __init__(self, backbone: torch.nn.Module) -> None:
        self.tokens: list[int] = []
        self.times: list[float] = []
        backbone.register_forward_pre_hook(
            lambda _, args, kwargs: self.tokens.append(int(kwargs["attention_mask"].sum())), with_kwargs=True
        )

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        self.times.append(time.perf_counter())

    def seconds_per_token(self) -> float:
        return (self.times[-1] - self.times[WARM_STEPS - 1]) / sum(self.tokens[WARM_STEPS:])


def usual_loop(windows: Dataset, collate: DataCollatorForGlobalPointer, device: str) -> float:
    """Random batches, float32, dense grids and torch's default AdamW."""
    backbone = AutoModel.from_pretrained(ENCODER, add_pooling_layer=False).to(device).train()
    head = GlobalPointer(backbone.config.hidden_size, collate.config.num_labels, 64).to(device)
    optimizer = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], lr=2e-5)
    clock, rng = Clock(backbone), random.Random(0)
    for _ in range(WARM_STEPS + STEPS):
        batch = collate([windows[index] for index in rng.sample(range(len(windows)), BATCH_SIZE)])
        ids, mask, grid = (batch[name].to(device) for name in ("input_ids", "attention_mask", "span_targets"))
        logits = head(backbone(input_ids=ids, attention_mask=mask).last_hidden_state, mask)
        MultilabelCategoricalCrossentropy()(logits.flatten(2), grid.flatten(2).float()).backward()
        optimizer.step()
        optimizer.zero_grad()
        clock.on_step_end()
    return clock.seconds_per_token()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    documents, tokenizer = load_documents(arguments.data / "cluener/train.json"), AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModelForGlobalPointerNER.from_pretrained(ENCODER, id2label=find_labels(documents))
    encode = DocumentEncoder(tokenizer, model.config, warn=False)
    windows = documents.map(encode, batched=True, remove_columns=documents.column_names)
    tokens = sum(map(len, windows["input_ids"]))

    usual = usual_loop(windows, DataCollatorForGlobalPointer(tokenizer, model.config), arguments.device)
    with tempfile.TemporaryDirectory() as folder:
        trainer, options = build_trainer(
            model, tokenizer, windows, None, TrainingOptions(batch_size=BATCH_SIZE), Path(folder)
        )
        trainer.args.max_steps, trainer.args.save_strategy = WARM_STEPS + STEPS, "no"
        trainer.add_callback(clock := Clock(model.backbone))
        trainer.train()
    print(
        json.dumps(
            {"usual": usual * tokens, "ours": clock.seconds_per_token() * tokens, "precision": options.precision}
        )
    )


if __name__ == "__main__":
    main()
