"""One self-contained page that shows entities, and a model's errors."""

import html
import json
import os
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from ..core.errors import InputError
from ..core.outputs import Source, open_output, protect_inputs
from ..formats.reading import DocumentReader
from ..runtime.comparison import load_guesser, refuse_model_options
from .marks import judged_marks, mark
from .options import ViewOptions

MAX_DOCUMENTS = 100_000


@dataclass(frozen=True, repr=False)
class Page:
    """In a notebook, it shows inline."""

    html: str

    def save(self, path: Source) -> None:
        with open_output(path) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 36em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def view(data: Any, model: Any = None, **keywords: Any) -> Page:
    """Draw the entities of `data`. With a model, draw its predictions, and its errors if `data` has entities.

    Args:
        data: Any source that `read_documents` takes, or a file of one text a line.
        model: A model's folder or name, a pipeline, or a file of any system's predictions.
    """
    options = ViewOptions.parse(keywords)
    protect_inputs(options.output, data, model=model)
    if model is None:
        refuse_model_options(options)
    guesser = model and load_guesser(model, options)
    reader = DocumentReader(data, options, ("test", "train"), plain_lines=True)
    documents = []
    for document in reader:
        documents.append(document)
        if len(documents) > MAX_DOCUMENTS:
            raise InputError(f"{reader.name} has more documents than the limit of {MAX_DOCUMENTS:,} for one page.")
    if model is None:
        marks = [[mark(e["start"], e["end"], e["label"], e.get("score")) for e in d["entities"]] for d in documents]
    else:
        marks = judged_marks(guesser, documents)
    rows = [
        {"text": document["text"], "id": str(document.get("id") or ""), "marks": row}
        for document, row in zip(documents, marks, strict=True)
    ]
    # With "<" escaped, no text can end the script element that holds the data.
    content = json.dumps({"title": os.path.basename(reader.name), "documents": rows}, ensure_ascii=False)
    page, style, *scripts = map(asset, ("page.html", "page.css", "drawing.js", "page.js"))
    result = Page(page.format(style=style, script="\n".join(scripts), data=content.replace("<", "\\u003c")))
    if options.output is not None:
        result.save(options.output)
    return result
