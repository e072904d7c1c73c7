"""Feeds, lists of terms and answers of language models. `expected.json` has each one's command and its right result."""

import json
from pathlib import Path

import pytest
from releases import unpack

from toys import parse_jsonl

FILES = Path(__file__).parents[1] / "cases/shop-files"
CASES = json.loads((FILES / "expected.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return unpack(1, tmp_path_factory.mktemp("released")) / "standard"


def essence(documents):
    return [(d["text"], sorted((e["start"], e["end"], e["label"]) for e in d["entities"])) for d in documents]


@pytest.mark.parametrize("name", CASES)
def test_a_shop_file_gives_its_result(name, model, cli, monkeypatch):
    case = CASES[name]
    monkeypatch.chdir(FILES)
    code, out, err = cli(*(model if argument == "MODEL" else argument for argument in case["args"]))
    if "message" in case:
        assert (code, case["message"] in err) == (2, True), err
        return
    assert code == 0, err
    documents = parse_jsonl(out)
    if "texts" in case:
        assert [item["text"] for item in documents] == case["texts"]
    elif "ids" in case:
        assert [[entity["id"] for entity in item["entities"]] for item in documents] == case["ids"]
    else:
        assert essence(documents) == essence(case["documents"])
