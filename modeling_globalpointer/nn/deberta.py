"""DeBERTa's attention, with only the rows of its position table that a batch can reach.

In every layer and every batch, the stock attention projects the whole table of relative positions: 512 rows in
mDeBERTa. Texts of n tokens reach only the middle 2n, so on queries and titles most of its work is wasted.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel


class AttentionInReach(nn.Module):
    """Takes over the layers of a stock `DisentangledSelfAttention` under their own names, and gives its results."""

    query_proj: nn.Linear
    key_proj: nn.Linear
    value_proj: nn.Linear
    dropout: nn.Dropout
    pos_dropout: nn.Dropout

    def __init__(self, stock: Any) -> None:
        super().__init__()
        for name, layer in stock.named_children():
            self.add_module(name, layer)
        self.training, self.heads = stock.training, stock.num_attention_heads
        self.middle = stock.pos_ebd_size  # The row of the distance 0.
        self.scale = (3 * stock.attention_head_size) ** -0.5  # A score is the sum of three products.
        self.constant_table: tuple[Tensor, Tensor] | None = None

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Tensor,
        output_attentions: bool = False,
        *,
        query_states: Tensor | None = None,
        relative_pos: Tensor,
        rel_embeddings: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        reach = torch.sym_min(hidden_states.shape[1], self.middle)
        in_reach = slice(self.middle - reach, self.middle + reach)
        if self.constant_table is None and query_states is None and not hasattr(self, "pos_query_proj"):
            table = self.pos_dropout(rel_embeddings[in_reach])
            query, position_query, key, position_key = self._projected_together(hidden_states, table)
        else:
            query = self._by_head(self.query_proj(hidden_states if query_states is None else query_states)) * self.scale
            key = self._by_head(self.key_proj(hidden_states))
            position_query, position_key = self._table(rel_embeddings, in_reach)
        value = self._by_head(self.value_proj(hidden_states))
        rows = (relative_pos + reach).clamp_min(0).clamp_max(2 * reach - 1)  # 1×n×n

        scores = query @ key.mT + _at_rows(query, position_key, rows) + _at_rows(key, position_query, rows.mT).mT
        scores = scores.masked_fill(~attention_mask.bool().transpose(0, 1), torch.finfo(query.dtype).min)
        weights = self.dropout(scores.softmax(-1))
        context = (weights @ value).movedim(0, -2).flatten(-2)
        return context, weights.transpose(0, 1) if output_attentions else None

    def _projected_together(self, states: Tensor, table: Tensor) -> Iterator[Tensor]:
        """On one query, a layer's time goes to reading its weights. So the table's rows join those of the tokens."""
        rows = torch.cat([states.flatten(0, 1), table])
        for projected in (self.query_proj(rows) * self.scale, self.key_proj(rows)):
            of_tokens, of_table = projected.split([len(rows) - len(table), len(table)])
            yield self._by_head(of_tokens.unflatten(0, states.shape[:2]))
            yield self._by_head(of_table)

    def _table(self, rel_embeddings: Tensor, in_reach: slice) -> Iterable[Tensor]:
        if self.constant_table is None:
            return self.projected(self.pos_dropout(rel_embeddings[in_reach]))
        return (part[:, in_reach] for part in self.constant_table)

    def projected(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """Rows of the table as H×r×d queries and keys. With `share_att_key`, they have no layers of their own."""
        query = getattr(self, "pos_query_proj", self.query_proj)(table)
        key = getattr(self, "pos_key_proj", self.key_proj)(table)
        return self._by_head(query) * self.scale, self._by_head(key)

    def _by_head(self, states: Tensor) -> Tensor:
        """Heads come first, so that one product with a head's table serves the whole batch."""
        return states.unflatten(-1, (self.heads, -1)).movedim(-2, 0).contiguous()


def _at_rows(content: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """H×B×n×n products of each token with the table's row for its distance to each other token."""
    products = (content.flatten(1, 2) @ table.mT).unflatten(1, content.shape[1:3])
    return products.gather(-1, rows.expand(*content.shape[:2], -1, -1))


def keep_rows_in_reach(encoder: PreTrainedModel) -> None:
    """Give this one encoder the quicker attention. One that it does not cover stays as it is."""
    if _is_covered(encoder.config):
        for layer in encoder.encoder.layer:
            if not isinstance(layer.attention.self, AttentionInReach):
                layer.attention.self = AttentionInReach(layer.attention.self)


def _is_covered(config: PreTrainedConfig) -> bool:
    if config.model_type != "deberta-v2" or not config.relative_attention:
        return False
    farthest = config.max_relative_positions if config.max_relative_positions > 0 else config.max_position_embeddings
    # Logarithmic buckets over too short a range would lie further out than the distances that they stand for.
    buckets_lie_within = farthest - 1 >= math.e * (getattr(config, "position_buckets", -1) // 2)
    return buckets_lie_within and {"c2p", "p2c"} <= set(config.pos_att_type or ())


@contextmanager
def constant_tables(encoder: PreTrainedModel) -> Iterator[None]:
    """Project each layer's table once, for an export, whose weights never change."""
    attentions = [module for module in encoder.modules() if isinstance(module, AttentionInReach)]
    try:
        with torch.no_grad():
            for attention in attentions:
                attention.constant_table = attention.projected(encoder.encoder.get_rel_embedding())
        yield
    finally:
        for attention in attentions:
            attention.constant_table = None
