from collections import Counter

import pytest

from globalpointer_training import InputError, audit, view
from globalpointer_training.labelling.auditing import _findings, deal_folds
from modeling_globalpointer.text.spans import Span
from toys import QUICK, document, parse_jsonl, queries, write_jsonl


def test_finds_planted_mistakes_and_says_how_to_mend_them(encoder, tmp_path, cli):
    documents = queries(128)
    dropped = documents[7]["entities"].pop(0)
    documents[50]["entities"][0]["label"] = "BRAND"
    documents[90]["entities"][1]["end"] = documents[90]["entities"][2]["end"]
    path = write_jsonl(tmp_path / "train.jsonl", documents)
    flags = [part for name, value in QUICK.items() for part in (f"--{name.replace('_', '-')}", value)]
    result = cli("audit", path, "--encoder", encoder, "--folds", 2, "--epochs", 16, *flags)
    records = parse_jsonl(result.out)
    assert sorted(record["document"] for record in records) == list(range(128))
    first = {record["document"]: record for record in records[:3]}
    actions = {number: [change["action"] for change in record["changes"]] for number, record in first.items()}
    assert actions == {7: ["add"], 50: ["relabel"], 90: ["move"]}
    assert (first[7]["place"], first[7]["text"]) == (f"{path}, line 8", documents[7]["text"])
    assert first[7]["changes"][0]["new"].items() >= dropped.items()
    assert '"mode": "audit"' in view(write_jsonl(tmp_path / "audit.jsonl", records)).html


def test_copies_of_a_text_share_a_fold_and_each_fold_has_entities():
    documents = [*map(document, "abcdefABCDEF"), *(document(text, (text, "A")) for text in "xyz")]
    folds = deal_folds(documents, 3, seed=0)
    assert (folds[:6], sorted(folds[12:]), set(Counter(folds).values())) == (folds[6:12], [0, 1, 2], {5})


@pytest.mark.parametrize(
    ("keys", "actions"),
    [({}, ["remove", "add"]), ({"incomplete": True}, ["remove"]), ({"annotated_labels": ["A"]}, ["remove"])],
)
def test_what_was_not_labelled_is_no_mistake(keys, actions):
    scores = {Span(4, 7, "B"): 0.9}
    findings = _findings(document("red hat", ("red", "A")) | keys, scores, scores)
    assert [change["action"] for change in findings["changes"]] == actions
    assert (findings["suspicion"] == 0.9) == ("add" in actions)


def test_refuses_before_training(train_file, cli):
    with pytest.raises(InputError, match="too few different texts"):
        audit(queries(1) * 9)
    assert "also an input" in cli("audit", train_file, "--output", train_file).err


def test_models_that_learned_too_little_propose_nothing(encoder, warnings_logged):
    records = audit(queries(30), encoder=encoder, folds=2, epochs=1)
    assert {(record["suspicion"], len(record["changes"])) for record in records} == {(0, 0)}
    assert "learned too little to judge" in warnings_logged()
