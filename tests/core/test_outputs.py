"""Output files."""

import errno
import os
import resource
from pathlib import Path

import pytest

from globalpointer_training import InputError
from globalpointer_training.core.outputs import open_output


@pytest.mark.parametrize("output", ["missing/../feed.csv", "feed.csv/", "missing/../link.csv", "missing/../hard.csv"])
def test_an_input_is_known_under_any_path(output, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("feed.csv").write_text(feed := "title,BRAND\nAcme hat,Acme\n")
    Path("link.csv").symlink_to("feed.csv")
    Path("hard.csv").hardlink_to("feed.csv")
    result = cli("convert", "feed.csv", "--output", output)
    assert (result.code, "is also an input" in result.err, Path("feed.csv").read_text()) == (2, True, feed)


def test_only_the_drafts_of_dead_commands_are_removed(tmp_path):
    def left_by(name):
        with open_output(tmp_path / name):
            [draft] = tmp_path.glob(".*")
        return draft

    own, recent, old = map(left_by, "abc")
    for file in (own, recent, old, users := tmp_path / ".download.part"):
        file.touch()
    for file in (old, users):
        os.utime(file, (0, 0))
    with open_output(tmp_path / "a") as first:
        first.write("the last to finish")
        with open_output(tmp_path / "a"):
            pass
    assert ({*tmp_path.glob(".*")}, (tmp_path / "a").read_text()) == ({recent, users}, "the last to finish")


def test_a_read_only_folder_is_reported_under_the_outputs_name(tmp_path, monkeypatch):
    def refuse(path, **options):  # Permissions do not hold back the root user, who runs many CI jobs.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(InputError, match=r"out\.csv: Read-only file system\.$"), open_output(tmp_path / "out.csv"):
        pass


def test_a_failed_write_names_the_output_and_leaves_the_earlier_one(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match=r"out\.csv: File too large"), open_output(path) as stream:
            stream.write("x" * 200)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "earlier")
