import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modeling_globalpointer.nn import loss as loss_module
from modeling_globalpointer.nn import targets as targets_module
from modeling_globalpointer.nn import tiles
from modeling_globalpointer.nn.decoding import dense_decode, tiled_decode
from modeling_globalpointer.nn.heads import HEADS
from modeling_globalpointer.nn.loss import dense_loss, tiled_loss
from modeling_globalpointer.nn.positions import rotate
from modeling_globalpointer.nn.scores import Candidates, SpanScores
from modeling_globalpointer.text.spans import PADDING
from toys import read_cases


def dense(scores, targets, candidates):
    return dense_loss(scores.grid(candidates), targets, candidates)


def everywhere(batch_size, length):
    mask = torch.ones(batch_size, length, dtype=torch.bool)
    return Candidates(mask, mask, length)


def as_rows(grid):
    rows = [text.nonzero() for text in grid]
    if grid.is_floating_point():
        rows = [torch.cat([places, text[text != 0, None]], dim=1) for places, text in zip(rows, grid, strict=True)]
    return torch.nn.utils.rnn.pad_sequence([*rows, rows[0].new_zeros(1, rows[0].shape[1])], True, PADDING)[:-1]


@pytest.mark.parametrize("loss", [dense, tiled_loss])
@pytest.mark.parametrize("case", read_cases("head_vectors.jsonl"), ids=lambda case: case["name"])
def test_reproduces_the_original_implementation(case, loss):
    positions = "rope" if case["use_rope"] else "none"
    head = HEADS[case["head_type"]](case["hidden_size"], case["num_labels"], case["head_size"], positions)
    head.load_state_dict({name: torch.tensor(value) for name, value in case["weights"].items()})
    hidden = torch.tensor(case["hidden_states"], requires_grad=True)
    batch_size, length, _ = hidden.shape
    mask = torch.arange(length) < torch.tensor(case["lengths"])[:, None]
    candidates = Candidates(mask, mask, length)
    targets = torch.zeros(batch_size, case["num_labels"], length, length)
    for text, rows in enumerate(case["spans"]):
        for kind, start, end, *weight in rows:
            targets[text, kind, start, end] = weight[0] if weight else 1

    scores = head(hidden)
    losses = loss(scores, targets, candidates)
    losses.mean().backward()

    lowest = torch.finfo(torch.float32).min
    logits = [[[[lowest if s is None else s for s in row] for row in grid] for grid in text] for text in case["logits"]]
    pairs = (
        (scores.grid(candidates), logits),
        (losses, case["loss_per_type"]),
        (hidden.grad, case["hidden_states_grad"]),
    )
    for actual, expected in pairs:
        torch.testing.assert_close(actual, torch.tensor(expected), rtol=1e-5, atol=2e-5)


@st.composite
def problems(draw):
    """Random factors, masks, targets and tile sizes."""
    batch_size, num_types, length = draw(st.integers(1, 3)), draw(st.integers(1, 4)), draw(st.integers(1, 40))
    groups, scale = draw(st.sampled_from([1, num_types])), draw(st.sampled_from([0.3, 2, 7]))
    torch.manual_seed(draw(st.integers(0, 999)))
    vectors, biases = (batch_size, groups, length, 4), (batch_size, num_types, length)
    sizes = (vectors, scale), (vectors, scale), *[(biases, 2 * scale**2 * (groups == 1))] * 2
    scores = SpanScores(*((torch.randn(shape) * size).requires_grad_() for shape, size in sizes))
    candidates = Candidates(*(torch.rand(2, batch_size, length) < 0.8), draw(st.integers(1, 45)))
    gold = (torch.rand(*biases, length) < draw(st.sampled_from([0, 0.02, 0.5]))) & candidates.grid()
    return scores, candidates, gold, draw(st.sampled_from([1, 3, 16, 64])), draw(st.sampled_from([8, 500, 2**19]))


def with_tiles(rows, cells, function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "CPU_TILE_ROWS", rows)
        patch.setattr(tiles, "CPU_TILE_CELLS", cells)
        return function(*arguments)


@pytest.mark.parametrize("form", ["grid", "rows", "soft", "soft rows"])
@given(problem=problems())
def test_tiled_loss_equals_dense(form, problem):
    scores, candidates, gold, *tile = problem
    grid = gold * torch.rand(gold.shape) if "soft" in form else gold
    weights = torch.randn(gold.shape[:2])

    def with_gradients(loss, targets):
        losses = loss(scores, targets, candidates)
        return losses, *torch.autograd.grad((losses * weights).sum(), scores if scores.is_shared else scores[:2])

    actual = with_tiles(*tile, with_gradients, tiled_loss, as_rows(grid) if "rows" in form else grid)
    torch.testing.assert_close(actual, with_gradients(dense, grid), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("form", ["grid", "soft rows"])
@given(problem=problems(), dense_cells=st.sampled_from([500, 2**22]))
def test_an_accelerators_formulas_equal_the_tiles(form, problem, dense_cells):
    scores, candidates, gold, *_ = problem
    targets = as_rows(gold * torch.rand(gold.shape)) if "rows" in form else gold

    def with_gradients():
        losses = tiled_loss(scores, targets, candidates, margin=2)
        return losses, *torch.autograd.grad(losses.sum(), scores if scores.is_shared else scores[:2])

    expected = with_gradients()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loss_module, "has_slow_launches", lambda device: True)
        patch.setattr(loss_module, "DENSE_CELLS", dense_cells)
        patch.setattr(targets_module, "is_free_to_read", lambda tensor: False)
        torch.testing.assert_close(with_gradients(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("device", "length", "is_dense"), [("meta", 16, True), ("meta", 2048, False), ("cpu", 16, False)]
)
def test_only_an_accelerator_holds_a_grid_and_only_a_small_one(device, length, is_dense, monkeypatch):
    grids, grid = [], SpanScores.grid
    monkeypatch.setattr(SpanScores, "grid", lambda *arguments: grids.append(1) or grid(*arguments))
    with torch.device(device):
        scores = HEADS["standard"](4, 2, 4, "rope")(torch.randn(1, length, 4))
        tiled_loss(scores, torch.tensor([[[0, 1, 2]]]), everywhere(1, length)).sum().backward()
    assert bool(grids) == is_dense


@given(problem=problems(), threshold=st.sampled_from([-torch.inf, 0.0, 3.0, torch.inf]), limit=st.integers(1, 8))
def test_tiled_decoder_equals_dense(problem, threshold, limit):
    scores, candidates, gold, *tile = problem
    thresholds = threshold + torch.arange(gold.shape[1]) / 3
    logits = scores.grid(candidates).detach()
    expected = dense_decode(logits, thresholds)
    limit *= gold.shape[-1]

    decoded = with_tiles(*tile, tiled_decode, scores, candidates, thresholds, torch.full((len(gold),), limit))

    for text, (spans, span_logits, dropped) in enumerate(zip(*decoded, strict=True)):
        best = logits[tuple(expected[expected[:, 0] == text].T)].sort(descending=True).values
        kept = spans[:, 0] != PADDING
        assert dropped == max(0, len(best) - limit)
        assert len(spans[kept].unique(dim=0)) == kept.sum()
        torch.testing.assert_close(span_logits[kept], best[:limit], rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(logits[text][tuple(spans[kept].T)], best[:limit], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("num_types", [1, 3])
def test_a_perfect_fit_has_no_loss_and_finite_gradients(num_types):
    """Subtracting the gold span's e^40 from a total would leave rounding noise."""
    query, key = torch.zeros(2, 1, 1, 6, 2)
    query[0, 0, 1, 0], key[0, 0, 3, 0] = 8, 10
    biases = torch.full((2, 1, num_types, 6), -20.0)
    scores = SpanScores(*(factor.requires_grad_() for factor in (query, key, biases[0].clone(), biases[1].clone())))
    loss = tiled_loss(scores, torch.tensor([[[kind, 1, 3] for kind in range(num_types)]]), everywhere(1, 6)).sum()
    assert 0 <= loss < 1e-6
    assert all(gradient.abs().max() < 1e-6 for gradient in torch.autograd.grad(loss, scores))


@pytest.mark.parametrize("row", [[0, 3, 1], [0, 0, 9], [5, 0, 0], [0, -1, 2]])
def test_a_target_that_is_no_candidate_is_an_error(row):
    scores = HEADS["standard"](4, 2, 4, "rope")(torch.randn(1, 5, 4))
    with pytest.raises(ValueError, match="not a candidate"):
        tiled_loss(scores, torch.tensor([[row]]), everywhere(1, 5))


def test_rope_depends_only_on_distance_far_into_a_text():
    query, key = (rotate(vector.expand(2000, 64)) for vector in torch.randn(2, 64))
    torch.testing.assert_close(query[1990] @ key[1997], query[0] @ key[7], atol=1e-2, rtol=0)


@pytest.mark.parametrize("head_type", HEADS)
def test_no_tensor_is_as_large_as_a_grid(head_type):
    head, length = HEADS[head_type](8, 4, 8, "rope"), 2048
    candidates = everywhere(1, length)
    with torch.profiler.profile(profile_memory=True) as profile:
        scores = head(torch.randn(1, length, 8))
        tiled_loss(scores, torch.tensor([[[0, 1, 2]]]), candidates).sum().backward()
        tiled_decode(scores, candidates, torch.zeros(4), torch.tensor([length]))
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 4 * length**2
