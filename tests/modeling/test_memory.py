"""Relative positions, and memory across windows."""

import math
import random

import pytest
import torch
from transformers import AutoModel

from globalpointer_training import InputError, evaluate, export, load_pipeline, train
from modeling_globalpointer import (
    AutoModelForGlobalPointerNER,
    DataCollatorForGlobalPointer,
    DocumentEncoder,
    GlobalPointerPipeline,
)
from modeling_globalpointer.nn.heads import HEADS
from modeling_globalpointer.nn.positions import RelativePositions
from modeling_globalpointer.nn.scores import Candidates
from toys import ENCODERS, FILLERS, QUICK, introductions, make_model

WINDOWS = {"window_length": 12, "window_overlap": 2}


def randomise(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return module


def relative_score(positions, query, key, distance):
    angles = [distance * 10000 ** (-entry / len(key)) for entry in range(0, len(key), 2)]
    r = positions.projection(torch.tensor([wave(angle) for angle in angles for wave in (math.cos, math.sin)]))
    return query @ key + query @ r + positions.content_bias @ key + positions.position_bias @ r


@pytest.mark.parametrize("head_type", HEADS)
def test_relative_scores_follow_the_formula(head_type):
    torch.manual_seed(0)
    head, hidden = randomise(HEADS[head_type](5, 2, 8, "relative")), torch.randn(7, 5)
    mask = torch.ones(1, 7, dtype=torch.bool)
    [grid], z = head(hidden[None]).grid(Candidates(mask, mask, 7)), head.qk(hidden)
    for t in range(2):
        for i in range(7):
            for j in range(i, 7):
                if head_type == "standard":
                    query, key, bias = z[i].view(2, 2, 8)[t, 0], z[j].view(2, 2, 8)[t, 1], 0
                else:
                    b = head.boundary(z) / 2
                    query, key, bias = z[i, 0::2], z[j, 1::2], b[i, 2 * t + 1] + b[j, 2 * t]
                expected = relative_score(head.positions, query, key, j - i) / 8**0.5 + bias
                torch.testing.assert_close(grid[t, i, j], expected, atol=1e-5, rtol=1e-5)


def test_queries_may_stand_after_their_keys():
    positions, (query, key) = randomise(RelativePositions(8)), torch.randn(2, 4, 8)
    queries, keys = positions(query, key, first_query=9)
    torch.testing.assert_close(queries[1] @ keys[3], relative_score(positions, query[1], key[3], 3 - 10))


def test_memory_is_added_to_a_trained_model_as_the_identity(trained, tmp_path, warnings_logged):
    ids = torch.tensor([[2, 200, 201, 205, 3]])
    before, after = (AutoModelForGlobalPointerNER.from_pretrained(trained, memory_layers=count) for count in (0, 2))
    assert torch.equal(after(ids, memory=torch.randn(1, 2, 9, 32)).logits, before(ids).logits)
    randomise(after.memory)
    after.save_pretrained(tmp_path)
    assert torch.equal(AutoModel.from_pretrained(tmp_path)(ids).logits, after(ids).logits)
    more = AutoModelForGlobalPointerNER.from_pretrained(tmp_path, memory_layers=3)
    assert torch.equal(more(ids).logits, after(ids).logits)
    AutoModelForGlobalPointerNER.from_pretrained(tmp_path, memory_layers=0)
    assert "Dropped 2 trained memory layers" in warnings_logged()


def remembering(kind="bert"):
    model = make_model(kind, memory_layers=2, threshold=0.62, **WINDOWS)
    randomise(model.memory), randomise(model.head)
    return model


def batch_of(texts, tokenizer, model):
    columns = DocumentEncoder(tokenizer, model.config)({"text": texts})
    windows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return DataCollatorForGlobalPointer(tokenizer, model.config)(windows)


def scored(entities):
    return {(entity["start"], entity["end"], entity["entity_group"]): entity["score"] for entity in entities}


TEXTS = [" ".join(random.Random(length).choices(FILLERS, k=length)) for length in (40, 3, 11, 27, 0, 10)]


@pytest.mark.parametrize("kind", ENCODERS)
def test_training_windows_have_the_memory_that_the_pipeline_carries(kind, tokenizer):
    model = remembering(kind)
    output = model(**batch_of(TEXTS[:1], tokenizer, model))
    rows = zip(output.spans.flatten(0, 1).tolist(), output.span_logits.flatten().sigmoid().tolist(), strict=True)
    expected = {(start, end, model.config.id2label[t]): score for (t, start, end), score in rows if t >= 0}
    assert len(expected) > 10
    assert scored(GlobalPointerPipeline(model, tokenizer)(TEXTS[0])) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("max_batch_tokens", [1, 2048])
def test_nothing_leaks_between_texts(max_batch_tokens, tokenizer):
    ner = GlobalPointerPipeline(remembering(), tokenizer)
    together = ner(TEXTS * 4, max_batch_tokens=max_batch_tokens)
    for text, entities in zip(TEXTS * 4, together, strict=True):
        assert scored(entities) == pytest.approx(scored(ner(text)), abs=1e-4)


def test_a_window_remembers_just_the_tokens_that_it_does_not_repeat(tokenizer):
    model = remembering()
    batch = batch_of(TEXTS[:1], tokenizer, model)
    kept = model(**batch).memory.shape[2]
    assert batch["offset_mapping"][0, kept, 1] == batch["offset_mapping"][1, 1, 1]


@pytest.mark.parametrize("autocast", [False, True])
def test_every_weight_gets_a_gradient_but_not_through_the_memory(autocast, tokenizer):
    model = remembering().train()
    batch = batch_of(["Acme " * 8 + "red " * 10], tokenizer, model)
    with torch.autocast("cpu", enabled=autocast):
        model(**{name: rows[1:] for name, rows in batch.items()}).loss.backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.memory.parameters())
    gradients = model.get_input_embeddings().weight.grad[tokenizer.convert_tokens_to_ids(["Acme", "red"])]
    assert gradients.any(1).tolist() == [False, True]


def test_a_type_stated_in_an_earlier_window_needs_memory(encoder, tmp_path):
    data, test, scores = introductions(1200, 0), introductions(300, 1), []
    for layers in (0, 1):
        # No gradient reaches the earlier window, so a quickly learning random encoder would blur the clue.
        options = QUICK | WINDOWS | {"memory_layers": layers, "learning_rate": 1e-5, "epochs": 5, "batch_size": 32}
        train(data, tmp_path / str(layers), encoder=encoder, **options)
        scores.append(evaluate(load_pipeline(tmp_path / str(layers), threshold=0.2, overlap="flat"), test)["f1"])
    assert (scores[0], scores[1]) == (pytest.approx(0.5, abs=0.08), pytest.approx(1, abs=0.02))
    with pytest.raises(InputError, match="cannot carry memory"):
        export(tmp_path / "1", test, tmp_path / "exported")
