"""The one file of code in a checkpoint. tests/fitting/test_hub.py runs it where the package is not installed."""

import ast
import json
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from releases import unpack
from transformers import AutoModel, AutoTokenizer, pipeline
from transformers.dynamic_module_utils import get_class_from_dynamic_module

import modeling_globalpointer
from modeling_globalpointer.saving import SHIPPED_FILE, shipped_code
from toys import make_model, queries

WRITER = runpy.run_path(str(Path(__file__).parents[2] / "utils/write_shipped_file.py"))
MINE = dict.fromkeys(("settings.py", "pipeline.py", "words.py", "handler.py", "requirements.txt", "README.md"), "mine")


def code_in(folder):
    return sorted(path.name for path in folder.glob("*.py"))


def test_it_is_not_stale():
    assert shipped_code().decode().splitlines() == WRITER["shipped_code"]().splitlines(), "Run write_shipped_file.py."


def test_two_meanings_of_a_name_are_refused(tmp_path):
    package = shutil.copytree(WRITER["PACKAGE"], tmp_path / "package")
    with (package / "nn/heads.py").open("a") as file:
        file.write("MASKED = 0\n")
    with pytest.raises(ValueError, match="gives MASKED another meaning"):
        WRITER["shipped_code"](package)


def test_it_needs_only_what_comes_with_transformers_and_leaves_out_training():
    nodes = list(ast.walk(ast.parse(shipped_code())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    assert libraries == {"huggingface_hub", "numpy", "tokenizers", "torch", "transformers"}
    assert b"class DocumentEncoder" not in shipped_code()


def test_it_answers_as_the_package_and_saves_itself_again(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    monkeypatch.delitem(sys.modules, "transformers_modules", raising=False)
    folder = Path(shutil.copytree(trained, tmp_path / "model"))
    model_class, pipeline_class = (
        get_class_from_dynamic_module(f"modeling_globalpointer.{name}", folder)
        for name in ("AutoModelForGlobalPointerNER", "GlobalPointerPipeline")
    )
    model_class.register_for_auto_class("AutoModel")  # As `AutoModel` does with remote code.
    own = pipeline_class(model_class.from_pretrained(folder), AutoTokenizer.from_pretrained(folder))
    texts, ours = [each["text"] for each in queries(8)] + ["", "red hat " * 400], pipeline("globalpointer-ner", trained)
    for options in ({}, {"overlap": "cover", "alternatives": 2, "details": True}, {"shape": "tree", "threshold": 0.01}):
        assert own(texts, **options) == ours(texts, **options)

    for target in (folder, tmp_path / "elsewhere"):
        own.save_pretrained(target)
        assert (code_in(target), (target / SHIPPED_FILE).read_bytes()) == ([SHIPPED_FILE], shipped_code())
        assert pipeline("globalpointer-ner", str(target))(texts) == ours(texts)
    (folder / SHIPPED_FILE).write_text("mine")
    with pytest.raises(ValueError, match="did not write"):
        own.save_pretrained(folder)
    assert (folder / SHIPPED_FILE).read_text() == "mine"


@pytest.mark.parametrize(("version", "name"), [(1, "standard"), (2, "standard"), (3, "updated")])
def test_saving_over_an_older_checkpoint_removes_its_code_and_its_words_alone(version, name, tmp_path):
    folder = unpack(version, tmp_path) / name
    for file in ("pipeline.py", "words.py"):
        (folder / file).write_text("mine")
    AutoModel.from_pretrained(folder).save_pretrained(folder)
    assert code_in(folder) == [SHIPPED_FILE, "pipeline.py", "words.py"]
    assert not (folder / "requirements.txt").exists()
    assert "usual_tokens" not in json.loads((folder / "config.json").read_text())


def test_a_users_files_survive_a_save_or_stop_it(tmp_path):
    for name, content in MINE.items():
        (tmp_path / name).write_text(content)
    for _ in range(2):
        make_model().save_pretrained(tmp_path)
    assert {name: (tmp_path / name).read_text() for name in MINE} == MINE

    edited, config = (
        shipped_code().replace(b"import torch", b"import torch, os", 1),
        (tmp_path / "config.json").read_text(),
    )
    (tmp_path / SHIPPED_FILE).write_bytes(edited)
    with pytest.raises(ValueError, match="was edited"):
        make_model(threshold=0.1).save_pretrained(tmp_path)
    assert ((tmp_path / SHIPPED_FILE).read_bytes(), (tmp_path / "config.json").read_text()) == (edited, config)
    (tmp_path / SHIPPED_FILE).write_bytes(shipped_code().replace(b"\n", b"\r\n"))
    make_model().save_pretrained(tmp_path)


def test_code_that_a_killed_save_cut_short_is_replaced(tmp_path):
    (tmp_path / SHIPPED_FILE).write_bytes(shipped_code()[:65536])
    make_model().save_pretrained(tmp_path)
    assert (tmp_path / SHIPPED_FILE).read_bytes() == shipped_code()


def test_in_the_working_directory_it_gives_way_to_the_package(trained, tmp_path, monkeypatch):
    (tmp_path / "installed/modeling_globalpointer").mkdir(parents=True)
    (tmp_path / "installed/modeling_globalpointer/__init__.py").write_text("IS_PACKAGE = True")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.syspath_prepend(trained)
    monkeypatch.delitem(sys.modules, modeling_globalpointer.__name__)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert import_module(modeling_globalpointer.__name__).IS_PACKAGE
    assert sys.path[0] == trained
