"""Training only the word embeddings that the data reaches."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class _SomeRows(nn.Embedding):
    """Some rows of a table, looked up by their ids in the whole one."""

    places: Tensor

    def __init__(self, table: nn.Embedding, ids: Tensor) -> None:
        super().__init__(len(ids), table.embedding_dim, _weight=table.weight.detach()[ids])
        self.weight.requires_grad_(table.weight.requires_grad)
        self.register_buffer("places", torch.searchsorted(ids, torch.arange(table.num_embeddings)), persistent=False)
        self.padding_idx = None if table.padding_idx is None else int(self.places[table.padding_idx])

    def forward(self, input_ids: Tensor) -> Tensor:
        return super().forward(self.places[input_ids])


@contextmanager
def only_rows_in_use(model: PreTrainedModel, token_ids: set[int]) -> Iterator[None]:
    """The other rows get no gradient, yet in a multilingual model they are most of each step and each checkpoint."""
    table = model.get_input_embeddings()
    if type(table) is not nn.Embedding:  # A subclass may do more than look rows up.
        yield
        return
    ids = torch.tensor(sorted(token_ids | {table.padding_idx or 0}))
    model.set_input_embeddings(rows := _SomeRows(table, ids))
    yield
    table.weight.data[ids] = rows.weight.data.cpu()
    model.set_input_embeddings(table.to(rows.weight.device))
