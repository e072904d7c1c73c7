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

from globalpointer_training import find_labels, load_documents, train
from harness import CHINESE, corpus, seconds
from modeling_globalpointer import AutoModelForGlobalPointerNER, DataCollatorForGlobalPointer, DocumentEncoder
from own_model import recipe_trainer

BATCH_SIZE, WARM_STEPS, STEPS = 16, 2, 24


class Meter:
    """Seconds per token of text, after the first steps. Sorted batches differ too much to compare by the step."""

    def __init__(self, backbone: torch.nn.Module) -> None:
        self._masks: list[torch.Tensor] = []
        self.seconds: list[float] = []
        backbone.register_forward_pre_hook(
            lambda _, args, kwargs: self._masks.append(kwargs["attention_mask"]), with_kwargs=True
        )

    def epoch(self, tokens: int) -> dict[str, float]:
        masks = torch.cat([mask.flatten() for mask in self._masks[WARM_STEPS:]])
        seconds_per_token = sum(self.seconds[WARM_STEPS:]) / int(masks.sum())
        return {"seconds": seconds_per_token * tokens, "padding": 1 - float(masks.float().mean())}


class UsualLoop:
    """Random batches, float32, dense grids and torch's default AdamW."""

    def __init__(self, windows: Dataset, collate: DataCollatorForGlobalPointer, device: str) -> None:
        self._windows, self._collate, self._device, self._random = windows, collate, device, random.Random(0)
        self.backbone = AutoModel.from_pretrained(CHINESE, add_pooling_layer=False).to(device).train()
        self._head = GlobalPointer(self.backbone.config.hidden_size, collate.config.num_labels, 64).to(device)
        self._optimizer = torch.optim.AdamW([*self.backbone.parameters(), *self._head.parameters()], lr=2e-5)

    def step(self) -> None:
        chosen = self._random.sample(range(len(self._windows)), BATCH_SIZE)
        batch = self._collate([self._windows[index] for index in chosen])
        ids, mask, grid = (batch[name].to(self._device) for name in ("input_ids", "attention_mask", "span_targets"))
        logits = self._head(self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state, mask)
        MultilabelCategoricalCrossentropy()(logits.flatten(2), grid.flatten(2).float()).backward()
        self._optimizer.step()
        self._optimizer.zero_grad()


class TakeTurns(TrainerCallback):
    """Follows each of the trainer's steps with one of the usual loop, so that a drift in speed hits both alike."""

    def __init__(self, backbone: torch.nn.Module, usual: UsualLoop, device: str) -> None:
        self.meters = {"usual": Meter(usual.backbone), "ours": Meter(backbone)}
        self._usual, self._device, self._since = usual, device, time.perf_counter()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        seconds(lambda: None, self._device)  # Waits for the device.
        self.meters["ours"].seconds.append(time.perf_counter() - self._since)
        self.meters["usual"].seconds.append(seconds(self._usual.step, self._device))
        self._since = time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precision")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    documents, tokenizer = load_documents(corpus("cluener/train.json")), AutoTokenizer.from_pretrained(CHINESE)
    model = AutoModelForGlobalPointerNER.from_pretrained(CHINESE, id2label=find_labels(documents))
    encode = DocumentEncoder(tokenizer, model.config, warn=False)
    windows = documents.map(encode, batched=True, remove_columns=documents.column_names)
    tokens = sum(map(len, windows["input_ids"]))

    usual = UsualLoop(windows, DataCollatorForGlobalPointer(tokenizer, model.config), arguments.device)
    recipe = train(documents, encoder=CHINESE, dry_run=True, batch_size=BATCH_SIZE, precision=arguments.precision)
    with tempfile.TemporaryDirectory() as folder:
        trainer = recipe_trainer(model, tokenizer, windows, recipe, Path(folder), max_steps=WARM_STEPS + STEPS)
        trainer.add_callback(turns := TakeTurns(model.backbone, usual, arguments.device))
        trainer.train()
    print(json.dumps({side: meter.epoch(tokens) for side, meter in turns.meters.items()}))


if __name__ == "__main__":
    main()
