import pytest

from globalpointer_training import read_documents
from toys import document, write_jsonl


@pytest.mark.parametrize(
    ("split", "expected"),
    [("train", ["train_devices", "training"]), ("dev", ["shopDev"]), ("test", ["eng.testb"])],
)
def test_a_split_is_a_whole_word_of_a_files_name(split, expected, tmp_path):
    for name in ("train_devices", "training", "latest", "shopDev", "eng.testb", "contest", "constraints"):
        write_jsonl(tmp_path / f"{name}.jsonl", [document(name)])
    assert [item["text"] for item in read_documents(tmp_path, split=split)] == expected
