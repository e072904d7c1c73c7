"""How an update stays near the model that it starts from."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, TrainerCallback, TrainerState

from modeling_globalpointer.loading import HEAD_SETTINGS
from modeling_globalpointer.nn.scores import SpanScores
from modeling_globalpointer.text.batches import batch_by_length, make_batch
from modeling_globalpointer.text.pairs import has_token_types
from modeling_globalpointer.text.settings import Settings
from modeling_globalpointer.text.windows import Window

from ..distill.students import layers_of

REHEARSED_TOKENS = 192  # In each step.
_HEAVIEST = 2  # The new texts' gradient is clipped, so they could not move the model against a heavier weight.

Untrained = dict[nn.Parameter, Tensor]  # Each weight that has new entries, and where those are.
OldWeights = dict[nn.Parameter, Tensor]  # Each weight that is trained, and its value at the start.


def untrained_weights(model: PreTrainedModel, old: Settings) -> Untrained:
    """What loading the old model under this one's config had to add."""
    config, untrained = model.config, Untrained()

    def add(module: nn.Module | None, is_new: list[bool]) -> None:
        """Each of the module's weights is one equal block for each entry of `is_new`."""
        for weight in module.parameters() if module and any(is_new) else ():
            untrained[weight] = torch.tensor(is_new).repeat_interleave(weight.numel() // len(is_new)).view_as(weight)

    new_types = [label not in old.labels for label in config.labels]
    if all(new_types) or any(getattr(config, name) != getattr(old, name) for name in HEAD_SETTINGS):
        add(model.head, [True])
    else:
        add(getattr(model.head, model.head.per_type_layer), new_types)
    kept_relations = old.relation_labels if config.head_size == old.head_size else []
    add(model.relation_head, [label not in kept_relations for label in config.relation_labels])
    add(model.memory.layers[old.memory_layers :], [True])
    add(model.token_head, [True])
    return untrained


def freeze_settled(model: PreTrainedModel, untrained: Untrained, trained_layers: int) -> None:
    """The old types' weights stay as they are, and so do the encoder's layers above the trained ones."""
    for weight in set(model.head.parameters()) - untrained.keys():
        weight.requires_grad_(False)
    layers_of(model.backbone)[trained_layers:].requires_grad_(False)


def old_weights(model: PreTrainedModel) -> OldWeights:
    return {weight: weight.detach().clone() for weight in model.parameters() if weight.requires_grad}


class Rehearsal(TrainerCallback):
    """Adds a gradient to each step, which holds the encoder's states on a few made-up texts to the old ones.

    The old answers would hold far less, since a made-up text has almost no entity.
    """

    def __init__(
        self, model: PreTrainedModel, old: OldWeights, windows: Sequence[Window], weight: float, layer: int
    ) -> None:
        self._encoder, self._layer = model.backbone, layer
        self._weight = min(weight / model.config.num_labels, _HEAVIEST)  # The model's own loss is a mean over types.
        self._has_token_types = has_token_types(model.config)
        self._trained = {name: each for name, each in self._encoder.named_parameters() if each.requires_grad}
        self._old = {name: old[each] for name, each in self._trained.items()}
        lengths = [len(window.input_ids) for window in windows]
        batches = batch_by_length(lengths, REHEARSED_TOKENS, REHEARSED_TOKENS)
        self._batches = [
            make_batch([windows[index].input_ids for index in batch], np.zeros((1, 1, 2))) for batch in batches
        ]
        random.Random(0).shuffle(self._batches)

    def on_pre_optimizer_step(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        # Every process takes the same batch with no dropout, so these gradients need no exchange.
        batch = self._batches[state.global_step % len(self._batches)]
        names = ["input_ids", "attention_mask", *["token_type_ids"] * self._has_token_types]
        arrays = {name: array for name in names if (array := getattr(batch, name)) is not None}
        inputs = {name: torch.from_numpy(array).to(self._encoder.device) for name, array in arrays.items()}
        self._encoder.eval()
        # Not in fp16, as nothing would scale these small gradients.
        with torch.autocast(self._encoder.device.type, torch.bfloat16, enabled=args.bf16):
            with torch.no_grad():
                old = self._states(self._old, inputs)
            new = self._states(self._trained, inputs)
        self._encoder.train()
        loss = self._weight * (new - old).square().mean() / old.square().mean()
        weights = [weight for weight in self._trained.values() if weight.grad is not None]
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True), strict=True):
            weight.grad += gradient

    def _states(self, weights: dict[str, Any], inputs: dict[str, Tensor]) -> Tensor:
        encoded = torch.func.functional_call(self._encoder, weights, kwargs=inputs | {"output_hidden_states": True})
        return encoded.hidden_states[self._layer][inputs["attention_mask"].bool()].float()


class Sharpening(TrainerCallback):
    """In training, the loss sees larger scores, and so lets go of a span as soon as that is on the right side."""

    def __init__(self, head: nn.Module, factor: float) -> None:
        self._head, self._factor = head, factor

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self._hook = self._head.register_forward_hook(self._sharpened)

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self._hook.remove()

    def _sharpened(self, head: nn.Module, inputs: Any, scores: SpanScores) -> SpanScores:
        query, key, start_bias, end_bias = scores
        factor = self._factor if head.training else 1
        return SpanScores(factor * query, key, factor * start_bias, factor * end_bias)


class Averaging(TrainerCallback):
    """Every step averages the weights a little with the old ones, so that what moved by chance fades.

    One average at the end would weaken the corrections too, and leave a new type fitted to an encoder that is gone.
    Untrained entries are never averaged. Old ones in the same tensor stay as they are, since its rate is high.

    Args:
        share: How much of a change the whole run would take back, if no later step asked for it again.
    """

    def __init__(self, old: OldWeights, untrained: Untrained, share: float) -> None:
        self._old = old
        self._untrained, self._share = {w: is_new.to(w.device) for w, is_new in untrained.items()}, share

    @torch.no_grad()
    def on_step_end(self, args: Any, state: TrainerState, control: Any, optimizer: Any, **kwargs: Any) -> None:
        # It rises and falls with the learning rate, whose mean over a run is half of its peak.
        group = optimizer.param_groups[0]
        pull = 1 - (1 - self._share) ** (2 * group["lr"] / group["initial_lr"] / state.max_steps)
        for weight, old in self._old.items():
            if weight in self._untrained:
                weight.copy_(weight.where(self._untrained[weight], old))
            else:
                weight.lerp_(old, pull)
