"""Training only the word embeddings that the data reaches."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, TrainerCallback


class _PartlyTrained(nn.Embedding):
    """A frozen table, of which some rows are trained in a small tensor. It saves and loads as the whole table."""

    ids: Tensor
    places: Tensor  # Of each token's row in the small tensor, or −1.

    def __init__(self, table: nn.Embedding, token_ids: list[int]) -> None:
        count, width = table.weight.shape
        super().__init__(count, width, table.padding_idx, _weight=table.weight.detach(), _freeze=True)
        ids = torch.tensor(sorted(set(token_ids) - {table.padding_idx}), device=self.weight.device)
        places = ids.new_full((self.num_embeddings,), -1).index_put((ids,), torch.arange(len(ids), device=ids.device))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("places", places, persistent=False)
        self.rows = nn.Parameter(self.weight[ids])
        self.register_state_dict_post_hook(_save_whole)
        self.register_load_state_dict_pre_hook(_load_whole)

    def forward(self, input_ids: Tensor) -> Tensor:
        places = self.places[input_ids]
        trained = nn.functional.embedding(places.clamp_min(0), self.rows)
        return trained.where(places[..., None] >= 0, super().forward(input_ids))

    def whole(self) -> Tensor:
        self.weight.data[self.ids] = self.rows.data
        return self.weight.data


def _save_whole(module: Any, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    state[f"{prefix}weight"] = module.whole()
    del state[f"{prefix}rows"]


def _load_whole(module: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if (table := state.get(f"{prefix}weight")) is not None:
        state[f"{prefix}rows"] = table[module.ids.to(table.device)]


class OnlyRowsInUse(TrainerCallback):
    """The other rows get no gradient, yet in a multilingual model they would be most of each step's work."""

    def __init__(self, token_ids: list[int]) -> None:
        self._token_ids = token_ids
        self._table: Any = None
        self._stand_in: Any = None

    def on_init_end(self, *_: Any, model: PreTrainedModel, optimizer: Any, **kwargs: Any) -> None:
        self.on_train_end(model=model)  # An earlier Trainer may never have ended.
        self._table, self._stand_in = model.get_input_embeddings(), None
        # A subclass may do more than look rows up, and a user's own optimizer already holds the table.
        if type(self._table) is nn.Embedding and self._table.weight.requires_grad and optimizer is None:
            self._stand_in = _PartlyTrained(self._table, self._token_ids)
            model.set_input_embeddings(self._stand_in)

    def on_train_begin(self, *_: Any, model: PreTrainedModel, **kwargs: Any) -> None:
        if self._stand_in and model.get_input_embeddings() is self._table:  # The same Trainer trains once more.
            self._stand_in.load_state_dict(self._table.state_dict())
            model.set_input_embeddings(self._stand_in)

    def on_train_end(self, *_: Any, model: PreTrainedModel, **kwargs: Any) -> None:
        if model.get_input_embeddings() is self._stand_in:
            self._table.weight.data = self._stand_in.whole()
            model.set_input_embeddings(self._table)
