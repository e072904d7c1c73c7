"""`train`, and what its models learn."""

import json
import resource
import shutil
import signal
import time
import tracemalloc
from pathlib import Path

import pytest
import torch
from datasets import IterableDataset
from safetensors.torch import load_file
from transformers import AutoModel

from globalpointer_training import InputError, SpanMetrics, evaluate, load_pipeline, read_documents, train
from globalpointer_training.fitting.data import spool
from globalpointer_training.fitting.data.windows import encode_windows
from globalpointer_training.fitting.trainer import TrainingProgress
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.runtime.devices import pick_precision
from modeling_globalpointer import AutoModelForGlobalPointerNER
from processes import COMMAND, start
from toys import QUICK, document, encoder_config, found, make_model, queries, quoted, write_jsonl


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
    ner = learn([item] * 3 + [many], head_type="efficient", epochs=35, batch_size=8)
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
    command = ["train", train_file, "--eval", dev_file, "--encoder", encoder, "--epochs", 8, "--output"]
    with start(*COMMAND, *command, tmp_path / "killed", has_gpus=True) as process:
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


def test_a_killed_overwrite_gives_no_other_run_leave_to_replace_the_model(
    trained, encoder, dev_file, tmp_path, cli, monkeypatch
):
    folder = shutil.copytree(trained, tmp_path / "model")
    monkeypatch.setattr(TrainingProgress, "on_step_end", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    command = ["train", dev_file, "--encoder", encoder, "--output", folder]
    assert cli(*command, "--overwrite").code == 128 + signal.SIGTERM
    assert not list(folder.glob(".*"))
    code, _, err = cli(*command, "--seed", 1)
    assert (code, "--overwrite" in err, evaluate(folder, dev_file)["f1"]) == (2, True, 1)


@pytest.mark.parametrize("kilobytes", [1, 100, 200], ids=["data", "weights", "optimizer"])
def test_a_full_disk_gives_a_message(kilobytes, encoder, dev_file, tmp_path, cli):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024 * kilobytes, limits[1]))
    try:
        code, _, err = cli(
            "train", dev_file, "--encoder", encoder, "--output", tmp_path, "--epochs", 1, "--head-size", 128
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, f"Cannot write to {tmp_path}. Is its disk full?" in err) == (2, True)


def test_whoever_may_read_the_config_may_read_the_weights(trained):
    assert Path(trained, "model.safetensors").stat().st_mode == Path(trained, "config.json").stat().st_mode


@pytest.mark.parametrize(("words", "given", "expected"), [(2, {}, 16), (13, {}, 64), (2, {"window_length": 100}, 100)])
def test_the_window_is_what_the_encoder_was_made_for_unless_entities_need_more(
    words, given, expected, encoder, tmp_path, cli
):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')
    items = [document("for " * n + "hat " * words + "for " * 70, (4 * n, 4 * (n + words) - 1, "A")) for n in range(60)]
    flags = [f"--window-length={length}" for length in given.values()]
    command = [write_jsonl(tmp_path / "data.jsonl", items), "--encoder", folder, *flags]
    assert (
        f"A window holds {expected} tokens" in cli("train", *command, "--epochs", 1, "--output", tmp_path / "out").err
    )
    assert load_pipeline(tmp_path / "out").model.config.window_length == expected
    assert json.loads(cli("check", *command, "--json").out)["window_length"] == expected
    assert AutoModelForGlobalPointerNER.from_pretrained(folder).config.window_length == 16


@pytest.mark.parametrize(
    ("entities", "others", "expected"),
    [
        ([("red", "A"), ("hat", "B")], {}, "flat"),
        ([("red", "A"), ("red Acme", "B")], {}, "nested"),
        ([("red Acme", "A"), ("Acme hat", "B")], {}, "all"),
        ([("red", "A")], {"annotated_labels": ["A"]}, "all"),
    ],
)
def test_a_new_model_takes_its_overlap_from_its_data(entities, others, expected, encoder, tmp_path, cli):
    items = [document("red Acme hat", *entities) | others] * 200 + [document("ab", ("a", "B"), ("ab", "B"))]
    err = cli(
        "train", write_jsonl(tmp_path / "data", items), "--encoder", encoder, "--epochs", 1, "--output", tmp_path
    ).err
    config = load_pipeline(tmp_path).model.config
    assert (config.overlap, config.fold_widths, f"overlap is '{expected}'" in err) == (expected, True, True)


def test_a_streaming_data_set_trains(encoder, dev_file, tmp_path):
    stream = IterableDataset.from_generator(lambda: iter(queries(240)))
    assert train(stream, tmp_path, eval_data=dev_file, encoder=encoder, epochs=4, **QUICK)["f1"] > 0.9


def test_the_windows_of_a_stream_are_not_held_in_memory(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("globalpointer_training.core.document._BLOCK_DOCUMENTS", 50)
    monkeypatch.setattr("globalpointer_training.formats.spooling._SAMPLE_ITEMS", 50)
    config, item = make_model().config, document("red " * 50, ("red", "COLOR"))

    def peak(count):
        tracemalloc.start()
        documents = spool.Spool.read([DocumentReader(item for _ in range(count))], tmp_path / str(count))
        windows = encode_windows(documents, tokenizer, config, tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (len(windows), Path(windows.cache_files[0]["filename"]).parent) == (count, tmp_path)
        return peak

    assert peak(1000) < 1.5 * peak(200)


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp32")])
def test_bf16_is_chosen_only_where_it_is_native(native, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    assert pick_precision("auto", torch.device("cpu")) == expected


def test_bf16_trains_and_predicts(trained, dev_file, tmp_path, cli):
    seen = set()

    def watch(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            seen.add((module.training, output.dtype))

    options = {"encoder": trained, "epochs": 1, "learning_rate": 1e-5, "precision": "bf16"}
    with torch.nn.modules.module.register_module_forward_hook(watch):
        assert train(dev_file, tmp_path, eval_data=dev_file, **options)["f1"] > 0.95
        assert seen == {(True, torch.bfloat16), (False, torch.bfloat16)}
        seen.clear()
        assert json.loads(cli("evaluate", tmp_path, dev_file, "--precision", "bf16", "--json").out)["f1"] > 0.95
        assert seen == {(False, torch.bfloat16)}


def test_a_second_run_on_the_same_output_is_refused(encoder, dev_file, tmp_path, monkeypatch):
    def start_another(*_, **__):
        monkeypatch.undo()
        with pytest.raises(InputError, match="Another command is writing a model"):
            train(dev_file, tmp_path, encoder=encoder, overwrite=True)
        refused.append(True)

    refused = []
    monkeypatch.setattr("globalpointer_training.fitting.train.summarise_recipe", start_another)
    train(dev_file, tmp_path, encoder=encoder, epochs=1)
    assert (refused, list(tmp_path.glob(".*")), (tmp_path / "model.safetensors").exists()) == ([True], [], True)


def test_a_stopped_run_does_not_resume_from_an_encoder_with_other_weights(
    encoder, dev_file, tmp_path, cli, monkeypatch
):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    command = ["train", dev_file, "--encoder", folder, "--epochs", 2, "--output", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, "on_save", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
        assert cli(*command).code == 128 + signal.SIGTERM
    AutoModel.from_config(encoder_config()).save_pretrained(folder)
    assert "unfinished run with other starting weights" in cli(*command).err
    code, _, err = cli(*command, "--overwrite")
    assert (code, "Resuming" in err) == (0, False)


def test_a_diverged_run_is_an_error(encoder, train_file, tmp_path):
    with pytest.raises(InputError, match="--learning-rate"):
        train(train_file, tmp_path, encoder=encoder, epochs=3, learning_rate=1e30)
