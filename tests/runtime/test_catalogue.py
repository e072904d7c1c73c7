import csv

import pandas
import pytest
from hypothesis import given, strategies
from rapidfuzz.distance import Indel

from globalpointer_training import InputError, predict
from globalpointer_training.runtime.rules.catalogue import Catalogue
from globalpointer_training.runtime.rules.terms import read_terms
from toys import parse_jsonl, write_jsonl

TERMS = "term,label,id\nAcmee,BRAND,007\nNorvik,BRAND,1e3\nred,PRODUCT,NA\nblue,COLOR,\n"
NAMES = strategies.text("abcd耐", min_size=1, max_size=9)


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.csv").write_text(TERMS)
    return tmp_path / "terms.csv"


@given(strategies.lists(NAMES, min_size=1), NAMES, strategies.sampled_from([0, 0.5, 0.8, 1]))
def test_the_shortcuts_lose_no_match(names, query, least):
    catalogue = Catalogue([{"term": name, "label": "A", "id": name} for name in names], least)
    best = round(max(Indel.normalized_similarity(query, name) for name in names), 4)
    assert catalogue.match(query, "A")[1] == (best if best >= least else None)


def test_matches_by_folded_spelling_within_a_type(terms):
    matches = [Catalogue(terms, 0.8).match(word, "BRAND") for word in ("ＮＯＲＶＩＫ", "Norvk", "Tamsa", "red")]
    assert matches == [("1e3", 1), ("1e3", 0.9091), (None, None), (None, None)]


def test_predict_adds_ids_in_every_shape_and_in_tables(trained, terms, tmp_path, cli):
    [found] = predict(trained, ["red Acme boots"], terms=terms, shape="tree", min_similarity=0.8, alternatives=2)
    assert [entity["id"] for entity in found["alternatives"][0]["entities"]] == [None, None, "007"]
    assert [entity["id"] for entity in found["entities"]] == [None, None, "007"]
    assert found["tree"][1]["children"][0]["id"] == "007"

    feed = write_jsonl(tmp_path / "feed.jsonl", [{"text": "red Acme boots"}])
    strict = parse_jsonl(cli("predict", trained, feed, "--terms", terms).out)
    assert strict[0]["entities"][2]["id"] is None
    terms.write_text(TERMS.replace("Acmee", "ACME"))
    frame = predict(trained, pandas.DataFrame({"text": ["red Acme boots"]}), terms=terms)
    assert frame["BRAND_id"].tolist() == [["007"]]
    [row] = csv.DictReader(cli("predict", trained, feed, "--terms", terms, "--to", "csv").out.splitlines())
    assert (row["BRAND"], row["BRAND_id"]) == ("Acme", "007")
    assert "also an input" in cli("predict", trained, feed, "--terms", terms, "--output", terms).err
    assert "only with --terms" in cli("predict", trained, feed, "--min-similarity", 0.5).err


def test_only_the_same_name_gets_an_id_by_default():
    names = ["Norvik", "kır", "kir", "Tarık", "Holt & Vane"]
    catalogue = Catalogue([{"term": name, "label": "A", "id": name} for name in names])
    found = {"NOR VIK": "Norvik", "Norvk": None, "Norviks": None, "kir": "kir", "kır": "kır", "TARIK": "Tarık"}
    found |= {"tarik": None, "holt&amp;vane": "Holt & Vane"}
    assert {name: catalogue.match(name, "A")[0] for name in found} == found


def test_warns_of_clashing_ids_and_unknown_types(warnings_logged):
    catalogue = Catalogue([{"term": "Acme", "label": "brand", "id": n} for n in (0, 1)], labels=["BRAND"])
    assert catalogue.match("acme", "brand") == ("0", 1)
    assert "several ids" in warnings_logged()
    assert "lacks the types ['brand']" in warnings_logged()


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "tsv"])
def test_terms_come_in_any_table(suffix, terms, tmp_path):
    frame, path = pandas.read_csv(terms, dtype=str, keep_default_na=False), tmp_path / f"terms.{suffix}"
    writers = {
        "xlsx": lambda: frame.to_excel(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: write_jsonl(path, frame.to_dict("records")),
        "tsv": lambda: frame.rename(columns=str.title).iloc[:, ::-1].to_csv(path, sep="\t", index=False),
    }
    writers[suffix]()
    assert list(read_terms(path)) == list(read_terms(terms)) == list(read_terms(frame))


def test_terms_in_a_code_page_are_refused_without_advice_that_would_not_help(terms):
    terms.write_text("term,label\nミロ,BRAND\n", "cp932")
    with pytest.raises(InputError, match=r"line 2: is not UTF-8 text\. Save a list of terms as UTF-8\.$"):
        list(read_terms(terms))


def test_spacys_patterns_are_terms(tmp_path, warnings_logged):
    patterns = [
        "Harnby Cross",
        [{"LOWER": "tor"}, {"ORTH": "-", "OP": "?"}, {"lower": {"IN": ["vex", "max"]}}],
        [{"LIKE_NUM": True}, {"LOWER": "ml"}],
        [{"TEXT": {"REGEX": "^A"}}],
        [{"LOWER": "apple", "POS": "PROPN"}],
        [{"LOWER": "very", "OP": "+"}],
        [{"LOWER": {"IN": ["a", "b"]}}] * 40,
        [],
    ]
    path = write_jsonl(tmp_path / "patterns.jsonl", [{"label": "A", "pattern": each, "id": "7"} for each in patterns])
    texts = ["Harnby Cross", "tor - vex", "tor - max", "tor vex", "tor max"]
    assert list(read_terms(path)) == [(text, "A", "7") for text in texts]
    assert f"6 patterns were left out, the first at {path}, line 3" in warnings_logged()
    assert Catalogue(path).match("Tor-Vex", "A") == ("7", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column 'term'"),
        ("term,label,id\n", "holds no terms"),
        ("term,label,id\n\u200e,BRAND,1\n", "holds no terms"),
        ("Acme,BRAND\nNorvik,BRAND\n", "no column 'term'"),
        ("term,id\nAcme,1\n", "no column 'label'"),
        ("term,label\nAcme,BRAND\n", "holds no ids"),
        ("term,label,id\nAcme,BRAND,1\nNorvik,,2\n", "line 3: the term 'Norvik' has the label ''"),
        ("term,label,id\nAcme,BRAND,1\nAcme, Inc,BRAND,2\n", "line 3: has 4 columns"),
        (f"term,label,id\n{'a' * 1001},BRAND,1\n", "line 2: has a term longer than the limit"),
    ],
)
def test_bad_terms_are_refused(content, message, terms):
    terms.write_text(content)
    with pytest.raises(InputError, match=message):
        Catalogue(terms)


@pytest.mark.parametrize(
    ("term", "other"),
    [
        ("Acme 13 jacket", "Acme 14 jacket"),
        ("Acme 13 jacket", "Acme 31 jacket"),
        ("Acme 13 jacket", "Acme 1 3 jacket"),
        ("Acme 13 jacket", "Acme jacket"),
        ("Acme jacket", "Acme 2 jacket"),
        ("Acme kettle 1.5 l", "Acme kettle 15 l"),
        ("Acme cream .5 oz", "Acme cream 5 oz"),
        ("Acme drill X200", "Acme drill X2000"),
        ("Acme jacket ١٣", "Acme jacket ١٤"),
        ("Acme camera Mark II", "Acme camera Mark III"),
        ("维莫拉无线耳机三代", "维莫拉无线耳机四代"),
    ],
)
def test_an_id_never_goes_to_a_name_with_other_numbers(term, other):
    catalogue = Catalogue([{"term": term, "label": "A", "id": "7"}], min_similarity=0)
    assert catalogue.match(other, "A") == (None, None)
    assert catalogue.match(term[1:], "A")[0] == "7"


def test_a_nearer_name_with_other_numbers_hides_no_match():
    catalogue = Catalogue(
        [{"term": term, "label": "A", "id": term} for term in ("Acme 13 jacket", "Acme 14 jackets x")], 0.8
    )
    assert catalogue.match("Acme １４ jacket", "A")[0] == "Acme 14 jackets x"
