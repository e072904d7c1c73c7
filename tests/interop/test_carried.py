"""The options that an export carries, in every way of running it."""

import json
import re
import shutil
import subprocess
import threading

import pandas
import pyarrow as pa
import pytest
import spacy
from servers import approximately, serving, wait_until
from transformers import AutoModel, pipeline

from globalpointer_training import InputError, evaluate, export, load_pipeline, predict, tune, view
from globalpointer_training.interop import onnx_graph
from globalpointer_training.interop.arrow_batches import load_on_cores, with_entities
from globalpointer_training.runtime.options import RunOptions
from loopback_hub import LOOPBACK_ONLY, Hub
from processes import ALONE, TESTS, python, start
from toys import BRANDS, COLORS, THINGS, document, found, parse_jsonl, queries

RULES = 'term,pattern,label,action\nred,,COLOR,forbid\n,"[0-9,]+ l",SIZE,add\n'
TERMS = [{"term": "Acmee", "label": "BRAND", "id": "007", "price": "confidential"}]
TEXTS = ["🔥 red Acme boots 1,500 l", '👍🏽 "blue" Norvik hat']
OPTIONS = {"quantities": ["SIZE"], "locale": "de", "terms": TERMS, "min_similarity": 0.8}


@pytest.fixture(scope="module", autouse=True)
def _the_graph_is_made_once(exported):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_graph, "write_graph", lambda _, path: shutil.copy(exported / "model.onnx", path))
        yield


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    (path := tmp_path_factory.mktemp("rules") / "mine.csv").write_text(RULES)
    return path


@pytest.fixture(scope="module")
def carrying(tmp_path_factory, trained, dev_file, rules):
    export(trained, dev_file, folder := tmp_path_factory.mktemp("models") / "carrying", rules=rules, **OPTIONS)
    return folder


@pytest.fixture(scope="module")
def expected(exported, rules):
    """What the flags give."""
    documents = list(predict(exported, TEXTS, rules=rules, **OPTIONS))
    entities = {entity["text"]: entity for entity in documents[0]["entities"]}
    assert (entities["Acme"]["id"], entities["1,500 l"]["quantity"]["value"], "red" in entities) == ("007", 1.5, False)
    return documents


def as_stock(document):
    names = {"label": "entity_group", "text": "word"}
    return [{names.get(key, key): value for key, value in entity.items()} for entity in document["entities"]]


def test_the_commands_use_them_and_say_so(carrying, expected, tmp_path, cli):
    (texts := tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    _, out, err = cli("predict", carrying, texts)
    assert parse_jsonl(out) == parse_jsonl(python("-c", ALONE, carrying, "predict", texts)) == expected
    assert "carries: --rules carried-rules.csv --terms carried-terms.jsonl --quantities SIZE --locale de" in err
    assert "also an input" in cli("predict", carrying, texts, "--output", carrying / "carried-rules.csv").err
    assert len(evaluate(carrying, [document(TEXTS[0], ("Acme", "BRAND"))])["rules"]["fired"]) == 2
    assert '"id": "007"' in view([{"text": TEXTS[0]}], carrying).html


def test_the_pipeline_the_server_and_the_clusters_workers_use_them(carrying, expected, monkeypatch):
    assert load_pipeline(carrying)(TEXTS) == list(map(as_stock, expected))
    with serving(carrying) as server:
        assert server.answer("/", {"inputs": TEXTS}) == approximately(list(map(as_stock, expected)))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    [row] = with_entities(load_on_cores(carrying, RunOptions(), 1), pa.table({"text": TEXTS[:1]}), "text").to_pylist()
    ours, theirs = ([(e["text"], e["id"], e.get("rule")) for e in each["entities"]] for each in (row, expected[0]))
    assert ours == theirs


def test_a_saved_spacy_pipeline_keeps_them(carrying, expected, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("globalpointer", config={"model": str(model := shutil.copytree(carrying, tmp_path / "model"))})
    nlp.to_disk(tmp_path / "nlp")
    shutil.rmtree(model)
    doc = spacy.load(tmp_path / "nlp")(TEXTS[0])
    group = doc.spans["sc"]
    ours = [(span.text, details.get("id")) for span, details in zip(group, group.attrs["details"], strict=True)]
    assert ours == [(entity["text"], entity["id"]) for entity in expected[0]["entities"]]


def test_they_come_with_it_from_the_hub(carrying, expected, tmp_path):
    script = f"{LOOPBACK_ONLY}from globalpointer_training.cli import main; main(['predict', 'you/shop', '-'])"
    with Hub() as hub:
        hub.repositories["you/shop"] = {path.name: path.read_bytes() for path in carrying.iterdir() if path.is_file()}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        out = python("-c", script, stdin="\n".join(TEXTS), env=hub.environment(tmp_path))
        hub.shutdown()
    assert parse_jsonl(out) == expected


def test_a_flag_changes_only_what_it_names_and_none_turns_it_off(carrying, exported, tmp_path, cli):
    def entities(model=carrying, **options):
        [answer] = predict(model, TEXTS[:1], **options)
        return {entity["text"]: entity for entity in answer["entities"]}

    assert entities(locale="en")["1,500 l"]["quantity"]["value"] == 1500
    assert entities(min_similarity=1)["Acme"]["id"] is None
    assert entities(terms=[TERMS[0] | {"id": "8"}])["Acme"]["id"] == "8"
    assert entities(terms="none")["1,500 l"].keys() & {"id", "quantity"} == {"quantity"}
    assert entities(quantities="none")["1,500 l"].keys() & {"id", "quantity"} == {"id"}
    assert "SIZE" not in {entity["label"] for entity in entities(rules="none").values()}
    off = dict.fromkeys(["rules", "quantities", "terms"], "none")
    assert entities(load_pipeline(carrying), **off) == entities(exported)
    (texts := tmp_path / "texts.txt").write_text(TEXTS[0])
    flags = ["--rules", "none", "--quantities", "none", "--terms", "none"]
    assert cli("predict", carrying, texts, *flags) == cli("predict", exported, texts)


def test_the_server_follows_edits_to_them_and_they_outlast_tuning(carrying, dev_file, tmp_path):
    tune(model := shutil.copytree(carrying, tmp_path / "model"), dev_file)
    with serving(model) as server:
        assert ("red", "COLOR") not in found(server.answer("/", {"inputs": "red Acme hat"}))
        (model / "carried-rules.csv").write_text(RULES.replace("red", "blue"))
        wait_until(lambda: ("red", "COLOR") in found(server.answer("/", {"inputs": "red Acme hat"})))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rules": "carried-lost.csv"}, "carried-lost.csv: no such file"),
        ({"rules": "../mine.csv"}, "must name a file in its folder"),
        ({"device": "cpu"}, "carries no device"),
        (["rules"], "config.json: carried_options"),
    ],
)
def test_a_damaged_export_never_answers_without_them(carrying, tmp_path, options, cause):
    config = shutil.copytree(carrying, tmp_path / "model") / "config.json"
    saved = json.loads(config.read_text())
    assert saved["format_version"] == 4  # Releases that would ignore them read formats up to 3.
    config.write_text(json.dumps(saved | {"carried_options": options}))
    with pytest.raises(InputError, match=cause):
        predict(config.parent, TEXTS)


def test_exporting_again_names_what_was_forgotten_and_spares_edits(carrying, trained, dev_file, tmp_path, cli):
    model, book = shutil.copytree(carrying, tmp_path / "model"), tmp_path / "rules.xlsx"
    pandas.DataFrame([{"term": "red", "label": "BRAND", "action": "force"}]).to_excel(book, index=False)
    assert (
        "no type 'SIZE'"
        in cli("export", trained, dev_file, "--output", model, "--overwrite", "--quantities", "SIZE").err
    )
    _, out, err = cli("export", trained, dev_file, "--output", model, "--overwrite", "--rules", book)
    assert ("uses --rules carried-rules.xlsx." in out, "carried --terms carried-terms.jsonl" in err) == (True, True)
    assert [path.name for path in model.glob("carried-*")] == ["carried-rules.xlsx"]
    assert "openpyxl" in (model / "requirements.txt").read_text()
    (model / "carried-rules.xlsx").write_text("edited")
    assert "was edited" in cli("export", trained, dev_file, "--output", model, "--overwrite", "--rules", book).err


def test_a_model_or_a_pipeline_in_memory_is_exported_as_it_answers(trained, exported, dev_file, tmp_path):
    model, rules = AutoModel.from_pretrained(trained).train(), [{"term": "buy", "label": "COLOR", "action": "force"}]
    export(model, dev_file, tmp_path / "model", rules=iter(rules))
    assert model.training
    assert found(load_pipeline(tmp_path / "model")(TEXTS[0] + " buy")) == found(
        load_pipeline(trained, rules=rules)(TEXTS[0] + " buy")
    )
    ner = pipeline("token-classification", trained, trust_remote_code=True, overlap="flat", types=["BRAND", "PRODUCT"])
    export(ner, dev_file, tmp_path / "pipeline")
    assert found(load_pipeline(tmp_path / "pipeline")("red Acme hat")) == found(ner("red Acme hat"))
    assert len(ner("red Acme hat")) == 1
    for wrong, cause in (
        (load_pipeline(trained, rules=rules), "has rules"),
        (load_pipeline(exported), "export already"),
    ):
        with pytest.raises(InputError, match=cause):
            export(wrong, dev_file, tmp_path / "refused")


def test_an_export_holds_no_word_of_any_text(trained, tmp_path):
    config = shutil.copytree(trained, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"usual_tokens": ["201 202"]}))
    tune(config.parent, queries(30))
    export(config.parent, ["red Acme hat xylophonic"], tmp_path / "out", terms=[TERMS[0] | {"term": "a"}])
    words = "|".join([*BRANDS, *COLORS, *THINGS, "xylophonic", "confidential", "usual_tokens"])
    same_in_all = ("standalone_code", "model.onnx", "tokenizer.json")  # The vocabulary is the encoder's.
    for path in (path for path in (tmp_path / "out").iterdir() if path.name not in same_in_all):
        assert not re.search(rf"\b({words})\b", path.read_text()), path
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out"]


@pytest.mark.slow
@pytest.mark.parametrize("client", [["java", "FindEntities.java"], ["node", "find-entities.mjs"]], ids=["java", "node"])
def test_an_export_alone_gives_real_clients_the_answers_that_predict_gave_with_flags(carrying, expected, client):
    with start("-c", ALONE, carrying, "serve", "--port", 0) as server:
        try:
            url = next(line for line in server.stderr if "Serving" in line).split()[-1]
            assert url.startswith("http://127.0.0.1:")
            options = {"input": "\n".join(TEXTS), "encoding": "utf-8", "cwd": TESTS.parent / "examples/clients"}
            lines = subprocess.check_output([*client, url], **options).splitlines()
            body = json.dumps({"inputs": TEXTS[0]})
            by_curl = subprocess.check_output(["curl", "-sf", "--noproxy", "*", "--http2", url, "--data", body])
        finally:
            server.terminate()
    assert json.loads(by_curl) == approximately(as_stock(expected[0]))
    cut = [f"{entity['label']}\t{entity['text']}" for each in expected for entity in each["entities"]]
    assert [line for line in lines if not line.startswith("[")] == cut

    def unplaced(entities):
        return [entity | {"start": None, "end": None} for entity in entities]

    answers = [unplaced(json.loads(line)) for line in lines if line.startswith("[")]
    assert answers == approximately([unplaced(as_stock(each)) for each in expected])
