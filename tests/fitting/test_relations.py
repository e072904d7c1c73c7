"""Relations, from training to every way of predicting."""

import json
import pickle
import random

import pandas
import pyarrow
import pytest
from datasets import Dataset
from servers import approximately, serving
from transformers import AutoModel, Trainer, TrainingArguments, pipeline

from globalpointer_training import (
    InputError,
    SpanMetrics,
    check,
    decode_predictions,
    distill,
    evaluate,
    export,
    load_pipeline,
    predict,
    read_documents,
    train,
)
from globalpointer_training.fitting.distill import texts as lessons
from globalpointer_training.formats.records import without
from globalpointer_training.interop.arrow_batches import with_entities
from globalpointer_training.runtime.loading import load_predictor
from modeling_globalpointer import DataCollatorForGlobalPointer, DocumentEncoder
from toys import BRANDS, COLORS, FILLERS, QUICK, THINGS, document, quoted_relations, write_jsonl

OPTIONS = QUICK | {"window_length": 18, "window_overlap": 8}
TEXT = "red hat Acme for blue hat"
ANSWER = [("Acme", "MAKES", "hat"), ("blue", "COLOR_OF", "hat"), ("red", "COLOR_OF", "hat")]
NUMBERED = [(0, 1, "COLOR_OF"), (2, 1, "MAKES"), (3, 4, "COLOR_OF")]


def bundles(count, seed, sizes=(1, 2, 3)):
    """Each thing has its colour before it, and may have its brand after it."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        words, relations = [], []
        for _ in range(rng.choice(sizes)):
            words += [(word, None) for word in rng.sample(FILLERS, rng.randint(1, 2))]
            color = sum(label is not None for _, label in words)
            words += [(rng.choice(COLORS), "COLOR"), (rng.choice(THINGS), "PRODUCT")]
            relations.append({"head": color, "tail": color + 1, "label": "COLOR_OF"})
            if rng.random() < 0.6:
                words.append((rng.choice(BRANDS), "BRAND"))
                relations.append({"head": color + 2, "tail": color + 1, "label": "MAKES"})
        words = words[words[0][1] is None and rng.random() < 0.5 :]
        starts = [sum(len(word) + 1 for word, _ in words[:index]) for index in range(len(words))]
        spans = [(at, at + len(word), label) for at, (word, label) in zip(starts, words, strict=True) if label]
        documents.append(document(" ".join(word for word, _ in words), *spans) | {"relations": relations})
    return documents


def triples(relations):
    return [(relation["head"], relation["tail"], relation["label"]) for relation in relations]


@pytest.fixture(scope="module")
def model(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("relations")
    data = bundles(240, 0) + bundles(20, 0, [8])
    scores = train(data, folder, encoder=encoder, relations=True, eval_data=bundles(30, 1), epochs=10, **OPTIONS)
    assert scores["relations"]["f1"] > 0.95
    return str(folder)


def test_every_mention_counts_and_evaluate_is_strict(model, cli, tmp_path):
    [item] = predict(model, [TEXT])
    assert (triples(item["relations"]), quoted_relations(item)) == (NUMBERED, ANSWER)
    gold = write_jsonl(tmp_path / "gold.jsonl", [item])
    assert json.loads(cli("evaluate", model, gold, "--json").out)["relations"]["f1"] == 1
    assert "COLOR_OF" in cli("evaluate", model, gold).out
    item["entities"][0]["label"] = "BRAND"
    item["relations"][1] |= {"head": 1, "tail": 2}
    scores = evaluate(write_jsonl(tmp_path / "guess.jsonl", [item]), gold)["relations"]
    assert (scores["precision"], scores["recall"]) == (1 / 3, 1 / 3)


def test_relations_cross_the_seams_of_windows(model):
    long = bundles(10, 2, [30])
    assert evaluate(model, long)["relations"]["f1"] > 0.97
    cutter, at_seams = load_predictor(model).cutter, 0
    for item in predict(model, long):
        seams = [window.owned_until for window in cutter(item["text"])]
        starts = [sorted(item["entities"][end]["start"] for end in row[:2]) for row in triples(item["relations"])]
        at_seams += sum(first < seam <= second for first, second in starts for seam in seams)
    assert at_seams > 20


def test_the_pipeline_puts_them_on_their_heads(model, trained):
    ner = pipeline("ner", model, trust_remote_code=True)
    entities = ner(TEXT)
    assert [entity["index"] for entity in entities] == list(range(5))
    assert triples(relation for entity in entities for relation in entity["relations"]) == NUMBERED
    assert [triples(e["relations"]) for e in ner(TEXT, types=["PRODUCT", "BRAND"])] == [[], [(1, 0, "MAKES")], []]
    assert not any(entity["relations"] for entity in ner(TEXT, relation_threshold=1))
    assert [piece for piece in ner(TEXT, shape="segments") if piece["entity_group"]] == entities
    assert pickle.loads(pickle.dumps(load_pipeline(model, precision="fp32")))(TEXT) == approximately(entities)
    assert load_pipeline(trained)(TEXT)[0].keys() == {"entity_group", "score", "word", "start", "end"}
    assert "relations" not in next(predict(trained, [TEXT]))


def test_only_pairs_of_types_from_training_are_proposed(model):
    ner = load_pipeline(model, overlap="all")
    assert ner.model.config.relation_types == {"COLOR_OF": [["COLOR", "PRODUCT"]], "MAKES": [["BRAND", "PRODUCT"]]}
    entities = ner("red hat Acme", threshold=0, relation_threshold=0)
    pairs = {(e["entity_group"], entities[r["tail"]]["entity_group"]) for e in entities for r in e["relations"]}
    assert (len(entities), pairs) == (18, {("COLOR", "PRODUCT"), ("BRAND", "PRODUCT")})


def test_tables_and_adapters_carry_them(model, cli, tmp_path):
    (tmp_path / "feed.csv").write_text("title,relations\nred hat Acme,mine\n")
    lines = cli("predict", model, tmp_path / "feed.csv", "--to", "csv").out.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == [  # The last column records which are types.
        "title,relations,relations_predicted,BRAND,COLOR,PRODUCT",
        "red hat Acme,mine,red → COLOR_OF → hat | Acme → MAKES → hat,Acme,red,hat",
    ]
    assert sorted(predict(model, pandas.DataFrame({"text": [TEXT]}))["relations"][0]) == ANSWER
    rows = with_entities(load_predictor(model), pyarrow.table({"text": [TEXT, None]}), "text").to_pylist()
    assert (quoted_relations(rows[0]), rows[1]["relations"]) == (ANSWER, None)
    nlp = pytest.importorskip("spacy").blank("en")
    nlp.add_pipe("globalpointer", config={"model": model})
    assert triples(nlp(TEXT).spans["sc"].attrs["relations"]) == NUMBERED


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_and_its_server_carry_them(int8, model, tmp_path):
    texts = bundles(40, 1) + bundles(3, 2, [30])
    export(model, texts, tmp_path, int8=int8)
    if not int8:
        assert list(predict(tmp_path, texts)) == approximately(list(predict(model, texts, precision="fp32")))
    labels = '<Label value="BRAND"/><Label value="PRODUCT"/>'
    config = f'<View><Labels name="l" toName="t">{labels}</Labels><Text name="t" value="$text"/></View>'
    with serving(tmp_path) as server:
        assert triples(r for entity in server.answer("/", {"inputs": TEXT}) for r in entity["relations"]) == NUMBERED
        [task] = server.answer("/predict", {"tasks": [{"data": {"text": TEXT}}], "label_config": config})["results"]
    [item] = read_documents([{"data": {"text": TEXT}, "annotations": [task]}])
    assert quoted_relations(item) == ANSWER[:1]


def test_the_stock_trainer_scores_them(model, tokenizer, tmp_path):
    network, data = AutoModel.from_pretrained(model), Dataset.from_list(bundles(20, 3, [1, 2]))
    windows = data.map(DocumentEncoder(tokenizer, network.config), batched=True, remove_columns=data.column_names)
    trainer = Trainer(
        network,
        TrainingArguments(tmp_path, use_cpu=True, max_steps=2, save_strategy="no"),
        DataCollatorForGlobalPointer(tokenizer, network.config),
        windows,
        windows,
        processing_class=tokenizer,
        compute_metrics=SpanMetrics(network.config),
    )
    decoded = decode_predictions(trainer.predict(windows), data, trainer)
    assert [sum(len(e["relations"]) for e in entities) for entities in decoded] == list(map(len, data["relations"]))
    before = network.relation_head.pointers.qk.weight.clone()
    assert trainer.train().training_loss > 0
    assert not network.relation_head.pointers.qk.weight.equal(before)
    assert trainer.evaluate()["eval_relation_f1"] == 1


def test_a_student_learns_them_from_raw_texts(model, tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "ENOUGH_TEXTS", 0)
    distill(model, [item["text"] for item in bundles(100, 4)], tmp_path, epochs=4, **OPTIONS)
    assert evaluate(tmp_path, bundles(20, 5))["relations"]["f1"] > 0.9


def test_training_on_keeps_or_names_the_relations(model, tmp_path, warnings_logged):
    data = bundles(8, 6)
    data[0]["relations"].append({"head": 1, "tail": 0, "label": "HAS"})
    train(data, tmp_path / "more", encoder=model, relations=True, epochs=1, head_learning_rate=1e-9)
    assert quoted_relations(next(predict(tmp_path / "more", [TEXT]))) == ANSWER
    train([without(item, "relations") for item in data], tmp_path / "kept", encoder=model, precision="fp32")
    assert quoted_relations(next(predict(tmp_path / "kept", [TEXT]))) == ANSWER
    train(data, tmp_path / "none", encoder=model, relations=False, epochs=1)
    assert all(note in warnings_logged() for note in ("['HAS'] are newly", "loses its relations ['COLOR_OF', 'MAKES']"))


def test_a_document_without_the_key_teaches_no_relations(model):
    ner, item = load_pipeline(model), bundles(1, 0)[0]
    batch = {"text": [item["text"]] * 2, "entities": [item["entities"]] * 2, "relations": [[], None]}
    windows = DocumentEncoder(ner.tokenizer, ner.model.config)(batch)
    assert [flags.tolist() for flags in windows["annotated_relations"]] == [[1], [0]]
    scores = evaluate(ner, [item, *(without(item, "relations") for item in bundles(9, 1))])["relations"]
    assert (scores["gold"], scores["precision"]) == (len(item["relations"]), 1)


def test_mistakes_are_counted_or_named(encoder, train_file, tmp_path):
    far = document("red " + "new " * 30 + "hat", ("red", "COLOR"), ("hat", "PRODUCT"))
    data = [*bundles(2, 0), far | {"relations": [{"head": 0, "tail": 1, "label": "COLOR_OF"}]}]
    assert check(data, encoder=encoder, window_length=18)["relations_in_no_window"] == 1
    with pytest.raises(InputError, match="holds no relations"):
        train(train_file, tmp_path, encoder=encoder, relations=True)
    data[2]["relations"][0]["tail"] = 2
    with pytest.raises(InputError, match=r"bad.jsonl, line 3: .* is no relation"):
        train(write_jsonl(tmp_path / "bad.jsonl", data), tmp_path / "out", encoder=encoder, relations=True)
