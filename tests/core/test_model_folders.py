import shutil
from pathlib import Path

from globalpointer_training.core.model_folders import finish_replacing, replacing_model

OLD = {"config.json": "old", "model.onnx": "old", "tokenizer.json": "old", "notes.txt": "mine"}
NEW = {"config.json": "new", "model.safetensors": "new", "tokenizer.json": "new"}


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content)


def read(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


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


def test_the_endpoint_files_of_an_older_checkpoint_go_with_it(tmp_path):
    write(tmp_path, OLD | {"handler.py": "old", "requirements.txt": "old"})
    with replacing_model(tmp_path) as draft:
        write(draft, NEW)
    assert read(tmp_path) == NEW | {"notes.txt": "mine"}
