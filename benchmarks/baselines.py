"""What the study compares the product with. None of it is part of the product."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import get_ema_multi_avg_fn
from transformers import AutoModelForTokenClassification, PreTrainedModel, TrainerCallback, TrainerState

from modeling_globalpointer import GlobalPointerConfig
from modeling_globalpointer.modeling import GlobalPointerOutput
from modeling_globalpointer.text.batches import padded
from modeling_globalpointer.text.spans import PADDING


def use_binary_cross_entropy(model: PreTrainedModel) -> None:
    """Replace the ranking loss by a sum over spans, which has gradients of the same size."""

    def replace_loss(_: Any, args: Any, inputs: dict[str, Tensor], output: GlobalPointerOutput) -> None:
        rows, grid = inputs["span_targets"], torch.zeros_like(output.logits)
        text, row = (rows[..., 0] != PADDING).nonzero(as_tuple=True)
        grid[(text, *rows[text, row].unbind(-1))] = 1
        spans = output.logits > torch.finfo(grid.dtype).min
        total = binary_cross_entropy_with_logits(output.logits[spans], grid[spans], reduction="sum")
        output.loss = total / (grid.shape[0] * grid.shape[1])

    model.register_forward_pre_hook(lambda _, args, inputs: (args, inputs | {"output_logits": True}), with_kwargs=True)
    model.register_forward_hook(replace_loss, with_kwargs=True)


class Tagger(nn.Module):
    """The stock token classifier behind the span model's interface, so that both get the same training.

    It learns BIO tags for the outermost entities, on every token. A tag counts only at a word's first token.
    """

    def __init__(self, encoder: str, config: GlobalPointerConfig, continues_word: Tensor) -> None:
        super().__init__()
        self.config, self._continues_word = config, continues_word
        self.stock = AutoModelForTokenClassification.from_pretrained(encoder, num_labels=1 + 2 * config.num_labels)

    @property
    def base_model(self) -> nn.Module:
        return self.stock.base_model

    def get_input_embeddings(self) -> nn.Module:
        return self.stock.get_input_embeddings()

    def forward(self, input_ids: Tensor, labels: Tensor, **inputs: Tensor) -> GlobalPointerOutput:
        tags = torch.zeros_like(input_ids)  # 0 is O, 2t + 1 begins type t, and 2t + 2 continues it.
        for text, rows in enumerate(inputs["span_targets"].tolist()):
            for kind, first, last in sorted(rows, key=lambda row: row[1] - row[2]):
                if kind != PADDING and not tags[text, first : last + 1].any():
                    tags[text, first], tags[text, first + 1 : last + 1] = 2 * kind + 1, 2 * kind + 2
        output = self.stock(input_ids, inputs["attention_mask"], labels=tags.where(inputs["start_mask"], PADDING))
        if self.training:
            return GlobalPointerOutput(loss=output.loss)
        columns = output.logits.argmax(-1), self._continues_word[input_ids], inputs["offset_mapping"]
        rows = [_entities(*text) for text in zip(*(c.tolist() for c in columns), strict=True)]
        spans = torch.from_numpy(padded(rows, PADDING, 3))
        return GlobalPointerOutput(
            output.loss, spans=spans, span_logits=torch.ones(spans.shape[:2]), dropped_spans=torch.zeros(len(spans))
        )


def _entities(tags: list[int], continues_word: list[bool], offsets: list[list[int]]) -> list[list[int]]:
    """An I tag after another type's begins an entity, as in the stock pipeline."""
    entities: list[list[int]] = []
    kind, previous_end = -1, -1
    for tag, continues, (start, end) in zip(tags, continues_word, offsets, strict=True):
        if start < 0:
            continue
        if not (continues and start == previous_end) and (tag % 2 or (tag - 1) // 2 != kind):
            kind = (tag - 1) // 2
            entities += [[kind, start, end]] * (kind >= 0)
        elif kind >= 0:
            entities[-1][2] = end
        previous_end = end
    return entities


class WeightAverage(TrainerCallback):
    """An exponential moving average of the weights, over about the last tenth of training."""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, model: nn.Module, **kwargs: Any) -> None:
        self._weights = [weight.data for weight in model.parameters() if weight.requires_grad]
        self._average = [weight.clone() for weight in self._weights]
        self._update = get_ema_multi_avg_fn(1 - 10 / state.max_steps)

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self._update(self._average, self._weights, None)

    def apply(self) -> None:
        for weight, average in zip(self._weights, self._average, strict=True):
            weight.copy_(average)
