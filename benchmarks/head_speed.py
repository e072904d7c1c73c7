"""The head and the loss, forward and backward, against bert4torch's. It runs in that peer's environment."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from bert4torch.layers import EfficientGlobalPointer, GlobalPointer
from bert4torch.losses import MultilabelCategoricalCrossentropy
from torch import Tensor, nn

from harness import extra_megabytes, race
from modeling_globalpointer.nn.heads import HEADS
from modeling_globalpointer.nn.loss import tiled_loss
from modeling_globalpointer.nn.scores import Candidates, SpanScores
from modeling_globalpointer.nn.tiles import plan_tiles

HIDDEN, HEAD_SIZE, ENTITIES = 768, 64, 6

Step = Callable[[], tuple[Tensor, Tensor]]  # It gives the loss, and its gradient for the inputs.


class Problem:
    def __init__(self, batch_size: int, types: int, length: int) -> None:
        torch.manual_seed(0)
        self.shape = batch_size, types, length
        self.mask = torch.ones(batch_size, length, dtype=torch.bool)
        starts = torch.arange(ENTITIES).expand(batch_size, -1) * (length // ENTITIES)
        self.rows = torch.stack([torch.randint(types, starts.shape), starts, starts + 2], dim=-1)

    def tiled(self, score: Callable[[Tensor], SpanScores], inputs: Tensor, weights: list[Tensor]) -> Step:
        candidates = Candidates(self.mask, self.mask, self.shape[2])
        return lambda: _with_gradient(tiled_loss(score(inputs), self.rows, candidates).mean(), inputs, weights)

    def dense(self, layer: nn.Module, inputs: Tensor) -> Step:
        batch_size, types, length = self.shape
        grid, mask, loss = torch.zeros(*self.shape, length), self.mask.long(), MultilabelCategoricalCrossentropy()
        grid[(torch.arange(batch_size)[:, None], *self.rows.unbind(-1))] = 1
        flat = batch_size * types, -1
        layer.to(inputs.device)  # Its table of positions is made on the CPU.
        return lambda: _with_gradient(
            loss(layer(inputs, mask).reshape(flat), grid.view(flat)), inputs, [*layer.parameters()]
        )


def _with_gradient(loss: Tensor, inputs: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor]:
    return loss.detach(), torch.autograd.grad(loss, [inputs, *weights])[0]


def from_hidden_states(problem: Problem, head_type: str, sides: list[str]) -> dict[str, Step]:
    batch_size, types, length = problem.shape
    hidden = torch.randn(batch_size, length, HIDDEN, requires_grad=True)
    head = HEADS[head_type](HIDDEN, types, HEAD_SIZE, "rope")
    steps = {"ours": problem.tiled(head, hidden, [*head.parameters()])}
    if "bert4torch" in sides:
        steps["bert4torch"] = problem.dense(_peer_layer(head, head_type, types), hidden)
    return {side: steps[side] for side in sides}


def _peer_layer(head: nn.Module, head_type: str, types: int) -> nn.Module:
    """bert4torch's layer with the same weights. Its efficient head has q before k, and starts before ends."""
    weights = head.state_dict()
    if head_type == "standard":
        layer = GlobalPointer(HIDDEN, types, HEAD_SIZE)
        layer.dense.load_state_dict(head.qk.state_dict())
        return layer
    layer = EfficientGlobalPointer(HIDDEN, types, HEAD_SIZE)
    halves, swapped = torch.arange(2 * HEAD_SIZE).view(-1, 2).T.flatten(), torch.arange(2 * types) ^ 1
    layer.p_dense.load_state_dict({name: weights[f"qk.{name}"][halves] for name in ("weight", "bias")})
    boundary = {"weight": weights["boundary.weight"][swapped][:, halves], "bias": weights["boundary.bias"][swapped]}
    layer.q_dense.load_state_dict(boundary)
    return layer


def from_queries_and_keys(problem: Problem) -> dict[str, Any]:
    """Each side gets them in its own layout."""
    batch_size, types, length = problem.shape
    packed = torch.randn(batch_size, length, types, 2, HEAD_SIZE)
    query, key = (part.transpose(1, 2).contiguous().requires_grad_() for part in packed.unbind(3))
    layer = GlobalPointer(1, types, HEAD_SIZE, RoPE=False)
    layer.dense = nn.Identity()
    no_bias = torch.zeros(problem.shape)
    query.data *= HEAD_SIZE**-0.5
    ours = problem.tiled(lambda key: SpanScores(query, key, no_bias, no_bias), key, [query])
    theirs = problem.dense(layer, packed.flatten(2).requires_grad_())

    def key_gradient() -> tuple[Tensor, Tensor]:
        loss, gradient = theirs()
        return loss, gradient.view_as(packed)[:, :, :, 1].transpose(1, 2)

    @torch.no_grad()
    def products() -> None:
        """The three that any method needs, on the same tiles."""
        for tile in plan_tiles(problem.shape, length, query.device):
            rows, columns = query[tile.at_starts], key[tile.at_ends]
            scores = rows @ columns.mT
            scores @ columns, scores.mT @ rows

    return {"ours": ours, "bert4torch": key_gradient, "products": products}


def _made_on(device: str, make_steps: Callable[..., Any], shape: tuple[int, int, int], *arguments: Any) -> Any:
    """A default device would slow every call of torch that is timed."""
    with torch.device(device):
        return make_steps(Problem(*shape), *arguments)


def compare(steps: dict[str, Any], device: str, rounds: int) -> dict[str, float]:
    torch.testing.assert_close(steps["ours"](), steps["bert4torch"](), rtol=1e-3, atol=1e-6)
    return race(steps, rounds, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--alone", nargs=4, metavar=("SIDE", "HEAD", "TYPES", "LENGTH"), help="time and memory, B=1")
    arguments = parser.parse_args()
    device = arguments.device
    make = partial(_made_on, device)
    if arguments.alone:
        side, head_type, types, length = arguments.alone
        make(from_hidden_states, (1, 2, 24), head_type, [side])[side]()  # Loads the kernels.
        steps = make(from_hidden_states, (1, int(types), int(length)), head_type, [side])
        megabytes = extra_megabytes(steps[side], device)
        print(json.dumps({"megabytes": megabytes, "seconds": race(steps, rounds=3, device=device)[side]}))
        return
    results = {"q and k, n=512": compare(make(from_queries_and_keys, (8, 10, 512)), device, rounds=7)}
    for head_type in HEADS:
        for length, rounds in ((512, 7), (64, 51), (32, 51)):
            steps = make(from_hidden_states, (8, 10, length), head_type, ["ours", "bert4torch"])
            results[f"{head_type}, n={length}"] = compare(steps, device, rounds)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
