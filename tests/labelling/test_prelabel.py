import json

import pytest

from globalpointer_training import prelabel, read_documents
from toys import parse_jsonl, quoted

TERMS = {"Acme": "BRAND", "Asa": "BRAND", "New Balance": "BRAND", "new": "STATE", "balance bike": "PRODUCT"}
TERMS |= {"耐克": "BRAND", "Strasse": "PLACE", "café": "PLACE", "ab cd": "A", "cd ef": "B"}


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("ACME's Acmes, subacme (ａｃｍｅ)", ["ACME", "ａｃｍｅ"]),
        ("红色耐克Acme跑鞋", ["Acme", "耐克"]),
        ("ﬁ🔥 Straße cafe\u0301 \ud800", ["Straße", "cafe\u0301"]),
        ("as a gift", []),
        ("new  balance, new", ["new", "new  balance"]),
        ("new balance bike", ["balance bike", "new"]),
        ("ab cd ef", ["ab cd"]),
        ("", []),
    ],
)
def test_the_rules_of_matching(text, marked):
    [found] = prelabel([text], [{"term": term, "label": label} for term, label in TERMS.items()])
    assert [quote for quote, _ in quoted(found)] == marked


@pytest.fixture
def files(tmp_path):
    (tmp_path / "feed.csv").write_text("sku,title\n1,Acme hat\n2,acme Red Rock\n3,nothing\n")
    (tmp_path / "terms.csv").write_text(
        "term,label,id\nAcme,BRAND,007\nACME,BRAND,\nRed Rock,BRAND,\nred rock,COLOR,\nred,COLOR,\n"
    )
    return tmp_path / "feed.csv", "--terms", tmp_path / "terms.csv"


def test_a_term_with_two_labels_is_reported_and_not_marked(files, cli):
    result = cli("prelabel", *files)
    documents = parse_jsonl(result.out)
    assert list(map(quoted, documents)) == [[("Acme", "BRAND")], [("acme", "BRAND")], []]
    assert documents[0]["entities"][0]["id"] == "007"
    assert {(d["labelled_by"], d["incomplete"]) for d in documents} == {("terms", True)}
    assert "2  Acme (BRAND)" in result.err
    assert "1  Red Rock (BRAND, COLOR)" in result.err


def test_corrections_in_label_studio_do_not_come_back_as_incomplete(files, cli):
    tasks = json.loads(cli("prelabel", *files, "--to", "label-studio").out)
    export = [{"data": task["data"], "annotations": task["predictions"]} for task in tasks]
    first = next(read_documents(export))
    assert (quoted(first), first["sku"]) == ([("Acme", "BRAND")], "1")
    assert first.keys().isdisjoint({"labelled_by", "incomplete"})


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.conll"])
def test_other_files_come_back_as_incomplete(name, files, cli, tmp_path):
    assert cli("prelabel", *files, "--output", tmp_path / name).code == 0
    documents = list(read_documents(tmp_path / name))
    assert (quoted(documents[0]), [item["incomplete"] for item in documents]) == ([("Acme", "BRAND")], [True] * 3)


def test_a_feeds_own_column_does_not_make_it_complete(files, cli, tmp_path):
    files[0].write_text("title,incomplete\nAcme hat,no\n")
    assert cli("prelabel", *files, "--output", tmp_path / "out.csv").code == 0
    [item] = read_documents(tmp_path / "out.csv")
    assert (item["incomplete"], item["incomplete_input"]) == (True, "no")


def test_the_terms_are_an_input(files, cli):
    assert "also an input" in cli("prelabel", *files, "--output", files[2]).err
    assert "no such file" in cli("prelabel", files[0], "--terms", "brands").err
