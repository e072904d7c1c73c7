"""A finished folder on the Hub, and on its Inference Endpoints."""

import logging
from importlib.metadata import requires
from importlib.resources import files
from pathlib import Path

from huggingface_hub import HfApi

from ..core.errors import InputError
from ..core.model_folders import HANDLER, MODEL_FILES, REQUIREMENTS, STANDALONE_CODE

logger = logging.getLogger(__name__)

_ENDPOINT_NEEDS = ("torch", "transformers")


def add_endpoint_files(folder: Path) -> None:
    """Inference Endpoints runs a checkpoint's own code only through these two."""
    (folder / HANDLER).write_bytes((files("globalpointer_training") / "interop/endpoint_handler.py").read_bytes())
    needed = (line for line in requires("globalpointer-transformers") or () if line.startswith(_ENDPOINT_NEEDS))
    (folder / REQUIREMENTS).write_text("".join(f"{line}\n" for line in needed))


def create_repository(name: str, private: bool | None) -> str:
    """Return its full name, with the owner's."""
    try:
        return HfApi().create_repo(name, private=private, exist_ok=True).repo_id
    except Exception as error:  # The library and the HTTP client under it share no base class.
        raise InputError(f"Cannot create {name} on the Hub. Have you run `hf auth login`? {error}") from error


def upload(folder: Path, repository: str) -> None:
    """The user may keep data or notes in the folder, and those must not be published."""
    patterns = [*MODEL_FILES, f"{STANDALONE_CODE}/*"]
    try:
        HfApi().upload_folder(repo_id=repository, folder_path=folder, allow_patterns=patterns)
    except Exception as error:
        raise InputError(f"The model is saved in {folder}, but its upload to {repository} failed: {error}") from error
    logger.info(f"Uploaded to {repository}.")
