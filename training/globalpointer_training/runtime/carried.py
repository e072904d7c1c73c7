"""The options that an export carries, such as its rules. They hold wherever it runs, unless others are given.

The config lists them, and names their files, so an export that has lost a file fails and never answers without it.
"""

import json
import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeling_globalpointer.answers.predictor import Predictor

from ..core.errors import InputError
from ..core.model_folders import CARRIED_FILES, CONFIG
from ..core.outputs import Source
from ..formats.containers.files import suffix_of
from .model_files import read_config
from .options import NEEDED_BY, RunOptions
from .quantities import type_and_base

logger = logging.getLogger(__name__)

CARRIED = "carried_options"  # The key in the config.

_FILES = ("rules", "terms")
_VALUES = ("quantities", "locale", "min_similarity", "context", "market", "types", "alternatives")


def with_carried(source: Source, options: RunOptions) -> RunOptions:
    """`source` is a model's folder. With a name on the Hub, the result only tells which steps will run."""
    carried, off = _checked(config := read_config(source), source), options.turned_off()
    if "rules" in off and "quantities" in carried:  # The types that the rules add are gone with them.
        labels = config["id2label"].values()
        carried["quantities"] = [name for name in carried["quantities"] if type_and_base(name)[0] in labels]
        if not (carried["quantities"] or options.quantities):
            off.add("quantities")
    unset = (name for name in carried if getattr(options, name) is None)
    used = {name: carried[name] for name in unset if off.isdisjoint({name, NEEDED_BY.get(name)})}
    if used:
        logger.info(f"Using the options that {source} carries: {as_flags(used)}.")
    used.update({name: Path(source, used[name]) for name in _FILES if name in used})
    return replace(options, **used)


def as_flags(carried: dict[str, Any]) -> str:
    values = (",".join(value) if isinstance(value, list) else value for value in carried.values())
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in zip(carried, values, strict=True))


def _checked(config: dict[str, Any], source: Source) -> dict[str, Any]:
    carried = config.get(CARRIED, {})
    try:
        RunOptions.parse(carried)
        if unknown := sorted(carried.keys() - {*_FILES, *_VALUES}):
            raise InputError(f"An export carries no {unknown[0]}.")
        for name in carried.keys() & _FILES:  # An export from elsewhere must not make us read other files.
            if Path(carried[name]).name != carried[name]:
                raise InputError(f"{name} must name a file in its folder.")
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load the model {source}: {CONFIG}: {CARRIED}: {error}") from None
    return carried


def to_carry(options: RunOptions) -> dict[str, Any]:
    """The config's entry for these options."""
    names = (name for name in (*_FILES, *_VALUES) if name not in options.turned_off())
    carried = {name: value for name in names if (value := getattr(options, name)) is not None}
    for name in carried.keys() & {"quantities", "types"}:
        carried[name] = [carried[name]] if isinstance(carried[name], str) else list(carried[name])
    for name in carried.keys() & _FILES:
        suffix = ".jsonl"
        if name == "rules" and isinstance(rules := options.rules, str | os.PathLike):
            suffix = suffix_of(rules) + ".gz" * str(rules).lower().endswith(".gz")
        carried[name] = CARRIED_FILES.replace("*", name + suffix)
    return carried


def carried_files(carried: dict[str, Any]) -> list[str]:
    return [carried[name] for name in _FILES if name in carried]


def write_carried_files(folder: Path, options: RunOptions, predictor: Predictor) -> None:
    """`predictor` has read them. A file of rules stays as it is, since each answer names its rule's line."""
    from .rules.terms import read_terms

    carried, book = to_carry(options), getattr(predictor.rules, "rules", ())
    if "terms" in carried:  # A catalogue's other columns, such as prices, are left behind.
        terms = read_terms(options.terms)
        _write_rows(folder / carried["terms"], ({"term": text, "label": label, "id": id} for text, label, id in terms))
    if "rules" in carried and isinstance(options.rules, str | os.PathLike):
        shutil.copyfile(options.rules, folder / carried["rules"])
    elif "rules" in carried:
        _write_rows(folder / carried["rules"], map(_row_of, book))


def _row_of(rule: Any) -> dict[str, str]:
    kind = "pattern" if rule.is_pattern else "term"
    return {kind: rule.text, "label": rule.label, "action": rule.action, "market": rule.market}


def _write_rows(path: Path, rows: Any) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
