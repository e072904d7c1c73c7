"""Write api.md from the public names' signatures, docstrings and options."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import globalpointer_training
import modeling_globalpointer
from globalpointer_training.cli.commands import COMMANDS
from globalpointer_training.cli.parser import flag_of, help_of
from globalpointer_training.fitting.options import RecipeOptions
from globalpointer_training.formats.options import ReadingOptions
from globalpointer_training.runtime.options import RunOptions
from modeling_globalpointer.pipeline import PipelineOptions
from modeling_globalpointer.settings import ModelSettings

PAGE = Path(__file__).with_name("api.md")
SHARED = {
    "Reading options": ReadingOptions,
    "Prediction options": RunOptions,
    "Training options": RecipeOptions,
    "Model settings": ModelSettings,
}
OPTIONS = {"import_model" if name == "import" else name: command.options for name, command in COMMANDS.items()} | {
    "GlobalPointerConfig": ModelSettings,
    "GlobalPointerPipeline": PipelineOptions,
    "RayPredictor": RunOptions,
    "predict_on_spark": RunOptions,
    "load_documents": ReadingOptions,
    "load_pipeline": RunOptions,
    "read_documents": ReadingOptions,
}
METHODS = {"AutoModelForGlobalPointerNER": ("from_pretrained", "forward")}


def page() -> str:
    blocks = [
        "# API",
        "An option is a keyword in Python, where `None` stands for its default, and a flag such as `--batch-size` on "
        "the command line. This page is written by `docs/write_api.py`.",
    ]
    for package in (globalpointer_training, modeling_globalpointer):
        blocks.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            blocks += [f"### {name}", *_described(name, getattr(package, name)), *_options(OPTIONS.get(name))]
            for method in METHODS.get(name, ()):
                blocks += _described(method, getattr(getattr(package, name), method))
    for heading, kind in SHARED.items():
        own = {
            name: option
            for name, option in kind.declared().items()
            if kind is ReadingOptions or name not in ReadingOptions.declared()
        }
        blocks += [f"## {heading}", _table(own)]

    return "\n\n".join(blocks) + "\n"


def _described(name: str, value: Any) -> Iterator[str]:
    if not name.endswith(("Config", "Error", "Pipeline")):
        parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
        yield f"`{name}{inspect.Signature([p for p in parameters if p.name != 'self'])}`"
    text = re.sub(r"\n {8,}", " ", inspect.cleandoc(value.__doc__))
    text = re.sub(r"Returns:\n +", "Returns: ", text.replace("Args:\n", ""))
    yield re.sub(r"^ *(\w+)(?<!Returns): ", r"- `\1`: ", text, flags=re.MULTILINE)


def _options(kind: Any) -> Iterator[str]:
    if kind is not None:
        shared = {heading: group for heading, group in SHARED.items() if issubclass(kind, group)}
        if links := [f"[{heading.lower()}](#{heading.lower().replace(' ', '-')})" for heading in shared]:
            yield f"It takes the {' and the '.join(links)}."
        listed = [option for group in shared.values() for option in group.declared().values()]
        if own := {name: option for name, option in kind.declared().items() if option not in listed}:
            yield _table(own)


def _table(options: dict[str, Any]) -> str:
    rows = ["| option | meaning |", "| --- | --- |"]
    for name, option in options.items():
        facts = option.metadata
        flag = f" (`{flag_of(option)}`)" if facts.get("flag") else ""
        choices = f"; one of {', '.join(facts['choices'])}" if "choices" in facts and "metavar" not in facts else ""
        rows.append(f"| `{name}`{flag} | {help_of(option)}{choices} |")
    return "\n".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
