"""Labels that are values with no offsets."""

import pytest

from globalpointer_training import InputError, check, read_documents
from globalpointer_training.formats.matching import SearchableText
from toys import quoted

TEXT = "Acme boots in Nautical Navy"
CATALOGUE = (
    "id,text,brand,color,shop\n"
    "1,red Acme hat by Acme,Acme,Red,north\n"
    "2,Bolt cap in blue,Bolt,blue | teal,south\n"
    "3,NA scarf,NA,,north\n"
    "4,plain sock,n/a,N/A,north\n"
)


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("bored Red red", "red", [(10, 13)]),
        ("Größe ＡＣＭＥ 64gb", "acme 64 GB", [(6, 15)]),
        ("GROSSE Größe", "größe", [(7, 12)]),
        ("赤いﾅｲｷﾞの靴", "ナイギ", [(2, 6)]),
        ("新iPhoneケース", "iPhone", [(1, 7)]),
        ("나이키는", "나이키", [(0, 3)]),
        ("cafe\u0301 bar", "Café", [(0, 5)]),
        ("cafe\u0301 bar", "cafe", []),
        ("Men's 5.5", "S", []),
        ("8400 5.5", "5", []),
        ("Flat,Navy,4 M", "4 M", [(10, 13)]),
    ],
)
def test_where_a_value_is_found(text, value, expected):
    assert SearchableText(text).find(value) == expected


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "Brand": "Acme", "Color": "nautical navy"},
        {"title": TEXT, "attributes": {"Brand": "Acme", "Color": ["Nautical Navy"], "Size": "n/a"}},
        {"text": TEXT, "output": '{"Brand": "Acme", "Color": "Nautical Navy"}'},
        {"text": TEXT, "entities": {"Brand": ["Acme"], "Color": ["Nautical Navy"]}},
        {"text": TEXT, "label": {"Brand": "Acme", "Color": "Nautical Navy"}},
        {"text": TEXT, "entities": [{"text": "Acme", "label": "Brand"}, {"text": "Nautical Navy", "label": "Color"}]},
        {"input": TEXT, "target_scores": {"Brand": {"Acme": 1}, "Color": {"Nautical Navy": 1}, "Size": {"n/a": 1}}},
    ],
)
def test_each_shape_of_values(record):
    [item] = read_documents([record | {"category": "boots"}])
    assert quoted(item) == [("Acme", "Brand"), ("Nautical Navy", "Color")]
    assert (set(item), item["category"]) == ({"text", "entities", "category"}, "boots")


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("Acme by Acme", {"A": "Acme"}, [(0, "A"), (8, "A")]),
        ("Red Wing in Red", {"B": "Red", "A": "Red Wing"}, [(0, "A"), (12, "B")]),
        ("Red Wing", {"B": "Red", "A": "Red Wing"}, [(0, "A"), (0, "B")]),
        ("Black in Black", {"A": "Black", "B": "Black"}, [(0, "A"), (9, "B")]),
    ],
)
def test_a_value_that_occurs_twice(text, values, expected):
    [item] = read_documents([{"text": text, "entities": values}])
    assert [(entity["start"], entity["label"]) for entity in item["entities"]] == expected


@pytest.fixture
def catalogue(tmp_path):
    (tmp_path / "catalogue.csv").write_text(CATALOGUE)
    return tmp_path / "catalogue.csv"


def test_missing_is_not_absent(catalogue):
    items = list(read_documents(catalogue))
    assert list(map(quoted, items[1:])) == [[("Bolt", "brand")], [("NA", "brand")], []]
    assert [item.get("annotated_labels") for item in items] == [None, ["brand"], None, None]
    items = read_documents(catalogue, empty_cells="unannotated")
    assert [item.get("annotated_labels") for item in items] == [None, ["brand"], ["brand"], None]


def test_types_that_come_later_are_known_to_an_earlier_document():
    first, _ = read_documents(iter([{"text": "a", "entities": {"A": "x"}}, {"text": "b", "entities": {"B": "b"}}]))
    assert first["annotated_labels"] == ["B"]


def test_label_columns_can_be_named(catalogue):
    first, *_ = read_documents(catalogue, label_columns="color")
    assert (quoted(first), first["brand"]) == ([("red", "color")], "Acme")
    with pytest.raises(InputError, match="no column 'colour'"):
        list(read_documents(catalogue, label_columns=["colour"]))


def test_check_shows_what_was_taken_and_what_was_not_found(catalogue, cli):
    report, out = check(catalogue), cli("check", catalogue).out
    assert (report["values_not_found"], report["values_found_twice"]) == (1, 1)
    assert "The text is the column 'text'; the labels are the values in the columns 'brand', 'color';" in out
    assert "line 3: 'teal' (color)" in out
    assert "line 2: 'Acme' (brand)" in out


def test_oa_mine_reads_as_it_is(corpora):
    report = check(corpora / "oa-mine/test.jsonl")
    assert (report["documents"], report["values_not_found"], report["values_found_twice"]) == (491, 6, 26)
