"""A training step never waits for a value, so it compiles as one graph."""

import pytest
import torch

from modeling_globalpointer import DataCollatorForGlobalPointer
from toys import make_model

IDS = torch.tensor([[2, 10, 11, 12, 13, 3], [2, 14, 3, 0, 0, 0]])
ROWS = torch.tensor([[[0, 1, 2], [2, 1, 4]], [[-100] * 3] * 2])
GRID = torch.zeros(2, 3, 6, 6, dtype=torch.bool).index_put((torch.tensor(0), *ROWS[0].T), torch.tensor(True))
AIDS = {"nested_margin": 2, "token_loss": 1, "context": "shelf", "context_dropout": 0}
WITH_AIDS = {"context_mask": IDS == 3, "annotated_types": torch.eye(2, 3) == 0, "incomplete": torch.tensor([1, 0])}
RELATIONS = {"relation_types": {"OF": [["BRAND", "PRODUCT"]]}, "position_encoding": "relative"}
MEMORY = {"memory_layers": 1, "window_length": 8, "window_overlap": 2}

CASES = {
    "rows": ("bert", {}, {"span_targets": ROWS}),
    "a grid with aids": ("deberta-v2", AIDS, {"span_targets": GRID} | WITH_AIDS),
    "the efficient head with relations": (
        "deberta-v2",
        RELATIONS | AIDS | {"head_type": "efficient"},
        {"span_targets": ROWS, "relation_targets": torch.tensor([[[0, 1, 2, 1, 4]], [[-100] * 5]])},
    ),
    "memory": ("bert", MEMORY, {"span_targets": ROWS, "earlier_input_ids": torch.tensor([[[9] * 8], [[-100] * 8]])}),
    "an adversary": ("bert", {"adversarial_noise": 0.2}, {"span_targets": ROWS}),
}


def step(model, forward, batch):
    loss = forward(**batch).loss
    return loss, torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)


def prepared(case):
    kind, settings, batch = CASES[case]
    model = make_model(kind, **settings).train()
    model.backbone.eval()  # No dropout.
    return model, batch | {"input_ids": IDS, "attention_mask": (IDS != 0).long()}


@pytest.mark.parametrize("case", CASES)
def test_it_compiles_as_one_graph_with_the_same_gradients(case):
    model, batch = prepared(case)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager" if case == "rows" else "eager", fullgraph=True)
    actual = step(model, compiled, batch)
    assert (model.longest_trained_span, model.eval().config.trained_labels) == (6, "overlapping")
    model.train().backbone.eval()
    torch.testing.assert_close(actual, step(model, model, batch), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("dense_cells", [2**22, 10])
@pytest.mark.parametrize("case", CASES)
def test_it_runs_on_tensors_that_have_no_values(case, dense_cells, monkeypatch):
    monkeypatch.setattr("modeling_globalpointer.nn.loss.DENSE_CELLS", dense_cells)
    _, settings, batch = CASES[case]
    model = make_model("deberta-v2", **settings).train().to("meta")  # The stock BERT looks at its mask.
    loss, _ = step(model, model, {name: value.to("meta") for name, value in (batch | {"input_ids": IDS}).items()})
    assert loss.shape == ()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("row", [[0, 2, 1], [0, 0, 1], [3, 1, 1], [0, 1, 9]])
def test_the_collator_refuses_a_target_that_is_no_candidate(row, sparse, tokenizer):
    offsets = [[-1, -1], [0, 1], [2, 3], [-1, -1]]
    window = {"input_ids": [2, 9, 9, 3], "offset_mapping": offsets, "span_targets": [row], "labels": [[0, 0, 1]]}
    with pytest.raises(ValueError, match="not a candidate"):
        DataCollatorForGlobalPointer(tokenizer, make_model().config, sparse)([window])
