"""The attention that keeps only the rows in reach, against the stock encoder."""

import copy

import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import AutoModel

from globalpointer_training.interop.onnx_graph import write_graph
from modeling_globalpointer import AutoModelForGlobalPointerNER
from modeling_globalpointer.nn.deberta import AttentionInReach, keep_rows_in_reach
from toys import LABELS, encoder_config, make_model


def both_encoders(**changes):
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 2, "initializer_range": 0.3}  # Weights so large that a wrong row shows.
    stock = AutoModel.from_config(encoder_config("deberta-v2", **sizes | changes)).double().eval()
    keep_rows_in_reach(ours := copy.deepcopy(stock))
    return stock, ours


def is_quick(model):
    return any(isinstance(module, AttentionInReach) for module in model.modules())


@given(
    length=st.integers(1, 48),
    buckets=st.sampled_from([-1, 4, 7, 8, 16]),
    farthest=st.sampled_from([-1, 23, 32]),
    share_att_key=st.booleans(),
    norm=st.sampled_from(["none", "layer_norm"]),
)
@example(length=129, buckets=256, farthest=-1, share_att_key=True, norm="layer_norm")
@example(length=131, buckets=256, farthest=-1, share_att_key=False, norm="layer_norm")
@example(length=257, buckets=256, farthest=-1, share_att_key=True, norm="layer_norm")
@example(length=530, buckets=256, farthest=-1, share_att_key=True, norm="layer_norm")
def test_states_and_gradients_are_the_stock_encoder_s(length, buckets, farthest, share_att_key, norm):
    encoders = both_encoders(
        position_buckets=buckets, max_relative_positions=farthest, share_att_key=share_att_key, norm_rel_ebd=norm
    )
    assert [is_quick(encoder) for encoder in encoders] == [False, True]
    ids, weights = torch.randint(5, 200, (2, length)), torch.randn(2, length, 32)
    mask = (torch.arange(length) < torch.tensor([[length], [length // 2 + 1]])).long()
    results = []
    for encoder in encoders:
        output = encoder(ids, mask, output_attentions=True)
        (output.last_hidden_state * weights).sum().backward()
        gradients = {name: weight.grad for name, weight in encoder.named_parameters()}
        results.append((output.last_hidden_state, output.attentions, gradients))
    assert_close(*results, rtol=1e-4, atol=1e-4)  # The stock scale is a float32.


def test_only_the_rows_in_reach_are_projected():
    model, rows = make_model("deberta-v2"), []
    layer = model.backbone.encoder.layer[0].attention.self.key_proj
    layer.register_forward_hook(lambda _, inputs, output: rows.append(output.shape[:-1].numel()))
    model(torch.ones(3, 8, dtype=torch.long))
    assert sum(rows) == 2 * 8 + 3 * 8


@pytest.mark.parametrize(
    "changes",
    [{"pos_att_type": "c2p"}, {"relative_attention": False}, {"position_buckets": 8, "max_relative_positions": 6}],
)
def test_other_configs_take_the_stock_path(changes):
    assert not is_quick(both_encoders(**changes)[1])


def test_weights_keep_their_names_and_every_way_of_loading_is_quick(tmp_path):
    stock = both_encoders(share_att_key=False)[0].float()
    stock.save_pretrained(tmp_path / "encoder")
    AutoModelForGlobalPointerNER.from_pretrained(tmp_path / "encoder", id2label=LABELS).save_pretrained(tmp_path / "m")
    model = AutoModel.from_pretrained(tmp_path / "m")
    assert is_quick(model)
    assert not is_quick(AutoModel.from_pretrained(tmp_path / "encoder"))
    assert_close(model.backbone.state_dict(), stock.state_dict())


def test_an_export_holds_the_projected_table_as_a_constant(tmp_path):

    model = make_model("deberta-v2")
    model.backbone = both_encoders(position_buckets=8, max_relative_positions=16)[1].float()
    write_graph(model, tmp_path / "model.onnx")
    assert not any("rel_embeddings" in each.name for each in onnx.load(tmp_path / "model.onnx").graph.initializer)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for size, length in ((1, 1), (1, 2), (3, 5), (2, 8), (2, 9), (1, 40)):
        ids = torch.randint(5, 200, (size, length))
        inputs = {"input_ids": ids.numpy(), "attention_mask": torch.ones_like(ids).numpy()}
        [states] = session.run(["last_hidden_state"], inputs)
        assert_close(torch.from_numpy(states), model.backbone(ids).last_hidden_state, rtol=1e-3, atol=1e-3)
