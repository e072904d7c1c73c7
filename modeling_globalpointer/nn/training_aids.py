"""What acts only in training: hidden contexts, a margin for inner entities, a loss on tokens, and an adversary."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from .objective import Gold, Scores

Inputs = dict[str, Any]  # The encoder's keywords.

TOKEN_PRIOR_LOGIT = -3.0
# Trainer's own loss scaling does not reach the adversary's gradient, which would underflow in fp16.
_LOSS_SCALE = 2**8


def score_with_aids(
    model: Any, score: Callable[[Inputs], Scores], inputs: Inputs, gold: Gold, context_mask: Tensor | None
) -> tuple[Scores, Tensor]:
    """The scores and the loss of one training batch, with the aids that the model's config turns on."""
    config = model.config

    def loss_of(scores: Scores) -> Tensor:
        loss = gold.loss(scores, config.nested_margin)
        if model.token_head:
            per_type = token_losses(model.token_head(scores.states), gold)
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

    def scored(embeddings: Tensor) -> Scores:
        return score(inputs | {"input_ids": None, "inputs_embeds": embeddings})

    is_compiling = torch.compiler.is_compiling()
    embeddings = embeddings if is_compiling else embeddings.clone().requires_grad_()  # Also where they are frozen.
    scores = scored(embeddings)
    loss = loss_of(scores)
    if is_compiling:  # A graph cannot hold a call of autograd, so there the gradient takes a pass of its own.
        gradient = torch.func.grad(lambda each: _LOSS_SCALE * loss_of(scored(each)))(embeddings.detach()).detach()
    else:
        [gradient] = torch.autograd.grad(_LOSS_SCALE * loss, embeddings, retain_graph=True)
    moved = embeddings + worst_move(gradient, embeddings, config.adversarial_noise)
    return scores, (loss + loss_of(scored(moved))) / 2


def token_losses(logits: Tensor, gold: Gold) -> Tensor:
    """From B×n×T logits, the B×T sums over the tokens that the window owns."""
    inside = gold.spans.by_token(gold.spans.weights, logits.shape[1]).clamp(0, 1)
    losses = binary_cross_entropy_with_logits(logits.float().mT + TOKEN_PRIOR_LOGIT, inside, reduction="none")
    if gold.incomplete is not None:
        losses = losses * inside.where(gold.incomplete.bool()[:, None, None], 1)
    return (losses * gold.candidates.start_mask[:, None]).sum(-1)


def worst_move(gradient: Tensor, embeddings: Tensor, size: float) -> Tensor:
    """The move that raises the loss most. For each text it is `size` times as long as an average embedding."""
    direction = normalize(gradient.float().flatten(1)).view_as(gradient).nan_to_num(0)  # An overflow moves nothing.
    return (size * embeddings.detach().norm(dim=-1).mean() * direction).to(embeddings.dtype)
