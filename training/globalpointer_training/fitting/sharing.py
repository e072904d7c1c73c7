"""A finished folder on the Hub."""

import logging
from pathlib import Path

from huggingface_hub import HfApi

from ..core.errors import InputError
from ..core.model_folders import MODEL_FILES, STANDALONE_CODE

logger = logging.getLogger(__name__)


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
