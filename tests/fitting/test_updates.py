"""Training on from a finished model."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from transformers import AutoModel, TrainerState, TrainingArguments

from globalpointer_training import InputError, evaluate, load_pipeline, train
from globalpointer_training.fitting.averaging import untrained_weights
from globalpointer_training.fitting.batches import LengthBatches, Rotation
from toys import BRANDS, FILLERS, QUICK, THINGS, document, found, make_model, queries, write_jsonl

RATES = {name: QUICK[name] for name in ("learning_rate", "head_learning_rate", "precision")}
# They happen to have no colour.
WITH_CITIES = [
    document(f"{filler} {brand} {thing} Oslo", (brand, "BRAND"), (f"{brand} {thing}", "PRODUCT"), ("Oslo", "CITY"))
    for filler in FILLERS[:4]
    for brand in BRANDS
    for thing in THINGS
]


def test_an_update_learns_a_new_type_keeps_one_that_it_lacks_and_says_so(trained, dev_file, tmp_path, cli):
    data = write_jsonl(tmp_path / "month.jsonl", WITH_CITIES)
    code, out, _ = cli("train", data, "--encoder", trained, "--output", tmp_path / "new")
    assert (code, out) == (0, "New types: CITY.\n48 of 48 training texts now come out as labelled; 0 did before.\n")
    assert evaluate(tmp_path / "new", dev_file)["f1"] > 0.98
    card = (tmp_path / "new/README.md").read_text()
    assert "| train.jsonl | 240 | 720 |" in card
    assert "| 2 | updated | shop | month.jsonl | 48 | 144 |" in card


def test_a_correction_overrules_the_old_data_and_old_stands_beside_new(trained, train_file, tmp_path):
    [wrong] = queries(1)
    corrected = write_jsonl(tmp_path / "corrected.jsonl", [document(wrong["text"])])
    held_out = [item | {"market": market} for market, item in zip("abab", queries(4, seed=9), strict=True)]
    options = {"encoder": trained, "epochs": 1, "market": "market"}
    with pytest.raises(InputError, match="has a market"):
        train([train_file, corrected], tmp_path / "new", **options)
    old = write_jsonl(tmp_path / "old.jsonl", [item | {"market": "a"} for item in [wrong] * 3 + queries(9, seed=1)])
    update = train([old, corrected], tmp_path / "new", eval_data=held_out, **options)["update"]
    assert (update["overruled"], update["texts"], list(update["against"]["markets"])) == (3, 10, ["a", "b"])
    assert update["against"]["old_f1"] == 1


def test_a_correction_may_say_that_there_is_no_entity(trained, dev_file, tmp_path):
    train([document("green Watch"), document("green gene")], tmp_path, eval_data=dev_file, encoder=trained, **RATES)
    assert ("green", "COLOR") in found(load_pipeline(trained)("green Watch"))
    assert list(map(found, load_pipeline(tmp_path)(["green Watch", "red Acme hat"]))) == [
        [],
        [("Acme", "BRAND"), ("Acme hat", "PRODUCT"), ("red", "COLOR")],
    ]


def test_averaging_keeps_the_weights_near_the_old_ones(trained, tmp_path):
    def distance(**options):
        train(queries(16, seed=4), tmp_path, encoder=trained, epochs=20, overwrite=True, **RATES | options)
        new, old = (AutoModel.from_pretrained(folder).backbone.parameters() for folder in (tmp_path, trained))
        return sum((a - b).abs().sum() for a, b in zip(new, old, strict=True))

    assert distance() < 0.8 * distance(averaging=0)


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
def test_the_untrained_weights_are_exactly_those_that_loading_added(head_type, tmp_path):
    old = make_model(head_type=head_type, relation_types={"OF": [["BRAND", "PRODUCT"]]})
    for weight in old.parameters():
        weight.data.fill_(123)
    old.save_pretrained(tmp_path)
    labels, relations = (
        dict(enumerate(["BRAND", "CITY", "PRODUCT"])),
        {"IN": [["BRAND", "CITY"]], "OF": [["BRAND", "PRODUCT"]]},
    )
    model = AutoModel.from_pretrained(tmp_path, id2label=labels, relation_types=relations, memory_layers=1)
    untrained = untrained_weights(model, old.config)
    for weight in model.parameters():
        assert torch.equal(untrained.get(weight, torch.zeros_like(weight, dtype=torch.bool)), weight != 123)


def test_what_the_old_model_was_given_stays_unless_a_flag_changes_it(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "old")
    given = {"threshold": 0.3, "overlap": "all", "window_length": 40, "window_overlap": 7, "context": "shelf"}
    Path(folder, "config.json").write_text(json.dumps(json.loads(Path(folder, "config.json").read_text()) | given))
    recipe = train(WITH_CITIES, encoder=folder, dry_run=True).as_dict()
    assert recipe.items() >= (given | {"update": True, "types": ["BRAND", "CITY", "COLOR", "PRODUCT"]}).items()
    changed = train(WITH_CITIES, encoder=folder, dry_run=True, overlap="nested", drop_types=True).as_dict()
    assert changed == recipe | {"overlap": "nested", "types": ["BRAND", "CITY", "PRODUCT"]}


def test_logs_for_tensorboard_outlast_the_checkpoints(trained, tmp_path):
    train(WITH_CITIES[:2], tmp_path / "out", encoder=trained, epochs=1, report_to="tensorboard")
    assert [b"train/loss" in path.read_bytes() for path in tmp_path.glob("out/runs/*/events.*")] == [True]
    with pytest.raises(InputError, match="Cannot report to tensorbored"):
        train(WITH_CITIES[:2], tmp_path / "none", encoder=trained, report_to="tensorbored")


def test_each_epoch_takes_every_text_and_the_next_few_made_up_ones(tmp_path):
    rows = Dataset.from_list([{"id": number, "input_ids": [0] * (1 + number % 3)} for number in range(9)])
    batches, seen = LengthBatches(rows, 2, 99, Rotation(windows=6, per_epoch=2)), []
    for epoch in range(4):
        batches.on_epoch_begin(TrainingArguments(tmp_path, use_cpu=True), TrainerState(epoch=epoch), None)
        seen.append(sorted(row["id"] for index in range(len(batches)) for row in batches[index]))
    assert seen == [[0, 1, 2, *pair] for pair in ((3, 4), (5, 6), (7, 8), (3, 4))]
