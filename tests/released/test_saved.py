"""What a release saved still opens, and gives the answers that it gave then."""

import json
import shutil

import pytest
import torch
from releases import RECORDS, unpack
from transformers import AutoModel, AutoTokenizer

from globalpointer_training import embed, load_pipeline, predict, prelabel, read_documents, train, tune
from loopback_llm import running_llm
from processes import WITHOUT_PACKAGE, python
from toys import parse_jsonl, queries

ANSWERS = {(version, name): found for version, record in RECORDS.items() for name, found in record["answers"].items()}
CHECKPOINTS = [key for key, found in ANSWERS.items() if "logits" in found]
FLOAT32 = [(version, name) for version, name in ANSWERS if "int8" not in name]
FILES = [(version, name) for version, record in RECORDS.items() for name in record.get("files", ())]

OWN_PIPELINE = """
import json, sys
from transformers import pipeline

for folder, texts, calls in json.loads(sys.argv[1]):
    ner = pipeline("ner", folder, trust_remote_code=True)
    assert type(ner).__module__.startswith("transformers_modules")
    entities = [[ner(text, **options) for text in texts] for options in calls]
    print(json.dumps([type(ner.model).__module__.partition(".")[0], entities]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {version: unpack(version, tmp_path_factory.mktemp(f"format-{version}")) for version in RECORDS}


def approximately(value, tolerance=1e-4):
    if isinstance(value, list):
        return [approximately(item, tolerance) for item in value]
    if isinstance(value, dict):
        return {key: approximately(item, tolerance) for key, item in value.items()}
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


@pytest.mark.parametrize(("version", "name"), FLOAT32)
def test_a_saved_folder_gives_the_same_answers(version, name, saved):
    record, answers, folder = RECORDS[version], ANSWERS[version, name], saved[version] / name
    ner = load_pipeline(folder, precision="fp32")
    assert ner.model.config.id2label == {0: "BRAND", 1: "COLOR", 2: "PRODUCT"}
    assert [ner(record["texts"], **options) for options in record["calls"]] == approximately(answers["entities"])
    if version > 1:
        documents = [*record["shelved"], *({"text": text} for text in record["texts"])]
        assert list(predict(ner, documents)) == approximately(answers["documents"])
        [row] = embed(folder, record["texts"][:1])
        assert list(map(float, row["vector"])) == approximately(answers["vector"])


@pytest.mark.parametrize("version", RECORDS)
def test_an_int8_export_gives_the_same_entities(version, saved):
    """Its rounding differs between CPUs."""
    expected = ANSWERS[version, "export-int8"]["entities"][0][0]
    assert load_pipeline(saved[version] / "export-int8")(RECORDS[version]["texts"][0]) == approximately(expected, 0.02)


@pytest.mark.parametrize("version", RECORDS)
def test_an_int8_export_answers_alike_in_any_batch(version, saved):
    ner = load_pipeline(saved[version] / "export-int8")
    texts = [*RECORDS[version]["texts"], *(document["text"] for document in queries(12))]
    assert ner(texts) == approximately([ner(text, batch_size=1) for text in texts], 1e-6)


@pytest.mark.parametrize(("version", "name"), CHECKPOINTS)
def test_a_checkpoint_gives_the_same_logits_and_trains_on(version, name, saved, tmp_path):
    record, answers, folder = RECORDS[version], ANSWERS[version, name], saved[version] / name
    logits = AutoModel.from_pretrained(folder)(torch.tensor(record["input_ids"])).logits
    assert logits.tolist() == approximately(answers["logits"])

    extras = {"context": {"shelf": "Watch"}, "relations": {"relations": [{"head": 0, "tail": 1, "label": "COLOR_OF"}]}}
    extras["markets"] = extras["context"]
    documents = [document | extras.get(name, {}) for document in queries(8)]
    options = {"encoder": str(folder), "epochs": 1, "learning_rate": 1e-9, "head_learning_rate": 1e-9}
    train(documents, tmp_path, **options, precision="fp32", relations=name == "relations")
    expected = [{key: entity[key] for key in entity.keys() - {"probability"}} for entity in answers["entities"][0][0]]
    assert load_pipeline(tmp_path, precision="fp32")(record["texts"][0]) == approximately(expected)
    assert AutoTokenizer.from_pretrained(tmp_path).vocab == AutoTokenizer.from_pretrained(folder).vocab


@pytest.mark.parametrize(
    ("prelude", "model_package"),
    [("import modeling_globalpointer\n", "modeling_globalpointer"), (WITHOUT_PACKAGE, "transformers_modules")],
    ids=["on the installed model class", "on its own"],
)
def test_a_checkpoints_own_pipeline_gives_the_same_entities(prelude, model_package, saved, tmp_path):
    request = [[str(saved[v] / name), RECORDS[v]["texts"], RECORDS[v]["calls"]] for v, name in CHECKPOINTS]
    results = parse_jsonl(python("-c", prelude + OWN_PIPELINE, json.dumps(request), env={"HF_HOME": tmp_path}))
    assert results == [[model_package, approximately(ANSWERS[key]["entities"])] for key in CHECKPOINTS]


@pytest.mark.parametrize(("version", "name"), FILES)
def test_a_file_that_predict_wrote_gives_the_same_documents(version, name, saved):
    """The feed's own column `maker` is no type, though its values stand in the titles."""
    assert list(read_documents(saved[version] / name)) == RECORDS[version]["files"][name]


def test_an_llms_kept_answers_are_not_paid_for_again(saved):
    options, documents = RECORDS[3]["llm"].values()
    with running_llm(lambda *_: {}) as llm:
        texts = [document["text"] for document in documents]
        assert list(prelabel(texts, llm=llm.url, answers=saved[3] / "answers.sqlite", **options)) == documents
    assert not llm.requests


def test_a_checkpoints_own_code_still_runs_once_it_is_calibrated(saved, trained, tmp_path):
    """An older one's code gives no probability, and today's needs nothing more than before."""
    folders = [*(saved[version] / "standard" for version in RECORDS), trained]
    copies = [str(shutil.copytree(folder, tmp_path / f"model{number}")) for number, folder in enumerate(folders)]
    for folder in copies:
        assert tune(folder, queries(30))["calibration"]
    calls = [[{}]] * len(RECORDS) + [[{"overlap": "cover", "alternatives": 2}]]
    request = [[folder, ["red Acme hat"], own] for folder, own in zip(copies, calls, strict=True)]
    lines = python("-c", WITHOUT_PACKAGE + OWN_PIPELINE, json.dumps(request), env={"HF_HOME": tmp_path})
    *older, today = [answer for _, [[answer]] in parse_jsonl(lines)]
    for folder, entities in zip(copies, older, strict=False):
        ours = load_pipeline(folder, precision="fp32")("red Acme hat")
        assert entities == approximately([{key: entity[key] for key in entities[0]} for entity in ours])
        assert "probability" in ours[0]
    assert today == approximately(load_pipeline(copies[-1], precision="fp32")("red Acme hat", **calls[-1][0]))
