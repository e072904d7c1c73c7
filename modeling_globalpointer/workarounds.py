"""All that leans on the inner workings of Transformers, each with the reason that no public way will do."""

import inspect
from typing import Any

from huggingface_hub import CommitOperationDelete, HfApi
from transformers import PreTrainedConfig

from .saving import SHIPPED_FILE, old_code_on_hub

_SYNONYMS = {"ner": "token-classification"}
_PIPELINE_DEPTH = 12  # Frames between a pipeline's `_forward` and the model's, with room for hooks and wrappers.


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


def refuse_stock_pipeline() -> None:
    """Given a model object, `pipeline("ner")` takes the stock class and asks nothing. Only the stack tells."""
    frame = inspect.currentframe()
    for _ in range(_PIPELINE_DEPTH):
        if (frame := frame and frame.f_back) and frame.f_code.co_qualname == "TokenClassificationPipeline._forward":
            raise TypeError(
                'For a model object, write pipeline("globalpointer-ner", model=model, tokenizer=tokenizer) after '
                '`import modeling_globalpointer`. The task "ner" works only with a name or a folder.'
            )


def attention_of(config: PreTrainedConfig) -> str | None:
    """A config's choice of attention has a public setter but no getter, and a parent config resets it."""
    return config._attn_implementation


def replace_card_writer(trainer: Any, write_card: Any) -> None:
    """`push_to_hub` writes its own card and uploads at once, with no callback between the two."""
    trainer.create_model_card = write_card
