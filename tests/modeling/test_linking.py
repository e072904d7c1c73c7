"""The relation head against the formula on whole squares."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

from modeling_globalpointer.answers.relations import FAINTEST_LINK
from modeling_globalpointer.nn.relations import RelationHead, decode_links, link_loss
from toys import make_model


def problem(seed, length):
    torch.manual_seed(seed)
    head, states = RelationHead(8, 2, 4), torch.randn(2, length, 8)
    head.pointers.start_from_prior()
    query, key, _, _ = head.pointers(states)
    linkable = torch.rand(2, length) < 0.8
    linkable[:, 0] = True
    return head(states), query @ key.mT, linkable


@given(seed=st.integers(0, 999), length=st.integers(1, 70))
def test_the_loss_is_the_ranking_loss_of_each_triangle(seed, length):
    scores, square, linkable = problem(seed, length)
    tokens = torch.multinomial(linkable.float(), 12, replacement=True).view(2, 3, 4)
    rows, gold = torch.cat([torch.randint(2, (2, 3, 1)), tokens], -1), torch.zeros_like(square, dtype=torch.bool)
    rows[1, 1:] = -100
    for text, (label, *ends) in [*((0, row) for row in rows[0].tolist()), (1, rows[1, 0].tolist())]:
        gold[text, 2 * label, ends[0], ends[2]] = gold[text, 2 * label + 1, ends[1], ends[3]] = True
    expected, pairs = 0, (linkable[:, :, None] & linkable[:, None])[:, None]
    for triangle in (pairs.triu(), pairs.tril()):
        for logits, cells in ((square, ~gold), (-square, gold)):
            expected += pad(logits.masked_fill(~(triangle & cells), -torch.inf).flatten(2), (0, 1)).logsumexp(-1).sum(1)
    loss = link_loss(scores, rows, linkable)
    torch.testing.assert_close(loss, expected / 2, rtol=1e-4, atol=1e-4)
    assert (loss >= 0).all()


@given(seed=st.integers(0, 999), length=st.integers(1, 70))
def test_the_links_are_the_best_cells_of_the_square(seed, length):
    scores, square, linkable = problem(seed, length)
    square = square.masked_fill(~(linkable[:, :, None] & linkable[:, None])[:, None], -torch.inf)
    offsets = torch.arange(2 * length).view(1, length, 2).expand(2, -1, -1) * 10
    links, logits, _ = decode_links(scores, linkable, offsets)
    for text in range(2):
        used = links[text, :, 0] >= 0
        kind, head, tail = links[text, used].T
        assert ((head // 10 % 2 == kind % 2) & (tail // 10 % 2 == kind % 2)).all()
        torch.testing.assert_close(logits[text, used], square[text, kind, head // 20, tail // 20], rtol=0, atol=1e-4)
        square[text, kind, head // 20, tail // 20] = -torch.inf
        is_full = used.sum() == 8 * linkable[text].sum()
        assert square[text].max() <= (logits[text, used].min() if is_full else FAINTEST_LINK) + 1e-4


@pytest.mark.parametrize("types", [{"OF": [["BRAND", "SIZE"]]}, {"OF": ["BRAND"]}, ["OF"]], ids=str)
def test_wrong_relation_types_are_refused(types):
    with pytest.raises(ValueError, match="relation_types"):
        make_model(relation_types=types)


def test_a_text_with_unlabelled_relations_teaches_none():
    model = make_model(relation_types={"OF": [["BRAND", "COLOR"]]})
    batch = {"input_ids": torch.tensor([[2, 200, 201, 3]]), "span_targets": torch.tensor([[[0, 1, 1]]])}
    empty = torch.full((1, 1, 5), -100)
    assert model(**batch, relation_targets=empty, annotated_relations=torch.tensor([False])).loss == model(**batch).loss
    assert model(**batch, relation_targets=empty).loss > model(**batch).loss
