"""`train`, and what its models learn."""

import json
import time
import tracemalloc
from pathlib import Path

import pytest
import torch
from datasets import Dataset, IterableDataset
from safetensors.torch import load_file
from transformers import AutoModel, TrainerState, TrainingArguments

from globalpointer_training import InputError, SpanMetrics, evaluate, load_pipeline, read_documents, train
from globalpointer_training.demo.running import UNSEEN_TEXTS, sample
from globalpointer_training.fitting import spool
from globalpointer_training.fitting.batches import LengthBatches
from globalpointer_training.formats.reading import DocumentReader
from globalpointer_training.runtime.devices import pick_precision
from processes import COMMAND, on_two_processes, start
from toys import QUICK, document, encoder_config, found, make_model, queries, quoted


def test_learns_two_types_for_one_word_and_a_name_inside_a_name(learn):
    documents = [
        document("Apple case for Apple Watch", (0, 5, "BRAND"), (15, 20, "FITS")),
        document("IL-2-dependent gene", ("IL-2", "PROTEIN"), ("IL-2-dependent gene", "DNA")),
    ]
    ner = learn(documents)
    assert [(entity["start"], entity["entity_group"]) for entity in ner(documents[0]["text"])] == [
        (0, "BRAND"),
        (15, "FITS"),
    ]
    assert found(ner(documents[1]["text"])) == quoted(documents[1])


def test_whole_batches_without_entities_train(learn):
    ner = learn([*[document("free shipping today")] * 4, document(""), document("Acme", ("Acme", "BRAND"))], epochs=15)
    assert list(map(found, ner(["free shipping today", "", "Acme"]))) == [[], [], [("Acme", "BRAND")]]


def test_a_column_file_teaches_running_text_with_byte_level_tokens(learn, real_tokenizer, tmp_path):
    tokenizer, config = real_tokenizer("FacebookAI/roberta-base"), encoder_config("roberta")
    config.vocab_size = len(tokenizer)
    AutoModel.from_config(config).save_pretrained(tmp_path / "bytes")
    tokenizer.save_pretrained(tmp_path / "bytes")
    (tmp_path / "train.conll").write_text("Oslo B-CITY\n, O\nNorway B-COUNTRY\n")
    ner = learn(list(read_documents(tmp_path / "train.conll")), encoder=str(tmp_path / "bytes"), epochs=30)
    assert found(ner("Oslo, Norway")) == [("Norway", "COUNTRY"), ("Oslo", "CITY")]


def test_two_thousand_types(learn, warnings_logged):
    item = document("red rain jacket", ("red", "COLOR"))
    many = document("hat", *(("hat", f"T{number}") for number in range(1999)))
    ner = learn([item, many], head_type="efficient", epochs=100)
    assert (ner.model.config.num_labels, found(ner(item["text"]))) == (2000, [("red", "COLOR")])
    assert "far smaller" not in warnings_logged()
    make_model(id2label=ner.model.config.id2label)
    assert "far smaller" in warnings_logged()


def test_a_finished_model_is_replaced_only_when_asked(encoder, dev_file, tmp_path, cli):
    command = ["train", dev_file, "--encoder", encoder, "--output", tmp_path, "--epochs", 1]
    assert cli(*command).code == 0
    before = (tmp_path / "model.safetensors").read_bytes()
    code, _, err = cli(*command, "--seed", 1)
    assert (code, "--overwrite" in err, (tmp_path / "model.safetensors").read_bytes()) == (2, True, before)
    assert cli(*command, "--seed", 1, "--overwrite").code == 0
    assert (tmp_path / "model.safetensors").read_bytes() != before
    assert "| seed | 1 |" in (tmp_path / "README.md").read_text()


def test_a_killed_run_resumes_to_the_same_weights(encoder, train_file, dev_file, tmp_path, cli):
    command = ["train", train_file, "--eval", dev_file, "--encoder", encoder, "--epochs", 12, "--output"]
    with start(*COMMAND, *command, tmp_path / "killed") as process:
        while process.poll() is None and len(list(tmp_path.glob("killed/*/checkpoint-*"))) < 2:
            time.sleep(0.005)
        process.kill()
    code, _, err = cli(*command, tmp_path / "killed", "--seed", 1)
    assert (code, "unfinished run with other seed" in err) == (2, True)
    assert "Resuming from" in cli(*command, tmp_path / "killed").err
    cli(*command, tmp_path / "whole")
    killed, whole = (tmp_path / name for name in ("killed", "whole"))
    torch.testing.assert_close(load_file(killed / "model.safetensors"), load_file(whole / "model.safetensors"))
    assert {path.name for path in killed.iterdir()} == {path.name for path in whole.iterdir()}


def test_the_best_epoch_is_kept(encoder, train_file, dev_file, tmp_path, monkeypatch):
    """Told that an F1 of a half is best, it keeps a half-trained epoch."""
    history, score = [], SpanMetrics.__call__

    def prefer_a_half(metrics, prediction):
        history.append(score(metrics, prediction)["f1"])
        return {"f1": 1 - abs(history[-1] - 0.5)}

    monkeypatch.setattr(SpanMetrics, "__call__", prefer_a_half)
    # A half-trained model has spans so near the threshold that rounding to bf16 moves them across.
    options = QUICK | {"batch_size": 48, "precision": "fp32"}
    train(train_file, tmp_path, eval_data=dev_file, encoder=encoder, epochs=12, **options)
    kept = evaluate(load_pipeline(tmp_path, precision="fp32"), dev_file)["f1"]
    assert history[0] < kept < max(history)
    assert kept == pytest.approx(min(history, key=lambda f1: abs(f1 - 0.5)))


def test_train_under_accelerate(encoder, train_file, dev_file, tmp_path, cli):
    options = ["--eval", dev_file, "--encoder", encoder, "--epochs", 6, "--learning-rate", 3e-3, "--batch-size", 7]
    out = on_two_processes(*COMMAND, "train", train_file, "--output", tmp_path / "out", *options)
    assert out.count("all (micro)") == 1
    assert out.splitlines()[-1] in cli("evaluate", tmp_path / "out", dev_file).out
    assert float(out.split()[-2]) > 90


def test_a_streaming_data_set_trains(encoder, dev_file, tmp_path):
    stream = IterableDataset.from_generator(lambda: iter(queries(240)))
    assert train(stream, tmp_path, eval_data=dev_file, encoder=encoder, epochs=4, **QUICK)["f1"] > 0.9


def test_the_windows_of_a_stream_are_not_held_in_memory(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("globalpointer_training.core.document._BLOCK_DOCUMENTS", 50)
    config, item = make_model().config, document("red " * 50, ("red", "COLOR"))

    def peak(count):
        tracemalloc.start()
        documents = spool.Spool([DocumentReader(item for _ in range(count))], tmp_path / str(count))
        windows = spool.encode_windows(documents, tokenizer, config, tmp_path / f"{count}.arrow")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (len(windows), Path(windows.cache_files[0]["filename"]).parent) == (count, tmp_path)
        return peak

    assert peak(1000) < 1.5 * peak(200)


def test_batches_hold_each_window_once_within_the_budget_and_change_each_epoch(tmp_path):
    rows = [{"id": number, "input_ids": [0] * (1 + number % 4 * 20)} for number in range(99)]
    batches, epochs = LengthBatches(Dataset.from_list(rows), batch_size=8, max_tokens=130), []
    for epoch in (0, 1):
        batches.on_epoch_begin(TrainingArguments(tmp_path, use_cpu=True), TrainerState(epoch=epoch), None)
        epochs.append([batches[index] for index in range(len(batches))])
        assert sorted(row["id"] for batch in epochs[-1] for row in batch) == list(range(99))
        assert all(len(batch) <= min(8, 130 // max(len(row["input_ids"]) for row in batch)) for batch in epochs[-1])
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp32")])
def test_bf16_is_chosen_only_where_it_is_native(native, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    assert pick_precision("auto", torch.device("cpu")) == expected


def test_bf16_trains_and_predicts(trained, dev_file, tmp_path, cli):
    assert (
        train(dev_file, tmp_path, eval_data=dev_file, encoder=trained, epochs=1, learning_rate=1e-5, precision="bf16")[
            "f1"
        ]
        > 0.95
    )
    assert json.loads(cli("evaluate", tmp_path, dev_file, "--precision", "bf16", "--json").out)["f1"] > 0.95


def test_a_diverged_run_is_an_error(encoder, train_file, tmp_path):
    with pytest.raises(InputError, match="--learning-rate"):
        train(train_file, tmp_path, encoder=encoder, epochs=3, learning_rate=1e30)


def test_the_demo_shows_texts_that_it_has_not_seen(encoder, tmp_path, cli):
    assert not {item["text"] for seed in (0, 1) for item in sample(seed)} & set(UNSEEN_TEXTS)
    assert quoted(next(sample()))[:2] == [("Acme", "BRAND"), ("Acme leather boots", "PRODUCT")]
    code, out, _ = cli("demo", "--encoder", encoder, "--output", tmp_path)
    assert (code, (tmp_path / "model.safetensors").exists()) == (0, True)
    assert set(UNSEEN_TEXTS) <= set(out.splitlines())
