import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from globalpointer_training import InputError, embed, export, load_pipeline, train
from globalpointer_training.interop import onnx_graph
from globalpointer_training.interop.trimming import ENOUGH_TOKENS, trim_vocabulary
from globalpointer_training.runtime.onnx.backend import OnnxBackend
from modeling_globalpointer.text.batches import make_batch, padded
from modeling_globalpointer.torch_backend import TorchBackend
from toys import found, make_model, queries

LONG_TEXT = " ".join(item["text"] for item in queries(150))


def by_span(result):
    return dict(zip(map(tuple, result.spans.tolist()), result.logits.tolist(), strict=True))


@pytest.mark.parametrize(
    ("kind", "head_type", "positions"),
    [
        ("xlm-roberta", "efficient", "relative"),
        ("distilbert", "standard", "relative"),
        ("modernbert", "efficient", "rope"),
        ("deberta-v2", "standard", "rope"),
    ],
)
def test_the_graph_gives_the_models_spans_at_any_size(kind, head_type, positions, tmp_path):
    model = make_model(kind, head_type=head_type, position_encoding=positions)
    for weight in model.head.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    if kind == "modernbert":
        (tmp_path / "model.onnx").write_bytes(onnx_graph.fused_graph(model).SerializeToString())
    else:
        onnx_graph.write_graph(model, tmp_path / "model.onnx")
    exported, original = OnnxBackend(tmp_path / "model.onnx", model.config), TorchBackend(model)
    for lengths in ([2], [300, 9, 150]):
        offsets = padded([[(index, index + 1) for index in range(length)] for length in lengths], -1, 2)
        batch = make_batch([np.random.default_rng(0).integers(5, 200, length) for length in lengths], offsets)
        ours, theirs = (by_span(backend.find(batch, [0, 0, 0])) for backend in (exported, original))
        shared = ours.keys() & theirs.keys()  # Each window keeps only its best, and rounding decides the last of them.
        assert len(shared) >= 0.999 * len(ours) == 0.999 * len(theirs) > 0
        assert {span: ours[span] for span in shared} == pytest.approx({span: theirs[span] for span in shared}, abs=1e-3)


def test_an_export_predicts_evaluates_and_embeds(exported, trained, dev_file, cli):
    assert json.loads(cli("evaluate", exported, dev_file, "--json").out)["f1"] == 1
    assert str(Path(torch.__file__).parent).encode() not in (exported / "model.onnx").read_bytes()
    assert found(load_pipeline(exported)(LONG_TEXT)) == found(load_pipeline(trained, precision="fp32")(LONG_TEXT))
    ours, theirs = ([row["vector"] for row in embed(model, ["red hat", LONG_TEXT])] for model in (exported, trained))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_an_exports_pipeline_is_pickled_and_copied(exported):
    ner = load_pipeline(exported, types=["BRAND"])
    for other in (pickle.loads(pickle.dumps(ner)), copy.deepcopy(ner)):
        assert other("red Acme [SEP] hat") == ner("red Acme [SEP] hat") != []


def test_in_int8_a_texts_answer_is_its_own(trained, dev_file, tmp_path, cli):
    code, out, err = cli("export", trained, dev_file, "--output", tmp_path / "onnx", "--int8")
    assert (code, err, "Agreement with the original: 100.00% on 41 texts" in out) == (0, "", True)
    assert (tmp_path / "onnx/model.onnx").stat().st_size < Path(trained, "model.safetensors").stat().st_size
    ner, texts = load_pipeline(tmp_path / "onnx", threshold=0.01), [item["text"] for item in queries(30, seed=9)]
    for text, entities in zip(texts, ner([*texts, "?!" * 40, LONG_TEXT[:300]]), strict=False):
        assert entities == [entity | {"score": pytest.approx(entity["score"], abs=1e-6)} for entity in ner(text)]


def test_int8_leaves_the_layer_that_it_harms_in_float32(trained, dev_file, tmp_path):
    """One unit of the feed-forward layer is huge and unused, as in DeBERTa, so it takes up all of int8's range."""
    ner = load_pipeline(trained, device="cpu", precision="fp32")
    layer = ner.model.backbone.encoder.layer[0]
    layer.intermediate.dense.bias.data[0], layer.output.dense.weight.data[:, 0] = 1e5, 0
    # Two others cancel each other, until they are rounded.
    layer.intermediate.dense.weight.data[1:3] = torch.linspace(-100, 100, 32)
    layer.intermediate.dense.bias.data[1:3] = torch.tensor([5000, 5200])
    layer.output.dense.weight.data[:, 1:3] = torch.linspace(-1, 1, 32)[:, None] * torch.tensor([1, -1])
    layer.output.dense.bias.data += torch.linspace(-200, 200, 32)
    ner.save_pretrained(tmp_path / "spiky")
    report = export(tmp_path / "spiky", dev_file, tmp_path / "onnx", int8=True, min_agreement=0.999)
    assert (report["float32_layers"], report["agreement"]) == (1, 1)


def test_an_export_that_disagrees_is_refused(exported, trained, tmp_path, cli, monkeypatch):
    other = load_pipeline(trained, precision="fp32")
    other.model.head.qk.weight.data[:32] = 0
    other.save_pretrained(tmp_path / "other")
    monkeypatch.setattr(onnx_graph, "write_graph", lambda _, path: shutil.copy(exported / "model.onnx", path))
    with pytest.raises(InputError, match=r"below the floor of 99\.50%"):
        export(tmp_path / "other", queries(9), tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()


def test_a_model_that_overwrites_an_export_is_the_one_that_answers(exported, encoder, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    train(queries(4), folder, encoder=encoder, epochs=1, overwrite=True)
    assert load_pipeline(folder)("red Acme boots") == []
    assert ((folder / "model.onnx").exists(), (folder / "notes.txt").read_text()) == (False, "mine")


def test_workers_answer_as_one_thread_does(exported, monkeypatch):
    texts = [item["text"] for item in queries(40)]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    ner = load_pipeline(exported)
    assert list(map(found, ner(texts, batch_size=4))) == list(map(found, ner(texts)))
    assert "_narrow_session" in vars(ner.model)


@pytest.mark.parametrize("name", ["deberta", "google-bert/bert-base-multilingual-cased"])
def test_a_trimmed_vocabulary_keeps_the_vectors_of_its_scripts_and_spells_new_words(name, real_tokenizer):
    tokenizer, model = real_tokenizer(name).backend_tokenizer, make_model()
    weights = model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False).weight.clone()
    trimmed = trim_vocabulary(model, tokenizer, ["красные ботинки Acme 42"])
    old, new = (each.encode("белая куртка, size 7½ ёж").ids for each in (tokenizer, trimmed))
    assert torch.equal(model.get_input_embeddings().weight[new], weights[old])
    assert trimmed.get_vocab_size() == model.config.text_config.vocab_size == ENOUGH_TOKENS
    assert ["[UNK]" in trimmed.decode(trimmed.encode(t).ids, False) for t in ("щъыэфх qzxñ", "靴")] == [False, True]


def test_trimming_keeps_the_words_of_every_text(trained, tmp_path, monkeypatch, warnings_logged):
    """Here it keeps no more than it has seen."""
    monkeypatch.setattr("globalpointer_training.interop.trimming.ENOUGH_TOKENS", 0)
    monkeypatch.setattr("globalpointer_training.interop.exporting.MAX_TEXTS", 3)
    texts = ["red Acme hat", "blue Norvik hat", "red Acme hat", "red Tamsa hat"]
    assert export(trained, texts, tmp_path, trim_vocabulary=True)["agreement"] == 1
    ner = load_pipeline(tmp_path)
    assert [word in ner.tokenizer.vocab for word in ("Norvik", "Tamsa", "boots")] == [True, True, False]
    assert "3 tokens were kept only because one of the 4 texts holds them" in warnings_logged()
