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


@pytest.mark.parametrize("kind", ENCODERS)
def test_one_short_text_gets_the_same_scores_from_halves_of_the_weights(kind, tokenizer, monkeypatch):
    model, in_halves, layers = make_model(kind, head_type="efficient"), kernels._in_halves, set()
    torch.manual_seed(0)
    for weight in model.parameters():  # New biases are all 0.
        weight.data += 0.1 * torch.randn_like(weight)
    ner = GlobalPointerPipeline(model, tokenizer, device="cpu", threshold=0, overlap="all")
    expected = {(e["start"], e["end"], e["entity_group"]): e["score"] for e in ner("red Acme boots")}
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(kernels, "_is_mkl_on_amd", lambda: True)
    monkeypatch.setattr(kernels, "_in_halves", lambda layer, inputs: layers.add(layer) or in_halves(layer, inputs))
    scores = {(e["start"], e["end"], e["entity_group"]): e["score"] for e in ner("red Acme boots")}
    assert scores == pytest.approx(expected, rel=1e-3)
    assert layers == {layer for layer in model.modules() if isinstance(layer, nn.Linear)}
    assert not [layer for layer in layers if "forward" in vars(layer)]


def test_a_layer_with_a_forward_of_its_own_keeps_it():
    layer = nn.Linear(2, 2)
    layer.forward = torch.zeros_like
    with kernels.products_in_halves(layer):
        assert not layer(torch.ones(2)).any()
    assert layer.forward is torch.zeros_like


@pytest.mark.parametrize(("tokens", "threads", "is_amd"), [(33, 2, True), (8, 1, True), (8, 8, True), (8, 2, False)])
def test_other_work_keeps_torchs_own_products(tokens, threads, is_amd, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(kernels, "_is_mkl_on_amd", lambda: is_amd)
    assert not kernels.gains_from_halves(torch.ones(1, tokens))
