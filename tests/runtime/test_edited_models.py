"""People edit config.json, and copies break off."""

import json
import shutil

import pytest
from transformers import AutoModel, BertTokenizer

from toys import LABELS

EDITS = {
    "a label added": ({"id2label": LABELS | {3: "SIZE"}}, "id2label"),
    "a label dropped": ({"id2label": {0: "BRAND", 1: "COLOR"}}, "id2label"),
    "a gap": ({"id2label": {0: "BRAND", 1: "COLOR", 3: "SIZE"}}, "no gaps"),
    "a list": ({"id2label": list(LABELS.values())}, "id2label must map numbers to names"),
    "a quoted threshold": ({"threshold": "0.5"}, "threshold must be a number"),
    "no threshold": ({"threshold": None}, "threshold must be a number"),
    "a quoted number": ({"window_length": "64"}, "window_length must be a whole number"),
    "a quoted flag": ({"split_tokens": "false"}, "split_tokens must be true or false"),
    "a newer format": ({"format_version": 99}, "upgrade"),
}


@pytest.fixture(params=["trained", "exported"])
def folder(request, tmp_path):
    return shutil.copytree(request.getfixturevalue(request.param), tmp_path / "model")


def edit(folder, changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def refusal(cli, folder, dev_file):
    code, out, err = cli("predict", folder, dev_file)
    assert (code, out, err.count("\n"), str(folder) in err) == (2, "", 1, True)
    return err


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_config_is_named_with_the_cause(name, folder, dev_file, cli):
    changes, cause = EDITS[name]
    edit(folder, changes)
    message = refusal(cli, folder, dev_file)
    assert ("config.json" in message, cause in message) == (True, True)


@pytest.mark.parametrize("changes", [{"head_size": 32}, {"head_type": "efficient"}, {"memory_layers": 1}], ids=str)
def test_a_config_that_does_not_fit_the_weights_is_refused(changes, trained, tmp_path):
    edit(shutil.copytree(trained, tmp_path / "model"), changes)
    with pytest.raises(OSError, match=r"config\.json does not fit the weights|left random"):
        AutoModel.from_pretrained(tmp_path / "model")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.*"])
def test_a_file_that_was_cut_short_is_named(name, folder, dev_file, cli):
    [path] = folder.glob(name)
    path.write_bytes(path.read_bytes()[:500])
    assert path.name in refusal(cli, folder, dev_file)


def test_another_models_tokenizer_is_refused(folder, dev_file, cli):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(300))]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    assert "tokenizer.json: it has 305 tokens, and the encoder only 256" in refusal(cli, folder, dev_file)


def test_a_stale_graph_beside_weights_is_not_used(trained, dev_file, tmp_path, cli):
    (shutil.copytree(trained, tmp_path / "model") / "model.onnx").write_text("of an older model")
    code, _, err = cli("predict", tmp_path / "model", dev_file)
    assert (code, "model.onnx is not used" in err) == (0, True)
