"""One self-contained page that shows entities, and a model's errors."""

import html
import json
import os
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from ..errors import InputError
from ..formats.reading import DocumentReader
from ..formats.writing import open_output

MAX_DOCUMENTS = 100_000


@dataclass(frozen=True, repr=False)
class Page:
    """In a notebook, it shows inline."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        with open_output(path) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 36em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def view(data: Any, model: Any = None, **reading: Any) -> Page:
    """Draw the entities of `data`. With a model, draw its predictions, and its errors if `data` has entities.

    Args:
        data: Any source that `read_documents` takes, or a file of one text a line.
        model: A model's folder or name, a pipeline from `load_pipeline`, or a file of any system's predictions.
        reading: The options of `read_documents`.
    """
    reader = DocumentReader(data, **reading, default_splits=("test", "train"), plain_lines=True)
    documents = []
    for document in reader:
        documents.append(document)
        if len(documents) > MAX_DOCUMENTS:
            raise InputError(f"{reader.name} has more documents than the limit of {MAX_DOCUMENTS:,} for one page.")
    if model is None:
        marks = [[mark(e["start"], e["end"], e["label"], e.get("score")) for e in d["entities"]] for d in documents]
    else:
        from .marks import judged_marks

        marks = judged_marks(model, documents)
    rows = [
        {"text": document["text"], "id": str(document.get("id") or ""), "marks": row}
        for document, row in zip(documents, marks, strict=True)
    ]
    # With "<" escaped, no text can end the script element that holds the data.
    content = json.dumps({"title": os.path.basename(reader.name), "documents": rows}, ensure_ascii=False)
    page, style, script = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return Page(page.format(style=style, script=script, data=content.replace("<", "\\u003c")))


def mark(start: int, end: int, label: str, score: Any, **verdict: Any) -> dict[str, Any]:
    """One bar. `verdict` has its `kind`, whether it is `gold`, and the model's `confidence` in an error."""
    is_score = isinstance(score, int | float) and abs(score) < float("inf")
    return {"start": start, "end": end, "label": label, "score": round(score, 4) if is_score else None, **verdict}
