"""The options of checking, adapting, training and tuning."""

from argparse import BooleanOptionalAction
from dataclasses import dataclass
from typing import Any, ClassVar

from modeling_globalpointer.options import SHARE, Options, option
from modeling_globalpointer.settings import ModelSettings, TokenSettings, WindowSettings

from ..core.hub_names import claim_revision
from ..formats.options import ReadingOptions
from ..runtime.options import PrecisionOptions

DEFAULT_ENCODER = "microsoft/mdeberta-v3-base"
RECIPES: dict[str, dict[str, Any]] = {
    "fast": {"token_loss": 0.0, "nested_margin": 2.0, "adversarial_noise": 0.0},
    "best": {"token_loss": 0.0, "nested_margin": 2.0, "adversarial_noise": 0.25},
}


@dataclass(kw_only=True)
class CaseOptions(Options):
    """Tokens"""

    lowercase: bool = option(False, "make a cased WordPiece tokenizer lower-case, as bert-base-chinese needs")


@dataclass(kw_only=True)
class OverwriteOptions(Options):
    overwrite: bool = option(False, "replace a finished model, or another unfinished run, in the output folder")


@dataclass(kw_only=True)
class HeldOutOptions(Options):
    eval_data: Any = option(
        None, "held-out data, by which training picks its best epoch", flag="--eval", metavar="DEV", action="append"
    )
    eval_split: str | None = option(None, "its split, if it has several (default: validation or dev)", metavar="NAME")


@dataclass(kw_only=True)
class CheckOptions(ReadingOptions, CaseOptions, WindowSettings, HeldOutOptions):
    encoder: str | None = option(None, "find the entities that this encoder's tokens cannot express", metavar="NAME")
    settings: dict[str, Any] | None = option(None, "any fields of GlobalPointerConfig", flag=None)


@dataclass(kw_only=True)
class ScheduleOptions(ReadingOptions, PrecisionOptions, CaseOptions, OverwriteOptions):
    """Training"""

    least_epochs: ClassVar[int] = 6
    rate_factor: ClassVar[float] = 1

    encoder: str = option(DEFAULT_ENCODER, "an encoder, or for `train` a trained model too", metavar="NAME")
    epochs: int | float | None = option(None, "passes over the data (default: 6 to train, else 3; more for small data)")
    batch_size: int = option(32, "the most windows in a batch (default: 32, or 16 for small data)")
    max_batch_tokens: int = option(2048, "the most tokens in a batch")
    accumulation_steps: int = option(1, "batches in a step")
    learning_rate: float | None = option(None, "the encoder's (default: from its width)")
    head_learning_rate: float = option(1e-3, "that of the weights that start untrained")
    gradient_checkpointing: bool = option(False, "use less memory and more time")
    seed: int = option(42, "fixes every random choice", range=(0, 2**32 - 1))

    def pin_encoder(self) -> None:
        if "encoder" in self.given():
            self.encoder = claim_revision(self.encoder, self)


@dataclass(kw_only=True)
class AdaptOptions(ScheduleOptions, TokenSettings):
    whole_word_mask: bool = option(False, "choose all the tokens of a word together")
    next_sentence: bool = option(False, "also learn whether a second segment follows the first, as BERT did")
    context: str | None = option(None, "take that segment from this key, and not from the next sentence", metavar="KEY")
    context_length: int | None = option(None, "the most tokens of that segment (default: half of a window)")


@dataclass(kw_only=True)
class RecipeOptions(ScheduleOptions):
    """Training"""

    recipe: str = option("fast", "best adds adversarial training", choices=tuple(RECIPES))
    freeze_embeddings: bool = option(
        False, "leave the word embeddings as they are (default: for small data)", action=BooleanOptionalAction
    )
    lora: bool = option(False, "train low-rank adapters, and merge them into the saved model")
    lora_rank: int = option(16, "the adapters' rank")
    types_per_file: bool = option(False, "each file was labelled only for the types that occur in it")


@dataclass(kw_only=True)
class TrainOptions(RecipeOptions, ModelSettings, HeldOutOptions):
    unlabelled: Any = option(None, "raw texts to learn from too; may be repeated", metavar="TEXTS", action="append")
    relations: bool = option(False, "also learn the relations between the entities")
    push_to_hub: str | None = option(None, "upload the model, as in you/model", metavar="REPO")
    private: bool | None = option(None, "make a new repository private", action="store_true")

    def model_settings(self) -> dict[str, Any]:
        """The settings that were given, over the recipe's. A trained model keeps its others."""
        return RECIPES[self.recipe] | self.given(ModelSettings)


@dataclass(kw_only=True)
class DistillOptions(TrainOptions):
    least_epochs, rate_factor = 3, 3  # Soft targets on many texts bear large batches and a high rate.

    layers: int | None = option(None, "how many of the teacher's layers the student keeps (default: a third)")
    encoder: Any = option(None, "another encoder for the student, with any tokenizer", metavar="NAME")
    batch_size: int = option(128, "the most windows in a batch")
    unlabelled: None = None  # Not an option here, as the texts are the main argument.
    relations: bool = False  # Nor this: a student has those of its teacher.
    freeze_embeddings: bool = option(True, "leave the word embeddings as they are", action=BooleanOptionalAction)

    def model_settings(self) -> dict[str, Any]:
        """A teacher's scores hold the margin already."""
        return super().model_settings() | {"nested_margin": self.nested_margin}


@dataclass(kw_only=True)
class TuneOptions(ReadingOptions):
    per_type: bool = option(False, "give each type with at least 100 entities a threshold of its own")
    min_precision: float | None = option(None, "seek the best recall at this precision, not the best F1", range=SHARE)
    save: bool = option(
        True, "write the threshold into the config; the flag turns that off", flag="--no-save", action="store_false"
    )
