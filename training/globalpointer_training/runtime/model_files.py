"""Finding and reading a model's files, with errors that name them. Nothing here needs torch."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.settings import fit_to_share

from ..core.errors import InputError
from ..core.hub_names import at_revision, split_revision
from ..core.model_folders import ADAPTER_CONFIG, CARRIED_FILES, CONFIG, GRAPH, WEIGHTS, finish_replacing
from ..core.outputs import Source

logger = logging.getLogger(__name__)

MODEL_TYPE = "globalpointer"
EXPORTED_FROM = "exported_from"  # The key in an export's config.
_DOWNLOADED = ["*.json", "*model*.safetensors", "pytorch_model.bin", f"{GRAPH}*", "*.model", "vocab.txt", "merges.txt"]


@contextmanager
def loading(source: Source, file: str = "") -> Iterator[None]:
    """The libraries report a wrong name, a damaged file and a bad setting with every kind of error."""
    try:
        yield
    except Exception as error:
        if str(error).startswith("Cannot load"):
            raise
        cause, file = " ".join(str(error).split()), _invalid_json(source) or file
        if (isinstance(error, OSError) or "Repo id" in cause) and not os.path.exists(source):
            cause = f"there is no such folder, and: {cause}"
        elif file and CONFIG not in cause:
            cause = f"{file}: {'lacks ' * isinstance(error, KeyError)}{cause}"
        raise InputError(f"Cannot load the model {os.fspath(source)}: {cause}") from error


def _invalid_json(source: Source) -> str | None:
    for name in (CONFIG, "tokenizer_config.json", "tokenizer.json"):
        try:
            json.loads(Path(source, name).read_text("utf-8"))
        except ValueError:
            return f"{name} is cut short, or is not valid JSON in UTF-8"
        except OSError:
            continue
    return None


def read_config(source: Source) -> dict[str, Any]:
    """The config.json of an encoder, a model or an export."""
    with loading(source, CONFIG):
        if not os.path.exists(source):
            from huggingface_hub import hf_hub_download

            name, revision = split_revision(os.fspath(source))
            return json.loads(Path(hf_hub_download(name, CONFIG, revision=revision)).read_text("utf-8"))
        finish_replacing(Path(source))
        if not Path(source, CONFIG).is_file():
            raise OSError(f"it has no {CONFIG}, so it is neither an encoder nor a finished model.")
        return fit_to_share(json.loads(Path(source, CONFIG).read_text("utf-8")))


def is_trained(source: Source) -> bool:
    return read_config(source).get("model_type") == MODEL_TYPE


def is_tagger(source: Source) -> bool:
    """Whether it is a stock token-classification checkpoint."""
    return any(name.endswith("ForTokenClassification") for name in read_config(source).get("architectures") or ())


def model_folder(source: Source) -> Path:
    """The folder of a trained model or an export, which is downloaded if it is on the Hub."""
    if not is_trained(source):
        raise InputError(f"{source} is not a GlobalPointer model. To make one from it, run `globalpointer train`.")
    return downloaded(source)


def downloaded(source: Source) -> Path:
    if os.path.isdir(source):
        return Path(source)
    from huggingface_hub import snapshot_download

    with loading(source):
        name, revision = split_revision(os.fspath(source))
        return Path(snapshot_download(name, revision=revision, allow_patterns=[*_DOWNLOADED, CARRIED_FILES]))


def tokenizer_source(source: Source) -> Source:
    """An adapter that was saved with no tokenizer has that of the encoder that it names."""
    if "adapter" not in read_config(source) or ((folder := model_folder(source)) / "tokenizer_config.json").exists():
        return source
    with loading(source, ADAPTER_CONFIG):
        adapter = json.loads((folder / ADAPTER_CONFIG).read_bytes())
        return at_revision(adapter["base_model_name_or_path"], adapter.get("revision"))


def is_export(folder: Path) -> bool:
    if (folder / GRAPH).exists() and (folder / WEIGHTS).exists():
        logger.warning(f"{folder} holds {WEIGHTS}, so its {GRAPH} is not used: it may be of an older model.")
        return False
    return (folder / GRAPH).exists()


def check_vocabulary(tokenizer: Any, embeddings: int, source: Source) -> None:
    """`tokenizer` is from `tokenizers`. Special tokens that were added to it do not count, as no text yields them."""
    added = [index + 1 for index, token in tokenizer.get_added_tokens_decoder().items() if not token.special]
    size = max([tokenizer.get_vocab_size(with_added_tokens=False), *added])
    if size > embeddings:
        raise InputError(f"it has {size:,} tokens, and the encoder only {embeddings:,}. It is another model's.")
    if size < embeddings / 2:
        logger.warning(
            f"{source}: tokenizer.json has {size:,} of the encoder's {embeddings:,} tokens. Is it another's?"
        )


def original_of(model: Source) -> Source:
    """For an export, the folder beside it that has the name of its model. That one keeps the labels."""
    name = read_config(model).get(EXPORTED_FROM) if os.path.isdir(model) else None
    return Path(model).resolve().parent / Path(name).name if isinstance(name, str) else model
