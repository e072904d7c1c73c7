"""The keys that say that no person made a document's labels."""

from typing import Any

from ..core.document import Document
from ..formats.records import PROVENANCE_KEYS, without

BY_TERMS: Any = {"labelled_by": "terms", "incomplete": True}  # What is marked is right, and the rest is unknown.
BY_MODEL: Any = {"labelled_by": "model"}
BY_LLM = {"labelled_by": "llm"}
UNLABELLED: Any = {"annotated_labels": [], "incomplete": True}


def for_format(document: Document, to: str) -> Any:
    """Tables and CoNLL say only that pre-labels are incomplete, which a person undoes row by row.

    Label Studio gets no key: its tasks come back only once a person has labelled them.
    """
    if to == "jsonl" or (to == "label-studio" and document.get("annotated_labels") == []):
        return document
    is_incomplete = to != "label-studio" and document.get("labelled_by") != BY_MODEL["labelled_by"]
    return without(document, *PROVENANCE_KEYS, "annotated_labels") | ({"incomplete": True} if is_incomplete else {})
