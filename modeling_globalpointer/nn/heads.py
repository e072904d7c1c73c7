"""The two heads, from hidden states (B×n×hidden) to the factors of the span scores."""

from torch import Tensor, nn

from .positions import RelativePositions, rotate
from .scores import SpanScores

# Few spans are entities. A head that starts at 0 spends its first epochs on learning that, and harms the encoder.
PRIOR_LOGIT = -7.0
# The efficient head tells types apart through two stacked layers. If both start small, neither gets much gradient:
# with the usual 0.02, three epochs of QueryNER end about ten points of F1 lower.
BOUNDARY_WEIGHT_STD = 0.3


class SpanHead(nn.Module):
    """What both heads share: positions and scaling."""

    qk: nn.Linear
    per_type_layer: str  # The Linear whose outputs are one equal block per type.

    def __init__(self, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__()
        self.num_types = num_types
        self.head_size = head_size
        self.position_encoding = position_encoding
        if position_encoding == "relative":
            self.positions = RelativePositions(head_size)

    def start_from_prior(self) -> None:
        """Set a new head's weights so that every span scores about `PRIOR_LOGIT`."""
        raise NotImplementedError

    def _scores(self, query: Tensor, key: Tensor, start_bias: Tensor, end_bias: Tensor) -> SpanScores:
        query, key = query.float(), key.float()
        if self.position_encoding == "rope":
            query, key = rotate(query), rotate(key)
        elif self.position_encoding == "relative":
            query, key = self.positions(query, key)
        query = query * self.head_size**-0.5
        return SpanScores(query.contiguous(), key.contiguous(), start_bias.float(), end_bias.float())


class StandardHead(SpanHead):
    """Each type has its own queries and keys."""

    per_type_layer = "qk"

    def __init__(self, hidden_size: int, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__(num_types, head_size, position_encoding)
        self.qk = nn.Linear(hidden_size, num_types * 2 * head_size)

    def forward(self, hidden_states: Tensor) -> SpanScores:
        blocks = self.qk(hidden_states).unflatten(-1, (self.num_types, 2, self.head_size))  # B×n×T×2×d
        query, key = blocks.transpose(1, 2).unbind(-2)
        no_bias = query.new_zeros(query.shape[:-1])
        return self._scores(query, key, no_bias, no_bias)

    def start_from_prior(self) -> None:
        # This head has no bias for scores, so it uses the entry that RoPE turns slowest.
        query, key = self.qk.bias.data.view(self.num_types, 2, self.head_size)[..., -2].T
        size = (-PRIOR_LOGIT * self.head_size**0.5) ** 0.5
        query.fill_(size)
        key.fill_(-size)


class EfficientHead(SpanHead):
    """All types share one query and key per token, and differ by a score for starting and one for ending."""

    per_type_layer = "boundary"

    def __init__(self, hidden_size: int, num_types: int, head_size: int, position_encoding: str) -> None:
        super().__init__(num_types, head_size, position_encoding)
        self.qk = nn.Linear(hidden_size, 2 * head_size)
        self.boundary = nn.Linear(2 * head_size, 2 * num_types)

    def forward(self, hidden_states: Tensor) -> SpanScores:
        shared = self.qk(hidden_states)  # B×n×2d
        query, key = shared[:, None, :, 0::2], shared[:, None, :, 1::2]
        bias = self.boundary(shared).mT / 2  # B×2T×n
        return self._scores(query, key, start_bias=bias[:, 1::2], end_bias=bias[:, 0::2])

    def start_from_prior(self) -> None:
        self.boundary.bias.data.fill_(PRIOR_LOGIT)
        self.boundary.weight.data.normal_(std=BOUNDARY_WEIGHT_STD)


HEADS = {"standard": StandardHead, "efficient": EfficientHead}
