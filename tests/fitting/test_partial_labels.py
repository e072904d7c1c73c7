"""Documents that were labelled for only some types."""

import pytest
import torch

from globalpointer_training import InputError, evaluate, load_pipeline, read_documents, train
from snippet import make_trainer
from toys import QUICK, document, found, make_model, queries, write_jsonl

TEXT = "aspirin blocks COX-1"


def only(item, label):
    return item | {"entities": [e for e in item["entities"] if e["label"] == label], "annotated_labels": [label]}


def test_a_type_that_was_not_labelled_gets_no_gradient():
    model = make_model()
    targets, annotated = torch.tensor([[[0, 1, 1]]]), torch.tensor([[True, False, True]])
    model(torch.tensor([[2, 9, 3]]), span_targets=targets, annotated_types=annotated).loss.backward()
    assert model.head.qk.weight.grad.view(3, -1).any(1).tolist() == [True, False, True]


@pytest.mark.parametrize("marked_by", ["key", "flag", None])
def test_a_corpus_of_genes_does_not_teach_that_aspirin_is_no_drug(marked_by, encoder, tmp_path, warnings_logged):
    genes, drugs = document(TEXT, ("COX-1", "GENE")), document("aspirin blocks pain", ("aspirin", "DRUG"))
    if marked_by == "key":
        genes, drugs = only(genes, "GENE"), only(drugs, "DRUG")
    files = [write_jsonl(tmp_path / f"{number}.jsonl", [item] * 8) for number, item in enumerate((genes, drugs))]
    train(files, tmp_path / "out", encoder=encoder, epochs=100, types_per_file=marked_by == "flag", **QUICK)
    assert found(load_pipeline(tmp_path / "out")(TEXT)) == [("COX-1", "GENE"), *[("aspirin", "DRUG")] * bool(marked_by)]
    assert ("--types-per-file" in warnings_logged()) == (marked_by is None)


def test_other_types_are_no_false_positives(trained, train_file, tmp_path):
    path = write_jsonl(tmp_path / "dev.jsonl", [*queries(3), *(only(item, "COLOR") for item in queries(5))])
    assert (evaluate(trained, path)["precision"], evaluate(trained, path)["predicted"]) == (1, 14)
    assert make_trainer(trained, train_file, path, tmp_path).evaluate()["eval_f1"] == 1


def test_an_entity_of_a_type_that_was_not_labelled_is_an_error():
    with pytest.raises(InputError, match="row 1: has an entity of the type 'GENE'"):
        list(read_documents([document(TEXT, ("COX-1", "GENE")) | {"annotated_labels": ["DRUG"]}]))


def test_a_model_keeps_the_types_that_new_data_does_not_annotate(trained, dev_file, tmp_path, warnings_logged):
    new = [document(item["text"], (item["text"].split()[-1], "LAST")) for item in queries(60)]
    options = {"encoder": trained, "epochs": 12, "learning_rate": 1e-2, "precision": "fp32"}
    train([only(item, "LAST") for item in new], tmp_path / "kept", **options)
    scores = evaluate(load_pipeline(tmp_path / "kept", types=["BRAND", "COLOR", "PRODUCT"]), dev_file)
    assert scores["f1"] > 0.95
    train(new, tmp_path / "replaced", **options | {"epochs": 1, "drop_types": True})
    assert "It loses 3 types ['BRAND', 'COLOR', 'PRODUCT']" in warnings_logged()
