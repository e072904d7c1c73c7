"""What acts only in training: hidden contexts, a margin for inner entities, a loss on tokens, and an adversary."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from .loss import read_targets
from .objective import Gold, Scores
from .scores import Candidates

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


TOKEN_PRIOR_LOGIT = -3.0


@torch.compiler.disable  # The shapes of the targets depend on the data.
def token_losses(logits: Tensor, targets: Tensor, candidates: Candidates) -> Tensor:
    """From B×n×T logits, the B×T sums over the tokens that the window owns. `targets` is as for `tiled_loss`."""
    cells, weights = read_targets(targets, logits.shape[-1], candidates)
    token = torch.arange(logits.shape[1], device=logits.device)
    holds = cells.used[..., None] & (cells.start[..., None] <= token) & (token <= cells.end[..., None])  # B×m×n
    with torch.autocast(logits.device.type, enabled=False):
        inside = (weights @ holds.float()).clamp_max(1)
    losses = binary_cross_entropy_with_logits(logits.float().mT + TOKEN_PRIOR_LOGIT, inside, reduction="none")
    return (losses * candidates.start_mask[:, None]).sum(-1)


# Trainer's own loss scaling does not reach this gradient, which would underflow in fp16. Only its direction counts.
_LOSS_SCALE = 2**8


def worst_move(loss: Tensor, embeddings: Tensor, size: float) -> Tensor:
    """The move that raises the loss most. For each text it is `size` times as long as an average embedding."""
    [gradient] = torch.autograd.grad(_LOSS_SCALE * loss, embeddings, retain_graph=True)
    direction = normalize(gradient.float().flatten(1)).view_as(gradient).nan_to_num(0)  # An overflow moves nothing.
    return (size * embeddings.detach().norm(dim=-1).mean() * direction).to(embeddings.dtype)
