"""The relation head: pointers between the starts of two entities, and between their ends."""

import torch
from torch import Tensor, nn

from ..answers.backend import MAX_SPANS_PER_TOKEN
from ..answers.relations import FAINTEST_LINK, POINTERS_PER_LABEL
from ..text.spans import PADDING
from .decoding import Decoded, tiled_decode
from .heads import StandardHead
from .kernels import without_autocast
from .loss import tiled_loss
from .scores import Candidates, SpanScores


class RelationHead(nn.Module):
    """For each label and edge, s[i,j] scores the head's token i with the tail's token j, over the full square."""

    def __init__(self, hidden_size: int, num_labels: int, head_size: int) -> None:
        super().__init__()
        self.pointers = StandardHead(hidden_size, 2 * num_labels, head_size, "rope")

    def forward(self, hidden_states: Tensor) -> SpanScores:
        """The B×4R pointers' factors. Below the diagonal, queries and keys change places."""
        query, key, _, _ = self.pointers(hidden_states)
        query, key = (torch.stack(pair, dim=2).flatten(1, 2) for pair in ((query, key), (key, query)))
        no_bias = query.new_zeros(query.shape[:-1])
        return SpanScores(query, key, no_bias, no_bias)


def linkable_tokens(attended: Tensor, offset_mapping: Tensor | None, annotated: Tensor | None) -> Tensor:
    """B×n, true at the text's tokens, also where another window owns them."""
    linkable = attended if offset_mapping is None else attended & (offset_mapping >= 0).any(-1)
    return linkable if annotated is None else linkable & annotated.bool()[:, None]


def link_loss(scores: SpanScores, relation_targets: Tensor, linkable: Tensor) -> Tensor:
    """The ranking loss of each text, from B×m×5 rows of (label, head's first, head's last, tail's first, last)."""
    label, heads, tails = relation_targets[..., :1], relation_targets[..., 1:3], relation_targets[..., 3:]
    pointer = POINTERS_PER_LABEL * label + torch.arange(0, 4, 2, device=label.device)  # B×m×2: starts, ends
    # The diagonal lies in both triangles, so a link on it is a target of both.
    above = torch.stack([pointer, heads, tails], -1).masked_fill((heads > tails)[..., None], PADDING)
    below = torch.stack([pointer + 1, tails, heads], -1).masked_fill((heads < tails)[..., None], PADDING)
    rows = torch.cat([above, below], dim=2).masked_fill(label[..., None] == PADDING, PADDING).flatten(1, 2)
    with without_autocast(rows.device):
        return POINTERS_PER_LABEL * tiled_loss(scores, rows, _all_pairs(linkable)).mean(1)


@torch.compiler.disable
def decode_links(scores: SpanScores, linkable: Tensor, offset_mapping: Tensor | None) -> Decoded:
    """Rows of (2 × label + edge, head, tail), where the last two are tokens or, with offsets, characters."""
    floors = scores.query.new_full(scores.query.shape[1:2], FAINTEST_LINK)
    with without_autocast(linkable.device):
        rows, logits, dropped = tiled_decode(
            scores, _all_pairs(linkable), floors, MAX_SPANS_PER_TOKEN * linkable.sum(1)
        )
    pointer, tokens = rows[..., :1], rows[..., 1:].clamp_min(0)
    places = tokens.where(pointer % 2 == 0, tokens.flip(-1))
    if offset_mapping is not None:
        places = offset_mapping.flatten(1).gather(1, (2 * places + pointer // 2 % 2).flatten(1)).view_as(places)
    links = torch.cat([pointer // 2, places], dim=-1).masked_fill(pointer == PADDING, PADDING)
    # Faint links are many, and losing those loses no relation.
    return Decoded(links, logits, dropped * ((logits > 0) | (logits == PADDING)).all(1))


def _all_pairs(linkable: Tensor) -> Candidates:
    return Candidates(linkable, linkable, linkable.shape[1])
