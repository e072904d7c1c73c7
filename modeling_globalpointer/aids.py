"""What acts only in training: hidden contexts, a margin for inner entities, a loss on tokens, and an adversary."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .adversary import worst_move
from .objective import Gold, Scores
from .token_loss import token_losses

Inputs = dict[str, Any]  # The encoder's keywords.


def score_with_aids(
    model: Any, score: Callable[[Inputs], Scores], inputs: Inputs, gold: Gold, context_mask: Tensor | None
) -> tuple[Scores, Tensor]:
    """The scores and the loss of one training batch, with the aids that the model's config turns on."""
    config = model.config

    def loss_of(scores: Scores) -> Tensor:
        loss = gold.loss(scores, config.nested_margin)
        if model.token_head:
            per_type = token_losses(model.token_head(scores.states), gold.spans, gold.candidates)
            loss = loss + config.token_loss * gold.mean(per_type)
        return loss

    if context_mask is not None:
        is_hidden = torch.rand(len(context_mask), 1, device=context_mask.device) < config.context_dropout
        inputs = inputs | {"attention_mask": inputs["attention_mask"].masked_fill(is_hidden & context_mask.bool(), 0)}
    if not (config.adversarial_noise and torch.is_grad_enabled()):
        scores = score(inputs)
        return scores, loss_of(scores)

    # Both passes lie within one `forward`, so that accumulation, loss scaling and several processes work unchanged.
    embeddings = inputs.get("inputs_embeds")
    if embeddings is None:
        embeddings = model.get_input_embeddings()(inputs["input_ids"])
    embeddings = embeddings.clone().requires_grad_()  # Also where they are frozen.
    inputs = inputs | {"input_ids": None}
    scores = score(inputs | {"inputs_embeds": embeddings})
    loss = loss_of(scores)
    moved = embeddings + worst_move(loss, embeddings, config.adversarial_noise)
    return scores, (loss + loss_of(score(inputs | {"inputs_embeds": moved}))) / 2
