"""Labels as language models and other tools give them."""

import json

import pytest

from globalpointer_training import InputError, read_documents
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.texts import TextReader
from toys import document, quoted, quoted_relations

TEXT = "red Acme boots"
FOUND = [("Acme", "brand"), ("red", "color")]
PLAIN = {"color": ["red"], "brand": "Acme"}
ANSWERS = {
    "object": PLAIN,
    "wrapped": {"entities": PLAIN, "reasoning": "The boots are red."},
    "attributes": {"brand": "Acme", "attributes": {"color": "red"}, "confidence": 0.9},
    "list": [{"text": "red", "label": "color", "score": 1}, {"entity": "Acme", "type": "brand", "confidence": 95}],
    "wrapped list": {"entities": [{"name": "red", "type": "color"}, {"value": "Acme", "attribute": "brand"}]},
    "pairs": [["red", "color"], ["Acme", "brand"]],
    "confidences": {"color": [{"text": "red", "confidence": 1}], "brand": {"value": "Acme", "confidence": "high"}},
    "scored pairs": {"color": [["red", 0.9]], "brand": ["Acme", 0.8]},
}
WRAPPINGS = [
    lambda answer: answer,
    json.dumps,
    lambda answer: f"```json\n{json.dumps(answer, indent=1)}\n```",
    lambda answer: f"Here you are:\n```\n{json.dumps(answer)}\n```\nAnything else?",
]


def read(*records):
    reader = DocumentReader(records)
    return list(map(quoted, reader)), reader.types


@pytest.mark.parametrize("key", ["output", "response", "entities"])
@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_in_any_wrapping(name, key):
    for wrap in WRAPPINGS:
        records = {"input": TEXT, key: wrap(ANSWERS[name])}, {"input": "hat", key: wrap({})}
        assert read(*records) == ([FOUND, []], {"brand", "color"})


def test_a_key_for_each_type_may_hold_a_confidence():
    first = {"text": TEXT, "color": [{"value": "red", "score": 1}], "brand": {"text": "Acme", "confidence": 0.5}}
    second = {"text": "1 hat", "color": [], "brand": {"value": None, "confidence": 1}}
    assert read(first, second) == ([FOUND, []], {"brand", "color"})


@pytest.mark.parametrize("types", [("name", "type"), ("brand", "value")])
def test_a_type_may_be_named_like_a_part_of_an_answer(types):
    assert read({"text": TEXT, "output": dict(zip(types, ("Acme", "boots"), strict=True))})[1] == set(types)


def test_an_answer_that_was_cut_off_is_no_text_without_entities():
    records = [{"text": TEXT, "response": json.dumps(PLAIN)[:end]} for end in (None, None, 20)]
    with pytest.raises(InputError, match="row 3: has no JSON under 'response'"):
        read(*records)


def chat(*contents, roles=("user", "assistant")):
    return [{"role": roles[number % 2], "content": content} for number, content in enumerate(contents)]


ANSWER = json.dumps(PLAIN)
CHATS = {
    "example first": {"messages": chat("blue hat", '{"color": "blue"}', TEXT, ANSWER)},
    "parts": {"messages": chat([{"type": "text", "text": TEXT}], [{"type": "text", "text": ANSWER}])},
    "thoughts": {"messages": chat(TEXT, f"<think>Is it [red]?</think> Sure: {ANSWER}.")},
    "tool": {"messages": [*chat(TEXT), {"role": "assistant", "tool_calls": [{"function": {"arguments": ANSWER}}]}]},
    "ShareGPT": {"conversations": [{"from": "human", "value": TEXT}, {"from": "gpt", "value": ANSWER}]},
    "Gemini": {
        "contents": [{"role": "user", "parts": [{"text": TEXT}]}, {"role": "model", "parts": [{"text": ANSWER}]}]
    },
}


@pytest.mark.parametrize("name", CHATS)
def test_a_chat(name):
    assert read(CHATS[name])[0] == [FOUND]
    assert [item["text"] for item in TextReader([CHATS[name]])] == [TEXT]


def test_a_chat_with_no_labels_is_not_learned(warnings_logged):
    assert read({"messages": chat(TEXT)}, {"messages": chat("hat", "[]")})[0] == [[]]
    assert "1 chats with no answer" in warnings_logged()
    with pytest.raises(InputError, match="an answer that is not JSON"):
        read({"messages": chat(TEXT, "I cannot help with that.")})


def test_langextract_places_what_it_could_align():
    def extraction(label, quote, *place, status="match_exact"):
        interval = dict(zip(("start_pos", "end_pos"), place, strict=True)) if place else None
        return {
            "extraction_class": label,
            "extraction_text": quote,
            "char_interval": interval,
            "alignment_status": status,
        }

    second = [extraction("color", "Red", 8, 11), extraction("kind", "hat", 12, 16, status="match_fuzzy")]
    unaligned = [extraction("color", "red", 0, 3), extraction("brand", "Acme"), extraction("kind", "shoes")]
    records = [{"text": "red and red hats", "extractions": second}, {"text": TEXT, "extractions": unaligned}]
    placed, partial, empty = read_documents([*records, {"text": "a", "extractions": []}])
    assert placed == document("red and red hats", (8, 11, "color"), (12, 16, "kind"))
    assert (quoted(partial), partial["annotated_labels"], empty) == (FOUND, ["brand", "color"], document("a"))


def test_spo_lists_give_entities_and_relations():
    plain = {"subject": "Ann", "subject_type": "PER", "predicate": "plays", "object": "Bo", "object_type": "ROLE"}
    slots = {"object": {"@value": "Bo", "inWork": "Dune"}, "object_type": {"@value": "ROLE", "inWork": "FILM"}}
    lists = [[plain], [plain | slots], [["Ann", "plays", "Bo"]], []]
    items = list(read_documents([{"text": "Bo? In Dune, Ann is Bo", "spo_list": each} for each in lists]))
    plays = ("Ann", "plays", "Bo")
    assert list(map(quoted_relations, items)) == [[plays], [plays, ("Ann", "plays_inWork", "Dune")], [plays], []]
    assert items[0]["entities"][items[0]["relations"][0]["tail"]] == {"start": 20, "end": 22, "label": "ROLE"}


def test_lighttag_may_say_tag_name():
    record = {"content": TEXT, "annotations": [{"start": 4, "end": 8, "tag_name": "brand", "value": "Acme"}]}
    assert read(record)[0] == [[("Acme", "brand")]]


def annotation(label, day, **keys):
    region = {"value": {"start": 4, "end": 8, "labels": [label]}}
    return {"result": [region], "updated_at": f"2030-01-{day:02}T10:00:00.5Z", **keys}


def review(accepted, day):
    return {"accepted": accepted, "created_at": f"2030-01-{day:02}T12:00:00Z"}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ([annotation("new", 9), annotation("old", 1)], ["new"]),
        ([annotation("old", 1), annotation("new", 9, last_action="rejected")], ["old"]),
        ([annotation("old", 1), annotation("new", 8, reviews=[review(False, 9), review(True, 8)])], ["old"]),
        ([annotation("fixed", 9, last_action="updated", reviews=[review(False, 8)])], ["fixed"]),
        ([annotation("only", 1, ground_truth=True, reviews=[review(False, 2)])], []),
    ],
)
def test_label_studio_gives_the_newest_annotation_that_no_review_rejected(annotations, expected, warnings_logged):
    assert sorted(read({"data": {"text": TEXT}, "annotations": annotations})[1]) == expected
    assert ("a review rejected" in warnings_logged()) == (not expected)


def test_prodigys_rejected_tasks_are_left_out_also_with_our_entities():
    records = [document(TEXT, ("Acme", answer)) | {"answer": answer} for answer in ("accept", "reject", "ignore")]
    assert read(*records)[0] == [[("Acme", "accept")]]


def test_a_task_with_no_relation_was_labelled_for_them_only_if_others_have_some():
    arrow = {"type": "relation", "from_id": None, "to_id": None, "labels": ["OF"]}
    plain, linked = ({"data": {"text": TEXT}, "annotations": [{"result": result}]} for result in ([], [arrow]))
    assert "relations" not in next(read_documents([plain]))
    assert next(read_documents([plain, linked]))["relations"] == []
