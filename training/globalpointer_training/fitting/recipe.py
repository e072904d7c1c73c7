"""Every choice that training makes for the user, with its reason. Nothing here touches torch, a file or a log.

The rules see only the statistics, and the user's options are laid over their result. So a flag changes only what it
names.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from modeling_globalpointer.text.batches import batch_by_length

from ..analysis.training_report import describe_recipe
from .options import AVERAGING, TrainingOptions

LEAST_EPOCHS, MAX_EPOCHS, MIN_STEPS = 6, 60, 600
FEW_WINDOWS, ENOUGH_ENTITIES = 500, 4000
BASE_LEARNING_RATE, BASE_WIDTH, MAX_LEARNING_RATE = 4e-5, 768, 1e-3
LAYER_RATE_SPREAD = 2.5
NESTED_MARGIN, ADVERSARIAL_NOISE = 2.0, 0.25
COVERED_TEXTS, COVER_THRESHOLD = 0.9, 0.1
PACKED_PER_WINDOW, PACKED_PER_TOKEN, PACKED_THRESHOLD = 10, 0.25, 0.3
# Without flat selection, a low threshold also lets in the variants of each entity.
_LOWEST_LOGIT = {"flat": -3.0, "nested": -1.5, "all": -1.5}

# Trained for longer on doubtful labels, a model learns them by heart, and that all they miss is no entity.
STEPS_ON_MARKS, IMITATOR_THRESHOLD, UNCHECKED_THRESHOLD = 200, 0.3, 0.1
IMITATED_DOCUMENTS, MOST_PASSES = 4800, MAX_EPOCHS // 2
FINAL_EPOCHS, FINAL_STEPS = 2, 300
_LABELLED_SHARE, _MOST_COPIES = 0.25, 20

# A trained model learns a correction in few steps, and forgets more the further it moves.
UPDATE_STEPS = 100
REPLAYED_PER_NEW, LEAST_REPLAYED = 2, 32  # In each epoch.
STRAY_SHARE = 0.05  # A new type needs a longer training, but a stray label or two should not bring one about.

STUDENT_EPOCHS, STUDENT_BATCH_SIZE, STUDENT_RATE_FACTOR = 3, 128, 3
ADAPTING_EPOCHS = 3

_DEFAULTS = TrainingOptions()


class Choice(NamedTuple):
    value: Any
    reason: str


Choices = dict[str, Choice]


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """What a recipe depends on: the data, the encoder and the machine."""

    encoder: str
    hidden_size: int
    devices: int  # That share each step.
    precision: str  # The quickest that they have.
    window_lengths: Mapping[int, int]  # How many windows have each length.
    settings: Choices = field(default_factory=dict)  # The model's, as the encoder and the tokens suggest them.
    lacks_capitals: bool = False  # Whether its tokenizer keeps capital letters, which its vocabulary does not have.
    is_update: bool = False  # Whether the encoder is a trained model.
    new_entities: int = 0  # Of the types that such a model lacks.
    has_old_labels: bool = False  # Whether the labels that it keeps reach back to its first training.
    replayable: int = 0  # Its kept documents, and any raw texts on which it is held to its own answers.
    overlap: str = "all"  # The strictest that the entities obey.
    covered: float | None = None  # The share of texts whose entities leave no word over, if enough texts tell.
    entities: int = 0
    complete: int = 1  # Documents, of which the `window_lengths` are those of the complete and the doubtful ones.
    doubtful: int = 0
    raw: int = 0
    complete_entities: int = 0
    unchecked_types: tuple[str, ...] = ()  # Those that only doubtful documents can teach.
    sources: int = 0  # Of doubtful labels, if there are trusted ones to measure them by.

    @property
    def windows(self) -> int:
        return sum(self.window_lengths.values())

    @property
    def needs_first_model(self) -> bool:
        """Whether a first model has to label some of the texts."""
        return bool(self.doubtful or self.raw)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is trained. It prints as a table. `as_dict()` gives every choice, and `reasons` says why."""

    encoder: str
    update: bool
    replayed: int  # Old documents in each epoch of an update.
    averaging: float
    freeze_old_types: bool
    recipe: str
    epochs: float
    keeps_best_epoch: bool  # Where there is held-out data to tell.
    batch_size: int
    max_batch_tokens: int
    accumulation_steps: int
    learning_rate: float
    layer_rate_spread: float
    head_learning_rate: float
    freeze_embeddings: bool
    lora: bool
    lora_rank: int
    gradient_checkpointing: bool
    precision: str
    lowercase: bool
    seed: int
    dropout: bool
    copies: int  # Of each complete document, beside those that a first model fills in.
    settings: Mapping[str, Any]  # The model's.
    imitator: "Recipe | None" = None  # It learns a source of doubtful labels, and the first model goes on from it.
    first_model: "Recipe | None" = None
    reasons: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return describe_recipe(self)

    def as_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _OWN_CHOICES}
        drafts = {role: draft for role in _DRAFTS if (draft := getattr(self, role))}
        of_drafts = {f"{role}_{name}": getattr(draft, name) for role, draft in drafts.items() for name in _OF_DRAFTS}
        return own | of_drafts | dict(self.settings)

    def config(self) -> dict[str, Any]:
        """The settings as keywords of `GlobalPointerConfig`."""
        settings = dict(self.settings)
        return {"id2label": dict(enumerate(settings.pop("types"))), **settings}


_DRAFTS, _OF_DRAFTS = ("imitator", "first_model"), ("epochs", "batch_size", "copies")
_OF_UPDATES = ("update", "replayed", "averaging", "freeze_old_types")
_OWN_CHOICES = [each.name for each in fields(Recipe) if each.name not in ("settings", "reasons", *_DRAFTS)]


def choose_recipe(statistics: Statistics, given: Mapping[str, Any]) -> Recipe:
    """The recipe of `train`. `given` holds the options and settings that the user named."""
    model = _model(statistics)
    if not statistics.needs_first_model:
        return _recipe(statistics, _schedule(statistics, statistics.complete) | model, given)
    recipe = _recipe(statistics, model | _self_training(statistics), given)
    given = {name: value for name, value in given.items() if name != "threshold"}
    if statistics.sources:  # These drafts only label the new texts, so they need not keep to an old model.
        model = {name: choice for name, choice in model.items() if name not in _OF_UPDATES}
    drafts: dict[str, Any] = {
        "imitator": _imitator(statistics, model, given),
        "first_model": _first_model(statistics, model, given),
    }
    reasons = {f"{role}_{name}": each.reasons[name] for role, each in drafts.items() if each for name in _OF_DRAFTS}
    return replace(recipe, **drafts, reasons={**recipe.reasons, **reasons})


def choose_student_recipe(statistics: Statistics, documents: int, given: Mapping[str, Any]) -> Recipe:
    """The recipe of `distill`, for this many texts."""
    why = "soft targets on many texts bear it"
    choices = _schedule(statistics, documents, STUDENT_BATCH_SIZE, STUDENT_EPOCHS) | {
        "learning_rate": Choice(_rate(statistics, STUDENT_RATE_FACTOR), why),
        "freeze_embeddings": Choice(True, "a student has too few steps to gain from them"),
        "dropout": Choice(False, why),
        "threshold": Choice(0.5, "the targets are centred on the teacher's threshold"),
    }
    aids = dict.fromkeys(
        ("nested_margin", "token_loss", "adversarial_noise"), Choice(0.0, "the targets hold their gain")
    )
    return _recipe(statistics, choices | aids, given)


def choose_adapting_recipe(statistics: Statistics, given: Mapping[str, Any]) -> Recipe:
    choices = _schedule(statistics, statistics.complete) | {
        "epochs": Choice(ADAPTING_EPOCHS, "the default"),
        "freeze_embeddings": Choice(False, "the task predicts them"),
    }
    return _recipe(statistics, choices, given)


def _recipe(statistics: Statistics, rules: Choices, given: Mapping[str, Any]) -> Recipe:
    choices = {name: Choice(getattr(_DEFAULTS, name, None), "the default") for name in _OWN_CHOICES} | {
        "encoder": Choice(statistics.encoder, "the default"),
        "learning_rate": Choice(_rate(statistics), f"it suits an encoder of width {statistics.hidden_size}"),
        "layer_rate_spread": Choice(1.0, "the default"),
        "update": Choice(False, "it starts from an encoder"),
        "replayed": Choice(0, "only an update has old documents"),
        "averaging": Choice(0.0, "only an update has old weights"),
        "freeze_old_types": Choice(False, "only an update has old types"),
        "keeps_best_epoch": Choice(True, "the default, if --eval is given"),
        "lowercase": Choice(False, "the default"),
        "dropout": Choice(True, "the default"),
        "copies": Choice(1, "the default"),
    }
    if statistics.lacks_capitals:
        choices["lowercase"] = Choice(True, "the encoder's vocabulary has no capital letters")
    choices |= statistics.settings | rules
    # These two flags each name a technique, which comes with a value of its own.
    if given.get("lora"):
        choices["learning_rate"] = Choice(MAX_LEARNING_RATE, "adapters start untrained")
        choices["layer_rate_spread"] = Choice(1.0, "adapters start untrained")
    if given.get("recipe") == "best":
        choices["adversarial_noise"] = Choice(ADVERSARIAL_NOISE, "the best recipe")
    choices |= {name: Choice(given[name], "as given") for name in given.keys() & choices}
    if given.get("precision", "auto") == "auto":
        choices["precision"] = Choice(statistics.precision, "the quickest that this machine has")

    values = {name: choice.value for name, choice in choices.items()}
    own = {name: values.pop(name) for name in _OWN_CHOICES}
    own["epochs"] = int(own["epochs"]) if own["epochs"] % 1 == 0 else own["epochs"]
    return Recipe(**own, settings=values, reasons={name: choice.reason for name, choice in choices.items()})


def _rate(statistics: Statistics, factor: float = 1) -> float:
    """A narrow encoder needs a higher one."""
    return min(MAX_LEARNING_RATE, factor * BASE_LEARNING_RATE * (BASE_WIDTH / statistics.hidden_size) ** 2)


def _schedule(
    statistics: Statistics, documents: int, batch_size: int = _DEFAULTS.batch_size, least_epochs: int = LEAST_EPOCHS
) -> Choices:
    """For this many documents like those that were measured. A small set needs more passes to move the encoder."""
    lengths = np.sort(np.repeat(list(statistics.window_lengths), list(statistics.window_lengths.values())))
    windows = max(1, round(len(lengths) * documents / (statistics.complete + statistics.doubtful)))
    lengths = lengths[np.arange(windows) * len(lengths) // windows]
    is_few = windows < FEW_WINDOWS
    batch_size, most_epochs = (batch_size // 2, MAX_EPOCHS // 2) if is_few else (batch_size, MAX_EPOCHS)
    steps = UPDATE_STEPS if _keeps_to_old_types(statistics) else MIN_STEPS
    batches = sum(1 for _ in batch_by_length(lengths, batch_size, _DEFAULTS.max_batch_tokens))
    epochs = min(most_epochs, math.ceil(steps / math.ceil(batches / statistics.devices)))
    size = f"{windows:,} windows are {'few' if is_few else 'enough'}"
    need = f"{windows:,} windows need that many to approach {steps} steps"
    return {
        "epochs": Choice(epochs, need) if epochs > least_epochs else Choice(least_epochs, "the default"),
        "batch_size": Choice(batch_size, f"{size} for larger batches" if is_few else "the default"),
        "freeze_embeddings": Choice(is_few, f"{size} to learn them from"),
    }


def _model(statistics: Statistics) -> Choices:
    """The choices that the labels decide. A trained model keeps its own."""
    entities = (statistics.sources and statistics.complete_entities) or statistics.entities
    is_few = entities < ENOUGH_ENTITIES
    count = f"{entities:,} entities are {'few' if is_few else 'enough'}"
    aids = {
        "token_loss": Choice(float(is_few), f"it helps only with few labels, and {count}"),
        "nested_margin": Choice(NESTED_MARGIN, "it raises the recall of inner entities"),
        "adversarial_noise": Choice(0.0, "the fast recipe"),
    }
    if statistics.is_update:
        return aids | _update(statistics)
    threshold = Choice(_threshold(entities, statistics.overlap), f"few labels need a lower one, and {count}")
    if threshold.value > PACKED_THRESHOLD and _are_packed(statistics):
        threshold = Choice(PACKED_THRESHOLD, "entities stand side by side, so each shares its score with its rivals")
    spread = Choice(LAYER_RATE_SPREAD, "the upper layers have the most to learn about a new task")
    return aids | {"threshold": threshold, "layer_rate_spread": spread} | _overlap(statistics)


def _are_packed(statistics: Statistics) -> bool:
    """Whether the texts are cut almost wholly into many short entities, as shop titles often are."""
    tokens = sum(length * count for length, count in statistics.window_lengths.items())
    least = max(PACKED_PER_WINDOW * statistics.windows, PACKED_PER_TOKEN * tokens)
    return statistics.overlap == "flat" and statistics.entities >= least


def _overlap(statistics: Statistics) -> Choices:
    if statistics.overlap == "flat" and (covered := statistics.covered or 0) >= COVERED_TEXTS:
        return {
            "overlap": Choice("cover", f"the entities leave no word over in {covered:.0%} of the texts"),
            "threshold": Choice(COVER_THRESHOLD, "with a higher one, a cover has too few and too long parts"),
        }
    return {"overlap": Choice(statistics.overlap, "the strictest that the entities obey")}


def _keeps_to_old_types(statistics: Statistics) -> bool:
    return statistics.is_update and statistics.new_entities <= STRAY_SHARE * statistics.entities


def _update(statistics: Statistics) -> Choices:
    """The overlap and the thresholds are not among these: they stay as the old model has them."""
    new = statistics.complete + statistics.doubtful + statistics.raw
    replayed = min(statistics.replayable, max(LEAST_REPLAYED, REPLAYED_PER_NEW * new))
    is_protected = statistics.has_old_labels
    why = "replay of the kept labels protects the rest" if is_protected else "its first labels were not kept"
    return {
        "update": Choice(True, "it starts from a trained model"),
        "token_loss": Choice(0.0, "a trained model needs none"),
        "keeps_best_epoch": Choice(False, "an early epoch may score best, but has not learned the corrections"),
        "replayed": Choice(replayed, f"each epoch draws others from {statistics.replayable:,} documents"),
        "averaging": Choice(0.0 if is_protected else AVERAGING, why),
        "freeze_old_types": Choice(not is_protected, why),
    }


def _threshold(entities: int, overlap: str) -> float:
    """A model that learned its few entities by heart doubts all others, though it ranks them well."""
    logit = min(0, max(_LOWEST_LOGIT[overlap], math.log(entities / ENOUGH_ENTITIES)))
    return round(1 / (1 + math.exp(-logit)), 2)


def _self_training(statistics: Statistics) -> Choices:
    """For a model that also learns from the raw and doubtful texts, once a first model has filled them in."""
    complete, open_count = statistics.complete, statistics.doubtful + statistics.raw
    copies = min(_MOST_COPIES, math.ceil(_LABELLED_SHARE * open_count / max(1, complete)))
    documents = open_count + copies * complete
    choices = _schedule(statistics, documents) | {"copies": Choice(copies, "complete documents make up a fifth")}
    if complete < open_count:
        why = "a first model labels most of the texts"
        choices["epochs"] = Choice(max(FINAL_EPOCHS, _epochs_for(FINAL_STEPS, documents)), why)
        choices |= {} if statistics.is_update else {"threshold": Choice(0.5, why)}
    return choices


def _imitator(statistics: Statistics, model: Choices, given: Mapping[str, Any]) -> Recipe | None:
    if not statistics.sources:
        return None
    why = f"it reads {IMITATED_DOCUMENTS:,} documents of each source, and must not learn them by heart"
    schedule = {
        "epochs": Choice(1, why),
        "batch_size": Choice(_DEFAULTS.batch_size // 2, "it needs many steps from few documents"),
        "freeze_embeddings": Choice(True, why),
    }
    return _recipe(statistics, model | schedule, _without_epochs(given))


def _without_epochs(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name != "epochs"}


def _first_model(statistics: Statistics, model: Choices, given: Mapping[str, Any]) -> Recipe | None:
    """It learns from the complete documents, and from the doubtful ones only the types that those lack."""
    marked = min(statistics.doubtful, most_marked_documents()) if statistics.unchecked_types else 0
    if not statistics.complete + marked:
        return None  # The model that is updated fills them in.
    choices = _schedule(statistics, statistics.complete or marked) | model
    if statistics.complete_entities and not statistics.is_update:
        choices["threshold"] = Choice(_threshold(statistics.complete_entities, statistics.overlap), "its entities")
    if not marked:
        return _recipe(statistics, choices, given)
    epochs, passes = _epochs_for(STEPS_ON_MARKS, marked), given.get("epochs", choices["epochs"].value)
    choices["epochs"] = Choice(epochs, "it must not learn the marks by heart")
    choices["copies"] = Choice(math.ceil(passes / epochs), "it reads the complete documents as often as it would alone")
    return _recipe(statistics, choices, _without_epochs(given))


def most_marked_documents() -> int:
    """How many doubtful documents a first model learns from."""
    return STEPS_ON_MARKS * _DEFAULTS.batch_size


def _epochs_for(steps: int, documents: int) -> int:
    return min(MOST_PASSES, max(1, round(steps * _DEFAULTS.batch_size / documents)))
