"""Small files that would cost much. The limits are lowered, so that the files can be tiny."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from globalpointer_training import InputError
from globalpointer_training.formats.containers import limits
from globalpointer_training.formats.texts import TextReader
from processes import python

LOWERED = {"MAX_RECORD_CHARACTERS": 300_000, "MAX_RECORD_VALUES": 5000, "MAX_RECORD_TAGS": 20_000}
LOWERED |= {"MAX_ROW_CELLS": 100, "MAX_COLUMNS": 100, "MAX_SENTENCE_LINES": 1000, "HARMLESS_BYTES": 1_000_000}
LOWERED |= {"_MAX_ATTRIBUTE": 1000, "_BLOCK_BYTES": 50_000}


@pytest.fixture
def read(tmp_path, monkeypatch):
    for module in [module for name, module in sys.modules.items() if ".formats.containers." in name]:
        for name in LOWERED.keys() & vars(module):
            monkeypatch.setattr(module, name, LOWERED[name])

    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return iter(TextReader(tmp_path / name))

    return read


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(rows="", strings="", text="hat"):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet().write_column(0, 0, ["title", text])
    parts = {name: zipfile.ZipFile(file).read(name).decode() for name in zipfile.ZipFile(file).namelist()}
    for name, end, more in [("worksheets/sheet1", "</sheetData>", rows), ("sharedStrings", "</sst>", strings)]:
        parts[f"xl/{name}.xml"] = parts[f"xl/{name}.xml"].replace(end, more + end)
    return zipped(parts)


def parquet(columns, **options):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO(), **{"compression": "zstd"} | options)
    return file.getvalue()


def item(inside, prolog=""):
    return f'<?xml version="1.0"?>{prolog}<rss><item><title>hat</title>{inside}</item></rss>'


SHARED = '<c t="s"><v>1</v></c>'
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
COSTLY = {
    "blank.jsonl.gz": (lambda: gzip.compress(b'{"text": "a"}' + b"\n" * 2_000_000), "unpacks to more"),
    "lines.csv.gz": (lambda: gzip.compress(b'id,title\n1,"a' + b"\n" * 60_000), "unpacks to more"),
    "tags.xml.gz": (lambda: gzip.compress(f"<rss>{'<item><a/></item>' * 20_000}</rss>".encode()), "unpacks to more"),
    "commas.csv": (lambda: "id,title\n" + "," * 6000, "line 2: has more than the limit of 100,000 columns"),
    "cells.csv": (lambda: "id,title\n" + "," * 200, "line 2: has more than the limit of 100,000 columns"),
    "quote.csv": (lambda: 'id,title\n1,"open\n' + "a\n" * 2000, "line 2: starts a row of more .* quotation marks"),
    "quotes.csv": (lambda: "id,title\n" + f'"{"a" * 1000}\n",' * 400, "line 2: is longer than the limit"),
    "list.tsv": (lambda: f"text\tid\n[{'[],' * 3000}[]]\t1\n", "values for one record"),
    "lists.jsonl": (lambda: f'{{"text": "a", "x": [{"[]," * 3000}[]]}}', "line 1: .* values for one record"),
    "lists.json": (lambda: f'[{{"text": "a", "x": [{"{}," * 50_000}1]}}]', "line 1: .* values for one record"),
    "children.xml": (lambda: item("<a/>" * 30_000), "pieces of markup"),
    "attributes.xml": (lambda: item("<a " + "".join(f'a{n}="" ' for n in range(21_000)) + "/>"), "pieces of markup"),
    "attribute.xml": (lambda: item(f'<a b="{"x" * 2000}"/>'), "has an attribute of more"),
    "name.xml": (lambda: item(f'<{"a" * 300} b=""/>'), "a tag whose name is longer"),
    "entity.xml": (lambda: item("&e;", '<!DOCTYPE r [<!ENTITY e "<a/>">]>'), "declares a value with markup"),
    "default.xml": (lambda: item("", f'<!DOCTYPE r [<!ATTLIST a b CDATA "{"x" * 200}">]>'), "declares a value"),
    "part.xlsx": (lambda: workbook(strings=" " * 2_000_000), "unpacks to more"),
    "strings.xlsx": (lambda: workbook(strings="<si><t>a</t></si>" * 20_000), "unpacks to more"),
    "row.xlsx": (lambda: workbook(f"<row>{'<c/>' * 45_000}</row>"), "pieces of markup"),
    "columns.xlsx": (lambda: workbook("<row/>" * 20 + f"<row>{'<c/>' * 200}</row>"), "a row of more than the limit"),
    "attribute.xlsx": (lambda: workbook(f'<row a="{"x" * 120_000}"/>'), "a cell or a tag of more"),
    "namespace.xlsx": (lambda: workbook(f'<row xmlns:a="{"x" * 600}"/>'), "a namespace of more"),
    "shared.xlsx": (lambda: workbook(f"<row>{SHARED * 20}</row>", text="x" * 30_000), "row that is longer"),
    "cell.parquet": (lambda: parquet({"title": ["x" * 2_000_000]}), "unpacks to more"),
    "plain.parquet": (lambda: parquet({"title": ["a", "x" * 400_000]}, use_dictionary=False), "row 2 is larger"),
    "dictionary.parquet": (lambda: parquet({"title": ["x" * 20_000] * 600}), "2,000 times its size"),
    "delta.parquet": (lambda: parquet({"title": ["x" * 20_000] * 600}, **DELTA), "2,000 times its size"),
    "items.parquet": (lambda: parquet({"title": ["a"], "x": [[0] * 60_000]}), "unpacks to more"),
    "nested.parquet": (lambda: parquet({"title": ["a"], "x": [[{"y": ["x" * 1000] * 400}]]}), "row 1 is larger"),
    "rows.parquet": (lambda: parquet({"title": pa.nulls(60_000, pa.string())}), "unpacks to more"),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_file_is_refused_before_its_first_text_is_worked_on(name, read):
    build, cause = COSTLY[name]
    with pytest.raises(InputError, match=rf"{name}.*{cause}"):
        next(read(name, build()))


def test_a_shared_string_may_not_be_repeated_without_end(read):
    with pytest.raises(InputError, match="2,000 times its size"):
        list(read("a.xlsx", workbook(f"<row>{SHARED}</row>" * 500, text="x" * 30_000)))


def test_the_empty_cells_before_a_far_one_count(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PACKING", 10)
    monkeypatch.setattr(limits, "HARMLESS_BYTES", 50_000)
    with pytest.raises(InputError, match="100 times its size"):
        list(read("a.xlsx", workbook('<row><c r="CV1"/></row>' * 300)))


def test_a_namespace_is_not_copied_into_every_name(read):
    feed = item(f'<a xmlns="{"x" * 900}">{"".join(f"<b{n}/>" for n in range(5000))}</a>')
    tracemalloc.start()
    [first] = read("a.xml", feed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(first["a"]), peak < 5000 * 900) == (5000, True)


def test_measuring_a_parquet_file_needs_no_pandas(tmp_path):
    (path := tmp_path / "a.parquet").write_bytes(parquet({"title": ["hat", None], "sizes": [["S"], None]}))
    script = "import sys; from globalpointer_training.formats.texts import TextReader; list(TextReader(sys.argv[1]))"
    assert python("-c", f"{script}; print('pandas' in sys.modules)", path) == "False\n"


def test_the_limits_are_on_one_record_and_not_on_a_feed(read):
    titles = [f"hat {number * 7919 % 10007}" for number in range(6000)]
    feeds = {
        "a.jsonl.gz": gzip.compress(
            "".join(f'{{"text": "{title}", "x": "{"y" * 200}"}}\n' for title in titles).encode()
        ),
        "a.json": str([{"text": title} for title in titles]).replace("'", '"'),
        "a.csv": "id,title\n" + "".join(f'1,"{title}"\n' for title in titles),
        "a.xml": "<rss>" + "".join(f"<item><title>{title}</title></item>" for title in titles) + "</rss>",
        "a.parquet": parquet({"title": titles, "terms": ["x" * 1000] * len(titles)}, row_group_size=2500),
    }
    for name, content in feeds.items():
        assert [each["text"] for each in read(name, content)] == titles


def test_every_kind_of_parquet_column_can_be_measured(read):
    columns = {
        "title": pa.array(["hat", None], pa.large_string()),
        "map": pa.array([[("a", "b")], None], pa.map_(pa.string(), pa.string())),
        "vector": pa.array([[1.5, 2.5], [0, 1]], pa.list_(pa.float64(), 2)),
        "lists": pa.array([None, [[], ["a", None]]], pa.large_list(pa.list_(pa.string()))),
        "object": [{"a": "b", "c": [True]}, None],
        "category": pa.array(["x", None]).dictionary_encode(),
        "json": pa.array(["{}", None], pa.json_()),
        "view": pa.array(["a", None], pa.string_view()),
        "none": pa.nulls(2),
        "no text": pa.nulls(2, pa.string()),
        "no items": pa.array([[], []], pa.list_(pa.string())),
    }
    first, second = read("a.parquet", parquet(columns))
    assert (first["text"], first["object"], second["lists"]) == ("hat", {"a": "b", "c": [True]}, [[], ["a", None]])


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("feed.csv"), io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "pack", "packer"),
    [
        ("feed.zip", lambda content: zipped({"feed.csv": content}), "ZIP"),
        ("feed.csv", lambda content: zipped({"feed.csv": content}), "ZIP"),
        ("feed.csv.bz2", bz2.compress, "bzip2"),
        ("feed.xz", lzma.compress, "xz"),
        ("feed.tar.gz", tarred, "tar"),
    ],
)
def test_an_archive_is_called_one(name, pack, packer, read):
    with pytest.raises(InputError, match=f"{name}: is packed with {packer}. Unpack it first"):
        next(read(name, pack(b"id,title\n1,hat\n")))
