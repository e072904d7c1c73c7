import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from globalpointer_training import load_pipeline
from modeling_globalpointer import GlobalPointerPipeline, kernels
from toys import ENCODERS, make_model


@pytest.mark.parametrize("has_math", [True, False])
def test_cudnns_attention_is_off_in_a_pipeline_unless_the_caller_chose_it(trained, has_math):
    ner, seen = load_pipeline(trained), []
    ner.model.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    chosen = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    with sdpa_kernel(chosen + [SDPBackend.MATH] * has_math):
        ner("red Acme boots")
        assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ([not has_math], True)


@pytest.mark.parametrize("threads", [2, 3, 12])
@pytest.mark.parametrize("kind", ENCODERS)
def test_one_short_text_gets_the_same_scores_from_blocks_of_weights(kind, threads, tokenizer, monkeypatch):
    model, in_blocks, layers = make_model(kind, head_type="efficient"), kernels._in_blocks, set()
    for weight in model.parameters():  # New biases are all 0.
        weight.data += 0.1 * torch.randn_like(weight)
    ner = GlobalPointerPipeline(model, tokenizer, device="cpu", threshold=0, overlap="all")
    expected = {(e["start"], e["end"], e["entity_group"]): e["score"] for e in ner("red Acme boots")}
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(kernels, "_in_blocks", lambda layer, inputs: layers.add(layer) or in_blocks(layer, inputs))
    scores = {(e["start"], e["end"], e["entity_group"]): e["score"] for e in ner("red Acme boots")}
    assert scores == pytest.approx(expected, rel=1e-3)
    assert layers == {layer for layer in model.modules() if isinstance(layer, nn.Linear)}
    assert not [layer for layer in layers if "forward" in vars(layer)]


def test_a_layer_with_a_forward_of_its_own_keeps_it():
    layer = nn.Linear(2, 2)
    layer.forward = torch.zeros_like
    with kernels.products_for_few_tokens(layer):
        assert not layer(torch.ones(2)).any()
    assert layer.forward is torch.zeros_like
