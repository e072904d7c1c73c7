"""Sharing, with the real client against a Hub on loopback."""

import io
import json
import re
import threading
from pathlib import Path

import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List, Value
from huggingface_hub import ModelCard
from releases import unpack
from safetensors.torch import load
from transformers import AutoModel, pipeline

from globalpointer_training import evaluate, load_documents, train, use_model_card
from loopback_hub import LOOPBACK_ONLY, Hub
from modeling_globalpointer import DocumentEncoder
from processes import WITHOUT_PACKAGE, python
from snippet import make_trainer
from toys import BRANDS, COLORS, QUICK, THINGS, document, found, parse_jsonl, queries

EXAMPLE = Path(__file__).parents[2] / "examples/token_classification.py"
TEXT = "red Acme boots"
EXPECTED = [["Acme", "BRAND"], ["Acme boots", "PRODUCT"], ["red", "COLOR"]]

PUSH = """
import peft, runpy, threading
from globalpointer_training import InputError
from globalpointer_training.fitting.sharing import create_repository
from modeling_globalpointer import AutoModelForGlobalPointerNER
from transformers import AutoModel, AutoTokenizer, Trainer
from globalpointer_training import load_pipeline, prepare, read_documents, train, use_model_card
from huggingface_hub import create_repo, upload_folder
from snippet import make_trainer

example, encoder, trained, exported, data, output = sys.argv[1:]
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
for name, arguments in {"in-training": {"push_to_hub": True}, "prepared": {}}.items():
    job = prepare(data, eval_data=data, lora=bool(arguments), freeze_embeddings=False, **options)
    trainer = Trainer(**job.trainer_keywords(f"{output}/{name}", **arguments))
    trainer.train()
trainer.push_to_hub(license="mit")

sys.argv = [example, f"{output}/words", "you/tutorial", "--encoder", encoder, "--output", f"{output}/tutorial"]
runpy.run_path(example, run_name="__main__")

for name, private in (("you/by-train", True), ("you/foreign", None)):
    try:
        train(data, f"{output}/refused", push_to_hub=name, private=private, **options)
    except InputError as error:
        print("Refused:", error)
print("Accepted:", create_repository("hidden", True), create_repository("hidden", True))

model = AutoModelForGlobalPointerNER.from_pretrained("you/only-bin", id2label={0: "BRAND"})
print("Threads:", [thread.name for thread in threading.enumerate() if "conversion" in thread.name])
adapted = peft.get_peft_model(model, peft.LoraConfig(task_type="TOKEN_CLS", target_modules=["query"]))
adapted.push_to_hub("you/adapter")
loaded = AutoModelForGlobalPointerNER.from_pretrained("you/adapter"), load_pipeline("you/adapter").model
print("Adapter:", [each.config.labels for each in loaded if each.head.qk.weight.cpu().equal(model.head.qk.weight)])

upload_folder(repo_id=create_repo("you/exported").repo_id, folder_path=exported)
names = [("you/exported", None), ("you/flat", "v1"), ("you/flat@v1", None), ("you/flat", None)]
counts = [len(load_pipeline(name, revision=revision)("red Acme boots")) for name, revision in names]
counts += [len(list(read_documents("you/queries", revision=revision))) for revision in (None, "v1")]
print(counts)
"""
PULL = """
import json, torch
from transformers import AutoModel, pipeline

for name in sys.argv[2:]:
    logits = AutoModel.from_pretrained(name, trust_remote_code=True)(torch.tensor([[2, 9, 3]])).logits
    entities = pipeline("ner", name, trust_remote_code=True)(sys.argv[1])
    for task in ("token-classification", None):
        assert pipeline(task, model=name, trust_remote_code=True)(sys.argv[1]) == entities
    print(json.dumps([sorted((e["word"], e["entity_group"]) for e in entities), logits.tolist()]))
"""
NAMES = ["you/by-model", "you/by-trainer", "you/in-training", "you/with-card", "you/by-train", "you/prepared"]
OVER_OLDER = ["you/by-model", "you/with-card", "you/by-train", "you/prepared"]


def write_tagged_words(folder):
    tags = ["O", "B-COLOR", "B-PRODUCT", "I-PRODUCT"]
    numbers = dict.fromkeys(COLORS, 1) | dict.fromkeys(BRANDS, 2) | dict.fromkeys(THINGS, 3)
    features = Features({"tokens": List(Value("string")), "ner_tags": List(ClassLabel(names=tags))})
    for seed, split in enumerate(("train", "validation", "test")):
        tokens = [[*item["text"].split(), "U.S."] for item in queries(64, seed)]
        columns = {"tokens": tokens, "ner_tags": [[numbers.get(word, 0) for word in words] for words in tokens]}
        Dataset.from_dict(columns, features).to_parquet(folder / f"{split}.parquet")


@pytest.fixture(scope="module")
def hub(encoder, trained, exported, dev_file, tmp_path_factory):
    home = tmp_path_factory.mktemp("pusher")
    (home / "own").mkdir()
    (home / "own/private.jsonl").write_text("{}")
    write_tagged_words(home / "words")
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            files = {path.name: path.read_bytes() for path in Path(trained).iterdir()}
            flat = files["config.json"].replace(b'"overlap": "nested"', b'"overlap": "flat"')
            hub.repositories |= {"you/flat": files | {"config.json": flat}, "you/flat@v1": files}
            hub.repositories["you/queries"] = {"train.jsonl": dev_file.read_bytes()}
            hub.repositories["you/queries@v1"] = {"train.jsonl": dev_file.read_bytes() * 2}
            older = {path.name: path.read_bytes() for path in (unpack(2, home / "released") / "standard").iterdir()}
            hub.repositories |= {name: older | {"words.py": b"mine"} for name in OVER_OLDER}
            hub.repositories["you/foreign"] = {"modeling_globalpointer.py": b"mine"}
            only_bin = {path.name: path.read_bytes() for path in Path(encoder).iterdir()}
            torch.save(load(only_bin.pop("model.safetensors")), pickled := io.BytesIO())
            hub.repositories["you/only-bin"] = only_bin | {"pytorch_model.bin": pickled.getvalue()}
            arguments, hub.home = (EXAMPLE, encoder, trained, exported, dev_file, home), home
            hub.printed = python("-c", LOOPBACK_ONLY + PUSH, *arguments, env=hub.environment(home))
            yield hub
        finally:
            hub.shutdown()


def test_pushed_models_and_the_cards_snippet_run_without_the_package(hub, tmp_path):
    [snippet] = re.findall("```python\n(.*?)```", hub.repositories["you/by-train"]["README.md"].decode(), re.DOTALL)
    script = WITHOUT_PACKAGE + LOOPBACK_ONLY + PULL + snippet.replace("Put your text here.", TEXT)
    lines = python("-c", script, TEXT, *NAMES, env=hub.environment(tmp_path)).splitlines()
    assert [json.loads(line)[0] for line in lines[:6]] == [EXPECTED] * 6
    assert lines[6].startswith("COLOR red 0 3")


def test_the_tutorial_ends_in_seqeval_and_a_push(hub):
    [(f1, support)] = re.findall(r"micro avg +\S+ +\S+ +(\S+) +(\d+)", hub.printed)
    own = evaluate(hub.home / "tutorial", hub.home / "words")
    assert (float(f1), int(support)) == (pytest.approx(own["f1"], abs=1e-3), own["gold"])
    assert own["f1"] > 0.3  # A tiny random encoder learns little in the recipe's steps.
    assert "| PRODUCT | 64 |" in hub.repositories["you/tutorial"]["README.md"].decode()


@pytest.mark.parametrize("name", ["you/by-train", "you/prepared", "you/in-training"])
def test_a_training_uploads_the_model_alone(hub, name, dev_file):
    files, text = hub.repositories[name], parse_jsonl(dev_file.read_text())[0]["text"]
    assert {Path(each).suffix for each in files} == {".json", ".md", ".py", ".safetensors"}
    assert not any(text.encode() in content for content in files.values())
    card = ModelCard(files["README.md"].decode())
    assert ("GlobalPointer model" in card.text, card.data.license) == (True, "mit" if "prepared" in name else None)


@pytest.mark.parametrize("name", NAMES[3:])
def test_a_card_has_metadata_types_counts_settings_and_scores(hub, name):
    card = ModelCard(hub.repositories[name]["README.md"].decode())
    assert (card.data.pipeline_tag, card.data.base_model) == ("token-classification", "you/by-model")
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["f1"] == 1
    for row in ("| BRAND | 41 |", "| COLOR | 100.00 | 100.00 | 100.00 |", "| seed | 42 |", repr(name)):
        assert row in card.text


def test_exports_models_and_data_sets_load_by_name_and_revision(hub):
    assert json.loads(hub.printed.splitlines()[-1]) == [3, 3, 3, 2, 41, 82]


def test_a_saved_model_or_pipeline_gives_the_same_logits_offline_with_an_empty_cache(trained, tmp_path):
    pipeline("globalpointer-ner", trained).save_pretrained(tmp_path / "pipeline")
    assert found(pipeline("globalpointer-ner", str(tmp_path / "pipeline"))(TEXT)) == list(map(tuple, EXPECTED))
    offline = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 1}
    out = python("-c", WITHOUT_PACKAGE + LOOPBACK_ONLY + PULL, TEXT, trained, tmp_path / "pipeline", env=offline)
    logits = AutoModel.from_pretrained(trained)(torch.tensor([[2, 9, 3]])).logits.tolist()
    assert parse_jsonl(out) == [[EXPECTED, logits]] * 2


def test_labels_stay_text_in_a_card(encoder, tmp_path):
    label = "<img src=x> | [a](http://b) `c` {{ 1 }}"
    train([document("Acme", ("Acme", label))], tmp_path / "model", encoder=encoder, epochs=1, **QUICK)
    card = ModelCard.load(tmp_path / "model/README.md")
    [row] = [line for line in card.text.splitlines() if "img" in line]
    assert (row.count("|"), set(row) & set("<>[]`")) == (3, set())
    assert encoder not in card.content


def test_a_card_counts_soft_targets_as_it_does_hard_ones(encoder, dev_file, tmp_path):
    trainer, data = make_trainer(encoder, dev_file, dev_file, tmp_path), load_documents(dev_file)
    use_model_card(trainer)
    trainer.create_model_card()
    hard = (tmp_path / "README.md").read_text()
    encode = DocumentEncoder(trainer.processing_class, trainer.model.config, soft_key="p")
    trainer.train_dataset = data.map(encode, batched=True, remove_columns=data.column_names)
    trainer.create_model_card()
    assert (tmp_path / "README.md").read_text() == hard


@pytest.mark.parametrize("name", OVER_OLDER)
def test_a_push_removes_an_older_checkpoints_code_alone(hub, name):
    left = sorted(file for file in hub.repositories[name] if file.endswith((".py", ".txt")))
    assert (left, hub.repositories[name]["words.py"]) == (["modeling_globalpointer.py", "words.py"], b"mine")


def test_a_push_that_would_publish_or_replace_is_refused(hub):
    public, foreign = re.findall("Refused: (.*)", hub.printed)
    assert ("is public" in public, "did not write" in foreign) == (True, True)
    assert "Accepted: you/hidden you/hidden" in hub.printed


def test_an_encoder_with_only_a_bin_file_starts_no_conversion(hub):
    assert "Threads: []" in hub.printed
    assert not [path for path in hub.requests if "discussions" in path or "commits" in path]


def test_an_adapter_loads_by_name(hub):
    assert "Adapter: [['BRAND'], ['BRAND']]" in hub.printed
