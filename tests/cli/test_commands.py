"""`predict`, `evaluate`, and every command's answer to a user's mistakes."""

import json
import shutil
from itertools import count, islice

import pytest

from globalpointer_training import predict
from processes import COMMAND, on_two_processes, python
from toys import document, parse_jsonl, queries, quoted, write_jsonl


def test_predict_keeps_order_and_extra_keys_and_replaces_entities(trained, tmp_path, cli):
    documents = queries(50, seed=4)
    inputs = [
        {"id": [index], "text": item["text"], "entities": [[0, 999, "OLD"]]} for index, item in enumerate(documents)
    ]
    code, out, err = cli("predict", trained, write_jsonl(tmp_path / "in.jsonl", inputs))
    results = parse_jsonl(out)
    assert (code, err) == (0, "")
    assert [result["id"] for result in results] == [item["id"] for item in inputs]
    assert list(map(quoted, results)) == list(map(quoted, documents))
    assert all(0.5 < entity["score"] <= 1 for entity in results[0]["entities"])


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("in.txt", "\ufeff[Sale] red hat\r\n\r\nsize O\r\n", ["[Sale] red hat", "", "size O"]),
        ("in.txt", "vitamin B\nvitamin C\n", ["vitamin B", "vitamin C"]),
        ("in.txt", "red B-COLOR\nhat O\n", ["red hat"]),
        ("in.csv", 'sku;Text\n1;"red\nhat"\n', ["red\nhat"]),
        ("in.json", '[{"data": {"text": "red hat"}}]', ["red hat"]),
        ("in.json", '["red hat", "blue hat"]', ["red hat", "blue hat"]),
        ("in.txt", "", []),
    ],
)
def test_predict_takes_lines_tables_and_unannotated_tasks(name, content, texts, trained, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert [item["text"] for item in predict(trained, tmp_path / name)] == texts


def test_predict_streams(trained):
    results = predict(trained, (f"red Acme hat {number}" for number in count()))
    assert [item["text"][-1] for item in islice(results, 3)] == ["0", "1", "2"]


def test_predict_reads_standard_input_and_writes_utf8_in_any_locale(trained):
    out = python(*COMMAND, "predict", trained, "-", stdin="red Acme hat 耐克\n", env={"PYTHONIOENCODING": "ascii"})
    assert json.loads(out)["text"] == "red Acme hat 耐克"


def test_two_processes_write_what_one_does(trained, tmp_path, cli):
    path = write_jsonl(tmp_path / "in.jsonl", [*queries(4200), document("filler " * 900 + "red Acme hat")])
    on_two_processes(*COMMAND, "predict", trained, path, "--output", tmp_path / "out.jsonl", "--precision", "fp32")
    together = parse_jsonl((tmp_path / "out.jsonl").read_text())
    alone = parse_jsonl(cli("predict", trained, path, "--precision", "fp32").out)
    assert [(item["text"], quoted(item)) for item in together] == [(item["text"], quoted(item)) for item in alone]


def test_evaluate_counts_an_unknown_type_as_missed(trained, tmp_path, cli):
    item = document("red Acme hat", ("red", "COLOR"), ("Acme", "BRAND"), (" Acme hat", "PRODUCT"), ("hat", "NEW"))
    _, out, err = cli("evaluate", trained, write_jsonl(tmp_path / "data.jsonl", [item]), "--json")
    scores = json.loads(out)
    assert (scores["precision"], scores["recall"], scores["per_type"]["NEW"]["recall"]) == (1, 3 / 4, 0)
    assert scores["nested"] == {"recall": 1 / 2, "gold": 2, "correct": 1}
    assert "{'NEW': 1}" in err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.jsonl --output out", "missing.jsonl: no such file"),
        ("train DATA --eval missing.jsonl --encoder ENCODER --output out", "missing.jsonl: no such file"),
        ("train empty.jsonl --encoder ENCODER --output out", "empty.jsonl holds no entities"),
        ("train DATA --encoder ./no/such/model --output out", "Cannot load the model ./no/such/model"),
        ("train DATA --encoder ENCODER --output out --window-length 9999", "the encoder holds 512"),
        ("train DATA --encoder ENCODER --output out --window-overlap 600", "window_overlap is 600"),
        ("train DATA --encoder ENCODER --output out --learning-rate -1", "learning_rate must be positive"),
        ("train DATA --encoder ENCODER --output empty.jsonl", "empty.jsonl"),
        ("evaluate ENCODER DATA", "not a GlobalPointer model"),
        ("evaluate MODEL empty.jsonl", "holds no entities"),
        ("predict MODEL DATA --device warp", "Cannot use the device 'warp'"),
        ("predict MODEL DATA --output .", "directory"),
        ("predict cut DATA", "Cannot load the model cut"),
        ("predict untokenized DATA", "Cannot load the model untokenized"),
    ],
)
def test_a_mistake_gives_one_message_and_code_2(
    command, message, encoder, trained, dev_file, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.jsonl").touch()
    shutil.copytree(trained, "untokenized", ignore=shutil.ignore_patterns("tokenizer*"))
    shutil.copytree(trained, "cut")
    (tmp_path / "cut/model.safetensors").write_bytes(b"cut short")
    names = {"DATA": dev_file, "ENCODER": encoder, "MODEL": trained}
    code, out, err = cli(*(names.get(word, word) for word in command.split()))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "out").exists()


def test_help_and_convert_do_not_import_torch(dev_file):
    script = (
        "import sys; from globalpointer_training.cli import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    )
    assert python("-c", script, "convert", dev_file).endswith("False\n")
