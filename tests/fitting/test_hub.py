"""Sharing, with the real client against a Hub on loopback."""

import json
import re
import threading
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModel, pipeline

from globalpointer_training import train
from loopback_hub import LOOPBACK_ONLY, Hub
from processes import WITHOUT_PACKAGE, python
from toys import QUICK, document, found, parse_jsonl

TEXT = "red Acme boots"
EXPECTED = [["Acme", "BRAND"], ["Acme boots", "PRODUCT"], ["red", "COLOR"]]

PUSH = """
from transformers import AutoModel, AutoTokenizer
from globalpointer_training import train, use_model_card
from snippet import make_trainer

trained, data, output = sys.argv[1:]
AutoModel.from_pretrained(trained).push_to_hub("you/by-model")
AutoTokenizer.from_pretrained(trained).push_to_hub("you/by-model")

for name in ("by-trainer", "with-card"):
    trainer = make_trainer("you/by-model", data, data, f"{output}/{name}", max_steps=1, learning_rate=1e-6)
    if name == "with-card":
        use_model_card(trainer)
    trainer.train()
    trainer.evaluate()
    trainer.push_to_hub()

options = {"encoder": "you/by-model", "epochs": 1, "learning_rate": 1e-6}
train(data, f"{output}/own", eval_data=data, push_to_hub="by-train", **options)
"""
PULL = """
import json, torch
from transformers import AutoModel, pipeline

for name in sys.argv[2:]:
    logits = AutoModel.from_pretrained(name, trust_remote_code=True)(torch.tensor([[2, 9, 3]])).logits
    entities = pipeline("ner", name, trust_remote_code=True)(sys.argv[1])
    print(json.dumps([sorted((e["word"], e["entity_group"]) for e in entities), logits.tolist()]))
"""
NAMES = ["you/by-model", "you/by-trainer", "you/with-card", "you/by-train"]


@pytest.fixture(scope="module")
def hub(trained, dev_file, tmp_path_factory):
    home = tmp_path_factory.mktemp("pusher")
    (home / "own").mkdir()
    (home / "own/private.jsonl").write_text("{}")
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            python("-c", LOOPBACK_ONLY + PUSH, trained, dev_file, home, env=hub.environment(home))
            yield hub
        finally:
            hub.shutdown()


def test_pushed_models_and_the_cards_snippet_run_without_the_package(hub, tmp_path):
    [snippet] = re.findall("```python\n(.*?)```", hub.repositories["you/by-train"]["README.md"].decode(), re.DOTALL)
    script = WITHOUT_PACKAGE + LOOPBACK_ONLY + PULL + snippet.replace("Put your text here.", TEXT)
    lines = python("-c", script, TEXT, *NAMES, env=hub.environment(tmp_path)).splitlines()
    assert [json.loads(line)[0] for line in lines[:4]] == [EXPECTED] * 4
    assert lines[4].startswith("COLOR red 0 3")


def test_train_uploads_the_model_alone(hub):
    assert {Path(name).suffix for name in hub.repositories["you/by-train"]} == {".json", ".md", ".py", ".safetensors"}


@pytest.mark.parametrize("name", NAMES[2:])
def test_a_card_has_metadata_types_counts_settings_and_scores(hub, name):
    card = ModelCard(hub.repositories[name]["README.md"].decode())
    assert (card.data.pipeline_tag, card.data.base_model) == ("token-classification", "you/by-model")
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["f1"] == 1
    for row in ("| BRAND | 41 |", "| COLOR | 100.00 | 100.00 | 100.00 |", "| seed | 42 |", repr(name)):
        assert row in card.text


def test_a_data_set_is_read_by_name(hub, dev_file, tmp_path):
    hub.repositories["you/queries"] = {"train.jsonl": dev_file.read_bytes()}
    script = LOOPBACK_ONLY + "from globalpointer_training.cli import main; sys.exit(main(['convert', 'you/queries']))"
    assert parse_jsonl(python("-c", script, env=hub.environment(tmp_path))) == parse_jsonl(dev_file.read_text())


def test_a_folder_gives_the_same_logits_offline_with_an_empty_cache(trained, tmp_path):
    offline = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 1}
    entities, logits = json.loads(python("-c", WITHOUT_PACKAGE + LOOPBACK_ONLY + PULL, TEXT, trained, env=offline))
    assert entities == EXPECTED
    assert logits == AutoModel.from_pretrained(trained)(torch.tensor([[2, 9, 3]])).logits.tolist()


def test_a_saved_pipeline_still_routes_ner(trained, tmp_path):
    pipeline("globalpointer-ner", trained).save_pretrained(tmp_path)
    script = WITHOUT_PACKAGE + PULL
    assert json.loads(python("-c", script, TEXT, tmp_path, env={"HF_HOME": tmp_path}))[0] == EXPECTED
    assert found(pipeline("globalpointer-ner", str(tmp_path))(TEXT)) == list(map(tuple, EXPECTED))


def test_labels_stay_text_in_a_card(encoder, tmp_path):
    label = "<img src=x> | [a](http://b) `c` {{ 1 }}"
    train([document("Acme", ("Acme", label))], tmp_path / "model", encoder=encoder, epochs=1, **QUICK)
    card = ModelCard.load(tmp_path / "model/README.md")
    [row] = [line for line in card.text.splitlines() if "img" in line]
    assert (row.count("|"), set(row) & set("<>[]`")) == (3, set())
    assert encoder not in card.content
