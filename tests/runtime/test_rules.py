import csv
import json
import random
import string

import pandas as pd
import pyarrow as pa
import pytest
import re2
from servers import serving

from globalpointer_training import InputError, evaluate, load_pipeline, predict
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from globalpointer_training.runtime.options import RunOptions
from globalpointer_training.runtime.rules.patterns import PatternFinder
from globalpointer_training.runtime.rules.rule_book import RuleBook
from modeling_globalpointer.text.pairs import Pair
from scripted import engine, entities
from toys import document, found, write_jsonl

TEXT = "red Acme boots"
SCORES = {("red", "COLOR"): 0.9, ("Acme", "BRAND"): 0.9, ("Acme", "PRODUCT"): 0.6, ("Acme boots", "PRODUCT"): 0.8}


def rule(action, label, term=None, **others):
    return {"term": term, "pattern": None, "label": label, "action": action, "market": None} | others


def ruled(rules, text=TEXT, scores=SCORES, **options):
    return found(entities(engine(rules=rules, **options), text, scores))


@pytest.mark.parametrize(
    ("overlap", "others"),
    [
        ("flat", []),
        ("nested", [("Acme", "BRAND"), ("Acme", "PRODUCT"), ("red", "COLOR")]),
        ("all", [("Acme", "BRAND"), ("Acme", "PRODUCT"), ("Acme boots", "PRODUCT"), ("red", "COLOR")]),
    ],
)
def test_a_forced_span_displaces_what_conflicts_with_it(overlap, others):
    assert ruled([rule("force", "BRAND", "RED ACME")], overlap=overlap) == sorted([("red Acme", "BRAND"), *others])


def test_a_forced_span_has_no_other_type_and_names_its_rule():
    [red, *others] = entities(engine(rules=[rule("force", "BRAND", "red")]), TEXT, SCORES)
    assert (red["entity_group"], red["score"], red["rule"]) == ("BRAND", 1, "row 1: red")
    assert [("rule" in entity, entity["start"]) for entity in others] == [(False, 4)] * 3


def test_a_forbidden_span_lets_the_next_best_reading_through():
    assert ruled([rule("forbid", "BRAND", "Acme")], overlap="flat") == [("Acme boots", "PRODUCT"), ("red", "COLOR")]
    assert ruled([rule("forbid", None, "Acme")]) == [("Acme boots", "PRODUCT"), ("red", "COLOR")]


def test_a_forbidden_word_leaves_no_fragment_under_its_type():
    scores = {("Unscented", "COLOR"): 0.9, ("Unscent", "COLOR"): 0.8, ("ed", "COLOR"): 0.8, ("Un", "BRAND"): 0.6}
    assert ruled([rule("forbid", "COLOR", "unscented")], "Unscented soap", scores) == [("Un", "BRAND")]


def test_of_two_forced_spans_that_conflict_the_longer_holds():
    rules = [rule("force", "BRAND", "red Acme"), rule("force", "PRODUCT", "Acme boots")]
    assert ruled(rules, overlap="flat") == [("Acme boots", "PRODUCT"), ("red", "COLOR")]


def test_a_type_that_is_not_wanted_is_not_forced():
    assert ruled([rule("force", "BRAND", "red")], types=["COLOR"]) == [("red", "COLOR")]


def test_a_markets_rule_and_a_term_are_exceptions_to_more_general_rules():
    rules = [rule("force", "BRAND", pattern=r"\b[A-Z]\w+"), rule("forbid", "BRAND", "Acme", market="de")]
    assert ruled(rules, {"text": "Acme Tamsa", "market": "de"}, {}) == [("Tamsa", "BRAND")]
    assert ruled(rules, {"text": "Acme Tamsa", "market": "fr"}, {}) == [("Acme", "BRAND"), ("Tamsa", "BRAND")]
    assert ruled([rule("forbid", "BRAND", pattern=r"\w+"), rule("force", "BRAND", "red")]) == [
        ("Acme", "PRODUCT"),
        ("Acme boots", "PRODUCT"),
        ("red", "BRAND"),
    ]


def test_patterns_count_characters_and_take_linear_time():
    rules = [rule("force", "PRODUCT", pattern=r"Größe (?P<entity>\d+)"), rule("force", "BRAND", pattern="(a+)+$|x*")]
    assert ruled(rules, "😀\ud800 Größe 42 " + "a" * 5000 + "!", {}) == [("42", "PRODUCT")]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\b\d+ ?ml\b", "2.5 ml, 0,5 ml, .5 ml, 1/2 ml, 1\u00a0000 ml, 2 000 ml or 30 ml", ["30 ml"]),
        (r"size (?P<entity>\d+)", "size 10.5, size 9.", ["9"]),
        (r"[{(]\w+: \d[)}]|[a-c, ]x", "{n: 5} bx", ["{n: 5}", "bx"]),
        (r"\d+ ?ml", "6x330ml", ["330ml"]),
        (r"(?P<entity>\d{2})\d{2}", "2024", ["20"]),
        (r"\b[SML]\b", "Müller L'Oréal H&M 尺码S码", ["S"]),
        (" (?P<entity>[SML]) ", "Slim shirt S M L blue", ["S", "M", "L"]),
        ("(?:^|/)(?P<entity>teal|grey|pink)(?:/|$)", "teal/grey/pink", ["teal", "grey", "pink"]),
        (r"\pL+/(?P<entity>\pL+)", "grün/weiß/rot", ["weiß", "rot"]),
        (r"no \w+|(?P<entity>sugar|salt)", "no sugar, salt", ["salt"]),
        (r"\d+\sml|\d+ g", "5\u00a0ml 6\u202fg 7\u3000ml", ["5\u00a0ml", "6\u202fg", "7\u3000ml"]),
        (r"\d\x{A0}g", "5 g 6\u00a0g", ["6\u00a0g"]),
        ("[\u3000-\u303f]", "a「 b", ["「"]),
        ("(?s)<.*?>|end$", f"end <{'é' * 3000}> end{' ' * 5000}end", [f"<{'é' * 3000}>", "end"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_a_pattern_marks(pattern, text, expected):
    book = RuleBook([rule("force", "BRAND", pattern=pattern)], engine().settings)
    assert [text[start:end] for start, end, _ in book.matches(Pair(text))] == expected


@pytest.mark.parametrize("pattern", [r"\d+ ?ml|\d", r"(?P<entity>\d).*"])
def test_the_work_of_a_pattern_is_linear(pattern, monkeypatch):
    search, read = type(re2.compile("")).search, []

    def counted(self, text, start, end=None):
        read.append((end or len(text)) - start)
        return search(self, text, start, end)

    monkeypatch.setattr(type(re2.compile("")), "search", counted)
    list(PatternFinder([pattern]).find_all("1" * 10_000))
    assert 10_000 <= sum(read) <= 2000 * 10_000


LISTS = ['[{"LOWER": "red"}]', '[[{"LOWER": "red"}]]', "[{LOWER: red}]", "['red', 'blue']", "[S, M, L]"]


@pytest.mark.parametrize("cell", [[{"LOWER": "red"}], ["red"], *LISTS])
@pytest.mark.parametrize("column", ["term", "pattern"])
def test_a_list_is_no_pattern(cell, column):
    with pytest.raises(InputError, match="row 1: has the list"):
        engine(rules=[rule("force", "BRAND") | {column: cell}])


@pytest.mark.parametrize("cells", [{"markets": "DE, at"}, {"Market": ["de", "AT"]}, {"markets": "['de', 'at']"}])
def test_a_rule_holds_only_in_its_markets(cells):
    rules = [{"term": "Acme", "label": "BRAND", "action": "force"} | cells]
    counts = [len(ruled(rules, {"text": "Acme", "market": market}, {})) for market in ("de", "At", "fr", "")]
    assert counts == [1, 1, 0, 0]


@pytest.mark.parametrize("markets", [None, {"de": {"types": ["BRAND"]}, "fr": {}}])
@pytest.mark.parametrize("keys", [{"Market": "de"}, {"market": "DE"}, {" MARKET": " De "}])
def test_a_texts_market_is_found_in_any_case(markets, keys):
    predictor = engine(
        markets and {"markets": markets, "market": "shop"}, rules=[rule("add", "SIZE", "S", market="de")]
    )
    expected = [("S", "SIZE"), *[("red", "COLOR")] * (markets is None)]
    assert found(entities(predictor, {"text": "red S"} | keys, {("red", "COLOR"): 0.9})) == expected


def test_markets_that_are_never_found_do_not_pass_in_silence(exported, tmp_path, cli):
    (rules := tmp_path / "rules.csv").write_text("term,label,action,markets\ncheap,COLOR,force,de\n")
    (table := tmp_path / "feed.csv").write_text("title,Land,Name of land\ncheap hat,DE,Germany\n")
    lines = write_jsonl(tmp_path / "feed.jsonl", [{"text": "hat"}, {"text": "cheap hat", "Land": "DE"}])
    for feed in (table, lines):
        assert "line 2: cheap" in cli("predict", exported, feed, "--rules", rules, "--market", "land").out
        code, _, err = cli("predict", exported, feed, "--rules", rules, "--market", "country")
        assert (code, "a market under the key 'country'" in err, "'Land'" in err) == (2, True, True)
        assert "have no market under 'market'" in cli("predict", exported, feed, "--rules", rules).err
    (other := tmp_path / "other.csv").write_text("title,Market\ncheap hat,DE\n")
    assert "under the key 'Land'" in cli("predict", exported, other, "--rules", rules, "--market", "Land").err
    assert "of 'Germany'" in cli("predict", exported, table, "--rules", rules, "--market", "Name of land").err
    predictor = load_predictor(exported, RunOptions(rules=rules))
    [row] = with_entities(predictor, pa.table({"text": ["cheap"], "Market": ["DE"]}), "text").to_pylist()
    assert row["entities"][0]["rule"] == "line 2: cheap"


def test_an_added_type_reaches_every_way_out(trained, exported, tmp_path, cli):
    (rules := tmp_path / "rules.csv").write_text("term,pattern,label,action\n,\\d+ ml,SIZE,add\n9 ml,,,forbid\n")
    text, options = "red hat 5 ml 9 ml", {"rules": rules, "types": ["SIZE"]}
    for model in (trained, exported):
        assert found(load_pipeline(model, **options)(text)) == [("5 ml", "SIZE")]
    terms = [{"term": "5ml", "label": "SIZE", "id": "7"}]
    predict(exported, [text], rules=rules, terms=terms, quantities=["SIZE"], output=tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["SIZE"], row["SIZE_id"], row["SIZE_unit"]) == ("5 ml", "7", "l")
    report = evaluate(exported, [document(text, ("5 ml", "SIZE"))], **options)
    assert (report["f1"], report["rules"]["fired"][0]["fixed"]) == (1, 1)
    with serving(exported, terms=terms, **options) as client:
        assert client.answer("/info")["labels"] == ["BRAND", "COLOR", "PRODUCT", "SIZE"]
        reply = client.answer("/", {"inputs": text, "parameters": {"details": True, "alternatives": 1}})
        assert [each["entities"][0]["id"] for each in (reply, *reply["alternatives"])] == ["7", "7"]
        assert client.ask("/", {"inputs": {"text": text, "word_bounds": [[0, 99]]}})[0] == 422


def test_a_column_of_rules_is_not_passed_over(warnings_logged):
    row = {"term": "Acme", "label": "BRAND", "action": "force"}
    for others in ({"country": "de"}, {"Markt": "de"}, {"market": "", "markets": "de"}):
        with pytest.raises(InputError, match="would hold in every market"):
            engine(rules=[row | others])
    engine(rules=[row | {"note": "a", "category": "shoes"}])
    assert "the columns ['category'] are not read" in warnings_logged()


def test_more_patterns_than_one_of_re2s_filters_holds():
    words = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=30)) for seed in range(5000)]
    predictor = engine(rules=[rule("force", "BRAND", pattern=rf"{word}-\d+") for word in words])
    found_rules = [entity["rule"] for entity in entities(predictor, f"{words[0]}-1 {words[-1]}-22", {})]
    assert [name.partition(":")[0] for name in found_rules] == ["row 1", "row 5000"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Acme,,BRAND,force\n,(a,BRAND,force", r"line 3: RE2 cannot read the pattern '\(a' \(missing \)"),
        (",(?<=a)b,BRAND,force", "line 2: RE2 cannot read"),
        ("Acme,,MAKER,force", "line 2: the model has no type 'MAKER'"),
        ("Acme,,brand,add", "line 2: it adds the type 'brand', which differs from 'BRAND' only in case"),
        ("Acme,,,add", "line 2: it adds the type ''"),
        ("S,,SIZE,add\nM,,SIEZ,force", "line 3: the model has no type 'SIEZ'"),
        ("Acme,,,force", "line 2: the model has no type ''"),
        ("Acme,,BRAND,keep", "line 2: the action is 'keep'"),
        ("Acme,a+,BRAND,force", "line 2: a rule has either a term or a pattern"),
        ("ACME,,BRAND,forbid\nAcme,,BRAND,force", "line 2: it forbids 'ACME' as BRAND, which contradicts line 3"),
        ("500ml,,BRAND,force\n500 ml,,COLOR,force", "line 3: it forces '500 ml' as COLOR, which contradicts line 2"),
        (",a+,BRAND,force\n,a+,,forbid", "line 3: it forbids 'a\\+' as any type"),
    ],
)
def test_a_bad_rule_is_named_by_its_row(rows, message, tmp_path):
    (tmp_path / "rules.csv").write_text(f"term,pattern,label,action\n{rows}\n")
    with pytest.raises(InputError, match=f"rules.csv, {message}"):
        engine(rules=tmp_path / "rules.csv")


@pytest.mark.parametrize("content", ["", "Acme,BRAND,force\n", "term,label\nAcme,BRAND\n"])
def test_a_file_without_the_columns_is_refused(content, tmp_path):
    (tmp_path / "rules.csv").write_text(content)
    with pytest.raises(InputError, match=r"rules\.csv"):
        engine(rules=tmp_path / "rules.csv")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_rules_come_in_any_kind_of_table(suffix, tmp_path):
    frame, path = (
        pd.DataFrame({"Pattern": ["red|re{1,2}d|x;y"], "Label": ["BRAND"], "Action": ["Force"]}),
        tmp_path / f"r.{suffix}",
    )
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    assert ruled(path, "red", {}) == [("red", "BRAND")]


@pytest.fixture
def rules_file(tmp_path):
    path = tmp_path / "rules.csv"
    path.write_text("term,label,action\ncheap,COLOR,force\nTamsa,BRAND,forbid\nred,COLOR,force\nOslo,BRAND,force\n")
    return path


def test_every_way_out_has_the_rules(trained, exported, rules_file, tmp_path, cli):
    text, name = "cheap blue Tamsa hat", "line 2: cheap"
    expected = [("Tamsa hat", "PRODUCT"), ("blue", "COLOR"), ("cheap", "COLOR")]
    for model in (trained, exported):
        assert found(load_pipeline(model, rules=rules_file)(text)) == expected
    predictor = load_predictor(exported, RunOptions(rules=rules_file))
    [row] = with_entities(predictor, pa.table({"text": [text]}), "text").to_pylist()
    assert [entity["rule"] for entity in row["entities"]] == [name, None, None]
    assert predict(exported, pd.DataFrame({"text": ["hat", text]}), rules=rules_file)["rules"].tolist() == [[], [name]]

    (tmp_path / "feed.csv").write_text(f"title,rules\nhat,mine\n{text},too\n")
    out = cli("predict", exported, tmp_path / "feed.csv", "--rules", rules_file, "--to", "csv").out
    assert [(row["rules_predicted"], row["rules"]) for row in csv.DictReader(out.splitlines())] == [
        ("", "mine"),
        (name, "too"),
    ]
    assert cli("predict", exported, tmp_path / "feed.csv", "--rules", rules_file, "--output", rules_file).code == 2


def test_evaluate_says_what_each_rule_did(exported, rules_file, tmp_path, cli):
    labels = ("cheap", "COLOR"), ("red", "COLOR"), ("Tamsa", "BRAND"), ("Tamsa hat", "PRODUCT")
    data = write_jsonl(tmp_path / "test.jsonl", [document("cheap red Tamsa hat", *labels)])
    report = evaluate(exported, data, rules=rules_file)["rules"]
    assert [(row["rule"], row["matches"], row["fixed"], row["broken"]) for row in report["fired"]] == [
        ("line 2: cheap", 1, 1, 0),
        ("line 3: Tamsa", 1, 0, 1),
        ("line 4: red", 1, 0, 0),
    ]
    assert [row["rule"] for row in report["never_fired"]] == ["line 5: Oslo"]
    assert "never fired: 1\n  line 5: Oslo (force BRAND)" in cli("evaluate", exported, data, "--rules", rules_file).out
    assert json.loads(cli("evaluate", exported, data, "--rules", rules_file, "--json").out)["rules"] == report
