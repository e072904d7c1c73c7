"""A table gives back the entities that it was written with, until someone edits it."""

import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from globalpointer_training import convert, read_documents
from globalpointer_training.formats.containers.frames import as_frame
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.options import ReadingOptions, WritingOptions
from globalpointer_training.formats.texts import TextReader
from globalpointer_training.formats.values import NOT_FOUND
from globalpointer_training.formats.writing import write_with_progress
from toys import document

KINDS = ["csv", "tsv", "xlsx", "parquet", "frame"]
JUICE = document("orange juice by orange", (0, 6, "FLAVOR"), (16, 22, "BRAND"))
WING = document("Red Wing in Red", (0, 8, "BRAND"), (12, 15, "FLAVOR"))


def spans(documents):
    return [sorted((e["start"], e["end"], e["label"]) for e in item["entities"]) for item in documents]


def table_of(documents, kind, folder):
    """As `predict` writes it, for a feed whose own column `maker` is found in every title."""
    labels = sorted({entity["label"] for item in documents for entity in item["entities"]})
    feed = pd.DataFrame({"artikel": [d["text"] for d in documents], "maker": [d["text"][:3] for d in documents]})
    reader = TextReader(feed, ReadingOptions(text_column="artikel"))
    answers = (row | {"entities": item["entities"]} for row, item in zip(reader, documents, strict=True))
    if kind == "frame":
        return as_frame(feed, answers, labels, reader=reader)
    write_with_progress(answers, WritingOptions(output=folder / f"out.{kind}"), reader, labels)
    return folder / f"out.{kind}"


@st.composite
def labelled(draw):
    pieces = ["a", "A", "ab", " ", " | ", "n/a", "=", "'", '"', "7", "赤", "\n", "\t", ",", "😀", '["a"]', "&"]
    text = "x" + "".join(draw(st.lists(st.sampled_from(pieces), min_size=1, max_size=8)))
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    entities = draw(st.lists(st.tuples(edges, st.sampled_from(["A", "b=c&d", "1"])), min_size=1, max_size=4))
    return document(text, *((*place, label) for place, label in entities))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(documents=st.lists(labelled(), min_size=1, max_size=8))
def test_an_unedited_table_gives_the_same_entities(kind, documents, tmp_path_factory):
    table = table_of([JUICE, *documents], kind, tmp_path_factory.getbasetemp())
    assert spans(read_documents(table)) == spans([JUICE, *documents])


@pytest.mark.parametrize("item", [JUICE, document("Acme", (0, 4, "BRAND")), document("red red", (4, 7, "COLOR"))])
def test_converted_labels_get_their_places_where_values_would_not_do(item, tmp_path):
    convert([item], tmp_path / "out.csv")
    assert list(read_documents(tmp_path / "out.csv")) == [item]


@pytest.mark.parametrize("name", ["jd-titles", "genia"])
def test_the_titles_of_a_shop_and_nested_entities_read_back(name, corpora, tmp_path):
    documents = list(read_documents(corpora / name / "test.jsonl"))[:1000]
    assert spans(read_documents(table_of(documents, "csv", tmp_path))) == spans(documents)


def test_places_survive_sorting_filtering_and_saving_anew(tmp_path):
    documents = [JUICE, document("plain"), WING]
    header, *rows = openpyxl.load_workbook(table_of(documents, "xlsx", tmp_path)).active.values
    with (tmp_path / "saved.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(row[::-1] for row in (header, rows[2], rows[0]))
    options = {"text_column": "artikel", "label_columns": "BRAND,FLAVOR"}
    assert spans(read_documents(tmp_path / "saved.csv", **options)) == spans([WING, JUICE])

    frame = table_of(documents, "frame", tmp_path).sort_values("artikel").query("artikel != 'plain'")
    frame.to_excel(tmp_path / "saved.xlsx", index=False)
    assert spans(read_documents(frame)) == spans([WING, JUICE])
    assert spans(read_documents(tmp_path / "saved.xlsx", **options)) == spans([WING, JUICE])
    assert all(item.keys() == {"text", "entities", "maker"} for item in read_documents(frame))


@pytest.mark.parametrize(
    ("item", "edits", "expected"),
    [
        (JUICE, {"FLAVOR": ""}, [(16, 22, "BRAND")]),
        (JUICE, {"FLAVOR": "orange juice"}, [(0, 12, "FLAVOR"), (16, 22, "BRAND")]),
        (JUICE, {"BRAND": "Orange"}, [(0, 6, "FLAVOR"), (16, 22, "BRAND")]),
        (JUICE, {"artikel": "1 l orange juice by orange"}, [(4, 10, "FLAVOR"), (20, 26, "BRAND")]),
        (WING, {"BRAND": ""}, [(12, 15, "FLAVOR")]),
        (WING, {"artikel": "New Red Wing in Red"}, [(4, 12, "BRAND"), (16, 19, "FLAVOR")]),
        (WING, {"artikel": "Red Wingtip Red"}, [(0, 3, "FLAVOR"), (12, 15, "FLAVOR")]),
        (WING, {"globalpointer_places": "checked"}, [(0, 8, "BRAND"), (12, 15, "FLAVOR")]),
    ],
)
def test_an_edit_counts_and_leaves_the_other_cells_their_places(item, edits, expected, tmp_path):
    book = openpyxl.load_workbook(path := table_of([item], "xlsx", tmp_path))
    for name, cell in zip(*book.active.rows, strict=True):
        cell.value = edits.get(name.value, cell.value)
    book.save(path)
    assert spans(read_documents(path)) == [expected]


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_that_is_a_feed_again_leaves_its_places_behind(kind, tmp_path):
    [item] = TextReader(table_of([JUICE], kind, tmp_path))
    assert item.keys() == {"text", "entities", "artikel", "maker", "BRAND", "FLAVOR"}


def test_a_column_keeps_its_places_when_its_names_case_changes(tmp_path):
    frame = table_of([WING], "frame", tmp_path).rename(columns={"FLAVOR": "Flavor"}).drop(columns="BRAND")
    assert spans(read_documents(frame)) == [[(12, 15, "Flavor")]]


def test_probabilities_are_no_type_also_where_the_record_is_lost():
    [item] = read_documents(pd.DataFrame({"text": ["Acme 0.5 l"], "BRAND": ["Acme"], "BRAND_probability": [0.5]}))
    assert spans([item]) == [[(0, 4, "BRAND")]]


def test_every_value_that_its_title_lacks_is_named_and_teaches_no_absence(tmp_path):
    path = table_of([WING] * 60, "csv", tmp_path)
    path.write_text(path.read_text("utf-8").replace(",Red Wing,", ",Rde Wing,", 30), "utf-8")
    documents = list(reader := DocumentReader(path))
    missing = [{"place": f"{path}, line {number}", "label": "BRAND", "value": "Rde Wing"} for number in range(2, 32)]
    assert reader.context.examples[NOT_FOUND] == missing
    assert [item.get("annotated_labels") for item in documents] == [["FLAVOR"]] * 30 + [None] * 30
