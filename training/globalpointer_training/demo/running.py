"""The sample, its training, and the outline of what is found."""

import random
import re
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from modeling_globalpointer.text.options import option

from ..core.document import Document
from ..core.signatures import OVERWRITE, with_options
from ..fitting.train import train
from ..runtime.predict import predict

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
UNSEEN_TEXTS = (
    "green Valdo cotton backpack for men",
    "weiße Korvin Jacke aus Leder kaufen",
    "chaqueta de lana Brisol azul en oferta",
    "купить белую кожаную куртку Arvo",
    "蓝色山岳羊毛外套女款",
    "Miro ウールコート ブラック 送料無料",
)

COPIES = 12
# The copies hide from `train` how few the labels are. Inner entities are the rule here, and need no margin.
_OPTIONS: dict[str, Any] = {
    "epochs": 2,
    "batch_size": 8,
    "freeze_embeddings": True,
    "split_tokens": False,
    "token_loss": 1,
    "nested_margin": 0,
    "threshold": 0.5,
}
_BRAND = re.compile(r"[^\[|]+(?=\|BRAND])")
_MARK = re.compile(r"(\[)|\|(\w+)\]|([^\[|]+)")


@with_options
def demo(
    *,
    output: str | None = option(None, "keep the model in this folder", metavar="DIR"),
    encoder: str = option(ENCODER, "to start from", metavar="NAME"),
    overwrite: bool = OVERWRITE,
) -> str:
    """Train on the sample, and return the entities found in unseen texts, as text."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = output or scratch
        documents = [document for seed in range(COPIES) for document in sample(seed)]
        train(documents, folder, encoder=encoder, overwrite=overwrite, overlap="nested", keep_labels=False, **_OPTIONS)
        return "\n\n".join("\n".join(_outline(document)) for document in predict(folder, UNSEEN_TEXTS))


def sample(seed: int = 0) -> Iterator[Document]:
    """Each seed but 0 invents other brands, as a model would learn so few names by heart."""
    rng = random.Random(seed)
    for line in files(__package__).joinpath("sample.txt").read_text("utf-8").splitlines()[1:]:
        if seed:
            line = _BRAND.sub(lambda brand: _invent_brand(brand[0], rng), line)
        text, starts, entities = "", [], []
        for opening, label, plain in _MARK.findall(line):
            text += plain
            if opening:
                starts.append(len(text))
            elif label:
                entities.append({"start": starts.pop(), "end": len(text), "label": label})
        yield {"text": text, "entities": entities}


def _invent_brand(like: str, rng: random.Random) -> str:
    if re.match("[一-鿿]", like):
        # Any two common characters, so that only its place can tell a brand.
        return b"".join(bytes([rng.randrange(0xB0, 0xD7), rng.randrange(0xA1, 0xFF)]) for _ in range(2)).decode(
            "gb2312"
        )
    syllables = (rng.choice("bdklmnrstvz") + rng.choice("aeiou") + rng.choice(["", "l", "n", "r"]) for _ in range(2))
    return "".join(syllables).title()


def _outline(document: Document) -> Iterator[str]:
    """The text, then its entities, each indented under those that hold it."""
    text, entities = document["text"], document["entities"]
    yield text
    for index, entity in enumerate(entities):
        depth = 1 + sum(outer["end"] >= entity["end"] for outer in entities[:index])
        yield f"{'  ' * depth}{entity['label']}: {text[entity['start'] : entity['end']]} ({entity['score']:.2f})"
