"""Feeds as shops write them, in the forms that cases/shop-files does not show."""

import csv
import io
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from globalpointer_training import InputError, read_documents
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.options import ReadingOptions
from globalpointer_training.formats.texts import TextReader
from toys import quoted

GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def texts(source, **options):
    return [item["text"] for item in TextReader(source, ReadingOptions.parse(options))]


def test_the_suffix_and_the_option_decide_and_a_guess_is_announced(save, caplog):
    caplog.set_level(logging.INFO, "globalpointer_training")
    columns = "red B-COLOR\nhat O\n"
    assert texts(save("a.conll", columns)) == texts(save("a", columns), format="columns") == ["red hat"]
    assert texts(save("a.csv", "title\nhat\n"), format="text") == ["title", "hat"]
    assert not caplog.text
    assert texts(save("a.txt", columns)) == ["red B-COLOR", "hat O"]
    assert "a.txt is read as 'text'" in caplog.text
    assert [item["text"] for item in read_documents(save("a.txt", columns))] == ["red hat"]
    assert "a.txt is read as 'columns'" in caplog.text


def test_titles_that_end_like_tags_stay_titles_where_labels_are_optional(save):
    def read(content):
        return [item["text"] for item in DocumentReader(save("a.txt", content), plain_lines=True)]

    assert read("Torvane E-Bike\nQuorvik B-Ware\n") == ["Torvane E-Bike", "Quorvik B-Ware"]
    assert read("Harnby B-BRAND\nCross I-BRAND\n") == ["Harnby Cross"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
@pytest.mark.parametrize("content", ["id\ttitle\r\n1\tGröße 🔥\r\n", '{"text": "Größe 🔥"}\n', "Größe 🔥\n"])
def test_a_byte_order_mark_names_the_encoding(content, encoding, save):
    path = save("feed.txt", f"\ufeff{content}".encode(encoding))
    assert texts(path) == texts(path, encoding="cp1252") == ["Größe 🔥"]


def test_any_other_encoding_must_be_named(save):
    path = save("a.csv", "title,Brand\nGröße von Müller,Müller\n".encode("cp1252"))
    assert quoted(*read_documents(path, encoding="cp1252")) == [("Müller", "Brand")]
    for options in ({}, {"encoding": "cp1252x"}, {"encoding": "ascii"}, {"encoding": "rot13"}):
        with pytest.raises(InputError, match=r"a\.csv.*--encoding"):
            texts(path, **options)
    with pytest.raises(InputError, match="--encoding"):
        texts(save("cut.txt", "hat\n".encode("utf-16")[:-1]))


def test_an_atom_feed_keeps_every_element(save):
    feed = f"""<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}><title>Shop</title>
      <entry>
        <g:id>007</g:id><title><![CDATA[red Holt & Vane boots]]></title><g:description>Warm.</g:description>
        <link href="https://example.com/7"/><g:brand>Holt &amp; Vane</g:brand>
        <g:product_type>Shoes</g:product_type><g:product_type>Sale</g:product_type>
        <g:product_detail><g:attribute_name>Color</g:attribute_name><g:attribute_value>red</g:attribute_value>
        </g:product_detail>
      </entry>
      <entry><g:id>8</g:id></entry>
    </feed>"""
    first, second = TextReader(path := save("feed.xml", feed))
    assert (first["text"], second["text"]) == ("red Holt & Vane boots", "")
    assert (first["id"], first["link_href"], first["product_type"]) == (
        "007",
        "https://example.com/7",
        ["Shoes", "Sale"],
    )
    assert texts(path, text_column="g:description") == ["Warm.", ""]
    assert quoted(next(read_documents(path))) == [("Holt & Vane", "brand"), ("red", "Color")]


def test_a_merchant_items_title_is_found_wherever_it_stands(save, warnings_logged):
    structured = "<g:structured_title><g:digital_source_type>default</g:digital_source_type><g:content>{}</g:content>"
    structured += "</g:structured_title>"
    items = [
        structured.format("Acme a"),
        "<title/><g:title>Acme b</g:title>",
        "<title> </title>" + structured.format("c"),
    ]
    items += [structured.format("other") + "<title>Acme d</title>", "<Title>&shop; e</Title>", ""]
    feed = f'<?xml version="1.0"?><!DOCTYPE rss [<!ENTITY shop "Acme">]><rss {GOOGLE}>'
    path = save("a.xml", feed + "".join(f"<item><g:brand>Acme</g:brand>{item}</item>" for item in items) + "</rss>")
    assert texts(path) == ["Acme a", "Acme b", "c", "Acme d", "Acme e", ""]
    assert "1 items have no title; 2 texts are the content of their structured_title" in warnings_logged()
    assert quoted(next(read_documents(path))) == [("Acme", "brand")]


def test_a_structured_text_stands_in_for_a_plain_one_in_any_format(save):
    rows = [
        '1\t\ttrained_algorithmic_media:"pan 12"": Acme"\tAcme',
        "2\t\t:Acme cap\tAcme",
        "3\tAcme hat\t:other\tAcme",
    ]
    path = save("a.tsv", "\n".join(["id\ttitle\tstructured_title\tbrand", *rows]))
    assert texts(path) == ['pan 12": Acme', "Acme cap", "Acme hat"]
    assert texts(path, text_column="structured_title") == ['pan 12": Acme', "Acme cap", "other"]
    assert list(map(quoted, read_documents(path))) == [[("Acme", "brand")]] * 3
    assert texts([{"structuredDescription": {"content": "Warm."}}], text_column="description") == ["Warm."]


def test_a_tilde_separates_a_feed_but_not_a_range_in_a_title(save):
    assert texts(save("feed.txt", "id~title~price\nA1~red hat, wool~4\nA2~cap~5\n")) == ["red hat, wool", "cap"]
    titles = ["아동 모자 3~5세", "ベビー服 60~70cm", "hat 2~3 years"]
    assert texts(save("titles.txt", "\n".join(titles))) == titles


def test_a_feed_may_declare_its_encoding(save):
    feed = (
        '<?xml version="1.0" encoding="windows-1251"?><rss><channel><item><title>шапка</title></item></channel></rss>'
    )
    assert texts(save("feed", feed.encode("cp1251"))) == ["шапка"]


SWELLING = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xls", "<table border=1>\n<tr><td>hat</td></tr></table>", "HTML"),
        ("a.xls", '<meta charset="utf-8"><table><tr><td>hat</td></tr></table>', "HTML"),
        ("a.xlsx", "\ufeff\n<!DOCTYPE html>\n<title>Log in</title>", "HTML"),
        ("a.csv", "<!-- export --><html><body>Not found</body></html>", "HTML"),
        ("a.xls", '<?xml version="1.0"?><Workbook><Row/></Workbook>', "no feed in RSS or Atom"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as .xlsx"),
        ("a.xml", "<rss><item><title>a & b</title></item></rss>", "not valid XML.*line 1"),
        ("a.xml", "<rss><item><title>hat</title></item>", "not valid XML"),
        ("a.xml", '<?xml version="1.0"?><!DOCTYPE rss SYSTEM "a.dtd"><rss>&nbsp;</rss>', "undefined entity"),
        ("a.xml", '<?xml version="1.0"?><!DOCTYPE rss [<!ENTITY e SYSTEM "a">]><rss>&e;</rss>', "undefined entity"),
        ("a.xml", "<rss>" + "<a>" * 60, "nested deeper"),
        ("a.xml", f'<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e0 "a">{SWELLING}]><rss>&e9;</rss>', "declares"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_markup_is_never_taken_for_texts(name, content, message, save):
    with pytest.raises(InputError, match=message):
        texts(save(name, content))


@pytest.mark.parametrize("column", [None, "item_name", "names for people"])
@pytest.mark.parametrize("names", ["Seller SKU\tProduct Name\tPrice", "Nummer\tBezeichnung\tPreis"])
def test_no_row_of_a_stacked_header_is_a_product(names, column, save):
    path = save("a.txt", f"Version=7\t\t\n{names}\nitem_sku\titem_name\tstandard_price\nV1\tred hat\t4\n")
    assert texts(path, text_column=names.split("\t")[1] if column == "names for people" else column) == ["red hat"]


def test_a_first_product_is_no_header(save):
    path = save("a.csv", "sku,title,product_type,availability\nab_1,red_hat,Body,in_stock\n")
    assert texts(path) == ["red_hat"]


@pytest.mark.parametrize("separator", ",;\t|~")
@pytest.mark.parametrize(
    "titles",
    [
        ['"Summit tent with po', "kettle", 'pan 12"', "cap"],
        ['"Summit tent with po', "kettle", "cap"],
        ['"Summit tent with po', '"Trail" hat', 'pan 12" wide'],
        [*["cap"] * 600, '"Trail" hat', '"Summit tent', *["hat"] * 150, 'pan 12"'],
    ],
    ids=["closed by inches", "never closed", "broken", "late"],
)
def test_stray_quotes_join_no_rows(titles, separator, save):
    rows = [["id", "title", "price"], *([str(number), title, "2"] for number, title in enumerate(titles))]
    assert texts(save("a.csv", "".join(separator.join(row) + "\n" for row in rows))) == titles


def test_stray_quotes_join_no_cells(save):
    assert texts(save("a.tsv", 'title\tsize\tprice\n"Summit tent\t12"\t3\n')) == ['"Summit tent']


def test_a_csv_of_ours_survives_an_edit_of_its_header_and_the_loss_of_its_last_commas(save):
    marker = "GlobalPointer:text=title&types=BRAND+COLOR&input=title+maker"
    reader = DocumentReader(save("a.csv", f"Title, Maker ,BRAND ,COLOR,{marker}\nAcme hat,Acme,Acme\n"))
    assert (list(map(quoted, reader)), reader.types) == ([[("Acme", "BRAND")]], {"BRAND", "COLOR"})


@given(titles=st.lists(st.text('ab ",\n', min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_rightly_quoted_cells_stay_whole(titles, tmp_path_factory):
    table = io.StringIO()
    csv.writer(table).writerows([["id", "title"], *enumerate(titles)])
    (path := tmp_path_factory.getbasetemp() / "quoted.csv").write_bytes(table.getvalue().encode())
    assert texts(path) == titles


@pytest.mark.parametrize(
    "content",
    [
        "Name,Attribute 1 name,Attribute 1 value(s),Attribute 2 name,Attribute 2 value(s)\n"
        "red wool hat,Color,red,Material,wool\ncap,,,,\n",
        "Title,Option1Name,Option1Value,Option2Name,Option2Value\n"
        "red wool hat,Material,wool,Color,red\ncap,Title,Default Title,,\n",
        "title,attribute,value\nred wool hat,Color,red\ncap,Color,\nred wool hat,Material,wool\n",
        json.dumps(
            {
                "title": "red wool hat",
                "specs": [{"name": "Color", "value": "red"}, {"name": "Material", "value": "wool"}],
            }
        )
        + '\n{"title": "cap", "specs": []}',
    ],
    ids=["WooCommerce", "Shopify", "a row for each attribute", "JSON"],
)
def test_a_name_beside_a_value_is_its_type(content, save):
    reader = DocumentReader(save("catalogue", content))
    assert list(map(quoted, reader)) == [[("red", "Color"), ("wool", "Material")], []]
    assert reader.types == {"Color", "Material"}


def test_a_column_that_says_something_about_the_text_is_no_type():
    row = {"title": "red Acme boots", "Brand": "Acme", "shelf": "boots", "more": {"Color": "red", "shop": "Acme"}}
    [item] = reader = DocumentReader([row], not_types=["shelf", "more.shop", None])
    assert (reader.types, item["shelf"], item["more"]["shop"]) == ({"Brand", "Color"}, "boots", "Acme")
