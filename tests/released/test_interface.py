"""The names, arguments and flags of each release are still accepted."""

import inspect
import pkgutil
import sys
from importlib.metadata import entry_points

import pytest
from releases import RECORDS, unpack

import globalpointer_training
from globalpointer_training import InputError
from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig

REMOVED = {"boundary_smoothing"}  # Each has its upgrade step in the changelog. Checkpoints that have it still open.

NAMES = [(version, name) for version, record in RECORDS.items() for name in record["names"]]
COMMANDS = [(version, command) for version, record in RECORDS.items() for command in record["commands"]]

# A value for each keyword. One that has choices takes its first.
SWITCHES = "skip_bad gradient_checkpointing overwrite freeze_embeddings types_per_file per_type normalize int8"
SWITCHES += " whole_word_mask trim_vocabulary relations"
UNSET = "split_tokens fold_widths eval_data eval_split push_to_hub private max_span_length adversarial_noise revision"
UNSET += " text_column label_columns field_names context context_length unlabelled layers against terms min_similarity"
UNSET += " types labelled split_punctuation market rules quantities locale alternatives averaging report_to encoding"
UNSET += " made_up_texts llm llm_model schema examples llm_parameters concurrency answers retry_failed dry_run"
UNSET += " drop_types fail_if_worse limit"
COUNTS = "epochs seed batch_size accumulation_steps lora_rank count"
SHARES = "learning_rate head_learning_rate min_precision min_agreement threshold relation_threshold token_loss"
SHARES += " nested_margin context_dropout"
VALUES = {
    **dict.fromkeys(SWITCHES.split(), True),
    **dict.fromkeys(["lowercase", "lora", "save", "next_sentence"], False),
    **dict.fromkeys(UNSET.split()),
    **dict.fromkeys(COUNTS.split(), 1),
    **dict.fromkeys(SHARES.split(), 0.5),
    **{"max_batch_tokens": 9, "window_length": 16, "window_overlap": 0, "head_size": 8, "memory_layers": 0, "folds": 2},
    **{"format": "text", "split": "a", "subset": "a", "by": "market", "device": "cpu", "precision": "fp32"},
}
ONLY_IN_THE_SHELL = {"help", "json"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(unpack(1, tmp_path_factory.mktemp("format-1")) / "standard")


def arguments_of(version, command):
    return [argument for argument in RECORDS[version]["commands"][command] if argument["keyword"] not in REMOVED]


@pytest.mark.parametrize(("version", "name"), NAMES)
def test_a_public_name_takes_the_same_arguments(version, name):
    package, _, attribute = name.rpartition(".")
    assert attribute in pkgutil.resolve_name(package).__all__
    if (released := RECORDS[version]["signatures"].get(name)) is not None:
        signature = inspect.signature(pkgutil.resolve_name(name))
        positional = [keyword for keyword, kind in released if kind == "POSITIONAL_OR_KEYWORD"]
        assert list(signature.parameters)[: len(positional)] == positional
        signature.bind(**{keyword: None for keyword, _ in released})


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_forward_and_the_config_keep_their_parameters(record):
    parameters = inspect.signature(AutoModelForGlobalPointerNER.forward).parameters
    assert [[name, parameters[name].kind.name] for name, _ in record["forward"]] == record["forward"]
    config = GlobalPointerConfig()
    settings = {name: value for name, value in record["config"].items() if name not in REMOVED}
    defaults = {name: value for name, value in settings.items() if value is not None}
    assert {name: getattr(config, name) for name in defaults} == defaults
    assert all(hasattr(config, name) for name in settings)


@pytest.mark.parametrize(("version", "command"), COMMANDS)
def test_a_command_takes_the_same_flags(version, command, cli):
    """`--help` comes last, so it is reached only if all before it parses. An unknown flag would not stop it."""
    usage, words = cli(command, "--help").out.replace(",", " ").split(), []
    for argument in arguments_of(version, command):
        assert set(argument["flags"]) <= set(usage)
        for flag in argument["flags"] if argument["keyword"] != "help" else ():
            for value in argument["choices"] or ["1"]:
                words += [flag] if argument["values"] == 0 else [flag, value]
    assert cli(command, *words, "--help").code == 0


@pytest.mark.parametrize(
    ("version", "command"), [key for key in COMMANDS if key[1] not in ("demo", "serve", "import", "convert")]
)
def test_a_function_takes_the_same_keywords(version, command, model, tmp_path):
    """With every keyword given, it gets as far as the missing data."""
    arguments = [each for each in arguments_of(version, command) if each["keyword"] not in ONLY_IN_THE_SHELL]
    values = {each["keyword"]: each["choices"][0] for each in arguments if each["choices"]} | VALUES
    values |= {"model": model, "teacher": model, "encoder": model, "data": tmp_path / "missing.jsonl"}
    values["output"] = tmp_path / "out"
    if command == "prelabel":
        values["terms"] = [{"term": "Acme", "label": "BRAND"}]
    keywords = {each["keyword"]: values[each["keyword"]] for each in arguments}
    if command == "check":
        keywords["settings"] = {}
    with pytest.raises(InputError, match=r"missing\.jsonl: no such file"):
        list(getattr(globalpointer_training, command)(**keywords))


def test_the_installed_command_predicts(model, tmp_path, monkeypatch, capsys):
    (tmp_path / "titles.txt").write_text("red Acme boots\n")
    monkeypatch.setattr(sys, "argv", ["globalpointer", "predict", model, str(tmp_path / "titles.txt"), "--to", "csv"])
    assert entry_points(group="console_scripts")["globalpointer"].load()() == 0
    assert "red Acme boots,Acme,red,Acme boots" in capsys.readouterr().out


def test_spacys_entry_point_makes_a_component_that_predicts(model):
    """Loading it is what makes the name known to spaCy."""
    nlp = pytest.importorskip("spacy").blank("en")
    entry_points(group="spacy_factories")["globalpointer"].load()
    nlp.add_pipe("globalpointer", config={"model": model})
    doc = nlp("red Acme boots")
    assert [span.text for span in doc.spans["sc"]] == ["red", "Acme boots", "Acme"]
