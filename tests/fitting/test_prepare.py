"""`prepare`, with the stock `Trainer`."""

from pathlib import Path

import accelerate
import pytest
import torch
from datasets import Dataset, DatasetDict
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, Trainer, TrainerCallback, TrainingArguments

from globalpointer_training import InputError, evaluate, load_pipeline, prepare, read_documents, train
from modeling_globalpointer import AutoModelForGlobalPointerNER
from toys import LABELS, QUICK, document, queries, uneven_documents


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def batches_of(trainer):
    return [batch["input_ids"] for batch in trainer.get_train_dataloader()]


@pytest.mark.parametrize("kind", ["plain", "lora", "update", "raw and doubtful"])
def test_the_stock_trainer_reaches_the_weights_of_train(kind, encoder, trained, dev_file, tmp_path, monkeypatch):
    monkeypatch.setattr("globalpointer_training.fitting.weak_labels.self_training.IMITATED_DOCUMENTS", 32)
    data, options = queries(24), {"encoder": encoder, "eval_data": dev_file, "epochs": 2, "freeze_embeddings": False}
    options |= {"lora": {"lora": True}, "update": {"encoder": trained}}.get(kind, {})
    if kind == "raw and doubtful":
        data += [item | {"labelled_by": "llm"} for item in queries(9, seed=2)]
        options["unlabelled"] = [item["text"] for item in queries(9, seed=3)]
    result = train(data, tmp_path / "command", **QUICK | options)

    job = prepare(data, **QUICK | options)
    keywords = job.trainer_keywords(tmp_path / "own", report_to=[])
    assert (type(keywords), type(keywords["args"])) == (dict, TrainingArguments)
    trainer = Trainer(**keywords)
    trainer.train()
    trainer.save_model()
    torch.testing.assert_close(weights(tmp_path / "own"), weights(tmp_path / "command"), rtol=0, atol=0)
    assert job.result == result
    assert list(read_documents(tmp_path / "own.labels")) == list(read_documents(tmp_path / "command.labels"))
    names = [{path.name for path in (tmp_path / name).iterdir() if path.is_file()} for name in ("own", "command")]
    assert names[0] == names[1]
    assert "| epochs | 2 |" in (tmp_path / "own/README.md").read_text()


def test_any_training_argument_overrides_the_recipe_s(encoder, dev_file, tmp_path):
    job = prepare(queries(40), encoder=encoder, eval_data=dev_file)
    given = {"learning_rate": 0.02, "per_device_train_batch_size": 5, "num_train_epochs": 2, "weight_decay": 0.3}
    keywords, steps = job.trainer_keywords(tmp_path, save_strategy="no", adam_beta1=0.7, **given), []

    class Counting(TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            steps.append(1)

    keywords["callbacks"].append(Counting())
    trainer = Trainer(**keywords)
    trainer.train()
    groups = trainer.optimizer.param_groups
    assert ({len(batch) for batch in batches_of(trainer)}, len(steps)) == ({5}, 16)
    assert {group["initial_lr"] for group in groups} == {0.02 / 2.5, 0.02, 0.02 * 2.5, 1e-3}
    assert (groups[0]["weight_decay"], groups[0]["betas"][0]) == (0.3, 0.7)
    trainer.create_model_card()
    card = (tmp_path / "README.md").read_text()
    assert all(row in card for row in ("| learning_rate | 0.02 |", "| batch_size | 5 |", "all (micro)"))
    job.model.config.threshold = 0.9
    trainer.create_model_card()
    assert "all (micro)" not in (tmp_path / "README.md").read_text()

    own = TrainingArguments(tmp_path, per_device_train_batch_size=10, learning_rate=0.5, use_cpu=True)
    trainer = Trainer(**job.trainer_keywords(tmp_path) | {"args": own})
    assert [len(batch) for batch in batches_of(trainer)] == [10] * 4
    assert trainer.create_optimizer().param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize(("spread", "rates"), [(4, [0.25, 1, 4]), (1, [1, 1, 1])])
def test_the_rate_rises_from_the_embeddings_to_the_top_layer(spread, rates, encoder, tmp_path):
    deeper = AutoModel.from_config(AutoConfig.from_pretrained(encoder, num_hidden_layers=2))
    job = prepare(queries(40), encoder=deeper, layer_rate_spread=spread, learning_rate=1, head_learning_rate=9)
    groups = Trainer(**job.trainer_keywords(tmp_path)).create_optimizer().param_groups
    rate_of = {weight: group["lr"] for group in groups for weight in group["params"]}
    parts = job.model.base_model.embeddings, *job.model.base_model.encoder.layer, job.model.head
    found = [{rate_of[weight] for weight in part.parameters() if weight.requires_grad} for part in parts]
    assert found == [{rate} for rate in (*rates, 9)]


@pytest.mark.parametrize("flag", ["is_fsdp_enabled", "is_deepspeed_enabled"])
def test_a_trainer_that_shards_the_model_is_told_that_only_ddp_works(flag, encoder, tmp_path):
    class Sharding(Trainer):  # The real ones need GPUs.
        def add_callback(self, callback):
            super().add_callback(callback)
            setattr(self, flag, True)

    with pytest.raises(ValueError, match="only with DDP"):
        Sharding(**prepare(queries(40), encoder=encoder).trainer_keywords(tmp_path))


def test_processes_wait_for_each_other_longer_than_nccl_would(encoder, monkeypatch):
    timeouts, stock = [], accelerate.PartialState
    monkeypatch.setattr(accelerate, "PartialState", lambda **given: timeouts.append(given["timeout"]) or stock(**given))
    prepare(queries(40), encoder=encoder)
    assert min(timeouts).total_seconds() >= 3600


@pytest.mark.parametrize("gpus", [0, 2])
def test_batches_hold_each_window_once_within_the_budget_and_change_each_epoch(gpus, encoder, tmp_path, monkeypatch):
    data = [document("red " * (1 + number % 4 * 10) + str(number), ("red", "COLOR")) for number in range(10, 99)]
    monkeypatch.setattr(TrainingArguments, "n_gpu", gpus)
    trainer = Trainer(**prepare(data, encoder=encoder, batch_size=8, max_batch_tokens=130).trainer_keywords(tmp_path))
    epochs, devices = [], max(1, gpus)
    for epoch in (0, 1):
        trainer.train_dataset.deal(trainer.args, epoch)
        batches = batches_of(trainer)
        epochs.append([tuple(row[row > 0].tolist()) for batch in batches for row in batch])
        assert len(set(epochs[-1])) == len(epochs[-1]) == 89
        assert (max(map(len, batches)), max(batch.numel() for batch in batches) <= 130 * devices) == (8 * devices, True)
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize("lora", [False, True])
def test_a_checkpoint_is_a_whole_model_and_resumes(lora, encoder, tmp_path):
    def trained_from(checkpoint, output):
        job = prepare(queries(32), encoder=encoder, epochs=2, lora=lora, freeze_embeddings=False, **QUICK)
        trainer = Trainer(**job.trainer_keywords(output))
        trainer.train(resume_from_checkpoint=checkpoint)
        return job.model.eval()

    model, ids = trained_from(None, tmp_path / "out"), torch.tensor([[2, 200, 9, 193, 3]])
    last = tmp_path / "out/checkpoint-4"
    torch.testing.assert_close(AutoModel.from_pretrained(last)(ids).logits, model(ids).logits)
    load_pipeline(last)
    assert ("GlobalPointer model" in (last / "README.md").read_text(), list(last.glob("*.bin"))) == (True, [])
    resumed = trained_from(str(tmp_path / "out/checkpoint-2"), tmp_path / "again")
    torch.testing.assert_close(resumed.state_dict(), model.state_dict())
    before = AutoModel.from_pretrained(encoder).get_input_embeddings().weight
    assert 0 < (model.get_input_embeddings().weight != before).any(1).sum() < 30 or lora


def test_the_trainer_s_scores_are_the_pipeline_s(trained, tmp_path):
    held_out = [item | {"shop": "ab"[number % 2]} for number, item in enumerate(uneven_documents())]
    data = [item | {"shop": "a"} for item in queries(8)] + [document("red", ("red", "COLOR")) | {"shop": "b"}]
    job = prepare(data, eval_data=held_out, encoder=trained, market="shop", overlap="cover", precision="fp32")
    job.model.config.markets["b"]["types"] = ["COLOR"]
    trainer = Trainer(**job.trainer_keywords(tmp_path))
    trainer.save_model()
    assert trainer.evaluate()["eval_f1"] == evaluate(tmp_path, held_out, precision="fp32")["f1"] < 0.8
    assert trainer.evaluate(trainer.eval_dataset.select([3]))["eval_f1"] != trainer.evaluate()["eval_f1"]


def test_it_takes_a_model_and_a_dataset_dict_that_the_user_holds(encoder, trained, tokenizer):
    data = DatasetDict(train=Dataset.from_list(queries(8)), validation=Dataset.from_list(queries(3, seed=1)))
    new = AutoModelForGlobalPointerNER.from_pretrained(encoder, id2label=LABELS, head_type="efficient")
    new.get_input_embeddings().weight.data.fill_(0.25)
    job = prepare(data, encoder=new)
    assert (job.recipe.update, job.model.config.head_type, job.held_out.count) == (False, "efficient", 3)
    assert job.model.get_input_embeddings().weight.unique().tolist() == [0.25]
    assert not prepare(data, encoder=AutoModel.from_pretrained(encoder), tokenizer=tokenizer).recipe.update
    for held in (AutoModel.from_pretrained(trained), load_pipeline(trained)):
        assert prepare(data, encoder=held).recipe == prepare(data, encoder=trained).recipe


def test_no_labels_lie_where_a_push_would_take_them(encoder, tmp_path, warnings_logged):
    trainer = Trainer(**prepare(queries(4), encoder=encoder).trainer_keywords(tmp_path / "out"))
    trainer.save_model(tmp_path / "out/final")
    trainer.save_model(tmp_path / "elsewhere")
    assert ([path.name for path in tmp_path.rglob("*.labels")], "No labels" in warnings_logged()) == (
        ["elsewhere.labels"],
        True,
    )
    with pytest.raises(InputError, match="holds training texts"):
        Trainer(**prepare(queries(4), encoder=encoder).trainer_keywords(tmp_path)).push_to_hub()
