"""Where a Label Studio project shows the model's entities, and under which names."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from modeling_globalpointer.answers.shapes import Entity

from ...formats.writing import label_studio_relation
from ..limits.refusals import Refusal

_MAX_CONFIG, _MAX_CONTROLS = 500_000, 32
_OTHER_TYPES = "*"  # Among predicted_values, it stands for each type that no other label takes.


class Control(NamedTuple):
    """A <Labels> tag, and the <Text> tag that it marks."""

    name: str
    to_name: str
    field: str
    labels: dict[str, str]  # The project's name for each of the model's types that it offers.

    def regions(self, entities: list[Entity]) -> list[dict[str, Any]]:
        return [
            {
                "id": f"{self.name}-{index}",
                "from_name": self.name,
                "to_name": self.to_name,
                "type": "labels",
                "score": entity["score"],
                "value": {"start": entity["start"], "end": entity["end"], "text": entity["word"], "labels": [label]},
            }
            for index, entity in enumerate(entities)
            if (label := self.labels.get(entity["entity_group"]))
        ]

    def relations(self, entities: list[Entity]) -> list[dict[str, Any]]:
        """Those whose ends are both regions of this control."""
        return [
            label_studio_relation(relation, f"{self.name}-")
            for entity in entities
            for relation in entity.get("relations", ())
            if all(entities[relation[end]]["entity_group"] in self.labels for end in ("head", "tail"))
        ]


def example_config(types: Sequence[str]) -> str:
    """For the field "text". With no types, it has one label that takes them all."""
    labels = "".join(f"<Label value={quoteattr(name)}/>" for name in types)
    labels = labels or f'<Label value="Entity" predicted_values="{_OTHER_TYPES}"/>'
    return f'<View><Labels name="l" toName="t">{labels}</Labels><Text name="t" value="$text"/></View>'


def read_controls(label_config: str, types: Sequence[str]) -> list[Control]:
    if len(label_config) > _MAX_CONFIG or "<!DOCTYPE" in label_config:  # That could define entities which multiply.
        raise Refusal(422, f"label_config must have no DOCTYPE, and at most {_MAX_CONFIG:,} characters.")
    try:
        view = ElementTree.fromstring(label_config)
    except (ElementTree.ParseError, UnicodeError) as error:
        raise Refusal(422, "label_config is not valid XML.", str(error)) from None
    known = set(types)
    fields = {tag.get("name"): tag.get("value", "") for tag in view.iter("Text") if tag.get("valueType") != "url"}
    controls = []
    for tag in view.iter("Labels"):
        labels = {
            kind.strip(): label.get("alias") or label.get("value", "")
            for label in tag.findall("Label") + tag.findall("*/Label")
            for kind in (label.get("value", ""), *label.get("predicted_values", "").split(","))
            if kind.strip() in known or kind.strip() == _OTHER_TYPES
        }
        if _OTHER_TYPES not in known and (other := labels.pop(_OTHER_TYPES, None)):
            labels = dict.fromkeys(types, other) | labels
        if labels and (field := fields.get(to_name := tag.get("toName", ""), "")).startswith("$"):
            controls.append(Control(tag.get("name", ""), to_name, field[1:], labels))
    if not 0 < len(controls) <= _MAX_CONTROLS:
        raise Refusal(
            422,
            f'label_config needs 1 to {_MAX_CONTROLS} <Labels> for a <Text value="$field">, '
            f"with a <Label> for one of the model's types: {sorted(types)!r:.500}.",
        )
    return controls
