"""Feeds in and tables out."""

import csv
import datetime
import decimal
import gc
import gzip
import io
import tracemalloc
import zipfile

import datasets
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

from globalpointer_training import InputError, convert, load_documents, read_documents
from globalpointer_training.core.document import with_predictions
from globalpointer_training.formats.containers import excel, files
from globalpointer_training.formats.containers.frames import as_frame
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.options import ReadingOptions, WritingOptions
from globalpointer_training.formats.texts import TextReader
from globalpointer_training.formats.writing import write_with_progress
from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.text.spans import Span
from processes import python
from toys import document, parse_jsonl, quoted, write_jsonl

TYPES = {"brand": ("Acme", "=Bolt"), "color": ("red", "blue", "赤"), "size": ()}
NAMES = ["id", "title", "brand", "text", "entities", "label"]
ROWS = [
    ["007", 'red, blue Acme "27" hat', "NA", "x", "y", "[NEW] sale"],
    ["1234567890123456789", "", "-", "", "", ""],
    ["3", "=Bolt 赤\nboots", "Bolt", "", "", "<r>b</r>"],
]
HEADER = [*NAMES, "brand_predicted", "color", "size"]
FOUND = [["Acme", "red | blue", ""], ["", "", ""], ["=Bolt", "赤", ""]]


def predicted(reader):
    for item in reader:
        places = [(item["text"].find(word), word, label) for label, words in TYPES.items() for word in words]
        spans = {Span(at, at + len(word), label): 0.9 for at, word, label in places if at >= 0}
        yield with_predictions(item, Answer.of(item["text"], spans))


def predict(source, output, **options):
    writing = WritingOptions(output=output, to=options.pop("to", None))
    reader = TextReader(source, ReadingOptions.parse(options))
    write_with_progress(predicted(reader), writing, reader, list(TYPES))
    return output


def save(path, rows):
    kind = path.name.split(".")[1]
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.table(list(map(list, zip(*rows[1:], strict=True))), rows[0]), path)
    elif kind == "jsonl":
        write_jsonl(path, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter={"tsv": "\t", "psv": "|", "txt": ";"}.get(kind, ",")).writerows(rows)
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def load(path):
    if path.suffix == ".xlsx":
        rows = openpyxl.load_workbook(path).active.values
        return [["" if cell is None else cell for cell in row[:-1]] for row in rows]
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    separator = "\t" if ".tsv" in path.name else ","
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=separator))
    assert rows[0][-1].startswith("globalpointer:")
    return [[cell.removeprefix("'") for cell in row[:-1]] for row in rows]


def texts(source, **options):
    return [item["text"] for item in TextReader(source, ReadingOptions.parse(options))]


@pytest.mark.parametrize("kind", ["csv", "tsv", "psv", "txt", "xlsx", "parquet", "jsonl", "csv.gz", "xlsx.gz"])
def test_every_kind_of_feed_gives_the_same_table(kind, tmp_path):
    feed = save(tmp_path / f"feed.{kind}", [NAMES, *ROWS])
    for name in ("out.csv", "out.tsv.gz", "out.xlsx"):
        table = load(predict(feed, tmp_path / name, text_column="title"))
        assert table == [HEADER, *(row + found for row, found in zip(ROWS, FOUND, strict=True))]
    first = parse_jsonl(predict(feed, tmp_path / "out.jsonl", text_column="title").read_text())[0]
    assert (first["text"], first["title"], first["id"], first["text_input"]) == (ROWS[0][1], ROWS[0][1], "007", "x")
    assert quoted(first) == [("Acme", "brand"), ("blue", "color"), ("red", "color")]


def test_blank_and_repeated_names_and_empty_rows_are_kept(tmp_path):
    rows = [["", "a", "Text", "a"], ["1", "2", "red hat", "3"], ["", "", "", ""], ["4", "5", "cap", "6"]]
    assert [row[:4] for row in load(predict(save(tmp_path / "in.csv", rows), tmp_path / "out.csv"))] == rows
    (tmp_path / "one.csv").write_text("title\nred, blue hat\n\ncap\n")
    assert texts(tmp_path / "one.csv") == ["red, blue hat", "", "cap"]


def test_parquet_keeps_its_schema(tmp_path):
    columns = {
        "id": pyarrow.array([2**63 + 1, None], pyarrow.uint64()),
        "text": pyarrow.array(["red Acme", None], pyarrow.large_string()),
        "price": [decimal.Decimal("1.10"), None],
        "seen": pyarrow.array([1, 2], pyarrow.timestamp("ns", "UTC")),
        "shop": pyarrow.array(["a", "b"]).dictionary_encode(),
        "tags": [["new"], []],
        "spans": [[{"start": 0, "end": 3, "label": "OLD"}], []],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    result = pyarrow.parquet.read_table(predict(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert result.select(list(columns)).equals(pyarrow.parquet.read_table(tmp_path / "in.parquet"))
    assert result.select(list(TYPES)).to_pydict() == {"brand": [["Acme"], []], "color": [["red"], []], "size": [[], []]}


def test_unnamed_tags_do_not_stop_prediction_and_class_labels_survive_it(tmp_path):
    data = datasets.Dataset.from_list([{"tokens": ["red", "hat"], "ner_tags": [1, 0], "kind": "a"}])
    data.class_encode_column("kind").to_parquet(tmp_path / "in.parquet")
    assert texts(data) == ["red hat"]
    [row] = pyarrow.parquet.read_table(predict(tmp_path / "in.parquet", tmp_path / "out.parquet")).to_pylist()
    assert (row["ner_tags"], row["kind"], row["color"]) == ([1, 0], 0, ["red"])


def test_json_lines_give_parquet_the_types_that_their_values_share(tmp_path):
    rows = [{"n": 1, "title": "red", "mixed": 1}, {"n": 2, "mixed": "a", "late": [1]}]
    result = pyarrow.parquet.read_table(predict(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out.parquet"))
    expected = {"n": [1, 2], "title": ["red", None], "mixed": ["1", "a"], "late": [None, [1]]}
    assert result.drop([*TYPES, "globalpointer_places"]).to_pydict() == expected


def test_a_sheet_keeps_numbers_and_dates_and_runs_no_formula(tmp_path):
    day = datetime.datetime(2024, 2, 1)
    rows = [["Spring list"], [], ["title", "price", "day"], ["=Bolt hat", 1.5, day], [1984, 2, None]]
    sheet = openpyxl.load_workbook(predict(save(tmp_path / "in.xlsx", rows), tmp_path / "out.xlsx")).active
    assert [list(row[:3]) for row in sheet.values] == rows[2:]
    assert (sheet["A2"].data_type, sheet["D2"].data_type) == ("s", "s")
    predict([{"id": 1234567890123456789, "text": "a\x01\rb"}], tmp_path / "odd.xlsx")
    [item] = read_documents(tmp_path / "odd.xlsx")
    assert (item["id"], item["text"]) == ("1234567890123456789", "a\x01\rb")


@pytest.mark.parametrize("write", [predict, convert])
def test_formulas_in_csv_are_escaped_and_read_back(write, tmp_path):
    titles = ["=Bolt hat", "+49 1", "-a", "@a", " =1", "\t=1", "'=1", "''@", "'a", "-2", "+1.5e3", "-1,5%"]
    write([{"text": title, "entities": []} for title in titles], tmp_path / "out.csv")
    _, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert [row[0] for row in rows] == [*(f"'{title}" for title in titles[:8]), *titles[8:]]
    assert texts(tmp_path / "out.csv") == titles
    assert quoted(next(read_documents(tmp_path / "out.csv"))) == [("=Bolt", "brand")] * (write is predict)
    assert texts(save(tmp_path / "other.csv", [["title"], ["'=1"]])) == ["'=1"]


def test_cells_keep_their_values(tmp_path):
    columns = {
        "title": ["hat"],
        "day": pyarrow.array([datetime.datetime(2024, 3, 1)]),
        "zero": pyarrow.array([decimal.Decimal(0)], pyarrow.decimal128(18, 8)),
        "price": pyarrow.array([19.99], pyarrow.float32()),
        "weight": [float("nan")],
    }
    pyarrow.parquet.write_table(table := pyarrow.table(columns), tmp_path / "in.parquet")
    for source in (tmp_path / "in.parquet", table.to_pandas(), datasets.Dataset(table)):
        assert load(predict(source, tmp_path / "out.csv"))[1][:5] == ["hat", "2024-03-01", "0.00000000", "19.99", ""]
        [row] = parse_jsonl(predict(source, tmp_path / "out.jsonl").read_text())
        assert [row[key] for key in columns] == ["hat", "2024-03-01", "0.00000000", 19.99, None]
    result = pyarrow.parquet.read_table(predict(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert result["price"].equals(table["price"])


def test_a_workbook_keeps_its_number_formats_and_empty_results(tmp_path):
    cells = {"00000": 501, "0%": 0.15, "dd.mm.yyyy": datetime.datetime(2024, 3, 1)}
    with xlsxwriter.Workbook(tmp_path / "made.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["zip", "off", "day", "title", "note"])
        for column, (code, value) in enumerate(cells.items()):
            sheet.write(1, column, value, book.add_format({"num_format": code}))
        sheet.write(1, 3, "hat")
        sheet.write_formula(1, 4, "=TRIM(F2)", value="blank")
    with zipfile.ZipFile(tmp_path / "made.xlsx") as made, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as saved:
        for name in made.namelist():  # As Excel saves an empty result.
            saved.writestr(name, made.read(name).replace(b"<v>blank</v>", b"<v></v>"))
    row = openpyxl.load_workbook(predict(tmp_path / "in.xlsx", tmp_path / "out.xlsx")).active[2]
    assert ({cell.number_format: cell.value for cell in row[:3]}, row[4].value) == (cells, None)
    assert load(predict(tmp_path / "in.xlsx", tmp_path / "out.csv"))[1][:5] == [
        "00501",
        "0.15",
        "2024-03-01",
        "hat",
        "",
    ]
    [row] = pyarrow.parquet.read_table(predict(tmp_path / "in.xlsx", tmp_path / "out.parquet")).to_pylist()
    assert [row["zip"], row["off"], row["day"]] == list(cells.values())


def test_csv_on_standard_output_has_one_carriage_return_on_windows(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "utf-8", newline="\r\n"))
    convert([{"text": "a\nb"}], to="csv")
    assert written.getvalue() == b'text\r\n"a\nb"\r\n'


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx", "out.parquet"])
def test_a_table_knows_its_types_wherever_they_are_moved(name, tmp_path):
    own = [f"a long name, with & and + in it {number}" for number in range(20)]
    feed = save(tmp_path / "in.csv", [["artikel", "maker", *own], ["red Acme wool hat", "Acme", *own]])
    path = predict(feed, tmp_path / name, text_column="artikel")
    if name == "out.xlsx":
        book = openpyxl.load_workbook(path)
        for cells, added in zip(list(book.active.rows), ("fabric", "wool"), strict=True):
            for column, value in enumerate([*(cell.value for cell in reversed(cells)), added], 1):
                book.active.cell(cells[0].row, column).value = value
        book.save(path)
    elif name == "out.parquet":
        table = pyarrow.parquet.read_table(path)
        pyarrow.parquet.write_table(table.select(table.column_names[::-1]).append_column("fabric", [["wool"]]), path)
    else:
        rows = csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter="," if name == "out.csv" else "\t")
        path = save(
            tmp_path / f"new{path.suffix}", [[*r[::-1], c] for r, c in zip(rows, ("fabric", "wool"), strict=True)]
        )
    [item] = reader = DocumentReader(path)
    assert (quoted(item), item["maker"]) == ([("Acme", "brand"), ("red", "color"), ("wool", "fabric")], "Acme")
    assert reader.types == {*TYPES, "fabric"}


def test_a_cell_under_incomplete_is_true_or_false(tmp_path):
    cells = {"True": True, "False": False, "FALSE": False, "0": False, "": False, "WAHR": True, "yes": True}
    path = save(tmp_path / "in.csv", [["text", "BRAND", "incomplete"], *(["Acme hat", "Acme", cell] for cell in cells)])
    assert [item["incomplete"] for item in read_documents(path)] == list(cells.values())
    assert [row[2] for row in load(predict(path, tmp_path / "out.csv"))[1:]] == list(cells)
    with pytest.raises(InputError, match="'perhaps' under \"incomplete\""):
        list(read_documents([document("a") | {"incomplete": "perhaps"}]))


def test_what_a_sheet_cannot_hold_leaves_the_old_output_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 3)
    (output := tmp_path / "out.xlsx").write_text("earlier")
    for source, message in [
        (save(tmp_path / "in.csv", [NAMES, *ROWS]), "in.csv has more rows"),
        (save(tmp_path / "in.parquet", [NAMES, *ROWS]), "in.parquet has more rows"),
        (iter("abc"), "There are more rows"),
        (["x" * 40_000], "Row 2 has more characters under 'text'"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(source, output)
        assert output.read_text() == "earlier"


def test_a_table_without_a_header_is_addressed_by_number(tmp_path):
    feed = save(tmp_path / "in.txt", [["1", "red hat", "Hats"], ["2", "cap", "Caps"]])
    with pytest.raises(InputError, match=r"--text-column.*1 '1', 2 'red hat', 3 'Hats'"):
        texts(feed)
    table = load(predict(feed, tmp_path / "out.csv", text_column="2"))
    assert [row[:3] for row in table] == [
        ["column_1", "text", "column_3"],
        ["1", "red hat", "Hats"],
        ["2", "cap", "Caps"],
    ]


@pytest.mark.parametrize("header", ["id,title,description", "nr\tartikel\tgruppe", "a|b|c"])
@pytest.mark.parametrize("name", ["in.csv", "in.txt"])
def test_an_unclear_text_column_is_refused_with_the_columns(header, name, tmp_path, cli):
    separator = next(character for character in header if not character.isalpha())
    (tmp_path / name).write_text(f"{header}\n" + "1,red hat,Hats\n2,cap,Caps\n".replace(",", separator))
    with pytest.raises(InputError, match="--text-column"):
        texts(tmp_path / name)
    err = cli("convert", tmp_path / name).err
    assert all(repr(column) in err for column in header.split(separator))
    assert "--format text" not in err


@pytest.mark.parametrize(
    "lines",
    [
        ["Acme boots, red", "Bolt hat, blue"],
        ["Acme Flat,Navy,4 M", "Bolt hat", "Cap,red"],
        ["Acme boots | Shop", "Bolt hat | Shop"],
        ["O Boticário perfume", "<b>red</b> hat", "title"],
    ],
)
def test_titles_with_separators_stay_lines(lines, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(lines))
    assert texts(tmp_path / "in.txt") == lines


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id\ttitle\n1\t"Acme" hat\n2\t27" screen\n', ['"Acme" hat', '27" screen']),
        ("id,title,kind\n1,Glide,B-Ware\n2,Volt,B-Ware\n", ["Glide", "Volt"]),
        ("id,text,label\n1,hat,new\n2,cap,old\n", ["hat", "cap"]),
        ("id,text,label\n1,red hat,0\n1,blue cap,0\n", ["red hat", "blue cap"]),
    ],
)
def test_feeds_that_look_like_something_else(content, expected, tmp_path):
    (tmp_path / "in.txt").write_text(content)
    assert texts(tmp_path / "in.txt") == expected


def test_a_piped_table_needs_no_heavy_library():
    script = (
        "import sys; from globalpointer_training import convert; convert('-', to='csv');"
        "assert not {'torch', 'datasets', 'pandas', 'pyarrow', 'yaml', 'fsspec', 'openpyxl'} & set(sys.modules)"
    )
    out = python("-c", script, stdin="id|title|brand\n007|red Acme hat|Acme\n")
    assert out.splitlines() == ["id,title,brand", "007,red Acme hat,Acme"]


def test_a_data_frame_goes_in_and_comes_out_with_its_index():
    frame = pd.DataFrame({"title": ["red Acme hat", None], "brand": ["Acme", None]}, index=["x", "x"])
    frame["day"] = pd.to_datetime(["2024-02-01", None])
    result = as_frame(frame, predicted(TextReader(frame)), list(TYPES))
    assert result[frame.columns].equals(frame)
    assert (list(result["brand_predicted"]), list(result["size"])) == ([["Acme"], []], [[], []])
    assert quoted(load_documents(frame)[0]) == [("Acme", "brand")]


def test_a_json_feed_keeps_keys_that_only_look_like_labels():
    record = {"title": "red hat", "entities": {"hashtags": ["sale"]}, "label": [{"name": "new"}]}
    [item] = TextReader([record])
    assert (item["entities"], item["entities_input"], item["label"]) == ([], record["entities"], record["label"])


def test_spacy_tuples_are_documents():
    pairs = [("red Acme", {"entities": [(4, 8, "BRAND")]})]
    assert load_documents(pairs).to_list() == [document("red Acme", ("Acme", "BRAND"))]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_documents_survive_a_table(name, tmp_path):
    documents = [
        document("red Acme hat", ("red", "COLOR"), ("Acme", "BRAND")) | {"id": "1"},
        document("a") | {"id": "2"},
    ]
    convert(documents, tmp_path / name)
    assert list(read_documents(tmp_path / name)) == documents


def test_a_longer_feed_takes_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_HEAD_LINES", 100)

    def peak(count):
        feed = save(tmp_path / "in.csv", [["id", "title"], *([number, "red hat"] for number in range(count))])
        gc.collect()  # It empties the free lists, whose reuse is not traced.
        tracemalloc.start()
        predict(feed, tmp_path / "out.csv")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(4000) < 1.2 * peak(1500)


def test_broken_and_empty_files_are_named(tmp_path, warnings_logged):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(b"text\nhat\n")[:-9])
    (tmp_path / "a.xlsx").write_text("text")
    (tmp_path / "a.parquet").write_text("text")
    (tmp_path / "short.csv").write_text("id,title\n1,red,hat\n")
    for name, message in {
        "cut.csv.gz": "not a whole gzip",
        "a.xlsx": "not a valid .xlsx",
        "a.parquet": "not a valid Parquet",
        "short.csv": "line 2: has 3 columns",
    }.items():
        with pytest.raises(InputError, match=message):
            texts(tmp_path / name)
    (tmp_path / "empty.csv").write_text("")
    assert texts(tmp_path / "empty.csv") == []
    assert "empty.csv is empty" in warnings_logged()


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.parquet"])
def test_a_corrected_table_of_predictions_is_labelled_data(name, tmp_path):
    rows = [
        ["id", "title", "merchant", "category", "brand"],
        ["1", "red blue Acme hat 1", "1", "hat", "Acme"],
        ["2", "Zed cap in green", "7", "cap", "Zed"],
    ]
    path = predict(save(tmp_path / "in.csv", rows), tmp_path / name)
    if name == "out.xlsx":
        book = openpyxl.load_workbook(path)
        book.active["F3"], book.active["G3"] = "zed", "green "
        book.save(path)
    first, second = read_documents(path)
    assert quoted(first) == [("Acme", "brand"), ("blue", "color"), ("red", "color")]
    assert quoted(second) == [("Zed", "brand"), ("green", "color")] * (name == "out.xlsx")
    assert [first[key] for key in ("id", "merchant", "category", "brand")] == ["1", "1", "hat", "Acme"]
