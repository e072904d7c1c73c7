"""What the release with format 1 saved, answered and accepted. These tests do not change."""

import inspect
import json
import pkgutil
import tarfile
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import globalpointer_training
from globalpointer_training import InputError, load_pipeline, train
from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig
from processes import WITHOUT_PACKAGE, python
from toys import parse_jsonl, queries

RECORD = json.loads(Path(__file__).with_name("format-1.json").read_text())
CHECKPOINTS = ["standard", "efficient", "relative-memory"]

OWN_PIPELINE = """
import json, sys
from transformers import pipeline

texts, calls, folders = json.loads(sys.argv[1])
for folder in folders:
    ner = pipeline("ner", folder, trust_remote_code=True)
    assert type(ner).__module__.startswith("transformers_modules")
    entities = [[ner(text, **options) for text in texts] for options in calls]
    print(json.dumps([type(ner.model).__module__.partition(".")[0], entities]))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def approximately(value, tolerance=1e-4):
    if isinstance(value, list):
        return [approximately(item, tolerance) for item in value]
    if isinstance(value, dict):
        return {key: approximately(item, tolerance) for key, item in value.items()}
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


@pytest.mark.parametrize("name", [*CHECKPOINTS, "export"])
def test_a_saved_folder_gives_the_same_entities(name, saved):
    ner = load_pipeline(saved / name, precision="fp32")
    assert ner.model.config.id2label == {0: "BRAND", 1: "COLOR", 2: "PRODUCT"}
    found = [ner(RECORD["texts"], **options) for options in RECORD["calls"]]
    assert found == approximately(RECORD["answers"][name]["entities"])


def test_an_int8_export_gives_the_same_entities(saved):
    """Its rounding differs between CPUs."""
    expected = RECORD["answers"]["export-int8"]["entities"][0][0]
    assert load_pipeline(saved / "export-int8")(RECORD["texts"][0]) == approximately(expected, 0.02)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_gives_the_same_logits_and_trains_on(name, saved, tmp_path):
    logits = AutoModel.from_pretrained(saved / name)(torch.tensor(RECORD["input_ids"])).logits
    assert logits.tolist() == approximately(RECORD["answers"][name]["logits"])
    options = {"encoder": str(saved / name), "epochs": 1, "learning_rate": 1e-9, "head_learning_rate": 1e-9}
    train(queries(8), tmp_path, **options, precision="fp32")
    expected = RECORD["answers"][name]["entities"][0][0]
    assert load_pipeline(tmp_path, precision="fp32")(RECORD["texts"][0]) == approximately(expected)
    assert AutoTokenizer.from_pretrained(tmp_path).vocab == AutoTokenizer.from_pretrained(saved / name).vocab


@pytest.mark.parametrize(
    ("prelude", "model_package"),
    [("import modeling_globalpointer\n", "modeling_globalpointer"), (WITHOUT_PACKAGE, "transformers_modules")],
    ids=["on the installed model class", "on its own"],
)
def test_a_checkpoints_own_pipeline_gives_the_same_entities(prelude, model_package, saved, tmp_path):
    request = json.dumps([RECORD["texts"], RECORD["calls"], [str(saved / name) for name in CHECKPOINTS]])
    results = parse_jsonl(python("-c", prelude + OWN_PIPELINE, request, env={"HF_HOME": tmp_path}))
    assert results == [[model_package, approximately(RECORD["answers"][name]["entities"])] for name in CHECKPOINTS]


@pytest.mark.parametrize("name", RECORD["names"])
def test_a_public_name_takes_the_same_arguments(name):
    package, _, attribute = name.rpartition(".")
    assert attribute in pkgutil.resolve_name(package).__all__
    if (released := RECORD["signatures"].get(name)) is not None:
        signature = inspect.signature(pkgutil.resolve_name(name))
        positional = [keyword for keyword, kind in released if kind == "POSITIONAL_OR_KEYWORD"]
        assert list(signature.parameters)[: len(positional)] == positional
        signature.bind(**{keyword: None for keyword, _ in released})


def test_forward_and_the_config_keep_their_parameters():
    parameters = inspect.signature(AutoModelForGlobalPointerNER.forward).parameters
    assert [[name, parameters[name].kind.name] for name, _ in RECORD["forward"]] == RECORD["forward"]
    config = GlobalPointerConfig()
    defaults = {name: value for name, value in RECORD["config"].items() if value is not None}
    assert {name: getattr(config, name) for name in defaults} == defaults
    assert all(hasattr(config, name) for name in RECORD["config"])


@pytest.mark.parametrize("command", RECORD["commands"])
def test_a_command_takes_the_same_flags(command, cli):
    """`--help` comes last, so it is reached only if all before it parses. An unknown flag would not stop it."""
    usage = cli(command, "--help").out.replace(",", " ").split()
    for argument in RECORD["commands"][command]:
        for flag in argument["flags"]:
            assert flag in usage
            for value in argument["choices"] or ["1"]:
                assert cli(command, flag, *[value] * (argument["values"] != 0), "--help").code == 0


@pytest.mark.parametrize(
    "command", ["check", "adapt", "train", "tune", "evaluate", "predict", "view", "embed", "export"]
)
def test_a_function_takes_the_same_keywords(command, saved, tmp_path):
    """With every keyword given, it gets as far as the missing data."""
    values = {"format": "text", "split": "a", "subset": "a", "offsets": "bytes", "ends": "inclusive", "skip_bad": True}
    model, missing, output = saved / "standard", tmp_path / "missing.jsonl", tmp_path / "out"
    schedule = {"epochs": 1, "seed": 1, "batch_size": 1, "max_batch_tokens": 9, "accumulation_steps": 1}
    schedule |= {"learning_rate": 0.1, "precision": "fp32", "gradient_checkpointing": True, "lowercase": False}
    schedule |= {"window_length": 16, "split_tokens": None, "encoder": str(model), "overwrite": True, "output": output}
    fitting = {"eval_data": None, "eval_split": None, "push_to_hub": None, "private": None, "recipe": "best"}
    fitting |= {"head_learning_rate": 0.1, "freeze_embeddings": True, "lora": False, "lora_rank": 1}
    fitting |= {"types_per_file": True, "head_type": "efficient", "head_size": 8, "position_encoding": "none"}
    fitting |= {"window_overlap": 0, "max_span_length": None, "overlap": "flat", "memory_layers": 0}
    fitting |= {"boundary_smoothing": 0.1, "adversarial_noise": None}
    keywords = {
        "check": {"eval_data": None, "eval_split": None, "encoder": str(model), "lowercase": False, "settings": {}},
        "adapt": schedule | {"whole_word_mask": True},
        "train": schedule | fitting,
        "tune": {"model": model, "per_type": True, "min_precision": 0.5, "save": False},
        "evaluate": {"model": model, "by": "market"},
        "predict": {"model": model, "shape": "tree"},
        "view": {"model": model},
        "embed": {"model": model, "per": "text", "pooling": "cls", "normalize": True, "device": "cpu"},
        "export": {"model": model, "output": output, "int8": True, "min_agreement": 0.5, "overwrite": True},
    }
    with pytest.raises(InputError, match=r"missing\.jsonl: no such file"):
        list(getattr(globalpointer_training, command)(data=missing, **keywords[command], **values))


def test_the_entry_points_load():
    assert callable(entry_points(group="console_scripts")["globalpointer"].load())
    assert callable(entry_points(group="spacy_factories")["globalpointer"].load())
