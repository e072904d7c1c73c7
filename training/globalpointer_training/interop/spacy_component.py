"""The spaCy component "globalpointer". spaCy imports this module for every pipeline, so it must stay light."""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup

from modeling_globalpointer.relations import Related, numbered
from modeling_globalpointer.spans import Scored, outer_first

from ..runtime.loading import load_predictor
from ..runtime.options import RunOptions


class GlobalPointerComponent:
    """Fills `doc.spans[spans_key]`, and `doc.ents` if the overlap is "flat".

    Scores and relations go into the group's `attrs`. A model with a context finds it in `doc.user_data`.
    """

    def __init__(self, model: str, spans_key: str, **options: Any) -> None:
        self._predictor, self._spans_key = load_predictor(model, RunOptions.parse(options)), spans_key

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, stream: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        docs, copies = tee(stream)
        found = self._predictor(doc.user_data | {"text": doc.text} for doc in copies)
        return map(self._annotate, docs, (spans for _, spans in found))

    def _annotate(self, doc: Doc, scores: Scored) -> Doc:
        found = sorted(scores, key=outer_first)
        for edge in (edge for span in found for edge in span[:2]):
            _split_token_at(doc, edge)
        spans: Any = [doc.char_span(*span) for span in found]
        attrs: dict[str, Any] = {"scores": [scores[span] for span in found]}
        if isinstance(scores, Related):
            attrs["relations"] = numbered(scores)
        doc.spans[self._spans_key] = SpanGroup(doc, name=self._spans_key, spans=spans, attrs=attrs)
        if self._predictor.plan().overlap == "flat":
            doc.ents = spans
        return doc


def _split_token_at(doc: Doc, character: int) -> None:
    """spaCy's spans are whole tokens, so a token that holds an entity's edge is cut there."""
    holder = doc.char_span(character, character + 1, alignment_mode="expand")
    if holder and holder[0].idx < character < holder[0].idx + len(holder[0]):
        token, cut = holder[0], character - holder[0].idx
        head = (token, 0) if token.head == token else token.head
        with doc.retokenize() as retokenizer:
            retokenizer.split(token, [token.text[:cut], token.text[cut:]], heads=[head, (token, 0)])


@Language.factory(
    "globalpointer",
    default_config={"spans_key": "sc", "overlap": None, "threshold": None, "types": None, "device": None},
    assigns=["doc.spans", "doc.ents"],
    retokenizes=True,
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    spans_key: str,
    overlap: str | None,
    threshold: float | None,
    types: list[str] | None,
    device: str | None,
) -> GlobalPointerComponent:
    return GlobalPointerComponent(model, spans_key, overlap=overlap, threshold=threshold, types=types, device=device)
