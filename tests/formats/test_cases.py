"""Files as other tools and people write them. `expected.json` has the documents, or a word of the message."""

import json
from pathlib import Path

import pytest

from globalpointer_training import InputError, read_documents
from globalpointer_training.formats.documents import DocumentReader

FILES = Path(__file__).parents[1] / "cases/files"
CASES = json.loads((FILES / "expected.json").read_text("utf-8"))
READ = [name for name in CASES if "documents" in CASES[name]]


def essence(documents):
    return [(d["text"], sorted((e["start"], e["end"], e["label"]) for e in d["entities"])) for d in documents]


@pytest.mark.parametrize("name", READ)
def test_a_file_gives_its_documents(name):
    reader = DocumentReader(FILES / name)
    assert essence(reader) == essence(CASES[name]["documents"])
    assert "the labels are missing" not in reader.interpretation


@pytest.mark.parametrize("name", [name for name in CASES if name not in READ])
def test_a_file_with_no_sure_reading_is_refused(name):
    with pytest.raises(InputError, match=CASES[name]["message"]):
        list(read_documents(FILES / name))


@pytest.mark.parametrize("name", [name for name in READ if (FILES / name).is_file() and not name.endswith(".gz")])
def test_a_file_saved_on_windows_gives_the_same(name, tmp_path):
    (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + (FILES / name).read_bytes().replace(b"\n", b"\r\n"))
    assert essence(read_documents(tmp_path / name)) == essence(CASES[name]["documents"])
