"""The keys that say that no person made a document's labels."""

from typing import Any

from ..core.document import Document
from ..formats.records import without

BY_TERMS = {"labelled_by": "terms", "incomplete": True}  # What is marked is right, and the rest is unknown.
BY_MODEL = {"labelled_by": "model"}


def with_provenance(document: Document, keys: dict[str, Any], to: str) -> Any:
    """Tables and CoNLL say only that they are incomplete, which a person undoes row by row.

    Label Studio gets no key: its tasks come back only once a person has labelled them.
    """
    kept = keys if to == "jsonl" else {} if to == "label-studio" else without(keys, "labelled_by")
    return without(document, *BY_TERMS) | kept
