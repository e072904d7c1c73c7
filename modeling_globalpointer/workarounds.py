"""All that leans on the inner workings of Transformers, each with the reason that no public way will do."""

import inspect
from typing import Any

from transformers import PreTrainedConfig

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
