"""Most tools write a text and a list of entities. These are their names for the parts, with ours first."""

from typing import NamedTuple


class Offsets(NamedTuple):
    start: str
    end: str | None = None  # With none, `start` holds both.
    inclusive: bool = False
    is_length: bool = False


OWN_OFFSETS = Offsets("start", "end")
OFFSETS = (
    OWN_OFFSETS,
    Offsets("start_offset", "end_offset"),  # doccano
    Offsets("start_idx", "end_idx", inclusive=True),  # CMeEE
    Offsets("start_position", "end_position"),  # Presidio
    Offsets("startOffset", "endOffset"),  # SageMaker Ground Truth, Vertex AI
    Offsets("BeginOffset", "EndOffset"),  # Amazon Comprehend
    Offsets("start_char", "end_char"),
    Offsets("begin", "end"),
    Offsets("offset", "length", is_length=True),
    Offsets("span"),  # Stockmark
    Offsets("pos"),  # CrossNER
    Offsets("points", inclusive=True),  # Dataturks
    Offsets("index", inclusive=True),  # W2NER
)
OWN_LISTS = ("entities", "spans", "label", "labels", "annotations", "ents")
LISTS = ("entity_mentions", *OWN_LISTS, "mentions", "ner", "annotation", "Entities", "textSegmentAnnotations")
WORDS = ("tokenized_text", "tokens", "words", "sentences", "sentence")
TAGS = ("ner_tags", "ner_tag", "ner", "tags", "labels", "label")
OWN_LABELS = ("label", "type", "entity_group", "entity_type", "tag")
LABELS = (*OWN_LABELS, "tag_name", "Type", "displayName", "category", "entity")
QUOTES = ("text", "word", "name", "entity", "entity_value", "Text")
# Of entities with no offsets.
VALUES = (*QUOTES, "value", "span", "mention", "attribute_value", "entity_text", "entity_name", "extraction_text")
VALUE_LABELS = (*LABELS, "attribute", "attribute_name", "class", "extraction_class", "key", "name")
