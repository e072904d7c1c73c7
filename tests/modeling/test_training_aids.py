"""The margin for inner entities, adversarial training and the loss on tokens."""

import pytest
import torch
from hypothesis import given
from test_loss import as_rows, problems

from modeling_globalpointer.nn.loss import dense_loss, tiled_loss
from modeling_globalpointer.nn.objective import Gold
from modeling_globalpointer.nn.targets import read_targets
from modeling_globalpointer.nn.training_aids import TOKEN_PRIOR_LOGIT, token_losses
from toys import ENCODERS, make_model

BATCH = {
    "input_ids": torch.tensor([[2, 200, 201, 205, 3]] * 2),
    "span_targets": torch.tensor([[[0, 1, 2], [1, 1, 1]], [[1, 3, 3], [0, 1, 1]]]),
}


@given(problem=problems())
def test_the_margin_lowers_the_entities_within_longer_ones(problem):
    scores, candidates, gold, *_ = problem
    gold &= torch.rand(gold.shape) < 0.05
    logits, entities = scores.grid(candidates).detach(), gold.nonzero().tolist()
    for text, kind, first, last in entities:
        if any(t == text and i <= first and last <= j and j - i > last - first for t, _, i, j in entities):
            logits[text, kind, first, last] -= 2
    actual = tiled_loss(scores, as_rows(gold), candidates, margin=2)
    torch.testing.assert_close(actual, dense_loss(logits, gold, candidates), rtol=1e-3, atol=1e-3)


@given(problem=problems())
def test_a_token_learns_the_types_of_the_entities_that_hold_it(problem):
    _, candidates, gold, *_ = problem
    inside = torch.zeros(gold.shape[:3])
    for text, kind, first, last in gold.nonzero().tolist():
        inside[text, kind, first : last + 1] = 1
    logits = torch.randn(inside.shape)
    chances = (logits + TOKEN_PRIOR_LOGIT).sigmoid()
    expected = -(chances.where(inside == 1, 1 - chances).log() * candidates.start_mask[:, None]).sum(-1)
    targets = read_targets(as_rows(gold), gold.shape[1], candidates)
    torch.testing.assert_close(token_losses(logits.mT, Gold(targets, candidates, *[None] * 4)), expected)


def training_loss(model):
    model.train().backbone.eval()  # No dropout.
    return model(**BATCH).loss


@pytest.mark.parametrize("setting", ["nested_margin", "adversarial_noise", "token_loss"])
def test_the_aids_act_only_in_training(setting):
    plain, aided = make_model(), make_model(**{setting: 0.2})
    aided.load_state_dict(plain.state_dict(), strict=False)
    assert aided(**BATCH).loss == plain(**BATCH).loss
    assert training_loss(aided) != training_loss(plain)
    with pytest.raises(ValueError, match=setting):
        make_model(**{setting: -1})


def test_the_adversary_takes_embeddings_in_place_of_ids():
    model = make_model(adversarial_noise=0.2)
    expected, embeddings = training_loss(model), model.get_input_embeddings()(BATCH["input_ids"])
    assert model(inputs_embeds=embeddings, span_targets=BATCH["span_targets"]).loss == expected


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", ENCODERS)
def test_the_adversary_raises_the_loss_and_leaves_nothing_behind(kind, frozen):
    plain, model = make_model(kind), make_model(kind, adversarial_noise=0.05)
    model.get_input_embeddings().requires_grad_(not frozen)
    loss = training_loss(model)
    assert loss > training_loss(plain)
    assert all(weight.grad is None for weight in model.parameters())
    loss.backward()
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
    assert torch.equal(model.eval()(BATCH["input_ids"]).logits, plain.eval()(BATCH["input_ids"]).logits)
