import csv
import json
from pathlib import Path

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
from scripted import engine, entities

OUNCE, FLUID_OUNCE, INCH = 0.028349523125, 0.0295735295625, 0.0254


def cases(name):
    return [json.loads(line) for line in (Path(__file__).parents[1] / "cases" / name).read_text("utf-8").splitlines()]


def read(text, part=None, locale=None, label="SIZE", base=None):
    start = text.index(part := part or text)
    result = Quantities({label: base}, locale).read(text, start, start + len(part), label)
    return None if isinstance(result, str) else result.as_dict()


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
        ("2 1/2 lb", "", 40 * OUNCE, "kg"),
        ("1½ lbs", "", 24 * OUNCE, "kg"),
        ('1-1/4"', "", 1.25 * INCH, "m"),
        ('15.6"', "", 15.6 * INCH, "m"),
        ("15,6” Display", "de", 15.6 * INCH, "m"),
        ("24-inch", "", 24 * INCH, "m"),
        ("５００ｍｌ", "", 0.5, "l"),
        ("8.5 Fl. Oz.", "", 8.5 * FLUID_OUNCE, "l"),
        ("Net wt. 2 Pound Bag", "", 32 * OUNCE, "kg"),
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
        ("500 cm³", "", 0.5, "l"),
        ("500g/袋", "zh", 0.5, "kg"),
        ("2斤", "hk", 1.20957964, "kg"),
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
        ("950 g - 1 kg", "range", [(0.95, "kg"), (1, "kg")]),
        ("between 5 and 10 kg", "range", [(5, "kg"), (10, "kg")]),
        ("48 mm x 50 m", "dimensions", [(0.048, "m"), (50, "m")]),
    ],
)
def test_several_parts_never_give_one_number(text, kind, parts):
    assert quantity(text) == {"kind": kind, "parts": [{"value": value, "unit": unit} for value, unit in parts]}


@pytest.mark.parametrize(
    "text",
    [
        *("1.250 l", "1,250 l", "1 250 ml", "1.2.3 l", "12", "XL", "10.5 M", "10 m us", "5G", "2 in 1", "3-in-1"),
        *("5 mg/ml", "per 100 g", "± 5 kg", "-5 kg", "5 m²", "A4 m", "10/12 oz", "8 oz / 500 g", "6 12 oz", "5 lemons"),
        *("10-5 kg", "1,5 x 2 kg", "5 cm x 10", "x 330 ml", "330 ml x", "1/0 l", "9" * 400 + " l"),
        *("5 kg zorbly", "zorbly 5 kg", "5 kg ёжик", "5 kg 熊", "5 kg %", "5 and 10 kg", "2x 5 m", "05 l", ",5 l"),
        *("1 m 5 mm", "2 x 48 mm x 50 m", "6-12 fl oz cans", "under 5-10 kg", "under 5 kg or more", "500G", "8 oz"),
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
        ("2斤", "zh-Hant"),
    ],
)
def test_nor_does_what_a_market_leaves_open(text, market):
    assert quantity(text, market) is None


@pytest.mark.parametrize(("text", "part"), [("0,5 l", "5 l"), ("15 l", "5 l"), ("5 ml", "5 m"), ("1 1/2 l", "2 l")])
def test_nor_does_an_entity_that_cuts_a_number_or_a_unit(text, part):
    assert quantity(text, part=part) is None


@given(st.lists(st.sampled_from([*"0125 .,/-x'\"(٫½", "ml", "kg", "in", "m", "oz", "<", "²"]), min_size=1), st.data())
def test_no_text_raises(pieces, data):
    start = data.draw(st.integers(0, len(text := "".join(pieces)) - 1))
    result = Quantities({"SIZE": None}, "fr").read(text, start, data.draw(st.integers(start + 1, len(text))), "SIZE")
    assert isinstance(result, str) or all(value >= 0 for value, _ in result.parts)


@pytest.mark.parametrize("name", ["quantities.jsonl", "more_quantities.jsonl"])
def test_no_hard_title_gets_a_wrong_value(name):
    """The titles are model-written and model-labelled. The first file has `null` for bounds."""
    failures = []
    for case in cases(name):
        result = read(case["text"], case["span"], case["locale"], base=case.get("base"))
        if result is None:
            is_right = case["none_ok"]
        elif case["kind"] == "bound-in-words":
            is_right = result["kind"] == "bound"
        else:
            is_right = result == case["right"]
        failures += [] if is_right else [(case["text"], case["span"], result)]
    assert not failures


@pytest.mark.parametrize(
    ("text", "locale", "operator"),
    [
        *(("under 20 l", "en", "<"), ("≤ 20 l", None, "<="), ("20 l or more", "en", ">="), ("ab ca. 20 l", "de", ">=")),
        *(
            ("plus de 20 litres", "fr", ">"),
            ("не более 20 л", "ru", "<="),
            ("20升以上", "zh", ">="),
            ("20L未満", "ja", "<"),
        ),
    ],
)
def test_a_bound_has_its_operator_and_no_value_of_its_own(text, locale, operator):
    assert read(text, locale=locale) == {"kind": "bound", "operator": operator, "parts": [{"value": 20, "unit": "l"}]}


@pytest.mark.parametrize(
    ("locale", "gallon"),
    [("en-US", 3.785411784), *((f"en-{country}", 4.54609) for country in ("GB", "IE", "CA", "AU"))],
)
def test_pints_and_gallons_agree_within_a_locale(locale, gallon):
    ounces = 128 if locale == "en-US" else 160
    for text in ("1 gallon", "1 gal", "4 quarts", "8 pints", f"{ounces} fl oz", f"{ounces} fluid oz", f"{ounces} oz"):
        assert read(text, locale=locale, base="l")["value"] == pytest.approx(gallon), text


def test_only_the_surroundings_of_an_entity_are_read():
    class Unsearchable(list):
        """It can be sliced, but no pattern can run over it."""

        def __getitem__(self, part):
            assert part.stop - part.start < 50
            return "".join(super().__getitem__(part))

    text = Unsearchable("lotion 8 oz, " * 100)
    assert Quantities({"SIZE": "l"}).read(text, 657, 661, "SIZE").parts == ((pytest.approx(8 * FLUID_OUNCE), "l"),)


def test_a_type_that_is_a_volume_has_fluid_ounces_and_no_masses():
    assert quantity("8 oz", quantities=["PRODUCT:l"]) == {"value": pytest.approx(8 * FLUID_OUNCE), "unit": "l"}
    assert quantity("4 oz (113 g)", quantities=["PRODUCT:l"]) is None


@pytest.mark.parametrize(
    ("amount", "label", "base", "expected"),
    [
        ("8 oz", "SIZE", "kg", (8 * OUNCE, "kg")),
        ("8 oz", "Net weight", None, (8 * OUNCE, "kg")),
        ("8 oz", "Net volume", None, (8 * FLUID_OUNCE, "l")),
        ("8 oz (227 g)", "SIZE", None, (0.227, "kg")),
        ("2 x 8 oz", "SIZE", None, None),
        ("5g", "Net volume", None, None),
        ("8 M", "Cable length", None, (8, "m")),
        ("8 M", "Shoe width", None, None),
        ("43码", "SIZE", "m", (39.3192, "m")),
    ],
)
def test_a_spelling_with_a_second_meaning_needs_a_type_that_says_its_dimension(amount, label, base, expected):
    result = read(amount, locale="zh", label=label, base=base)
    assert result == (expected and {"value": pytest.approx(expected[0]), "unit": expected[1]})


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
    (tmp_path / "rules.csv").write_text('pattern,label,action\n"<?[0-9][0-9.,x]* ?m?l",COLOR,force\n')
    (tmp_path / "feed.csv").write_text('title,market\n500ml,\n1.250 l,de\n1.250 l,\n"6x330ml, 2 l",de\n<3 l,\n')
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
        ("", ""),
    ]
    assert "1 entities got no quantity: 1 have a number like 1.250" in warnings_logged()
    cli("predict", *flags, "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["COLOR_value"].to_pylist() == [
        [0.5],
        [1250],
        [None],
        [None, 2],
        [None],
    ]

    options = {"rules": tmp_path / "rules.csv", "quantities": ["COLOR"], "types": ["COLOR"]}
    [written] = predict(exported, ["<330ml"], **options)
    [row] = with_entities(
        load_predictor(exported, RunOptions(**options)), pa.table({"text": ["<330ml"]}), "text"
    ).to_pylist()
    bound = {"kind": "bound", "operator": "<", "parts": [{"value": 0.33, "unit": "l"}]}
    assert written["entities"][0]["quantity"] == bound
    assert row["entities"][0]["quantity"] == bound | {"value": None, "unit": None}
