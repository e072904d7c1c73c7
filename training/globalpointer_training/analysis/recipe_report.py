"""A recipe as text for a terminal."""

import json
from typing import Any

from .difference_report import old_and_new
from .reports import describe_scores, rate_rows, table

_LONGEST_VALUE = 60


def describe_training(result: Any) -> str:
    """`train` gives scores or, in a dry run, its recipe."""
    if not isinstance(result, dict):
        return describe_recipe(result)
    blocks = [describe_scores(result)] if "f1" in result else []
    if "update" in result:
        blocks.append(_describe_update(result["update"]))
    elif "markets" in result:
        blocks.append("\n".join(table(rate_rows("market", result["markets"].items()))))
    return "\n\n".join(blocks)


def _describe_update(update: dict[str, Any]) -> str:
    lines = [f"New types: {', '.join(update['new_types']) or 'none'}."]
    lines += [f"Dropped types: {', '.join(update['dropped_types'])}."] * bool(update["dropped_types"])
    lines.append(
        f"{update['as_labelled']:,} of {update['texts']:,} training texts now come out as labelled; "
        f"{update['as_labelled_before']:,} did before."
    )
    return "\n".join(lines + (["", *old_and_new(update["against"])] if "against" in update else []))


def describe_recipe(recipe: Any) -> str:
    """Every choice with its reason."""
    rows = [("choice", "value", "reason")]
    rows += [(name, _shown(value), recipe.reasons[name]) for name, value in recipe.as_dict().items()]
    return "\n".join(table(rows, justify=str.ljust))


def summarise_recipe(recipe: Any) -> str:
    """The choices that the data and the encoder decided most."""
    threshold, verb = recipe.settings["threshold"], "Updating" if recipe.update else "Training"
    thresholds = (
        f"the threshold is {threshold:g}" if isinstance(threshold, float | int) else "each type keeps its threshold"
    )
    return (
        f"{verb} for {recipe.epochs:g} epochs, in batches of up to {recipe.batch_size} and at a rate of "
        f"{recipe.learning_rate:g}. The model's overlap is {recipe.settings['overlap']!r}, and {thresholds}."
        f"{' Texts are read in lower case.' * recipe.lowercase}"
    )


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE or isinstance(value, str) else f"{text[: _LONGEST_VALUE - 3]}..."
