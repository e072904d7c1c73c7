"""How an update stays near the weights that it starts from, where no kept labels protect what the model knows."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, TrainerCallback, TrainerState

from modeling_globalpointer.loading import HEAD_SETTINGS
from modeling_globalpointer.text.settings import Settings

Untrained = dict[nn.Parameter, Tensor]  # Each weight that has new entries, and where those are.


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


class Averaging(TrainerCallback):
    """Every step averages the weights a little with the old ones, so that what moved by chance fades.

    One average at the end would weaken the corrections too, and leave a new type fitted to an encoder that is gone.
    Untrained entries are never averaged. Old ones in the same tensor stay as they are, since its rate is high.

    Args:
        share: How much of a change the whole run would take back, if no later step asked for it again.
    """

    def __init__(self, untrained: Untrained, share: float) -> None:
        self._untrained, self._share = untrained, share

    def on_init_end(self, args: Any, state: TrainerState, control: Any, model: nn.Module, **kwargs: Any) -> None:
        self._old = {weight: weight.detach().clone() for weight in model.parameters() if weight.requires_grad}
        self._untrained = {weight: is_new.to(weight.device) for weight, is_new in self._untrained.items()}

    @torch.no_grad()
    def on_step_end(self, args: Any, state: TrainerState, control: Any, optimizer: Any, **kwargs: Any) -> None:
        # It rises and falls with the learning rate, whose mean over a run is half of its peak.
        group = optimizer.param_groups[0]
        pull = 1 - (1 - self._share) ** (2 * group["lr"] / (group.get("initial_lr") or 1) / state.max_steps)
        for weight, old in self._old.items():
            if weight in self._untrained:
                weight.copy_(weight.where(self._untrained[weight], old))
            else:
                weight.lerp_(old, pull)
