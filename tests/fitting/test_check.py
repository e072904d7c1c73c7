import json

import pytest
from transformers import AutoModel

from globalpointer_training import check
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


@pytest.mark.parametrize(
    ("documents", "is_split"),
    [
        ([document("red Acme boots", ("Acme", "BRAND"))], True),
        ([document("東京のホテル", ("東京", "CITY"))] * 30 + [document("ホテル", ("ホテ", "CITY"))], False),
        ([document("東京のホテル", ("東京", "CITY"))] * 9 + [document("ホテル", ("ホテ", "CITY"))], True),
    ],
    ids=["cheap", "costly", "costly but needed"],
)
def test_tokens_are_split_where_that_is_cheap_or_needed(documents, is_split, real_tokenizer, tmp_path, cli):
    tokenizer, config = real_tokenizer("deberta"), encoder_config(hidden_size=2)
    config.vocab_size = len(tokenizer)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    command = [write_jsonl(tmp_path / "data.jsonl", documents), "--encoder", tmp_path]
    err = cli("train", *command, "--epochs", 1, "--output", tmp_path / "out").err
    assert json.loads((tmp_path / "out/config.json").read_text())["split_tokens"] is is_split
    assert ("--split-tokens would leave only 0" in err) != is_split
    if not is_split:
        assert [
            json.loads(cli("check", *command, "--json", *o).out)["unaligned"] for o in ([], ["--split-tokens"])
        ] == [1, 0]
