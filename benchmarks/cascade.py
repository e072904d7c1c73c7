"""Two models in a row, to compare one with: the first cuts a text into pieces, and the second types them.

The second reads the whole text once for all its pieces, which is the least that a cascade can cost.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModel, set_seed

from globalpointer_training import evaluate, find_labels, load_pipeline, train, write_documents
from globalpointer_training.runtime.pretrained import load_config
from harness import train_once
from modeling_globalpointer import DocumentEncoder, GlobalPointerConfig
from modeling_globalpointer.modeling import GlobalPointerOutput
from modeling_globalpointer.text.batches import batch_by_length, padded
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import PADDING
from own_model import recipe_trainer


class Typer(nn.Module):
    """It chooses a piece's type from the states of its first and last token."""

    def __init__(self, encoder: str, config: GlobalPointerConfig) -> None:
        super().__init__()
        self.config, self.base_model = config, AutoModel.from_pretrained(encoder)
        self.classifier = nn.Linear(2 * self.base_model.config.hidden_size, config.num_labels)

    def logits(self, input_ids: Tensor, attention_mask: Tensor, pieces: Tensor) -> Tensor:
        states = self.base_model(input_ids, attention_mask).last_hidden_state
        return self.classifier(states[torch.arange(len(states))[:, None, None], pieces].flatten(2))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, span_targets: Tensor, **_: Tensor) -> Any:
        logits = self.logits(input_ids, attention_mask, span_targets[..., 1:].clamp(min=0))
        return GlobalPointerOutput(loss=cross_entropy(logits.mT, span_targets[..., 0], ignore_index=PADDING))


class Cascade:
    """Both models are trained with the same options, if they are missing. Each text must fit one window."""

    def __init__(self, documents: list[Any], folder: Path, **options: Any) -> None:
        untyped = [item | {"entities": [e | {"label": "PIECE"} for e in item["entities"]]} for item in documents]
        self._folder, self._cutter = folder, load_pipeline(train_once(untyped, folder / "cutter", **options))
        config = load_config(folder / "cutter", id2label=find_labels(documents))
        set_seed(options["seed"])
        self._typer, weights, tokenizer = Typer(options["encoder"], config), folder / "typer", self._cutter.tokenizer
        if not weights.exists():
            columns = {key: [item[key] for item in documents] for key in ("text", "entities")}
            windows = Dataset.from_dict(DocumentEncoder(tokenizer, config, warn=False)(columns))
            recipe_trainer(self._typer, tokenizer, windows, train(documents, dry_run=True, **options), folder).train()
            save_model(self._typer, str(weights))
        load_model(self._typer.eval(), weights)

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> list[list[dict[str, Any]]]:
        answers, predictor = self._cutter(texts), self._cutter.predictor
        cut, plan = predictor.cutter.cut(list(map(Pair, texts))), predictor.plan()
        windows = [window for own in cut.by_text() for window in own]
        for numbers in batch_by_length(cut.lengths, plan.batch_size, plan.max_tokens):
            batch = cut.batch(numbers)
            pieces = [
                [(windows[n].starts.index(piece["start"]), windows[n].ends.index(piece["end"])) for piece in answers[n]]
                for n in numbers
            ]
            arrays: list[np.ndarray] = [batch.input_ids, batch.attention_mask, padded(pieces, 0, 2)]
            for n, types in zip(
                numbers, self._typer.logits(*map(torch.from_numpy, arrays)).argmax(-1).tolist(), strict=True
            ):
                for piece, kind in zip(answers[n], types, strict=False):
                    piece["entity_group"] = self._typer.config.id2label[kind]
        return answers

    def scores(self, gold: list[Any]) -> Any:
        answers = self([item["text"] for item in gold])
        entities = (
            [{"start": e["start"], "end": e["end"], "label": e["entity_group"]} for e in each] for each in answers
        )
        predictions = (item | {"entities": found} for item, found in zip(gold, entities, strict=True))
        write_documents(predictions, self._folder / "predictions.jsonl")
        return evaluate(self._folder / "predictions.jsonl", gold)
