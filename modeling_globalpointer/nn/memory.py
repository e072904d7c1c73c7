"""Memory across windows: the segment-level recurrence of Transformer-XL, between the encoder and the head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from ..text.spans import PADDING
from .kernels import is_free_to_read
from .positions import RelativePositions


class MemoryLayer(nn.Module):
    """Attention over a window and the states kept from the one before. It starts as the identity."""

    def __init__(self, hidden_size: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.norm = nn.LayerNorm(hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size)
        self.key_value = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.positions = RelativePositions(hidden_size // num_heads)
        self.output = nn.Parameter(torch.zeros(hidden_size, hidden_size))

    def forward(self, hidden_states: Tensor, kept: Tensor, visible: Tensor) -> Tensor:
        """B×n×hidden states, B×m×hidden kept ones, and which of the m + n may be attended."""
        context, first = self.norm(torch.cat([kept, hidden_states], dim=1)), kept.shape[1]
        query, key, value = (
            vectors.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)
            for vectors in (self.query(context[:, first:]), *self.key_value(context).chunk(2, dim=-1))
        )
        query, key = (vectors.to(value.dtype) for vectors in self.positions(query.float(), key.float(), first))
        read = scaled_dot_product_attention(query, key, value, visible[:, None, None], scale=value.shape[-1] ** -0.5)
        return hidden_states + linear(read.transpose(1, 2).flatten(2), self.output)


class Memory(nn.Module):
    """Each layer keeps its inputs at the tokens that the next window does not repeat. L layers reach L windows."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config, encoder = config, config.text_config
        self.layers = nn.ModuleList(
            MemoryLayer(encoder.hidden_size, encoder.num_attention_heads) for _ in range(config.memory_layers)
        )

    def forward(
        self, hidden_states: Tensor, attended: Tensor, memory: Tensor | None, remembers: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The new states, and the B×L×m×hidden memory for the next window. `remembers` (B) says whose memory counts."""
        batch_size, _, size = hidden_states.shape
        if memory is None:
            memory = hidden_states.new_empty(batch_size, len(self.layers), 0, size)
        remembers = attended.new_ones(batch_size) if remembers is None else remembers
        visible = torch.cat([remembers[:, None].expand(-1, memory.shape[2]), attended], dim=1)
        not_repeated = self.config.window_length - self.config.window_overlap - 1  # The 1 is the closing special token.
        kept = []
        for layer, states in zip(self.layers, memory.detach().unbind(1), strict=True):
            kept.append(hidden_states[:, :not_repeated].detach())
            hidden_states = layer(hidden_states, states, visible)
        return hidden_states, torch.stack(kept, dim=1)

    @torch.no_grad()
    def recall(self, encoder: nn.Module, earlier_input_ids: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The `memory` and `remembers` that a window would have after reading the B×k×n ids of those before it."""
        memory = remembers = None
        for input_ids in earlier_input_ids.unbind(1):
            exists = input_ids[:, 0] != PADDING
            # The windows that do not exist are skipped where that is free, and otherwise read and not remembered.
            rows = exists if is_free_to_read(exists) else slice(None)
            if len(windows := input_ids[rows].clamp_min(0)):
                encoded = encoder(windows, attention_mask=torch.ones_like(windows), return_dict=True).last_hidden_state
                states = encoded.new_zeros(*input_ids.shape, encoded.shape[-1])
                states[rows] = encoded
                _, memory = self(states, torch.ones_like(input_ids, dtype=torch.bool), memory, remembers)
                remembers = exists
        if not torch.compiler.is_compiling():
            torch.clear_autocast_cache()  # Weights that were cast here would get no gradient when used again.
        return memory, remembers
