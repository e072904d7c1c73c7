import json
from pathlib import Path

import pytest
import torch

from globalpointer_training import load_pipeline
from globalpointer_training.interop.onnx_graph import write_graph
from globalpointer_training.runtime.onnx_backend import OnnxModel
from toys import found, make_model, queries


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
    write_graph(model, tmp_path / "model.onnx", int8=False)
    exported = OnnxModel(model.config, tmp_path / "model.onnx")
    for lengths in ([2], [300, 9, 150]):
        mask = (torch.arange(lengths[0]) < torch.tensor(lengths)[:, None]).long()
        inputs = {"input_ids": torch.randint(5, 200, mask.shape) * mask, "attention_mask": mask, "threshold": 0}
        inputs |= dict.fromkeys(("start_mask", "end_mask", "offset_mapping"))
        torch.testing.assert_close(exported(**inputs).span_logits, model(**inputs).span_logits, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("flags", [[], ["--int8"]], ids=str)
def test_an_exported_folder_predicts_and_evaluates(flags, trained, dev_file, tmp_path, cli):
    code, out, err = cli("export", trained, dev_file, "--output", tmp_path / "onnx", *flags)
    assert (code, err) == (0, "")
    assert "Agreement with the original: 100.00% on 41 texts" in out
    assert json.loads(cli("evaluate", tmp_path / "onnx", dev_file, "--json").out)["f1"] == 1
    assert str(Path(torch.__file__).parent).encode() not in (tmp_path / "onnx/model.onnx").read_bytes()
    if not flags:
        long_text = " ".join(item["text"] for item in queries(150))
        assert found(load_pipeline(tmp_path / "onnx")(long_text)) == found(
            load_pipeline(trained, precision="fp32")(long_text)
        )


def test_an_export_that_disagrees_is_refused(trained, dev_file, tmp_path, cli, monkeypatch):
    def write_another_model(model, path, int8):
        write_graph(make_model(), path, int8)

    monkeypatch.setattr("globalpointer_training.interop.exporting.write_graph", write_another_model)
    code, _, err = cli("export", trained, dev_file, "--output", tmp_path / "onnx", "--int8")
    assert (code, "below the floor of 95.00%" in err, list(tmp_path.iterdir())) == (2, True, [])
