"""The keys that say that no person made a document's labels."""

from typing import Any

from ..core.document import Document
from ..formats.records import without

BY_TERMS = {"labelled_by": "terms", "incomplete": True}  # What is marked is right, and the rest is unknown.
BY_MODEL = {"labelled_by": "model"}


def with_provenance(document: Document, keys: dict[str, Any], to: str) -> Any:
    """Only JSON Lines gets the keys. Other formats are for people to correct, and would bring the keys back."""
    return without(document, *BY_TERMS) | (keys if to == "jsonl" else {})
