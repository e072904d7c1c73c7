"""All that leans on the inner workings of Transformers, each with the reason that no public way will do."""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationDelete, HfApi
from transformers import PreTrainedConfig

from .saving import SHIPPED_FILE, old_code_on_hub

_SYNONYMS = {"ner": "token-classification"}
_CONSTRUCTOR_DEPTH = 12  # Frames between a constructor and its look at the model, with room for wrappers.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class PipelineRoutes(dict[str, Any]):
    """`custom_pipelines` with one entry that answers to two names.

    `pipeline()` infers a task only where one is listed, and looks the task up before it resolves the synonym "ner".
    """

    def __init__(self, routes: Any = ()) -> None:
        super().__init__({_SYNONYMS.get(task, task): route for task, route in dict(routes).items()})

    def __contains__(self, task: Any) -> bool:
        return super().__contains__(_SYNONYMS.get(task, task))

    def __getitem__(self, task: str) -> Any:
        return super().__getitem__(_SYNONYMS.get(task, task))


class PushesCode:
    """Makes a push replace an older checkpoint's code. Each way of pushing ends in this method, and only adds files."""

    def _upload_modified_files(self, working_dir: Any, repo_id: str, files_timestamps: Any, **options: Any) -> Any:
        token, revision = options.get("token"), options.get("revision")
        old = old_code_on_hub(repo_id, token=token, revision=revision)
        files_timestamps.pop(SHIPPED_FILE, None)  # The config writes it before the times are noted.
        commit = super()._upload_modified_files(working_dir, repo_id, files_timestamps, **options)  # type: ignore[misc]
        remove_from_hub(repo_id, old, token=token, revision=commit.pr_revision or revision)
        return commit


def remove_from_hub(repo_id: str, old_code: list[str], **options: Any) -> None:
    if operations := [CommitOperationDelete(name) for name in old_code]:
        HfApi().create_commit(repo_id, operations, commit_message="Remove the older checkpoint's code", **options)


class _CheckOfConstructors:
    """An attribute that is absent, and that looks at who asks for it."""

    def __get__(self, model: Any, owner: type) -> Any:
        frame = inspect.currentframe()
        for _ in range(_CONSTRUCTOR_DEPTH):
            if frame := frame and frame.f_back:
                if frame.f_code.co_qualname == "TokenClassificationPipeline.__init__":
                    raise TypeError(
                        'For a model object, write pipeline("globalpointer-ner", model=model, tokenizer=tokenizer) '
                        'after `import modeling_globalpointer`. The task "ner" works only with a name or a folder.'
                    )
                if frame.f_code.co_qualname == "Trainer.__init__":
                    _refuse_other_losses(frame.f_locals.get("args"), frame.f_locals.get("compute_loss_func"))
        raise AttributeError("hf_device_map")


def _refuse_other_losses(arguments: Any, compute_loss_func: Any) -> None:
    if getattr(arguments, "label_smoothing_factor", 0):
        raise ValueError(
            "label_smoothing_factor is for one class per token, and GlobalPointer ranks spans. Leave it at 0. "
            "DocumentEncoder(soft_key=...) gives soft targets."
        )
    if compute_loss_func:
        raise ValueError(
            "compute_loss_func would get neither the scores nor the targets of GlobalPointer. Override "
            'Trainer.compute_loss, and compare model(**inputs, output_logits=True).logits with inputs["span_targets"].'
        )


class RefusesMisuse:
    """The stock tagging pipeline, and Trainer with a loss of its own, would fail later with an obscure error.

    Neither asks a model whether it fits, but both look for this attribute while they are made.
    """

    hf_device_map = _CheckOfConstructors()


@contextmanager
def without_conversion() -> Iterator[None]:
    """For a repository with only pytorch_model.bin, a thread would fetch a converted copy and keep Python alive."""
    is_ours_to_set = _NO_CONVERSION not in os.environ
    os.environ.setdefault(_NO_CONVERSION, "1")
    try:
        yield
    finally:
        if is_ours_to_set:
            os.environ.pop(_NO_CONVERSION, None)


def attention_of(config: PreTrainedConfig) -> str | None:
    """A config's choice of attention has a public setter but no getter, and a parent config resets it."""
    return config._attn_implementation


def calling_trainer() -> Any:
    """A callback is not told which `Trainer` it serves, and some of its work has no callback."""
    from transformers import Trainer

    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def replace_card_writer(trainer: Any, write_card: Any) -> None:
    """`push_to_hub` writes its own card and uploads at once, with no callback between the two."""
    trainer.create_model_card = write_card


def remove_old_code_after_push(trainer: Any) -> None:
    """`push_to_hub` only adds files, and no callback follows it. Until it ends, the Hub needs an older model's code."""
    push = trainer.push_to_hub

    def push_to_hub(*args: Any, **kwargs: Any) -> Any:
        commit = push(*args, **kwargs)
        if isinstance(commit, CommitInfo):  # It has ended, and this is the process that pushes.
            given = {name: kwargs.get(name) or getattr(trainer.args, f"hub_{name}") for name in ("token", "revision")}
            remove_from_hub(trainer.hub_model_id, old_code_on_hub(trainer.hub_model_id, **given), **given)
        return commit

    trainer.push_to_hub = push_to_hub
