"""A finished folder on the Hub."""

import glob
import logging
from pathlib import Path

from huggingface_hub import HfApi

from modeling_globalpointer.saving import old_code_on_hub

from ..core.errors import InputError
from ..core.model_folders import own_files

logger = logging.getLogger(__name__)


def create_repository(name: str, private: bool | None) -> str:
    """Return its full name, with the owner's. Whatever would stop the upload is refused now, before any work."""
    try:
        repository = HfApi().create_repo(name, private=private, exist_ok=True).repo_id
        is_exposed = private and not HfApi().model_info(repository).private
        old_code_on_hub(repository)
    except InputError:
        raise
    except Exception as error:  # The library and the HTTP client under it share no base class.
        raise InputError(f"Cannot create {name} on the Hub. Have you run `hf auth login`? {error}") from error
    if is_exposed:
        raise InputError(
            f"{repository} already exists and is public, so --private cannot hide the model. "
            "Make it private in its settings on the Hub, or choose another name."
        )
    return repository


def upload(folder: Path, repository: str) -> None:
    """The user may keep data or notes in the folder, and those must not be published."""
    patterns = [glob.escape(name) + "/*" * (folder / name).is_dir() for name in own_files(folder)]
    try:
        old = old_code_on_hub(repository) or None
        HfApi().upload_folder(repo_id=repository, folder_path=folder, allow_patterns=patterns, delete_patterns=old)
    except Exception as error:
        raise InputError(f"The model is saved in {folder}, but its upload to {repository} failed: {error}") from error
    logger.info(f"Uploaded to {repository}.")
