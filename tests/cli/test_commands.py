"""`predict`, `evaluate`, and every command's answer to a user's mistakes."""

import inspect
import json
import re
import shutil
from itertools import count, islice

import pandas as pd
import pytest

import globalpointer_training
from globalpointer_training import InputError, convert, evaluate, load_pipeline, predict
from globalpointer_training.cli.commands import COMMANDS, resolve
from processes import COMMAND, python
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
        ("in.conll", "red B-COLOR\nhat O\n", ["red hat"]),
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


def test_a_repeated_text_runs_once_within_a_bounded_cache(trained, monkeypatch):
    monkeypatch.setattr("globalpointer_training.core.document._BLOCK_DOCUMENTS", 4)
    monkeypatch.setattr("globalpointer_training.runtime.sharding.REMEMBERED_CHARACTERS", 400)
    ner, rows = load_pipeline(trained, precision="fp32"), []
    ner.model.backbone.register_forward_hook(lambda _, __, output: rows.append(len(output[0])))
    texts = ["red Acme hat", "blue Tamsa hat"] * 6 + [f"buy {number}" for number in range(8)] + ["red Acme hat"]
    results = list(predict(ner, texts))
    assert (sum(rows), [item["text"] for item in results]) == (2 + 8 + 1, texts)
    assert quoted(results[0]) == quoted(results[10]) == quoted(results[-1]) != quoted(results[1])


def test_predict_reads_standard_input_and_writes_utf8_in_any_locale(exported):
    out = python(*COMMAND, "predict", exported, "-", stdin="red Acme hat 耐克\n", env={"PYTHONIOENCODING": "ascii"})
    assert json.loads(out)["text"] == "red Acme hat 耐克"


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


@pytest.mark.parametrize(
    "command", ["convert DATA", "predict EXPORT DATA", "evaluate EXPORT DATA", "embed EXPORT DATA --output out"]
)
def test_what_needs_no_torch_does_not_import_it(command, exported, dev_file, tmp_path):
    script = (
        "import sys; from globalpointer_training.cli import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    words = [{"DATA": dev_file, "EXPORT": exported}.get(word, word) for word in command.split()]
    assert python("-c", script, *words, cwd=tmp_path).endswith("0 False\n")


def test_evaluate_takes_what_predict_wrote_for_partly_labelled_data(trained, tmp_path, cli):
    relations = [{"head": 0, "tail": 0, "label": "IS"}]
    item = document("red Acme hat", ("red", "COLOR")) | {"annotated_labels": ["COLOR"], "relations": relations}
    gold = write_jsonl(tmp_path / "gold.jsonl", [item])
    assert "relations of 1 documents" in cli("predict", trained, gold, "--output", tmp_path / "out.jsonl").err
    assert json.loads((tmp_path / "out.jsonl").read_text()).keys() == {"text", "entities"}
    assert json.loads(cli("evaluate", tmp_path / "out.jsonl", gold, "--json").out)["f1"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "predict model data/a.jsonl --output data/a.jsonl",
        "predict model data/a.jsonl --output link.jsonl",
        "predict model data/a.jsonl --output model/config.json",
        "embed model data/a.jsonl --output data/../data/a.jsonl",
        "view data/a.jsonl --output data/a.jsonl",
        "view link.jsonl --model b.jsonl --output b.jsonl",
        "convert data --output data/all.jsonl",
        "train data --encoder model --output data --overwrite",
        "import model/model.safetensors --encoder model --labels b.jsonl --output model --overwrite",
    ],
)
def test_no_command_writes_over_its_input(command, trained, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "model")
    (tmp_path / "data").mkdir()
    (tmp_path / "link.jsonl").symlink_to(write_jsonl(tmp_path / "data/a.jsonl", queries(3)))
    write_jsonl(tmp_path / "b.jsonl", queries(3))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    code, _, err = cli(*command.split())
    assert (code, "input" in err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_function_that_shows_its_options_and_names_the_one_that_was_meant(name, cli):
    function = resolve(COMMANDS[name].function)
    assert name == "demo" or function is getattr(globalpointer_training, function.__name__)
    flags = set(re.findall(r"^  --(?:no-)?([\w-]+)", cli(name, "--help").out, re.MULTILINE)) - {"json"}
    keywords = {{"eval": "eval_data"}.get(flag, flag.replace("-", "_")) for flag in flags}
    assert keywords <= inspect.signature(function).parameters.keys()
    meant = max(keywords, key=len)
    assert f"    {meant}: " in inspect.getdoc(function)
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        function(**{meant[:-1]: 1})


def test_no_commands_help_waits_for_torch():
    script = (
        "import contextlib, sys; from globalpointer_training.cli import COMMANDS, resolve, main\n"
        "for name in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "print({'torch', 'transformers', 'datasets'} & set(sys.modules))"
    )
    assert python("-c", script).endswith("set()\n")


def test_a_function_takes_its_commands_options(trained, dev_file, tmp_path):
    [item] = predict(trained, ["red Acme hat"], threshold={"COLOR": 1}, overlap="flat", precision="fp32")
    assert len(item["entities"]) == 1
    assert evaluate(load_pipeline(trained, threshold={"COLOR": 1}), dev_file, threshold={"BRAND": 1})["predicted"] == 41
    convert(dev_file, output=tmp_path / "out", to="conll")
    assert "\tB-COLOR" in (tmp_path / "out").read_text()
    with pytest.raises(InputError, match="row 2: has no text"):
        list(predict(trained, ["red", None]))


def test_a_feed_goes_to_a_table_and_back_into_training(trained, tmp_path, cli):
    (tmp_path / "feed.csv").write_text("id,title,COLOR\n007,red Acme hat,NA\n008,,\n009,blue Tamsa scarf,x\n")
    assert (
        cli("predict", trained, tmp_path / "feed.csv", "--text-column", "title", "--output", tmp_path / "o.csv").code
        == 0
    )
    lines = (tmp_path / "o.csv").read_text("utf-8-sig").splitlines()
    assert [line.rpartition(",")[0] for line in lines] == [  # The last column records which are types.
        "id,title,COLOR,BRAND,COLOR_predicted,PRODUCT",
        "007,red Acme hat,NA,Acme,red,Acme hat",
        "008,,,,,",
        "009,blue Tamsa scarf,x,Tamsa,blue,Tamsa scarf",
    ]
    command = ["train", tmp_path / "o.csv", "--text-column", "title", "--encoder", trained, "--epochs", 1]
    assert "6 entities, 3 types" in cli(*command, "--output", tmp_path / "next").err
    (tmp_path / "o.csv").write_text("title,BRAND,COLOR,PRODUCT\nred Acme hat,Acme,,\n")
    command += ["--label-columns", "BRAND,COLOR", "--output", tmp_path / "fewer"]
    assert "was not labelled for ['PRODUCT']" in cli(*command, "--dry-run").err
    cli(*command, "--drop-types")
    assert load_pipeline(tmp_path / "fewer").model.config.labels == ["BRAND", "COLOR"]


def test_a_data_frame_gives_a_data_frame_with_the_same_index(trained):
    frame = pd.DataFrame({"id": [1, 2], "title": ["red Acme hat", None]}, index=["b", "a"])
    result = predict(trained, frame, text_column="title", types=["BRAND"])
    pd.testing.assert_frame_equal(result.drop(columns="globalpointer_places"), frame.assign(BRAND=[["Acme"], []]))
