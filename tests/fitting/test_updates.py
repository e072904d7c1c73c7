"""Training on from a finished model."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from releases import unpack
from transformers import AutoModel

from globalpointer_training import InputError, evaluate, load_pipeline, predict, read_documents, train, tune, view
from globalpointer_training.fitting.data import kept
from globalpointer_training.fitting.update.averaging import untrained_weights
from toys import BRANDS, FILLERS, QUICK, THINGS, document, found, make_model, queries, quoted, write_jsonl

RATES = {name: QUICK[name] for name in ("learning_rate", "head_learning_rate", "precision")}
# They happen to have no colour.
WITH_CITIES = [
    document(f"{filler} {brand} {thing} Oslo", (brand, "BRAND"), (f"{brand} {thing}", "PRODUCT"), ("Oslo", "CITY"))
    for filler in FILLERS[:4]
    for brand in BRANDS
    for thing in THINGS
]
BRIEF = {"epochs": 1, "precision": "fp32"}


def labels_of(model):
    return Path(f"{model}.labels")


def copied(model, folder, with_labels=True):
    if with_labels:
        shutil.copytree(labels_of(model), labels_of(folder))
    return shutil.copytree(model, folder)


@pytest.fixture(params=["kept labels", "no kept labels"])
def old(request, trained, tmp_path):
    return copied(trained, tmp_path / "old", request.param == "kept labels")


def test_labels_are_kept_beside_the_model_as_ordinary_documents(trained, train_file, dev_file, tmp_path):
    model = copied(trained, tmp_path / "shop")
    tune(model, dev_file)
    assert list(read_documents(labels_of(model))) == list(read_documents(train_file))
    assert queries(1)[0]["text"] in view(labels_of(model)).html
    assert "usual_tokens" not in (model / "config.json").read_text()


def test_labels_change_with_the_model_and_no_other_file_does(trained, encoder, dev_file, tmp_path, cli, monkeypatch):
    model, labels = copied(trained, tmp_path / "shop"), tmp_path / "shop.labels"
    (labels / "notes.md").write_text("mine")
    command = ["train", dev_file, "--encoder", encoder, "--epochs", 1, "--output", model, "--overwrite"]
    assert "its own input" in cli("train", labels, *command[2:]).err
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.ModelCard.save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cli(*command)
    assert len(list(read_documents(labels))) == 240
    assert f"kept in {labels}" in cli(*command).err
    assert len(list(read_documents(labels))) == 41
    cli(*command, "--no-keep-labels")
    assert [path.name for path in labels.iterdir()] == ["notes.md"]

    (labels / "train.jsonl").write_text("mine too")
    code, _, err = cli(*command)
    assert (code, "did not write" in err, cli(*command, "--no-keep-labels").code) == (2, True, 0)
    assert (labels / "train.jsonl").read_text() == "mine too"


def test_the_next_command_finishes_a_swap_of_labels_that_was_killed(trained, encoder, tmp_path, monkeypatch):
    model = copied(trained, tmp_path / "shop")
    with monkeypatch.context() as patch:
        patch.setattr("globalpointer_training.core.model_folders.commit_labels", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(WITH_CITIES[:2], model, encoder=encoder, overwrite=True, **BRIEF)
    assert not (model / "config.json").exists()
    assert "CITY" in load_pipeline(model).model.config.labels
    assert len(list(read_documents(labels_of(model)))) == 2


def test_of_much_data_it_keeps_every_correction_and_each_market_and_type(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "MOST_KEPT", 10)
    rare = [document("Oslo", ("Oslo", "CITY")) | {"shop": "a"}, document("red", ("red", "COLOR")) | {"shop": "b"}]
    data = [item | {"shop": "a"} for item in queries(100)] + rare
    train(data, tmp_path / "first", encoder=encoder, market="shop", **BRIEF)
    sample = list(read_documents(tmp_path / "first.labels"))
    assert (len(sample), sample[-2:]) == (10, rare)
    corrections = [document(f"hat {number}", ("hat", "CITY"), (str(number), "BRAND")) for number in range(15)]
    train(corrections, tmp_path / "second", encoder=tmp_path / "first", **BRIEF)
    assert list(read_documents(tmp_path / "second.labels/train-corrections.jsonl")) == corrections


def test_an_update_learns_a_new_type_keeps_one_that_it_lacks_and_says_so(old, dev_file, tmp_path, cli):
    data = write_jsonl(tmp_path / "month.jsonl", WITH_CITIES)
    code, out, err = cli("train", data, "--encoder", old, "--output", tmp_path / "new")
    assert out.splitlines() == [
        "New types: CITY.",
        "48 of 48 training texts now come out as labelled; 0 did before.",
    ]
    assert "48 of 48 new texts differ from the old model's answers." in err
    assert (code, "cannot be replayed" in err) == (0, not labels_of(old).exists())
    assert evaluate(tmp_path / "new", dev_file)["f1"] > (0.98 if labels_of(old).exists() else 0.9)
    assert "| 2 | updated | old |" in (tmp_path / "new/README.md").read_text()
    assert train(data, encoder=tmp_path / "new", dry_run=True).averaging == (0 if labels_of(old).exists() else 0.5)


def test_a_correction_overrules_the_old_data_and_old_stands_beside_new(trained, train_file, tmp_path):
    [wrong] = queries(1)
    corrected = write_jsonl(tmp_path / "corrected.jsonl", [document(wrong["text"])])
    held_out = [item | {"market": market} for market, item in zip("abab", queries(4, seed=9), strict=True)]
    options = {"encoder": trained, "epochs": 1, "market": "market"}
    with pytest.raises(InputError, match="has a market"):
        train([train_file, corrected], tmp_path / "new", **options)
    old = write_jsonl(tmp_path / "old.jsonl", [item | {"market": "a"} for item in [wrong] * 3 + queries(9, seed=1)])
    update = train([old, corrected], tmp_path / "new", eval_data=held_out, **options)["update"]
    assert (update["overruled"], update["texts"], list(update["against"]["markets"])) == (4, 10, ["a", "b"])
    assert (update["differing"], update["against"]["old_f1"]) == (1, 1)
    assert [item["entities"] for item in read_documents(tmp_path / "new.labels") if item["text"] == wrong["text"]] == [
        []
    ]


def test_corrections_outlast_the_next_month_and_old_data_is_kept_once(
    trained, exported, train_file, dev_file, tmp_path, cli
):
    first, second = [document("green Watch"), document("green gene")], [document("new case", ("case", "BRAND"))]
    assert ("green", "COLOR") in found(load_pipeline(trained)("green Watch"))
    train(first, tmp_path / "jan", encoder=trained, **RATES)
    result = train(second, tmp_path / "feb", encoder=tmp_path / "jan", eval_data=dev_file, **RATES)
    update = result["update"]
    assert (update["as_labelled"], update["earlier_corrections"], update["earlier_corrections_held"]) == (1, 2, 2)
    assert result["f1"] > 0.98
    gate = evaluate(tmp_path / "feb", dev_file, against=tmp_path / "jan", fail_if_worse=True)
    assert (gate["failed"], *(gate["against"]["corrections"][key] for key in ("held", "hold"))) == (False, 2, 3)
    code, out, err = cli("evaluate", exported, dev_file, "--against", tmp_path / "jan", "--fail-if-worse")
    assert (code, err.splitlines()[-1]) == (1, "Failed: the new model is worse in the earlier corrections.")
    assert "'green Watch' added 'green' (COLOR)" in out
    config = shutil.copytree(exported, tmp_path / "export") / "config.json"
    config.write_text(config.read_text().replace('"exported_from": "shop"', '"exported_from": "feb"'))
    assert evaluate(config.parent, dev_file, against=exported)["against"]["corrections"]["texts"] == 3
    moved = shutil.move(config.parent, tmp_path / "shipped" / "export")
    assert (
        "Its corrections are not tested"
        in cli("evaluate", moved, dev_file, "--against", trained, "--fail-if-worse").err
    )
    assert "is an export" in cli("train", dev_file, "--encoder", moved, "--output", tmp_path / "never").err
    train(
        [train_file, write_jsonl(tmp_path / "again.jsonl", first)], tmp_path / "mar", encoder=tmp_path / "feb", **BRIEF
    )
    assert len(list(read_documents(tmp_path / "mar.labels"))) == 243


def test_an_emptied_cell_erases_no_type_and_a_value_that_is_not_in_its_title_is_named(
    old, dev_file, tmp_path, warnings_logged
):
    rows = [f"{filler} Acme {thing},Acme,Acme {thing}," for filler in FILLERS[:7] for thing in THINGS]
    rows += ["green Acme hat,Acme,Acme hat,", "buy Tamsa hat,Tamsan,Tamsa hat,"]
    (table := tmp_path / "month.csv").write_text("\n".join(["text,BRAND,PRODUCT,COLOR", *rows]))
    result = train(table, tmp_path / "new", encoder=old, eval_data=dev_file, label_columns="BRAND,PRODUCT,COLOR")
    assert min(row["f1"] for row in result["per_type"].values()) > (0.98 if labels_of(old).exists() else 0.9)
    [missing] = result["update"]["values_not_found"]
    assert (missing["value"], "31" in missing["place"], result["update"]["as_labelled"] <= 29) == ("Tamsan", True, True)
    assert f"{missing['place']}: 'Tamsan' is not in the text" in warnings_logged()


@pytest.mark.parametrize("per_file", [False, True])
def test_a_stray_label_erases_no_type(per_file, old, dev_file, tmp_path, warnings_logged):
    cities = [document(f"{item['text']} Oslo", ("Oslo", "CITY")) for item in queries(32, seed=7)]
    stray = document("Acme Oslo", ("Acme", "BRAND"), ("Oslo", "CITY"))
    options = {"encoder": old, "types_per_file": per_file, "epochs": 15} | RATES
    train([*cities, stray], tmp_path / "new", **options)
    assert evaluate(tmp_path / "new", dev_file, types=["BRAND", "COLOR", "PRODUCT"])["f1"] > 0.95
    assert "marks almost none of ['BRAND'" in warnings_logged()


def test_a_word_that_two_corrections_relabel_changes_in_other_texts(trained, tmp_path, warnings_logged):
    def title(text):
        color, brand, thing = text.split()[-3:]
        return document(text, (color, "BRAND"), (brand, "BRAND"), (f"{brand} {thing}", "PRODUCT"))

    train([title("green Acme hat"), title("buy green Tamsa boots")], tmp_path / "new", encoder=trained, **RATES)
    labels = {each for item in predict(tmp_path / "new", queries(60, seed=3)) for each in quoted(item)}
    assert {each for each in labels if each[0] in ("green", "red")} == {("green", "BRAND"), ("red", "COLOR")}
    assert "change 'green' from COLOR to BRAND" in warnings_logged()
    # One text that keeps the old type shows that the word can be both.
    both = [title("green Acme hat"), title("buy green Tamsa boots"), document("green", ("green", "COLOR"))]
    train(both, tmp_path / "both", encoder=trained, **BRIEF)
    assert all(("green", "BRAND") not in quoted(item) for item in read_documents(tmp_path / "both.labels/train.jsonl"))


def test_with_no_kept_labels_raw_texts_hold_the_model_to_its_answers(trained, dev_file, tmp_path):
    def recall(**options):
        result = train(data, tmp_path / "new", encoder=old, eval_data=dev_file, overwrite=True, **options | RATES)
        return result["per_type"]["COLOR"]["recall"]

    data = [document(f"{color} Watch") | {"annotated_labels": ["COLOR"]} for color in ("red", "green", "blue")]
    old = copied(trained, tmp_path / "old", with_labels=False)
    assert recall() < 0.9 < recall(unlabelled=[item["text"] for item in queries(100, seed=5)])


def test_an_update_of_a_tuned_model_is_tuned_again(trained, dev_file, tmp_path):
    tune(old := copied(trained, tmp_path / "old"), dev_file, min_precision=0.9)
    train(queries(4, seed=8), tmp_path / "new", encoder=old, **BRIEF)
    configs = [json.loads((model / "config.json").read_text()) for model in (old, tmp_path / "new")]
    assert configs[1]["tuning"]["aim"] == configs[0]["tuning"]["aim"]
    assert len(list(read_documents(tmp_path / "new.labels/tuning"))) == 41


def test_a_released_model_with_usual_tokens_opens_and_updates(tmp_path):
    old = unpack(3, tmp_path) / "updated"
    assert "usual_tokens" in (old / "config.json").read_text()
    answers = list(predict(old, [item["text"] for item in queries(8)]))
    update = train(answers, tmp_path / "new", encoder=old, epochs=2)["update"]
    assert (update["differing"], update["as_labelled"]) == (0, 8)
    assert "usual_tokens" not in (tmp_path / "new/config.json").read_text()


def test_averaging_keeps_the_weights_near_the_old_ones(trained, tmp_path):
    def distance(**options):
        train(queries(16, seed=4), tmp_path, encoder=trained, epochs=20, overwrite=True, **RATES | options)
        new, old = (AutoModel.from_pretrained(folder).backbone.parameters() for folder in (tmp_path, trained))
        return sum((a - b).abs().sum() for a, b in zip(new, old, strict=True))

    assert distance(averaging=0.5) < 0.8 * distance()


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
