"""The stock `Trainer`, with no subclass."""

import pytest
import torch
from datasets import IterableDataset
from transformers import EarlyStoppingCallback, pipeline

from globalpointer_training import InputError, decode_predictions, evaluate, load_documents, load_pipeline
from globalpointer_training.fitting.metrics import SpanF1
from modeling_globalpointer import DataCollatorForGlobalPointer, DocumentEncoder
from snippet import make_trainer
from toys import document, make_model, queries, uneven_documents, write_jsonl


def weights(trainer):
    return trainer.model.state_dict()


def without_dropout(trainer):
    for module in trainer.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return trainer


def test_learns_stops_early_and_keeps_the_best(encoder, train_file, dev_file, tmp_path):
    best = {"load_best_model_at_end": True, "metric_for_best_model": "f1", "callbacks": [EarlyStoppingCallback(1)]}
    epochs = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 30}
    trainer = make_trainer(encoder, train_file, dev_file, tmp_path, **best, **epochs)
    trainer.train()
    metrics = trainer.evaluate()
    assert trainer.state.epoch < 30
    assert metrics["eval_f1"] == trainer.state.best_metric > 0.95
    assert metrics["eval_recall_BRAND"] > 0.95


def test_sparse_targets_accumulation_and_checkpointing_take_the_same_step(encoder, dev_file, tmp_path):
    step = {"max_steps": 1, "optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0}
    variants = [
        {},
        {"sparse": True},
        {"gradient_checkpointing": True},
        {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4},
    ]
    results = []
    for variant in variants:
        trainer = without_dropout(make_trainer(encoder, dev_file, dev_file, tmp_path, **step, **variant))
        trainer.train()
        results.append(weights(trainer))
    for result in results[1:]:
        torch.testing.assert_close(result, results[0])


def test_resuming_ends_with_the_same_weights(encoder, dev_file, tmp_path):
    whole = make_trainer(encoder, dev_file, dev_file, tmp_path, max_steps=9, save_steps=4)
    whole.train()
    resumed = make_trainer(encoder, dev_file, dev_file, tmp_path, max_steps=9, save_steps=4)
    resumed.train(str(tmp_path / "checkpoint-4"))
    torch.testing.assert_close(weights(resumed), weights(whole))


def test_trains_on_a_stream(encoder, dev_file, tmp_path):
    trainer = make_trainer(encoder, dev_file, dev_file, tmp_path, max_steps=120)
    stream = IterableDataset.from_generator(lambda: iter(queries(500)))
    encode = DocumentEncoder(trainer.processing_class, trainer.model.config)
    trainer.train_dataset = stream.map(encode, batched=True, remove_columns=["text", "entities"])
    trainer.train()
    assert trainer.evaluate()["eval_f1"] > 0.9


@pytest.fixture
def uneven_file(tmp_path):
    return write_jsonl(tmp_path / "uneven.jsonl", uneven_documents())


def test_metrics_equal_those_of_whole_documents(trained, train_file, uneven_file, tmp_path, warnings_logged):
    expected = evaluate(load_pipeline(trained, precision="fp32"), uneven_file)
    assert expected["gold"] == 13 * 3 + 4
    assert 0 < expected["recall"] < 1
    sizes = [{"per_device_eval_batch_size": size} for size in (1, 64)]
    for arguments in (*sizes, {"eval_do_concat_batches": False}, {"batch_eval_metrics": True}):
        trainer = make_trainer(trained, train_file, uneven_file, tmp_path, **arguments)
        metrics = trainer.evaluate()
        assert all(metrics[f"eval_{name}"] == pytest.approx(expected[name]) for name in ("precision", "recall", "f1"))
    assert "types that the model lacks" in warnings_logged()


@pytest.mark.parametrize(
    ("arguments", "settings", "reason"),
    [
        ({}, {}, None),
        ({"eval_do_concat_batches": False}, {"market": "shop", "markets": {"de": {"types": ["BRAND"]}}}, None),
        ({"train_sampling_strategy": "group_by_length"}, {}, "not in the order"),
        ({}, {"overlap": "cover"}, "a cover"),
        ({}, {"threshold": 1.0, "market": "shop", "markets": {"de": {"threshold": 0.5}}}, "lower threshold"),
    ],
    ids=["plain", "a market's types", "grouped", "cover", "a market's threshold"],
)
def test_predictions_become_each_texts_entities(arguments, settings, reason, trained, tmp_path, warnings_logged):
    documents = [item | {"shop": "de"} for item in uneven_documents()[::-1]]
    data = write_jsonl(tmp_path / "data.jsonl", documents)
    trainer = make_trainer(trained, queries(3), data, tmp_path, **arguments)
    trainer.model.config.update(settings)
    output = trainer.predict(trainer.eval_dataset)
    ner = pipeline("globalpointer-ner", model=trainer.model, tokenizer=trainer.processing_class)

    def places(answers):
        return [[(e["start"], e["end"], e["entity_group"]) for e in entities] for entities in answers]

    assert any(expected := places(ner(documents)))
    assert places(decode_predictions(output, load_documents(data), trainer)) == expected
    assert reason in warnings_logged() if reason else "again" not in warnings_logged()
    assert places(decode_predictions(output, documents[::-1], trainer)) == expected[::-1]
    with pytest.raises(InputError, match="Give the documents"):
        decode_predictions(output, documents[1:], trainer)


def test_span_f1_counts_exact_matches():
    gold = [document("abcd", (0, 1, "A"), (0, 2, "A"), (2, 3, "B"))["entities"], []]
    predicted = [document("abcd", (0, 1, "A"), (2, 3, "A"))["entities"], []]
    scores = SpanF1(keep_in_memory=True).compute(predictions=predicted, references=gold)
    assert (scores["precision"], scores["recall"], scores["f1"], scores["macro_f1"]) == (1 / 2, 1 / 3, 2 / 5, 1 / 4)
    assert (scores["per_type"]["A"]["f1"], scores["per_type"]["B"]["gold"]) == (1 / 2, 1)


@pytest.mark.parametrize("num_proc", [None, 2])
def test_an_entity_after_a_thousand_documents_without(tokenizer, num_proc):
    data = load_documents([*[document("buy")] * 2100, document("Acme", ("Acme", "BRAND"))])
    encode = DocumentEncoder(tokenizer, make_model().config)
    windows = data.map(encode, batched=True, remove_columns=data.column_names, num_proc=num_proc)
    assert windows[-1]["span_targets"] == [[0, 1, 1]]


def test_soft_targets_reach_the_loss_as_rows_or_as_a_grid(tokenizer):
    item, model = document("red Acme", ("red", "COLOR"), ("Acme", "BRAND")), make_model()
    item["entities"][0]["p"] = 0.25
    data = load_documents([item, document("buy")])
    windows = list(
        data.map(DocumentEncoder(tokenizer, model.config, soft_key="p"), batched=True, remove_columns=data.column_names)
    )
    grid, rows = (DataCollatorForGlobalPointer(tokenizer, model.config, sparse)(windows) for sparse in (False, True))
    assert grid["span_targets"][grid["span_targets"] > 0].tolist() == [1, 0.25]
    assert model(**rows).loss.item() == pytest.approx(model(**grid).loss.item())


def test_windows_grow_with_the_text_and_not_its_square(tokenizer):
    data = load_documents([document("red " * 254, ("red", "COLOR"))] * 50)
    windows = data.map(DocumentEncoder(tokenizer, make_model().config), batched=True, remove_columns=data.column_names)
    assert windows.data.nbytes < 50 * 256 * 32
