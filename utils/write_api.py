"""Write api.md, and the stub from which editors show each function's options, from the public names themselves."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import globalpointer_training
import modeling_globalpointer
from globalpointer_training.cli.parser import flag_of
from globalpointer_training.core.signatures import Group, groups_of, help_of
from globalpointer_training.fitting.options import LearningOptions, TrainingOptions
from globalpointer_training.formats.options import ReadingOptions
from globalpointer_training.runtime.options import RunOptions
from modeling_globalpointer.pipeline import PipelineOptions
from modeling_globalpointer.text.settings import ModelSettings

PAGE = Path(__file__).parents[1] / "docs/reference/api.md"
STUB = Path(globalpointer_training.__file__).with_suffix(".pyi")
SHARED = (ReadingOptions, RunOptions, LearningOptions, TrainingOptions, ModelSettings)
OPTIONS = {"GlobalPointerConfig": ModelSettings, "GlobalPointerPipeline": PipelineOptions}
METHODS = {"AutoModelForGlobalPointerNER": ("from_pretrained", "forward")}


def page() -> str:
    blocks = [
        "# API",
        "An option is a keyword in Python, where `None` stands for its default, and a flag such as `--batch-size` on "
        "the command line. This page is written by `utils/write_api.py`.",
    ]
    for package in (globalpointer_training, modeling_globalpointer):
        blocks.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            value = getattr(package, name)
            groups = groups_of(value.__init__ if inspect.isclass(value) else value)
            groups = [Group(None, OPTIONS[name], OPTIONS[name].declared())] if name in OPTIONS else groups
            blocks += [f"### {name}", *_described(name, value, groups), *_options(groups)]
            for method in METHODS.get(name, ()):
                blocks += _described(method, getattr(value, method), [])
    for kind in SHARED:
        blocks += [f"## {kind.__doc__}", _table(kind.declared())]
    return "\n\n".join(blocks) + "\n"


def _described(name: str, value: Any, groups: list[Group]) -> Iterator[str]:
    if not name.endswith(("Config", "Error", "Pipeline")):
        hidden = {"self", *(option for group in groups for option in group.options)}
        shown = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
        rest = [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] if groups else []
        yield f"`{name}{inspect.Signature([p for p in shown if p.name not in hidden] + rest)}`"
    text = re.sub(r"\n {8,}", " ", inspect.cleandoc(inspect.unwrap(value).__doc__))
    text = re.sub(r"Returns:\n +", "Returns: ", text.replace("Args:\n", ""))
    yield re.sub(r"^ *(\w+)(?<!Returns): ", r"- `\1`: ", text, flags=re.MULTILINE)


def _options(groups: list[Group]) -> Iterator[str]:
    whole = [group for group in groups if group.kind in SHARED and group.options == group.kind.declared()]
    headings = [group.kind.__doc__.lower() for group in whole]
    if links := [f"[{heading}](#{heading.replace(' ', '-')})" for heading in headings]:
        yield f"It takes the {' and the '.join(links)}."
    if own := {name: option for group in groups if group not in whole for name, option in group.options.items()}:
        yield _table(own)


def _table(options: dict[str, Any]) -> str:
    rows = ["| option | meaning |", "| --- | --- |"]
    for name, option in options.items():
        facts = option.metadata
        flag = f" (`{flag_of(option)}`)" if facts.get("flag") else ""
        choices = f"; one of {', '.join(facts['choices'])}" if "choices" in facts and "metavar" not in facts else ""
        rows.append(f"| `{name}`{flag} | {help_of(option)}{choices} |")
    return "\n".join(rows)


def stub() -> str:
    """An editor reads no signature that is made at run time, so this spells each one out."""
    imports, functions = [], []
    for name in sorted(globalpointer_training.__all__):
        value = getattr(globalpointer_training, name)
        if groups_of(value):
            functions.append(_stub_of(name, value))
        else:
            module = "globalpointer_training.core.errors" if name == "InputError" else value.__module__
            imports.append(f"from {module.removeprefix('globalpointer_training')} import {name} as {name}")
    head = "# Written by utils/write_api.py.\n# ruff: noqa: I001\n"
    typing = "from collections.abc import Iterable, Iterator, Mapping, Sequence\nfrom os import PathLike\n"
    typing += "from typing import Any\n\nfrom datasets import Dataset\n\n"
    typing += "from modeling_globalpointer import GlobalPointerPipeline\n\n"
    typing += (
        "from .core.document import Document\nfrom .fitting.prepare import PreparedJob\nfrom .viewing.page import Page"
    )
    return "\n".join([head + typing, *sorted(imports), "", "__all__: list[str]", *functions]) + "\n"


def _stub_of(name: str, function: Any) -> str:
    signature = re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", str(inspect.signature(function)))
    signature = re.sub(r"Optional\[Any\]", "Any", signature)
    unbroken = re.sub(r"(?<!,) ", "\0", f"def {name}{signature}: ...")  # Lines break only after a comma.
    lines = textwrap.fill(unbroken, 120, subsequent_indent=" " * 4, break_long_words=False, break_on_hyphens=False)
    return "\n" + lines.replace("\0", " ")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    STUB.write_text(stub(), "utf-8")
