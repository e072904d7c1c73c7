import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig
from modeling_globalpointer.nn.deberta import keep_rows_in_reach
from toys import ENCODERS, LABELS, encoder_config, make_model

IDS = torch.tensor([[2, 10, 11, 12, 13, 3], [2, 14, 3, 0, 0, 0]])
BATCH = {"input_ids": IDS, "attention_mask": (IDS != 0).long()}
ROWS = torch.tensor([[[0, 1, 2], [2, 1, 4]], [[-100] * 3] * 2])


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_encoder_is_wrapped_trained_saved_and_loaded(kind, tmp_path):
    bare = AutoModel.from_config(encoder_config(kind)).eval()
    bare.save_pretrained(tmp_path / "bare")
    model = AutoModelForGlobalPointerNER.from_pretrained(tmp_path / "bare", id2label=LABELS)
    assert not model.training
    keep_rows_in_reach(bare)  # The stock DeBERTa rounds otherwise. test_deberta.py compares the two.
    assert torch.equal(model.backbone(**BATCH)[0], bare(**BATCH)[0])

    model.train()(**BATCH, span_targets=ROWS).loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []

    model.eval().save_pretrained(tmp_path / "finished")
    loaded = AutoModel.from_pretrained(tmp_path / "finished")
    assert torch.equal(loaded(**BATCH).logits, model(**BATCH).logits)
    assert loaded.config.id2label == LABELS
    assert loaded.longest_trained_span == 6
    alone = loaded(IDS[1:, :3]).logits[0]
    torch.testing.assert_close(loaded(**BATCH).logits[1, :, :3, :3], alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_full_default_window_fits_the_encoder(kind):
    model = make_model(kind)
    assert model.config.window_length == 512
    assert model(torch.full((1, 512), 9), output_logits=False).span_logits.isfinite().all()


def test_masked_logits_are_the_lowest_finite_value():
    logits = make_model()(**BATCH).logits
    is_span = torch.ones(6, 6).triu().bool() & (IDS != 0)[:, None, None, :]
    assert logits.shape == (2, 3, 6, 6)
    assert torch.equal(logits == torch.finfo(logits.dtype).min, ~is_span.expand_as(logits))


def test_all_forms_of_target_give_one_loss():
    model, grid = make_model(), torch.zeros(2, 3, 6, 6)
    grid[0, 0, 1, 2] = grid[0, 2, 1, 4] = 1
    expected = model(**BATCH, labels=grid).loss
    for targets in (ROWS, grid, grid.bool()):
        output = model(**BATCH, span_targets=targets)
        torch.testing.assert_close(output.loss, expected)
        assert output.logits is None
    assert model(**BATCH, span_targets=ROWS, output_logits=True).logits.shape == grid.shape
    with pytest.raises(ValueError, match="span_targets"):
        model(**BATCH, labels=ROWS)


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [True, False])
def test_half_precision_is_finite_with_padding_and_an_empty_row(head_type, dtype, autocast):
    model = make_model(head_type=head_type).train().to(torch.float32 if autocast else dtype)
    ids = torch.full((2, 400), 9)
    ids[1, 3:] = 0
    with torch.autocast("cpu", dtype, enabled=autocast):
        loss = model(ids, ids != 0, span_targets=ROWS).loss
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
def test_a_new_head_starts_by_doubting_every_span(head_type, encoder):
    model = AutoModelForGlobalPointerNER.from_pretrained(encoder, id2label=LABELS, head_type=head_type)
    logits = model(torch.randint(5, 200, (1, 512))).logits
    assert logits.max() < -5
    assert logits[0, :, 0].mean().item() == pytest.approx(-7, abs=0.5)


def test_the_efficient_head_keeps_its_wide_start_through_loading(encoder):
    head = AutoModelForGlobalPointerNER.from_pretrained(encoder, id2label=LABELS, head_type="efficient").head
    assert head.boundary.weight.std() > 5 * head.qk.weight.std()


def test_a_half_precision_encoder_loads_in_float32(tmp_path):
    AutoModel.from_config(encoder_config()).half().save_pretrained(tmp_path)
    model = AutoModelForGlobalPointerNER.from_pretrained(tmp_path, id2label=LABELS)
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("source", ["encoder", "trained"])
def test_renamed_encoder_weights_are_an_error(source, request, tmp_path):
    folder = Path(shutil.copytree(request.getfixturevalue(source), tmp_path / "model"))
    weights = {
        name.replace("attention", "other"): value for name, value in load_file(folder / "model.safetensors").items()
    }
    save_file(weights, tmp_path / "renamed", {"format": "pt"})
    (tmp_path / "renamed").replace(folder / "model.safetensors")
    with pytest.raises(OSError, match="left random"):
        AutoModelForGlobalPointerNER.from_pretrained(folder)


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
def test_new_labels_keep_only_the_weights_of_types_that_stay(head_type, tmp_path, warnings_logged):
    model = make_model(head_type=head_type, threshold=[0.1, 0.2, 0.3])
    model.save_pretrained(tmp_path)
    relabelled = AutoModel.from_pretrained(tmp_path, id2label={0: "PRODUCT", 1: "SIZE", 2: "BRAND"})
    before, after = model(**BATCH).logits, relabelled(**BATCH).logits
    torch.testing.assert_close(after[:, [0, 2]], before[:, [2, 0]])
    assert not torch.equal(after[:, 1], before[:, 1])
    assert relabelled.config.label2id == {"PRODUCT": 0, "SIZE": 1, "BRAND": 2}
    assert relabelled.config.threshold == {"BRAND": 0.1, "PRODUCT": 0.3}
    assert "new head" in warnings_logged()


def test_label2id_alone_names_the_types(encoder, trained):
    label2id = {"SIZE": 1, "BRAND": 0}
    configs = [AutoModelForGlobalPointerNER.from_pretrained(s, label2id=label2id).config for s in (encoder, trained)]
    for config in (*configs, GlobalPointerConfig(label2id=label2id)):
        assert config.id2label == {0: "BRAND", 1: "SIZE"}


def test_replicas_give_spans_of_one_width():
    """nn.DataParallel needs GPUs, so this makes a replica's head as it does: with tensors in place of parameters."""
    model = make_model(threshold=0.501)
    expected = model(**BATCH).spans
    for name, weight in list(model.head.qk.named_parameters()):
        delattr(model.head.qk, name)
        setattr(model.head.qk, name, weight.data)
    spans = model(**BATCH).spans
    assert (spans.shape[1], spans[:, : expected.shape[1]].tolist()) == (8 * 6, expected.tolist())


def test_a_checkpoint_has_the_documented_layout_and_no_pickle(trained):
    folder = Path(trained)
    assert {path.suffix for path in folder.iterdir()} == {".json", ".md", ".py", ".safetensors"}
    others = {name for name in load_file(folder / "model.safetensors") if not name.startswith("backbone.")}
    assert others == {"head.qk.weight", "head.qk.bias", "token_head.weight", "token_head.bias", "longest_trained_span"}
    assert "AutoModel" in json.loads((folder / "config.json").read_text())["auto_map"]
    assert json.loads((folder / "config.json").read_text())["format_version"] == 2


@pytest.mark.parametrize(
    "setting",
    [
        {"head_type": "big"},
        {"head_size": 7},
        {"position_encoding": "sine"},
        {"window_length": 513},
        {"max_span_length": 0},
        {"threshold": 2},
        {"threshold": {"NONE": 0.5}},
        {"id2label": {0: "A", 1: "A"}},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        GlobalPointerConfig(text_config=encoder_config(), **setting)
