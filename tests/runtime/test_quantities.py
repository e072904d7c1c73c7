import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from globalpointer_training import InputError, predict
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from globalpointer_training.runtime.quantities.reading import Quantities
from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.text.pairs import Pair
from modeling_globalpointer.text.spans import Span
from scripted import engine, entities

OUNCE, FLUID_OUNCE, INCH = 0.028349523125, 0.0295735295625, 0.0254


def quantity(text, market="", part=None, **options):
    document, scores = {"text": text, "market": market}, {(part or text, "PRODUCT"): 0.9}
    [entity] = entities(engine(**{"quantities": "PRODUCT"} | options), document, scores)
    return entity.get("quantity")


@pytest.mark.parametrize(
    ("text", "market", "value", "unit"),
    [
        ("500ml", "", 0.5, "l"),
        ("0,5 l", "", 0.5, "l"),
        ("0.750L", "de", 0.75, "l"),
        (".5 kg", "", 0.5, "kg"),
        ("2 1/2 oz", "", 2.5 * OUNCE, "kg"),
        ("1½ lbs", "", 24 * OUNCE, "kg"),
        ('1-1/4"', "", 1.25 * INCH, "m"),
        ('15.6"', "", 15.6 * INCH, "m"),
        ("15,6” Display", "de", 15.6 * INCH, "m"),
        ("24-inch", "", 24 * INCH, "m"),
        ("５００ｍｌ", "", 0.5, "l"),
        ("8.5 Fl. Oz.", "", 8.5 * FLUID_OUNCE, "l"),
        ("Net wt. 12 Ounce Bag", "", 12 * OUNCE, "kg"),
        ("1.250 kg", "de", 1250, "kg"),
        ("1,250 kg", "de-AT", 1.25, "kg"),
        ("1,250 kg", "US", 1250, "kg"),
        ("1.250,5 g", "", 1.2505, "kg"),
        ("1 250 ml", "fr", 1.25, "l"),
        ("1’250 g", "de_CH", 1.25, "kg"),
        ("27 Zoll", "de", 27 * INCH, "m"),
        ("5 литров", "ru", 5, "l"),
        ("500毫升", "zh", 0.5, "l"),
        ("500ml装", "cn", 0.5, "l"),
        ("２キログラム", "ja", 2, "kg"),
        ("١٫٥ لتر", "ar-EG", 1.5, "l"),
        ("2 ลิตร", "th", 2, "l"),
        ("1 gallon", "en-GB", 4.54609, "l"),
        ("1 pint", "en-GB", 0.56826125, "l"),
        ("1 gallon", "en-US", 3.785411784, "l"),
        ("17.6oz/500g", "", 0.5, "kg"),
        ("1006ml (34 oz)", "", 1.006, "l"),
        ("1 lb 4 oz", "", 20 * OUNCE, "kg"),
        ("5'3\"", "", 63 * INCH, "m"),
    ],
)
def test_one_amount(text, market, value, unit):
    assert quantity(text, market) == {"value": pytest.approx(value), "unit": unit}


@pytest.mark.parametrize(
    ("text", "kind", "parts"),
    [
        ("6 x 330 ml", "multipack", [(6, None), (0.33, "l")]),
        ("10gX30", "multipack", [(30, None), (0.01, "kg")]),
        ("4×6×0,5l", "multipack", [(24, None), (0.5, "l")]),
        ("5-10 kg", "range", [(5, "kg"), (10, "kg")]),
        ("500 g to 1 kg", "range", [(0.5, "kg"), (1, "kg")]),
        ("20x30*5cm", "dimensions", [(0.2, "m"), (0.3, "m"), (0.05, "m")]),
        ("48 mm x 50 m", "dimensions", [(0.048, "m"), (50, "m")]),
    ],
)
def test_several_parts_never_give_one_number(text, kind, parts):
    assert quantity(text) == {"kind": kind, "parts": [{"value": value, "unit": unit} for value, unit in parts]}


@pytest.mark.parametrize(
    "text",
    [
        *("1.250 l", "1,250 l", "1 250 ml", "1.2.3 l", "12", "XL", "10.5 M", "10 m us", "5G", "2 in 1", "3-in-1"),
        *("5 mg/ml", "per 100 g", "< 5 kg", "-5 kg", "5 m²", "A4 m", "10/12 oz", "8 oz / 500 g", "6 12 oz", "5 lemons"),
        *("10-5 kg", "1,5 x 2 kg", "5 cm x 10", "x 330 ml", "330 ml x", "1/0 l", "9" * 400 + " l"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_certain_gets_no_value(text):
    assert quantity(text) is None


@pytest.mark.parametrize(
    ("text", "market"),
    [
        ("1,250 l", "uk"),
        ("1.250 l", "fr"),
        ("1.250 l", "outlet"),
        ("2 Pfund", "de"),
        ("5克拉", "zh"),
        ("5 литров", "de"),
    ],
)
def test_nor_does_what_a_market_leaves_open(text, market):
    assert quantity(text, market) is None


@pytest.mark.parametrize(("text", "part"), [("0,5 l", "5 l"), ("15 l", "5 l"), ("5 ml", "5 m"), ("1 1/2 l", "2 l")])
def test_nor_does_an_entity_that_cuts_a_number_or_a_unit(text, part):
    assert quantity(text, part=part) is None


@given(st.lists(st.sampled_from([*"0125 .,/-x'\"(٫½", "ml", "kg", "in", "m", "oz"]), min_size=1).map("".join))
def test_no_text_raises(text):
    result = quantity(text, "fr")
    assert result is None or result.keys() in ({"value", "unit"}, {"kind", "parts"})


def test_a_type_that_is_a_volume_has_fluid_ounces_and_no_masses():
    assert quantity("8 oz", quantities=["PRODUCT:l"]) == {"value": pytest.approx(8 * FLUID_OUNCE), "unit": "l"}
    assert quantity("4 oz (113 g)", quantities=["PRODUCT:l"]) is None


@pytest.mark.parametrize(
    ("amount", "label", "base", "kilograms"),
    [
        ("8 oz", "SIZE", None, None),
        ("2 x 8 oz", "SIZE", None, None),
        ("8 oz", "SIZE", "kg", 8 * OUNCE),
        ("8 oz", "Net weight", None, 8 * OUNCE),
        ("8 oz (227 g)", "SIZE", None, 0.227),
        ("227 g", "SIZE", None, 0.227),
    ],
)
def test_a_plain_ounce_beside_a_liquid_gets_no_value_unless_it_is_known_to_be_a_mass(amount, label, base, kilograms):
    answer = Answer({(span := Span(0, len(amount), label)): 1.0})
    Quantities({label: base})(Pair(f"{amount} Acme Body Lotion"), answer)
    assert answer.entity_keys[span].get("quantity") == (kilograms and {"value": pytest.approx(kilograms), "unit": "kg"})
    assert len(answer.notes) == (kilograms is None)


def test_a_type_that_is_called_a_volume_has_fluid_ounces():
    answer = Answer({Span(0, 4, "Net volume"): 1.0, Span(0, 4, "Weight"): 1.0})
    Quantities(dict.fromkeys(["Net volume", "Weight"]))(Pair("8 oz"), answer)
    assert [answer.entity_keys[span]["quantity"]["unit"] for span in answer] == ["l", "kg"]


def test_the_locale_goes_before_the_market_and_wrong_options_are_refused():
    assert quantity("1.250 l", "en", locale="de") == {"value": 1250, "unit": "l"}
    for options, message in (
        ({"quantities": ["SIZE"]}, "no type 'SIZE'"),
        ({"quantities": ["BRAND"], "locale": "../xx"}, "no locale"),
        ({"locale": "de"}, "only with --quantities"),
    ):
        with pytest.raises(InputError, match=message):
            engine(**options)


def test_tables_get_columns_and_what_got_no_value_is_counted(exported, tmp_path, cli, warnings_logged):
    (tmp_path / "rules.csv").write_text('pattern,label,action\n"[0-9][0-9.,x]* ?m?l",COLOR,force\n')
    (tmp_path / "feed.csv").write_text('title,market\n500ml,\n1.250 l,de\n1.250 l,\n"6x330ml, 2 l",de\n')
    flags = [
        exported,
        tmp_path / "feed.csv",
        "--rules",
        tmp_path / "rules.csv",
        "--quantities",
        "COLOR",
        "--threshold",
        0.9999999,
    ]
    rows = csv.DictReader(cli("predict", *flags, "--to", "csv").out.splitlines())
    assert [(row["COLOR_value"], row["COLOR_unit"]) for row in rows] == [
        ("0.5", "l"),
        ("1250", "l"),
        ("", ""),
        (" | 2", " | l"),
    ]
    assert "1 entities got no quantity: 1 have a number like 1.250" in warnings_logged()
    cli("predict", *flags, "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["COLOR_value"].to_pylist() == [[0.5], [1250], [None], [None, 2]]

    options = {"rules": tmp_path / "rules.csv", "quantities": ["COLOR"], "types": ["COLOR"]}
    [written] = predict(exported, ["6x330ml"], **options)
    [row] = with_entities(
        load_predictor(exported, RunOptions(**options)), pa.table({"text": ["6x330ml"]}), "text"
    ).to_pylist()
    assert row["entities"][0]["quantity"]["parts"] == written["entities"][0]["quantity"]["parts"]
