import shutil
from pathlib import Path

import pytest
from releases import unpack

from globalpointer_training import InputError
from globalpointer_training.core.model_folders import (
    FILE_LIST,
    claimed_folder,
    finish_replacing,
    own_files,
    replacing_model,
)

OLD = {"config.json": '{"model_type": "old"}', "model.onnx": "old", "tokenizer.json": "old", "notes.txt": "mine"}
NEW = {"config.json": '{"model_type": "new"}', "model.safetensors": "new", "tokenizer.json": "new"}
NAMES = ("settings.py", "pipeline.py", "words.py", "requirements.txt", "handler.py", "__main__.py", "vocab.txt")
MINE = dict.fromkeys((*NAMES, "standalone_code/mine.py"), "mine")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def read(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if name[0] != "." and name != FILE_LIST}


def save(folder, files, overwrite=True, inputs=()):
    with claimed_folder(folder, overwrite, inputs), replacing_model(folder) as draft:
        write(draft, files)


def test_a_kill_at_any_moment_leaves_the_old_model_or_the_new(tmp_path, monkeypatch):
    """A copy of the folder before each rename is what a kill would leave there."""
    folder, left = tmp_path / "model", []
    write(folder, OLD)

    def watched(move):
        return lambda *paths: left.append(shutil.copytree(folder, tmp_path / str(len(left)))) or move(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched(Path.replace))
        patch.setattr(Path, "rename", watched(Path.rename))
        with replacing_model(folder) as draft:
            write(draft, NEW)

    whole = NEW | {"notes.txt": "mine"}
    assert (read(folder), list(folder.glob(".*")), len(left) > 5) == (whole, [], True)
    for copy in left:
        assert read(copy) == OLD or "config.json" not in read(copy)
        finish_replacing(copy)
    assert list(map(read, left)) == [OLD] + [whole] * (len(left) - 1)


def test_a_users_files_survive_with_and_without_overwrite(tmp_path):
    write(tmp_path, MINE)
    save(tmp_path, NEW, overwrite=False)
    with pytest.raises(InputError, match="pass --overwrite"):
        save(tmp_path, NEW, overwrite=False)
    save(tmp_path, NEW)
    assert (read(tmp_path), own_files(tmp_path)) == (NEW | MINE, sorted([*NEW, FILE_LIST]))


def test_whatever_was_written_goes_with_its_model_unless_it_was_edited(tmp_path):
    save(tmp_path, NEW | {"rules.csv": "ours", "terms.csv": "ours", "ports/a.js": "ours", "README.md": "ours"})
    write(tmp_path, {"terms.csv": "edited", "ports/__pycache__/a.pyc": ""})
    with pytest.raises(InputError, match="spoil its own input"):
        save(tmp_path, NEW, inputs=[tmp_path / "rules.csv"])
    save(tmp_path, NEW)
    assert read(tmp_path) == NEW | {"terms.csv": "edited"}


@pytest.mark.parametrize("name", ["README.md", "modeling_globalpointer.py", "config.json", "tokenizer.json"])
def test_a_users_file_that_is_in_the_way_stops_a_command_before_any_work(name, tmp_path):
    write(tmp_path, {name: "{}"})
    with pytest.raises(InputError, match=f"holds {name}.*Move it away"), claimed_folder(tmp_path, True, []):
        pytest.fail("The work began.")
    assert read(tmp_path) == {name: "{}"}


def test_a_file_that_gets_in_the_way_during_the_work_is_kept_too(tmp_path):
    with claimed_folder(tmp_path, False, []), replacing_model(tmp_path) as draft:
        write(draft, NEW | {"README.md": "ours"})
        write(tmp_path, {"README.md": "mine", "README.earlier.md": "older"})
    assert read(tmp_path) == NEW | {"README.md": "ours", "README.earlier.md": "older", "README.earlier-2.md": "mine"}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_model_or_export_goes_whole_and_takes_nothing_else(version, line_end, tmp_path):
    for folder in (unpack(version, tmp_path) / "standard", tmp_path / "export"):
        for path in (path for path in folder.rglob("*") if path.suffix in (".py", ".txt", ".js")):
            path.write_bytes(path.read_bytes().replace(b"\n", line_end))
        kept = {"selection.py": (folder / "selection.py").read_text() + "# Edited.\n", "mine.py": ""}
        write(folder, kept)
        if folder.name == "standard":
            kept["README.earlier.md"] = (folder / "README.md").read_text()
        save(folder, NEW)
        assert read(folder) == NEW | kept
