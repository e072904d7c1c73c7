"""Label Studio's JSON export, old and current, and its JSON-MIN export."""

from typing import Any

from ..records import NOT_SPANS, BadRecord, Mention, Notes, Record, first_key, has_item_with, without


def recognises(record: dict[str, Any]) -> bool:
    return (isinstance(record.get("data"), dict) and "text" not in record) or bool(_minimal_keys(record))


def read(record: dict[str, Any], notes: Notes) -> Record:
    if keys := _minimal_keys(record):
        spans = [span for key in keys for region in record[key] for span in _spans(region)]
        text_key = first_key(record, "text", "ner")
        return Record(record[text_key], spans, without(record, text_key, *keys))

    data = record["data"]
    text_key = _text_key(data)
    extras = {key: record[key] for key in ("id", "meta") if record.get(key) not in (None, {})} | without(data, text_key)
    annotations = record.get(first_key(record, "annotations", "completions")) or []
    done = [annotation for annotation in annotations if not {"was_cancelled", "skipped"} & _true_keys(annotation)]
    if not done:
        return Record(data[text_key], [], extras, rejection="unannotated or skipped tasks were left out")
    if len(done) > 1:
        notes["further annotations of a task were left out, for its ground truth or its last"] += len(done) - 1
    chosen = next((annotation for annotation in done if annotation.get("ground_truth")), done[-1])
    regions = [result["value"] for result in chosen["result"] if "labels" in result.get("value", {})]
    if others := len(chosen["result"]) - len(regions):
        notes[NOT_SPANS] += others
    return Record(data[text_key], [span for region in regions for span in _spans(region)], extras)


def _minimal_keys(record: dict[str, Any]) -> list[str]:
    """JSON-MIN lists the regions under whatever name the project gave its labels."""
    return [key for key in record if has_item_with(record, key, "start", "labels")]


def _true_keys(annotation: dict[str, Any]) -> set[str]:
    return {key for key, value in annotation.items() if value is True}


def _text_key(data: dict[str, Any]) -> str:
    strings = [key for key, value in data.items() if isinstance(value, str)]
    key = strings[0] if len(strings) == 1 else first_key(data, "text", "ner", "content", "title")
    if key not in strings:
        raise BadRecord(f'has no "text" among the fields of its data, {list(data)!r:.200}. Rename the labelled field')
    return key


def _spans(region: dict[str, Any]) -> list[Mention]:
    if not region["labels"]:
        raise BadRecord(f"has a region with no label at ({region['start']}, {region['end']})")
    return [Mention(region["start"], region["end"], label, region.get("text")) for label in region["labels"]]
