import json

import pytest
from transformers import AutoModel

from globalpointer_training import adapt, check
from toys import document, encoder_config, write_jsonl

DOCUMENTS = [
    document("red Acme boots", ("Acme", "BRAND"), ("Acme", "BRAND"), ("Acme boots", "PRODUCT"), ("red Acme", "brand")),
    document("red Acme boots", ("Acme ", "BRAND"), ("Acme ", "COLOR")),
    document("Kinderlaufschuhe ☃", ("Kinder", "PRODUCT"), ("☃", "BRAND")),
    document("filler " * 30 + "hat", ("hat", "PRODUCT"), (0, 209, "PRODUCT")),
    document("nothing"),
]


def test_counts_each_kind_of_fault(encoder):
    report = check(
        DOCUMENTS, eval_data=[document("nothing", (0, 7, "NEW"))], encoder=encoder, settings={"window_length": 16}
    )
    expected = {
        "documents": 5,
        "entities": 10,
        "per_type": {"BRAND": 4, "PRODUCT": 4, "brand": 1, "COLOR": 1},
        "text_characters": {"min": 7, "median": 14, "p99": 213, "max": 213},
        "documents_without_entities": 1,
        "nested_entities": 1,
        "crossing_entities": 1,
        "duplicate_entities": 1,
        "spans_with_several_types": 1,
        "entities_with_edge_whitespace": 2,
        "duplicate_texts": 1,
        "conflicting_texts": 1,
        "labels_differing_in_case": [["BRAND", "brand"]],
        "texts_shared_with_eval": 1,
        "types_only_in_eval": {"NEW": 1},
        "unknown_tokens": 1,
        "entities_with_unknown_tokens": 1,
        "lost_by_truncation": 2,
        "unaligned": 2,
        "best_recall": 7 / 9,
    }
    assert {name: report[name] for name in expected} == expected
    assert [entity["reason"] for entity in report["unaligned_entities"]] == [
        "starts or ends inside a token",
        "runs past its window",
    ]


def test_the_command_and_train_show_each_unaligned_entity_with_its_place(encoder, tmp_path, cli):
    path = write_jsonl(tmp_path / "data.jsonl", DOCUMENTS)
    finding = f"{path}, line 3: 'Kinder' (PRODUCT, 0-6) starts or ends inside a token"
    assert finding in cli("check", path, "--encoder", encoder).out
    assert finding in cli("train", path, "--encoder", encoder, "--output", tmp_path / "out", "--epochs", 1).err
    assert json.loads(cli("check", path, "--encoder", encoder, "--json").out)["unaligned"] == 1
    assert json.loads(cli("check", path, "--json").out)["unaligned"] is None


LATIN, REACHED = document("red Acme boots", ("Acme", "BRAND")), document("東京のホテル", ("東京", "CITY"))
UNREACHED = document("ホテル", ("ホテ", "CITY"))


@pytest.fixture(scope="module")
def multilingual(real_tokenizer, tmp_path_factory):
    tokenizer, config, folder = real_tokenizer("deberta"), encoder_config(hidden_size=2), tmp_path_factory.mktemp("xlm")
    config.vocab_size = len(tokenizer)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("documents", "options", "expected"),
    [
        ([LATIN], {}, (False, True)),
        ([REACHED] * 30 + [UNREACHED], {}, (False, True)),
        ([REACHED] * 3 + [UNREACHED], {}, (True, False)),
        ([LATIN] * 500 + [UNREACHED], {}, (False, True)),
        ([LATIN] * 500 + [UNREACHED] * 15, {}, (True, False)),
        ([document("wait... what?!! ...", ("wait", "WORD"))], {}, (False, False)),
        ([LATIN], {"split_tokens": False}, (False, False)),
        ([LATIN], {"split_punctuation": False}, (False, False)),
    ],
    ids=["later markets", "costly", "needed", "one stray", "a small market", "costly marks", "off", "marks off"],
)
def test_known_words_are_spelt_out_only_where_entities_need_it(documents, options, expected, multilingual):
    report = check(documents, encoder=multilingual, **options)
    assert (report["split_tokens"], report["split_punctuation"]) == expected


def test_an_encoder_with_no_such_words_splits_wherever_that_is_cheap(encoder):
    report = check([LATIN], encoder=encoder)
    assert (report["split_tokens"], report["split_punctuation"]) == (True, False)


def test_a_model_keeps_the_splitting_that_was_chosen_and_says_what_it_misses(multilingual, tmp_path, cli):
    glued = document("主机+1个", ("1个", "COUNT"))
    command = [write_jsonl(tmp_path / "data.jsonl", [REACHED] * 30 + [UNREACHED, glued]), "--encoder", multilingual]
    err = cli("train", *command, "--epochs", 1, "--output", tmp_path / "out").err
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert (config["split_tokens"], config["split_punctuation"], config["format_version"]) == (False, True, 3)
    assert "--split-tokens would leave only 0" in err
    flags = ([], ["--split-tokens"], ["--no-split-tokens"])
    assert [json.loads(cli("check", *command, "--json", *flag).out)["unaligned"] for flag in flags] == [1, 0, 2]
    assert check([UNREACHED, glued], encoder=str(tmp_path / "out"))["unaligned"] == 1


def test_adapting_spells_out_no_known_words_and_training_follows_it(multilingual, tmp_path):
    adapt([REACHED["text"] + str(number) for number in range(40)], tmp_path, encoder=multilingual, epochs=0.1)
    report = check([UNREACHED], encoder=str(tmp_path))
    assert (report["split_tokens"], report["split_punctuation"]) == (False, True)
