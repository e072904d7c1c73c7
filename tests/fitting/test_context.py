"""A context as the second segment of a pair, from training to every way of predicting."""

import copy
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pandas
import pyarrow
import pytest
import torch
from datasets import Dataset
from servers import serving
from transformers import AutoModel, Trainer, TrainingArguments, pipeline

from globalpointer_training import (
    InputError,
    check,
    distill,
    embed,
    evaluate,
    export,
    load_pipeline,
    predict,
    suggest,
    train,
)
from globalpointer_training.fitting.distill import texts as lessons
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from modeling_globalpointer import DataCollatorForGlobalPointer, DocumentEncoder, GlobalPointerPipeline
from modeling_globalpointer.text.pairs import context_of
from modeling_globalpointer.text.windows import WindowCutter
from processes import TESTS, python
from toys import BRANDS, COLORS, ENCODERS, FILLERS, QUICK, XLM_R, document, found, make_model, quoted, write_jsonl

MEANINGS = {"Watch": "BRAND", "Oslo": "CITY"}
BOTH = [{"text": "red Acme", "shelf": shelf} for shelf in MEANINGS]
ANSWERS = [[("Acme", label), ("red", "COLOR")] for label in MEANINGS.values()]


def shelved(count, seed):
    """Only the shelf says whether the name is a brand or a city. The colour is plain without it."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        shelf, name, color = rng.choice(list(MEANINGS)), rng.choice(BRANDS), rng.choice(COLORS)
        text = " ".join([*rng.sample(FILLERS, rng.randrange(3)), color, name, *rng.sample(FILLERS, rng.randrange(3))])
        documents.append(document(text, (color, "COLOR"), (name, MEANINGS[shelf])) | {"shelf": shelf})
    return documents


@pytest.fixture(scope="module")
def model(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("context")
    options = QUICK | {"epochs": 12, "batch_size": 8}  # With fewer steps, only some seeds solve it.
    train(shelved(300, 0), folder, encoder=encoder, context="shelf", window_length=32, **options)
    return str(folder)


def test_the_task_is_solved_with_context_and_at_chance_without(model, encoder, tmp_path):
    train(shelved(300, 0), tmp_path, encoder=encoder, epochs=12, **QUICK)
    test = shelved(200, 1)
    assert evaluate(model, test)["f1"] > 0.98
    blind = evaluate(tmp_path, test, threshold=0.2)["per_type"]
    assert 0.35 < sum(blind[label]["correct"] for label in MEANINGS.values()) / len(test) < 0.65


def test_one_text_under_two_contexts_is_suggested_twice(model):
    assert sorted(pick["shelf"] for pick in suggest(model, BOTH * 2)) == sorted(MEANINGS)
    [pick] = suggest(model, BOTH, labelled=[BOTH[0] | {"entities": []}])
    assert pick["shelf"] == BOTH[1]["shelf"]


def test_the_context_column_is_no_type(model, encoder, tmp_path):
    (path := tmp_path / "catalogue.csv").write_text("title,shelf,BRAND\n" + "red Acme Watch,Watch,Acme\n" * 3)
    assert "'shelf'" in check(path)["interpretation"]
    for options in ({"context": "shelf"}, {"encoder": model}):
        assert "'shelf'" not in check(path, **options)["interpretation"]
    assert "shelf" not in evaluate(model, path)["per_type"]
    train(path, tmp_path / "new", encoder=encoder, context="shelf", epochs=1, **QUICK)
    assert load_predictor(tmp_path / "new").settings.labels == ["BRAND"]


def test_a_missing_context_is_counted_and_costs_only_what_it_would_tell(model, warnings_logged):
    bare = [item | {"shelf": None} for item in shelved(50, 1)]
    assert evaluate(model, bare + shelved(3, 2))["per_type"]["COLOR"]["f1"] == 1
    assert "50 of 53 texts have no context under 'shelf'" in warnings_logged()


def test_the_pipeline_takes_documents(model, warnings_logged):
    ner = pipeline("ner", model, trust_remote_code=True)
    assert (list(map(found, ner(BOTH))), found(ner(BOTH[1]))) == (ANSWERS, ANSWERS[1])
    assert found(ner({"text": "red Acme", "context": "Oslo"})) == ANSWERS[1]
    assert list(map(found, ner(Dataset.from_list(BOTH)))) == ANSWERS
    ner = load_pipeline(model)
    assert found(pickle.loads(pickle.dumps(ner))(BOTH[1])) == found(copy.deepcopy(ner)(BOTH[1])) == ANSWERS[1]
    ner({"text": "red Acme", "shelf": "Oslo " * 9})
    assert "1 of 1 contexts are longer than context_length" in warnings_logged()
    with pytest.raises(TypeError, match="position 1"):
        ner([BOTH[0], {"title": "red Acme"}])


def test_feeds_and_adapters_carry_it_though_the_texts_repeat(model, cli, tmp_path):
    (tmp_path / "feed.csv").write_text("title,aisle\nred Acme,Watch\nred Acme,Oslo\n")
    result = cli("predict", model, tmp_path / "feed.csv", "--text-column", "title", "--context", "aisle", "--to", "csv")
    rows = [line.rpartition(",")[0] for line in result.out.splitlines()[1:]]
    assert rows == ["red Acme,Watch,Acme,,red", "red Acme,Oslo,,Acme,red"]
    assert predict(model, pandas.DataFrame(BOTH))["CITY"].tolist() == [[], ["Acme"]]
    table = with_entities(load_predictor(model), pyarrow.Table.from_pylist(BOTH), "text")
    assert list(map(quoted, table.to_pylist())) == ANSWERS
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("globalpointer", config={"model": model})
    doc = nlp.make_doc("red Acme")
    doc.user_data["shelf"] = "Oslo"
    assert [span.label_ for span in nlp(doc).ents] == ["COLOR", "CITY"]


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_and_its_server_carry_it(int8, model, tmp_path):
    export(model, shelved(60, 1), tmp_path, int8=int8)
    assert python(TESTS.parent / "examples/run_graph.py", tmp_path) == "All checks pass.\n"
    assert list(map(quoted, predict(tmp_path, BOTH))) == ANSWERS
    config = '<View><Labels name="l" toName="t"><Label value="CITY"/></Labels><Text name="t" value="$text"/></View>'
    with serving(tmp_path) as server:
        assert list(map(found, server.answer("/", {"inputs": BOTH}))) == ANSWERS
        assert ("red", "COLOR") in found(server.answer("/", {"inputs": "red Acme"}))
        tasks = server.answer("/predict", {"tasks": [{"data": item} for item in BOTH], "label_config": config})
        assert [len(task["result"]) for task in tasks["results"]] == [0, 1]
        assert 'contexts_total{state="missing"} 1.0' in server.answer("/metrics")
        assert server.ask("/", {"inputs": {"shelf": "Oslo"}})[0] == 422


def test_a_student_learns_it_from_its_teacher(model, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "ENOUGH_TEXTS", 400)
    raw = write_jsonl(tmp_path / "raw.jsonl", ({"text": d["text"], "shelf": d["shelf"]} for d in shelved(300, 3)))
    distill(model, raw, tmp_path / "student", encoder=encoder, epochs=10, **QUICK)
    assert list(map(quoted, predict(tmp_path / "student", BOTH))) == ANSWERS


@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", XLM_R, "deberta", "answerdotai/ModernBERT-base"])
def test_every_window_is_the_tokenizers_own_pair(name, real_tokenizer):
    tokenizer = real_tokenizer(name)
    sizes = {"window_length": 24, "window_overlap": 4, "context_length": 5, "memory_layers": 0}
    cutter = WindowCutter(tokenizer, SimpleNamespace(split_tokens=False, context="shelf", **sizes))
    [window], stock = cutter("red shoes", "Shoes"), tokenizer("red shoes", "Shoes", return_token_type_ids=True)
    assert (window.input_ids, window.token_type_ids) == (stock["input_ids"], stock["token_type_ids"])

    windows, plain = list(cutter("red shoes " * 30, "one two three four five six")), list(cutter("red shoes " * 30))
    assert len(windows) == len(plain) > 3
    for window, alone in zip(windows, plain, strict=True):
        assert (window.input_ids, window.context.is_cut) == ([*alone.input_ids, *window.context.input_ids], True)
        assert max(window.starts[len(alone.starts) :] + window.ends[len(alone.ends) :]) == -1
    assert len(windows[0].input_ids) == 24


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_hidden_context_is_the_same_as_none(kind, tokenizer):
    model = make_model(kind, context="meta.shelf", context_dropout=1.0, id2label={0: "COLOR"}).train()
    model.backbone.eval()
    encode, collate = DocumentEncoder(tokenizer, model.config), DataCollatorForGlobalPointer(tokenizer, model.config)

    def loss(shelf):
        item = document("red Acme", ("red", "COLOR")) | {"meta": {"shelf": shelf}}
        columns = encode({key: [value] for key, value in item.items()})
        return model(**collate([{name: column[0] for name, column in columns.items()}])).loss.item()

    assert loss("Oslo Watch") == pytest.approx(loss(None), abs=1e-6)
    model.eval()
    assert loss("Oslo Watch") != loss(None)
    assert GlobalPointerPipeline(model, tokenizer)({"text": "red", "context": "Oslo"}, threshold=0)[0]["word"] == "red"


def test_the_stock_trainer_keeps_the_contexts_columns(model, tokenizer, tmp_path):
    network, data = AutoModel.from_pretrained(model), Dataset.from_list(shelved(8, 1))
    windows = data.map(DocumentEncoder(tokenizer, network.config), batched=True, remove_columns=data.column_names)
    collator = DataCollatorForGlobalPointer(tokenizer, network.config)
    trainer = Trainer(network, TrainingArguments(tmp_path, use_cpu=True), collator, eval_dataset=windows)
    assert trainer.evaluate()["eval_loss"] < 0.1


def test_embed_takes_pairs(encoder, tokenizer):
    rows = list(embed(encoder, BOTH, context="shelf"))
    with torch.no_grad():
        states = AutoModel.from_pretrained(encoder)(**tokenizer("red Acme", "Oslo", return_tensors="pt"))[0]
    np.testing.assert_allclose(rows[1]["vector"], states[0].mean(0), atol=1e-5)
    assert [row["text"] for row in embed(encoder, BOTH[:1], context="shelf", per="token")] == ["red", "Acme"]


def test_mistakes_are_named(encoder, trained, tmp_path):
    data = [*shelved(5, 0), document("red"), document("red") | {"shelf": "Oslo " * 70}]
    report = check(data, encoder=encoder, context="shelf")
    assert (report["missing_contexts"], report["cut_contexts"]) == (1, 1)
    with pytest.raises(InputError, match="has a context under the key 'shlef'"):
        train(data, tmp_path, encoder=encoder, context="shlef")
    with pytest.raises(InputError, match="not both"):
        train(data, tmp_path, encoder=encoder, context="shelf", memory_layers=1)
    with pytest.raises(InputError, match="trained with one"):
        predict(trained, BOTH, context="shelf")


@pytest.mark.parametrize(("value", "text"), [(7.0, "7"), (0, "0"), (float("nan"), ""), (["a", None, " b"], "a, b")])
def test_a_cell_gives_the_same_context_from_any_file(value, text):
    assert context_of({"shelf": value}, "shelf") == text
