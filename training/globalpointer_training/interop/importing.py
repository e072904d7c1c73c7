"""Models trained with bert4torch or with gaohongkui's GlobalPointer_pytorch."""

import json
import os
from pathlib import Path
from typing import Any

from modeling_globalpointer.saving import SHIPPED_FILE
from modeling_globalpointer.text.options import option

from ..core.errors import InputError
from ..core.hub_names import at_revision
from ..core.model_folders import claimed_folder, replacing_model
from ..core.outputs import Source
from ..core.signatures import OVERWRITE, REVISION, with_options


@with_options
def import_model(
    weights: Source,
    output: Source,
    *,
    encoder: Any = option(None, "the encoder that it was trained from", metavar="NAME", required=True),
    labels: Any = option(None, "JSON: the types in order, or each with its id", metavar="FILE", required=True),
    position_encoding: str = option("rope", "as it was trained, which weights do not show", choices=("rope", "none")),
    lowercase: bool = option(False, "the model was trained with do_lower_case=True"),
    revision: str | None = REVISION,
    overwrite: bool = OVERWRITE,
) -> None:
    """Save another implementation's weights as a checkpoint. No code in the file is run.

    Args:
        weights: A state dict, from `torch.save` or as safetensors.
    """
    from ..runtime.pretrained import load_tokenizer, save_model
    from .foreign_weights import load_foreign_model

    if encoder is None or labels is None:
        raise TypeError("import_model needs `encoder` and `labels`, a list of the types or a JSON file.")
    encoder = at_revision(encoder, revision)
    with claimed_folder(Path(output), overwrite, [weights, labels], writes=[SHIPPED_FILE]):
        id2label = dict(enumerate(_read_labels(Path(labels)) if isinstance(labels, str | os.PathLike) else labels))
        model = load_foreign_model(Path(weights), encoder, id2label, position_encoding)
        tokenizer = load_tokenizer(encoder, model.config, lowercase)
        with replacing_model(Path(output)) as draft:
            save_model(model, tokenizer, draft)


def _read_labels(path: Path) -> list[str]:
    try:
        labels = json.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON in UTF-8: {error}") from None
    if isinstance(labels, dict) and set(map(repr, labels.values())) == set(map(repr, range(len(labels)))):
        return sorted(labels, key=labels.__getitem__)
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise InputError(f"{path} must list the types, or map each to its id, from 0.")
    return labels
