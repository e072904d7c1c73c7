"""The recipe of `train` for a model that a benchmark builds itself."""

from pathlib import Path
from typing import Any

from transformers import Trainer

from globalpointer_training.fitting.data.windows import LengthBatches
from globalpointer_training.fitting.trainer import command_trainer, recipe_keywords
from modeling_globalpointer import DataCollatorForGlobalPointer


def recipe_trainer(model: Any, tokenizer: Any, windows: Any, recipe: Any, folder: Path, **arguments: Any) -> Trainer:
    """It saves nothing. `arguments` are keywords of `TrainingArguments`."""
    if recipe.freeze_embeddings:
        model.base_model.get_input_embeddings().requires_grad_(False)
    untrained = set(model.parameters()) - set(model.base_model.parameters())
    batches = LengthBatches(windows, recipe.max_batch_tokens)
    keywords = recipe_keywords(recipe, batches, untrained, folder, {"save_strategy": "no"} | arguments)
    collator = DataCollatorForGlobalPointer(tokenizer, model.config, sparse=True)
    return command_trainer(keywords | {"model": model, "data_collator": collator})
