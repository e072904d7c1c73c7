"""Label Studio's JSON export, old and current, and its JSON-MIN and CSV exports."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ..containers.rows import Rows
from ..context import once_per_file
from ..records import NOT_SPANS, Arrow, BadRecord, Mention, Notes, Record, Task, as_text, first_key, without

_UNANNOTATED = "unannotated or skipped tasks were left out"
_REJECTED = "tasks whose annotations a review rejected were left out"
_KINDS = ("labels", "taxonomy", "hypertextlabels", "paragraphlabels")
_ABOUT_ANNOTATION = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_LINK = re.compile(r"((https?|s3|gs|azure-blob)://|/data/(upload|local-files)/)\S+")


def is_task(record: dict[str, Any]) -> bool:
    is_minimal = bool(_minimal_keys(record)) or {"annotator", "annotation_id"} <= record.keys()
    return (isinstance(record.get("data"), dict) and "text" not in record) or is_minimal


def recognises(record: dict[str, Any], rows: Rows) -> bool:
    if isinstance(record.get("entities"), list) and not _minimal_keys(record) and "text" in record:
        return False  # One of our documents, with the keys that it had as a task.
    if isinstance(record.get("data"), dict) and rows.text_key in record:
        return bool(_minimal_keys(record))
    return is_task(record) or {"annotator", "annotation_id"} <= rows.keys


@once_per_file
def _labelled_field(rows: Rows) -> str | None:
    """The field of the tasks' data in which the regions' stored texts stand, or else the one that they name."""
    votes: Counter[str] = Counter()
    for record in filter(is_task, rows.sample):
        try:
            strings = _strings(_data(record))
            results = [{"value": region} for key in _minimal_keys(record) for region in record[key]]
            for result in results or [result for done in _annotations(record) for result in done["result"]]:
                region = result["value"]
                for key, text in strings.items():
                    quote = region.get("text") or "\0"
                    is_in_place = quote in text and text[region["start"] : region["end"]] == quote
                    votes[key] += 4 * is_in_place + 2 * (quote in text) + (key == result.get("to_name"))
        except (AttributeError, KeyError, TypeError):
            continue  # It is reported when it is read.
    best = max(votes.values(), default=0)
    return first_key({key: 0 for key in votes if votes[key] == best}, "text", *votes) if best else None


def read(record: dict[str, Any], rows: Rows) -> Record:
    data, keys, notes = _data(record), _minimal_keys(record), rows.context.notes
    text_key = _text_key(data, rows)
    rows.context.took(text=f"the field {text_key!r}", labels="Label Studio's regions")
    if data is record:
        is_done = "annotation_id" not in {*rows.keys, *record} or bool(as_text(record.get("annotation_id")) or keys)
        is_rejected = _is_rejected(record)
        regions = [region for key in keys for region in record[key]]
        empty = [key for key in record if record[key] == []]
        found = Record(data[text_key], [], without(record, text_key, *keys, *empty), task=_task(record, text_key))
    else:
        extras = {key: record[key] for key in ("id", "meta") if record.get(key) not in (None, {})}
        stale = ["relations"] * isinstance(data.get("relations"), list)  # They index entities from before the task.
        found = Record(data[text_key], [], extras | without(data, text_key, *stale))
        done = [each for each in _annotations(record) if not _is_rejected(each)]
        is_done = bool(_annotations(record))
        is_rejected = not done
        if others := done and len(_annotations(record)) - 1:
            notes["further annotations of a task were left out, for its ground truth or its newest"] += others
        chosen = max(reversed(done), key=lambda each: (bool(each.get("ground_truth")), _date(each)), default=None)
        results = chosen["result"] if chosen else []
        regions = [each["value"] | {"id": each.get("id")} for each in results if _is_region(each.get("value", {}))]
        relations = [result for result in results if result.get("type") == "relation"]
        if relations or _has_relations(rows):
            found = found._replace(arrows=[arrow for relation in relations for arrow in _arrows(relation, notes)])
        if others := len(results) - len(regions) - len(relations):
            notes[NOT_SPANS] += others
    if not is_done or is_rejected or not rows.context.reads_labels:
        return found._replace(rejection=_REJECTED if is_done else _UNANNOTATED)
    if _LINK.fullmatch(as_text(found.text)) and not any(region.get("text", "\0") in found.text for region in regions):
        raise BadRecord(f"has the URL {found.text!r:.80} for its text. Put the file's content in its place")
    return found._replace(spans=[span for region in regions for span in _spans(region)])


def _data(record: dict[str, Any]) -> dict[str, Any]:
    return record["data"] if isinstance(record.get("data"), dict) and not _minimal_keys(record) else record


def _strings(data: dict[str, Any]) -> dict[str, str]:
    return {key: value for key, value in data.items() if isinstance(value, str) and key not in _ABOUT_ANNOTATION}


def _annotations(record: dict[str, Any]) -> list[dict[str, Any]]:
    annotations = record.get(first_key(record, "annotations", "completions")) or []
    return [each for each in annotations if each.get("was_cancelled") is not True and each.get("skipped") is not True]


def _is_rejected(annotation: dict[str, Any]) -> bool:
    """By its last action, or else by its last review. One that was corrected since then counts again."""
    action, reviews = annotation.get("last_action"), annotation.get("reviews")
    if action in ("rejected", "accepted", "fixed_and_accepted"):
        return action == "rejected"
    if not isinstance(reviews, list) or not reviews:
        return annotation.get("accepted_state") == "rejected"
    last = max(reversed(reviews), key=_date)
    return last.get("accepted") is False and not (action == "updated" and _date(annotation) > _date(last))


def _date(item: dict[str, Any]) -> float:
    """When it last changed, in seconds. Old exports hold that number."""
    given = item.get("updated_at") or item.get("created_at")
    with suppress(ValueError):
        moment = datetime.fromisoformat(as_text(given))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return given if isinstance(given, int | float) else 0


@once_per_file
def _has_relations(rows: Rows) -> bool:
    """In a project with relations, a task with none was labelled for them too."""
    return any("'type': 'relation'" in str(record.get("annotations")) for record in rows.sample)


def _minimal_keys(record: dict[str, Any]) -> list[str]:
    """JSON-MIN lists the regions under whatever name the project gave its labels."""
    firsts = {key: value[0] for key, value in record.items() if isinstance(value, list) and value}
    return [key for key, item in firsts.items() if isinstance(item, dict) and _is_region(item)]


def _is_region(value: dict[str, Any]) -> bool:
    return "start" in value and not value.keys().isdisjoint(_KINDS)


def _task(record: dict[str, Any], text_key: str) -> Task | None:
    """JSON-MIN has a row for each annotation of a task."""
    if "id" not in record or not (number := as_text(record.get("annotation_id"))):
        return None
    return Task(repr((record["id"], record[text_key])), (_date(record), number.zfill(20)))


def _text_key(data: dict[str, Any], rows: Rows) -> str:
    strings, wanted = list(_strings(data)), rows.context.options.text_column
    usual = [_labelled_field(rows), *strings * (len(strings) == 1), "text", "ner", rows.text_key, "content", "title"]
    key = next((key for key in ([wanted, rows.text_key] if wanted else usual) if key in strings), None)
    if key is None:
        raise BadRecord(f"has the fields {list(data)!r:.200}. Name the labelled one with --text-column")
    return key


def _spans(region: dict[str, Any]) -> list[Mention]:
    if "startOffset" in region or "hypertextlabels" in region:
        raise BadRecord("has regions in HTML or in paragraphs, whose offsets do not count the text. Label it as <Text>")
    labels = region.get("labels") or ["/".join(path) for path in region.get("taxonomy") or []]
    if not labels:
        raise BadRecord(f"has a region with no label at ({region['start']}, {region['end']})")
    return [
        Mention(region["start"], region["end"], label, region.get("text"), key=region.get("id")) for label in labels
    ]


def _arrows(relation: dict[str, Any], notes: Notes) -> list[Arrow]:
    ends = relation["from_id"], relation["to_id"]
    directions = {"right": [ends], "left": [ends[::-1]], "bi": [ends, ends[::-1]]}[relation.get("direction") or "right"]
    if not relation.get("labels"):
        notes['relations have no label, and were given "related"'] += 1
    return [Arrow(head, tail, label) for head, tail in directions for label in relation.get("labels") or ["related"]]
