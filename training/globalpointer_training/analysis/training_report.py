"""What `train`, `distill` and `adapt` chose and reached, as text for a terminal."""

import json
from typing import Any

from .reports import describe_scores, old_and_new, rate_rows, table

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
    if rows := len({each["place"] for each in update["values_not_found"]}):
        lines.append(f"{rows:,} of the others have a value that is not in their text, and could not be learned.")
    if earlier := update["earlier_corrections"]:
        lines.append(f"{update['earlier_corrections_held']:,} of {earlier:,} earlier corrections still hold.")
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


def comparison_rows(result: dict[str, Any]) -> list[tuple[str, ...]]:
    score = "F1" if result["measured_against"] == "eval_data" else "agreement"
    rows: list[tuple[str, ...]] = [("model", score, "texts per second", "MB")]
    for name in ("teacher", "student"):
        f1, speed, size = result[name].values()
        rows.append((name, "no entities" if f1 is None else f"{100 * f1:.2f}", f"{speed:,.0f}", f"{size:,.1f}"))
    return rows


def describe_distilling(result: dict[str, Any]) -> str:
    return "\n".join(table(comparison_rows(result)))


def describe_adapting(report: dict[str, Any]) -> str:
    accuracy = report.get("next_sentence_accuracy")
    task = "Masked-LM" if accuracy is None else "Pre-training"
    return (
        f"{task} loss on {report['held_out_windows']:,} held-out windows: "
        f"{report['loss_before']:.3f} before, {report['loss_after']:.3f} after training on {report['windows']:,}."
    ) + ("" if accuracy is None else f"\nNext-sentence accuracy on those: {accuracy:.1%}.")
