"""A masked-LM head that scores only the tokens which it has to guess."""

import threading
from typing import Any

from transformers import PreTrainedModel

from modeling_globalpointer.spans import PADDING


def guess_only_hidden_tokens(model: PreTrainedModel) -> None:
    """The loss stays the same. With a multilingual vocabulary, scoring every token is more work than the encoder's."""
    call = threading.local()  # nn.DataParallel runs each GPU's share of a batch in a thread.

    def keep_labels(_: Any, arguments: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        call.is_hidden = inputs["labels"] != PADDING
        return arguments, inputs | {"labels": inputs["labels"][call.is_hidden][None]}

    def keep_states(_: Any, arguments: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state[call.is_hidden][None]

    model.register_forward_pre_hook(keep_labels, with_kwargs=True)
    model.base_model.register_forward_hook(keep_states)
