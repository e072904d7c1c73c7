"""The options of training. One that is left out is chosen in `recipe.py`."""

from dataclasses import dataclass
from typing import Any

from modeling_globalpointer.text.options import SHARE, Options, option

from ..core.signatures import OVERWRITE
from ..runtime.options import PRECISION

DEFAULT_ENCODER = "microsoft/mdeberta-v3-base"
ENCODER = option(None, f"an encoder, or a trained model to update (default: {DEFAULT_ENCODER})", metavar="NAME")

AVERAGING = 0.5

DATA_OPTIONS = ("eval_data", "eval_split", "types_per_file")
OUTPUT_OPTIONS = ("report_to", "overwrite", "push_to_hub", "private")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    """Training options"""

    eval_data: Any = option(
        None, "held-out data, by which training picks its best epoch", flag="--eval", metavar="DEV", action="append"
    )
    eval_split: str | None = option(None, "its split, if it has several (default: validation or dev)", metavar="NAME")
    types_per_file: bool = option(False, "each file was labelled only for the types that occur in it")

    recipe: str = option("fast", "best adds adversarial training", choices=("fast", "best"))
    epochs: int | float | None = option(None, "passes over the data (default: 6 to train, else 3; more for small data)")
    batch_size: int = option(32, "the most windows in a batch (default: 32, or 16 for small data; 128 to distill)")
    max_batch_tokens: int = option(2048, "the most tokens in a batch")
    accumulation_steps: int = option(1, "batches in a step")
    learning_rate: float | None = option(None, "the encoder's (default: from its width)")
    layer_rate_spread: float | None = option(
        None, "its top layer learns this many times faster, and its embeddings slower (default: 2.5 to train, else 1)"
    )
    head_learning_rate: float = option(1e-3, "that of the weights that start untrained")
    freeze_embeddings: bool | None = option(
        None, "leave the word embeddings as they are (default: for small data, and to distill)"
    )
    lora: bool = option(False, "train low-rank adapters, and merge them into the saved model")
    lora_rank: int = option(16, "the adapters' rank")
    gradient_checkpointing: bool = option(False, "use less memory and more time")
    precision: str = PRECISION
    lowercase: bool | None = option(
        None, "make a cased WordPiece tokenizer lower-case (default: if its vocabulary has no capitals)"
    )
    seed: int = option(42, "fixes every random choice", range=(0, 2**32 - 1))

    report_to: Any = option(
        None,
        "log to one of Trainer's integrations, such as tensorboard or mlflow; may be repeated",
        metavar="NAME",
        action="append",
    )
    overwrite: bool = OVERWRITE
    push_to_hub: str | None = option(None, "upload the model, as in you/model", metavar="REPO")
    private: bool | None = option(None, "make a new repository private", action="store_true")


@dataclass(frozen=True, kw_only=True)
class LearningOptions(Options):
    """Options of train and prepare"""

    encoder: Any = option(None, ENCODER.metadata["help"], metavar="NAME")
    tokenizer: Any = option(None, "that of an encoder in memory (default: the one that it came with)", flag=None)
    unlabelled: Any = option(None, "raw texts to learn from too; may be repeated", metavar="TEXTS", action="append")
    relations: bool | None = option(None, "also learn relations between entities (default: if the old model has any)")
    drop_types: bool = option(False, "in an update, lose the types that the data lacks")
    averaging: float | None = option(
        None,
        f"how firmly an update holds to the old weights (default: {AVERAGING}, or 0 with kept labels)",
        range=(0, 0.999),
    )
    threshold: float | None = option(None, "the score to exceed (default: lower with few labels)", range=SHARE)
    keep_labels: bool = option(
        True,
        "keep the labels beside the model, in MODEL.labels, for its updates; the flag turns that off",
        flag="--no-keep-labels",
        action="store_false",
    )
