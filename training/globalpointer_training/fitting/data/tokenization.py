"""What the encoder and its tokenizer make of the data: the faults to report, and the statistics for a recipe."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from modeling_globalpointer.text.settings import SPLIT_SETTINGS, WINDOW_SETTINGS, ModelSettings

from ...analysis.data_report import describe_window, find_faults, summarise_data
from ...analysis.statistics import inspect
from ...analysis.token_coverage import TokenCoverage
from ...core.document import Document, gold_relations
from ...core.errors import InputError
from ...core.outputs import Source
from ...formats.records import without
from ...runtime.devices import gpus_of_process, pick_precision
from ...runtime.model_files import is_trained, read_config
from ...runtime.pretrained import load_config, training_tokenizer
from ...runtime.processes import processes
from ..recipe import Choice, Choices
from .spool import Spool

logger = logging.getLogger(__name__)

_UNALIGNED_SHOWN = 5
_SUITED = dict.fromkeys(SPLIT_SETTINGS, "it suits these tokens and entities")
_SUITED["window_length"] = "it suits the encoder and entities"


class Tokenization:
    """An encoder's tokenizer, and the tokens and windows that suit the data.

    Args:
        start: An encoder, or a trained model.
        settings: Those of the model that are decided already.
    """

    def __init__(self, start: Source, settings: Mapping[str, Any], lowercase: bool | None) -> None:
        self.start, self._settings, saved = start, dict(settings), read_config(start)
        self.config = load_config(start, **settings)
        self.tokenizer, self._lacks_capitals = training_tokenizer(start, self.config, lowercase)
        self._open = {name for name in WINDOW_SETTINGS if settings.get(name) is None and name not in saved}
        if "split_tokens" not in self._open:
            self._open.discard("split_punctuation")
        self.coverage = TokenCoverage(self.tokenizer, self.config, self._open)

    def check(self, documents: Iterable[tuple[str, Document]], spool: Spool, held_out: Spool | None) -> dict[str, Any]:
        """Log the data's faults, and return its report. The config then has the tokens and windows that suit it."""
        logger.info("\n".join(f"{reader.name}: {reader.interpretation}" for reader in spool.readers))
        context = self.config.context
        report = inspect(documents, held_out or [], self.coverage, context, self.config.market)
        if report.get("missing_contexts") == report["documents"] and context != read_config(self.start).get("context"):
            raise InputError(f"No document of {spool.name} has a context under the key {context!r}.")
        report["types_only_in_eval"] = without(report["types_only_in_eval"], *self.config.labels)  # An old model's.
        suited = {name: report[name] for name in _SUITED.keys() & self._open}
        self.config = load_config(self.start, **self._settings | suited)
        logger.info(f"Training on {summarise_data(report)}. {describe_window(report)}")
        for fault in find_faults(report, _UNALIGNED_SHOWN):
            logger.warning(fault)
        if self.config.relation_types and (lost := report.get("relations_in_no_window")):
            logger.warning(
                f"{lost:,} relations have ends that share no window or match no tokens, and are not learned."
            )
        if held_out:
            self._check_held_out(held_out)
        return report

    def _check_held_out(self, held_out: Spool) -> None:
        for place, document in held_out.with_places() if self.config.relation_types else ():
            gold_relations(place, document)  # A fault is named with its place, before any training.
        report = inspect(held_out.with_places(), [], TokenCoverage(self.tokenizer, self.config), self.config.context)
        for fault in find_faults(report, _UNALIGNED_SHOWN):
            logger.warning(f"in the evaluation data, {fault}")

    def statistics(self, precision: str) -> dict[str, Any]:
        """The fields of `Statistics` that need the encoder."""
        return machine_statistics(self.config, precision) | {
            "lacks_capitals": self._lacks_capitals,
            "window_lengths": self.coverage.window_lengths(),
            "settings": self._choices(),
        }

    def _choices(self) -> Choices:
        reason = "as in the model that it starts from" if is_trained(self.start) else "the default"
        names = ("threshold", "relation_threshold", *ModelSettings.declared())
        choices = {name: Choice(getattr(self.config, name), reason) for name in names}
        choices |= {name: Choice(getattr(self.config, name), _SUITED[name]) for name in _SUITED.keys() & self._open}
        return choices | {
            "types": Choice(self.config.labels, "all that it is to know"),
            "markets": Choice(self.config.markets, "each with any types and threshold of its own"),
            "relation_types": Choice(self.config.relation_types, "the pairs of types that each relation joins"),
        }


def machine_statistics(config: Any, precision: str) -> dict[str, Any]:
    state = processes()
    pick_precision(precision, state.device)  # One that the device lacks is refused.
    return {
        "hidden_size": config.text_config.hidden_size,
        "devices": state.num_processes * gpus_of_process(),
        "precision": pick_precision("auto", state.device),
    }
