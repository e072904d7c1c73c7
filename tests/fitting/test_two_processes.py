"""Under `accelerate launch`."""

import json
from pathlib import Path

import pytest
import torch

from globalpointer_training import evaluate, load_pipeline, read_documents
from processes import on_two_processes
from snippet import make_trainer
from toys import document, introductions, parse_jsonl, queries, quoted, uneven_documents, write_jsonl


@pytest.fixture(scope="module")
def run(encoder, trained, train_file, dev_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    uneven = write_jsonl(folder / "uneven.jsonl", uneven_documents())
    numbered = [document(f"{item['text']} {number}") for number, item in enumerate(queries(4200))]
    texts = write_jsonl(folder / "texts.jsonl", [*numbered, document("filler " * 900 + "red Acme hat")])
    # The short texts give some batches no earlier window.
    long = write_jsonl(folder / "long.jsonl", [*introductions(60, 0), *[document("Acme", ("Acme", "CITY"))] * 40])
    memory = "--memory-layers 2 --window-length 12 --window-overlap 2 --position-encoding relative"
    many = "--token-loss 0 --threshold 0.5"  # As for many labels. The defaults for few need more epochs.
    aids = "--recipe best --gradient-checkpointing --batch-size 8 --epochs 4"
    commands = {
        "train": f"train {train_file} --eval {dev_file} --epochs 6 --learning-rate 3e-3 --batch-size 7 {many}",
        "aids": f"train {long} --eval {long} {memory} {aids}",
        "adapt": f"adapt {train_file} --learning-rate 3e-3",
    }
    commands = {name: f"{line} --encoder {encoder} --output {folder / name}" for name, line in commands.items()}
    commands["predict"] = f"predict {trained} {texts} --precision fp32"
    request = [[encoder, str(train_file), str(uneven)], {n: line.split() for n, line in commands.items()}, str(folder)]
    on_two_processes(Path(__file__).with_name("two_processes.py"), json.dumps(request))
    return folder


def printed(run, name):
    assert (run / f"{name}.1").read_text() == ""
    return (run / f"{name}.0").read_text()


def test_the_stock_trainer_shares_weights_and_scores_as_one_process(run, train_file, tmp_path):
    (first, metrics), (second, _) = (json.loads((run / f"stock.{rank}").read_text()) for rank in (0, 1))
    assert first == second
    trainer = make_trainer(run / "stock", train_file, run / "uneven.jsonl", tmp_path, per_device_eval_batch_size=64)
    alone = trainer.evaluate()
    rates = [name for name in alone if name.startswith(("eval_f1", "eval_precision", "eval_recall"))]
    assert alone["eval_f1"] > 0
    assert {name: metrics[name] for name in rates} == {name: alone[name] for name in rates}


def test_a_prepared_update_keeps_the_processes_in_step_and_its_labels_once(run):
    first, second = (json.loads((run / f"prepared.{rank}").read_text()) for rank in (0, 1))
    assert first == second
    assert first[1]["f1"] == evaluate(run / "prepared", run / "uneven.jsonl")["f1"]
    assert len(list(read_documents(run / "prepared.labels"))) == 240


@pytest.mark.parametrize(("name", "least"), [("train", 90), ("aids", 30)])
def test_train_reports_the_scores_of_the_model_that_it_saves(name, least, run, dev_file, cli):
    out = printed(run, name)
    assert float(out.split()[-2]) > least
    assert out.splitlines()[-1] in cli("evaluate", run / name, dev_file if name == "train" else run / "long.jsonl").out


def test_adapt_lowers_the_loss(run):
    words = printed(run, "adapt").partition("windows:")[2].split()
    assert float(words[2]) < float(words[0])


def test_predict_writes_what_one_process_does(run, trained, cli):
    together, alone = printed(run, "predict"), cli("predict", trained, run / "texts.jsonl", "--precision", "fp32").out
    assert [(d["text"], quoted(d)) for d in parse_jsonl(together)] == [
        (d["text"], quoted(d)) for d in parse_jsonl(alone)
    ]


def test_the_model_reaches_its_device_in_a_process_group(trained, monkeypatch):
    """The device "meta" stands in for a GPU."""
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda *_: 0)
    ner = load_pipeline(trained, device="meta")
    assert (ner.device.type, ner.model.device.type) == ("meta", "meta")
