"""Relations as each tool writes them."""

import json

import pytest

from globalpointer_training import convert, read_documents
from toys import quoted_relations, write_jsonl

TEXT, WORDS = "500 ml shampoo", ["500", "ml", "shampoo"]
ANSWER = [("500 ml", "SIZE_OF", "shampoo")]
PRODUCT, SIZE = {"start": 7, "end": 14, "label": "PRODUCT"}, {"start": 0, "end": 6, "label": "SIZE"}


def task(**relation):
    regions = [{"id": e["label"], "value": e | {"labels": [e["label"]]}} for e in (PRODUCT, SIZE)]
    arrow = {"type": "relation", "from_id": "SIZE", "to_id": "PRODUCT", "direction": "right", "labels": ["SIZE_OF"]}
    return {"data": {"text": TEXT}, "annotations": [{"result": [arrow | relation, *regions]}]}


RECORDS = {
    "ours": {"text": TEXT, "entities": [PRODUCT, SIZE], "relations": [{"head": 1, "tail": 0, "label": "SIZE_OF"}]},
    "label-studio": task(),
    "label-studio/left": task(from_id="PRODUCT", to_id="SIZE", direction="left"),
    "doccano": {
        "text": TEXT,
        "entities": [
            {"id": 4, "start_offset": 7, "end_offset": 14, "label": "PRODUCT"},
            {"id": 0, "start_offset": 0, "end_offset": 6, "label": "SIZE"},
        ],
        "relations": [{"id": 1, "from_id": 0, "to_id": 4, "type": "SIZE_OF"}],
    },
    "prodigy": {
        "text": TEXT,
        "spans": [PRODUCT, SIZE],
        "relations": [{"head": 1, "child": 2, "head_span": SIZE, "child_span": PRODUCT, "label": "SIZE_OF"}],
        "answer": "accept",
    },
    "spert": {
        "tokens": WORDS,
        "entities": [{"type": "PRODUCT", "start": 2, "end": 3}, {"type": "SIZE", "start": 0, "end": 2}],
        "relations": [{"type": "SIZE_OF", "head": 1, "tail": 0}],
    },
    "dygie": {
        "sentences": [["Hi"], WORDS],
        "ner": [[], [[3, 3, "PRODUCT"], [1, 2, "SIZE"]]],
        "relations": [[], [[1, 2, 3, 3, "SIZE_OF"]]],
    },
}


@pytest.mark.parametrize("name", RECORDS)
def test_they_are_read_and_survive_converting(name, tmp_path, warnings_logged):
    convert(write_jsonl(tmp_path / "in.jsonl", [RECORDS[name]]), tmp_path / "out.jsonl")
    [item] = read_documents(tmp_path / "out.jsonl")
    assert (item["relations"], quoted_relations(item)) == ([{"head": 0, "tail": 1, "label": "SIZE_OF"}], ANSWER)
    assert not warnings_logged()


def test_brat_may_list_a_relation_before_its_entities(tmp_path, warnings_logged):
    (tmp_path / "a.txt").write_text(TEXT)
    lines = [
        "R1\tSIZE_OF Arg2:T1 Arg1:T2\t",
        "T1\tPRODUCT 7 14\tshampoo",
        "T2\tSIZE 0 6\t500 ml",
        "R2\tOF Arg1:T1 Arg2:E1",
    ]
    (tmp_path / "a.ann").write_text("\r\n".join(lines))
    assert list(map(quoted_relations, read_documents(tmp_path))) == [ANSWER]
    assert "1 relations were left out" in warnings_logged()


def test_label_studios_arrows_may_go_both_ways_and_have_no_label(warnings_logged):
    [item] = read_documents([task(direction="bi", labels=[])])
    assert quoted_relations(item) == [("500 ml", "related", "shampoo"), ("shampoo", "related", "500 ml")]
    assert "1 relations have no label" in warnings_logged()


def test_they_go_to_label_studio_and_come_back(tmp_path):
    convert([RECORDS["ours"]], tmp_path / "tasks.json", to="label-studio")
    [written] = json.loads((tmp_path / "tasks.json").read_text())
    [item] = read_documents([{"data": written["data"], "annotations": written["predictions"]}])
    assert (written["data"], quoted_relations(item)) == ({"text": TEXT}, ANSWER)


@pytest.mark.parametrize(("name", "count"), [("conll04/dev.json", 343), ("scierc/test.json", 974)])
def test_public_files_have_their_published_counts(name, count, corpora):
    assert sum(len(quoted_relations(item)) for item in read_documents(corpora / name)) == count
