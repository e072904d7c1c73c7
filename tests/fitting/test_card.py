"""What a model's card and its history show, and what they must not."""

import json
import shutil
from dataclasses import fields

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModel

from globalpointer_training import train, use_model_card
from modeling_globalpointer.text.settings import Settings
from snippet import make_trainer
from toys import QUICK, queries, write_jsonl


def card_of(trainer, **given):
    trainer.create_model_card(**given)
    return ModelCard.load(f"{trainer.args.output_dir}/README.md")


@pytest.fixture
def licensed(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "licensed")
    (folder / "README.md").write_text("---\nlicense: other\nlicense_name: own-terms\n---\n")
    return folder


def test_it_keeps_what_a_push_is_given_and_else_the_encoders_licence(licensed, dev_file, tmp_path):
    use_model_card(trainer := make_trainer(str(licensed), dev_file, dev_file, tmp_path / "out"))
    data = card_of(trainer).data
    assert (data.license, data.license_name) == ("other", "own-terms")
    card_of(trainer, license="mit", language=["de", "ja"], tags="shops", dataset="you/titles")
    data = card_of(trainer).data
    assert (data.license, data.license_name, data.language, data.datasets) == (
        "mit",
        None,
        ["de", "ja"],
        ["you/titles"],
    )
    assert {"shops", "globalpointer"} <= set(data.tags)


def test_it_shows_every_setting_and_only_the_scores_that_those_gave(trained, dev_file, tmp_path, warnings_logged):
    best = {"load_best_model_at_end": True, "eval_strategy": "steps", "eval_steps": 1, "save_steps": 1}
    trainer = make_trainer(trained, dev_file, dev_file, tmp_path, max_steps=2, metric_for_best_model="f1", **best)
    trainer.train()
    use_model_card(trainer)
    card = card_of(trainer)
    assert card.data.eval_results[-1].metric_value == pytest.approx(trainer.state.best_metric, abs=1e-4)
    elsewhere = {"id2label", "markets", "relation_types", "calibration"}
    assert {field.name for field in fields(Settings) if f"\n| {field.name} |" not in card.text} == elsewhere

    trainer.model.config.threshold = 1.0
    card = card_of(trainer)
    assert (card.data.eval_results, "| threshold | 1.0 |" in card.text) == (None, True)
    assert "trainer.evaluate()" in warnings_logged()
    trainer.evaluate()
    assert card_of(trainer).data.eval_results[-1].metric_value == 0


def test_a_models_folder_names_no_file_and_no_word_of_a_text(licensed, tmp_path):
    config = json.loads((licensed / "config.json").read_text())
    config["history"] = [{"action": "trained", "data": ["secret-1.csv", "secret-2.csv"], "documents": 240}]
    (licensed / "config.json").write_text(json.dumps(config))
    AutoModel.from_pretrained(licensed).save_pretrained(tmp_path / "again")
    assert "secret" not in (tmp_path / "again/config.json").read_text()
    own = write_jsonl(tmp_path / "secret-3.jsonl", [item | {"text": f"{item['text']} secret"} for item in queries(30)])
    marks = write_jsonl(tmp_path / "secret-4.jsonl", [item | {"labelled_by": "llm"} for item in queries(30, seed=1)])
    train([own, marks], tmp_path / "new", encoder=str(licensed), epochs=1, **QUICK)
    assert not [path.name for path in (tmp_path / "new").iterdir() if b"secret" in path.read_bytes()]
    assert [step["files"] for step in json.loads((tmp_path / "new/config.json").read_text())["history"]] == [2, 2]
    card = ModelCard.load(tmp_path / "new/README.md")
    assert (card.data.license, "| 1 (llm) | BRAND |" in card.text) == ("other", True)
