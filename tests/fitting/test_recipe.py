"""The choices that `train` makes, and how it shows them."""

import json
import shutil
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest

from globalpointer_training import load_pipeline, train
from globalpointer_training.fitting.recipe import Statistics, choose_recipe
from processes import python
from toys import QUICK, queries, write_jsonl

FEW = Statistics(
    encoder="encoder",
    hidden_size=384,
    devices=1,
    precision="fp32",
    window_lengths={8: 100},
    overlap="flat",
    entities=220,
    complete=100,
    complete_entities=220,
)
MANY = replace(FEW, window_lengths={8: 8000}, entities=17_000, complete=8000, complete_entities=17_000)
TITLES = replace(MANY, window_lengths={50: 1000}, complete=1000)
UPDATE = replace(FEW, is_update=True, has_old_labels=True, replayable=5000)


@pytest.mark.parametrize(
    ("statistics", "expected"),
    [
        (FEW, {"epochs": 30, "batch_size": 16, "freeze_embeddings": True, "token_loss": 1, "threshold": 0.05}),
        (MANY, {"epochs": 6, "batch_size": 32, "freeze_embeddings": False, "token_loss": 0, "threshold": 0.5}),
        (replace(MANY, devices=8), {"epochs": 19}),
        (replace(FEW, raw=3000), {"epochs": 3, "copies": 8, "threshold": 0.5, "first_model_epochs": 30}),
        (replace(FEW, raw=1), {"epochs": 30, "threshold": 0.05}),
        (replace(MANY, covered=0.97), {"overlap": "cover", "threshold": 0.1}),
        (TITLES, {"overlap": "flat", "threshold": 0.3}),
        (replace(TITLES, window_lengths={500: 1000}), {"threshold": 0.5}),
        (replace(TITLES, overlap="nested"), {"threshold": 0.5}),
        (UPDATE, {"update": True, "averaging": 0, "freeze_old_types": False, "keeps_best_epoch": False}),
        (replace(UPDATE, has_old_labels=False, replayable=0), {"replayed": 0, "averaging": 0.5}),
    ],
    ids=[
        "few labels",
        "many",
        "many devices",
        "many raw texts",
        "one raw text",
        "covered",
        "packed titles",
        "articles",
        "packed and nested",
        "an update",
        "one with no kept labels",
    ],
)
def test_the_data_decides(statistics, expected):
    recipe = choose_recipe(statistics, {})
    assert recipe.as_dict().items() >= expected.items()
    assert recipe.as_dict().keys() == recipe.reasons.keys()
    with pytest.raises(FrozenInstanceError):
        recipe.epochs = 1


@pytest.mark.parametrize("statistics", [FEW, MANY])
@pytest.mark.parametrize(
    "given",
    [
        {"epochs": 2},
        {"batch_size": 200},
        {"max_batch_tokens": 64},
        {"accumulation_steps": 4},
        {"learning_rate": 0.1},
        {"overlap": "all"},
        {"token_loss": 3},
        {"threshold": 0.9},
    ],
)
def test_a_flag_changes_only_what_it_names(statistics, given):
    assert choose_recipe(statistics, given).as_dict() == choose_recipe(statistics, {}).as_dict() | given


def test_an_update_reads_no_more_of_much_old_data_than_of_little():
    assert choose_recipe(UPDATE, {}) == choose_recipe(replace(UPDATE, replayable=5_000_000), {})


def test_choosing_needs_no_torch():
    script = "import sys, globalpointer_training.fitting.recipe; print({'torch', 'transformers'} & set(sys.modules))"
    assert python("-c", script) == "set()\n"


def test_a_dry_run_shows_the_recipe_that_training_then_follows(encoder, dev_file, tmp_path, cli):
    command = ["train", dev_file, "--encoder", encoder]
    shown = cli(*command, "--dry-run", "--json", "--output", tmp_path / "out").out
    assert (json.loads(shown)["epochs"], list(tmp_path.iterdir())) == (30, [])
    assert cli(*command, "--dry-run", "--json", "--epochs", 30).out == shown
    rows = [" ".join(line.split()) for line in cli(*command, "--dry-run", "--epochs", 2).out.splitlines()]
    assert {"epochs 2 as given", "batch_size 16 41 windows are few for larger batches"} <= set(rows)

    cli(*command, "--epochs", 2, "--output", tmp_path)
    recipe, card = json.loads(shown) | {"epochs": 2}, (tmp_path / "README.md").read_text()
    assert all(f"| {name} | {recipe[name]} |" in card for name in ("epochs", "batch_size", "freeze_embeddings"))
    config = load_pipeline(tmp_path).model.config
    assert (config.threshold, config.token_loss) == (recipe["threshold"], recipe["token_loss"])
    assert "--output" in cli(*command).err


@pytest.mark.parametrize("extra", ["raw", "incomplete"])
def test_tuned_thresholds_outlast_raw_and_incomplete_texts(extra, trained, tmp_path):
    folder, tuned = shutil.copytree(trained, tmp_path / "old"), {"BRAND": 0.3, "COLOR": 0.7, "PRODUCT": 0.6}
    Path(folder, "config.json").write_text(
        json.dumps(json.loads(Path(folder, "config.json").read_text()) | {"threshold": tuned})
    )
    more = [item | {"incomplete": True} for item in queries(30, seed=2)]
    data = write_jsonl(tmp_path / "data.jsonl", queries(8) + (more if extra == "incomplete" else []))
    raw = [item["text"] for item in more] if extra == "raw" else None
    train(data, tmp_path / "new", encoder=folder, unlabelled=raw, epochs=1, **QUICK)
    assert load_pipeline(tmp_path / "new").model.config.threshold == tuned
