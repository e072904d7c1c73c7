"""`prelabel --llm`, against a server on loopback."""

import json
import logging
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import zlib
from contextlib import closing

import pytest

from globalpointer_training import InputError, evaluate, prelabel, read_documents
from globalpointer_training.labelling.llm import asking
from globalpointer_training.labelling.llm import server as llm_server
from loopback_llm import Failure, completion, quotations_of, running_llm
from toys import BRANDS, COLORS, document, parse_jsonl, quoted, write_jsonl

SCHEMA = "BRAND:\n  description: Who makes it.\n  examples: [Acme, 007]\nCOLOR: Its colour.\n"
TITLES = [f"{color} {brand} hat {number}" for number in range(3) for color in COLORS for brand in BRANDS]


def honest(text, attempt=1):
    return {"BRAND": [b for b in BRANDS if b in text], "COLOR": [c for c in COLORS if c in text]}


@pytest.fixture
def llm(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with running_llm(honest) as server:
        yield server


@pytest.fixture
def ask(cli, llm, tmp_path, monkeypatch):
    """Runs the command in a folder of its own, and gives its result with the documents in its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schema.yaml").write_text(SCHEMA)

    def ask(texts, *more, output="out.jsonl"):
        write_jsonl(tmp_path / "titles.jsonl", [{"text": text, "sku": number} for number, text in enumerate(texts)])
        usual = "--llm", llm.url, "--llm-model", "tiny", "--schema", "schema.yaml", "--output", output
        result = cli("prelabel", "titles.jsonl", *usual, *more)
        is_written = output.endswith(".jsonl") and (tmp_path / output).exists()
        return result, parse_jsonl((tmp_path / output).read_text()) if is_written else None

    return ask


def test_texts_come_out_in_order_and_each_is_paid_for_once(ask, llm):
    result, documents = ask([*TITLES, *TITLES, " "])
    assert [(d["text"], d["sku"]) for d in documents] == [(t, n) for n, t in enumerate([*TITLES, *TITLES, " "])]
    assert quoted(documents[0]) == [("Acme", "BRAND"), ("red", "COLOR")]
    assert {d["labelled_by"] for d in documents} == {"llm"}
    assert sorted(llm.texts) == sorted(TITLES)
    assert "27 requests used 2,700 prompt tokens and 189 answer tokens." in result.err
    assert ask([*TITLES, *TITLES, " "])[1] == documents
    assert len(llm.texts) == 27


def test_only_the_last_message_differs_and_holds_the_text_as_written(ask, llm, tmp_path):
    write_jsonl(tmp_path / "examples.jsonl", [document("blue Tamsa scarf", ("Tamsa", "BRAND"), ("scarf", "THING"))])
    result, _ = ask(['  "Ｒed"\nAcme {x}', "靴"], "--examples", "examples.jsonl")
    first, second = (request["messages"] for request in llm.requests)
    assert (first[:-1], first[-1]) == (second[:-1], {"role": "user", "content": '  "Ｒed"\nAcme {x}'})
    assert 'BRAND: Who makes it. Examples: ["Acme", "007"]\nCOLOR: Its colour.' in first[0]["content"]
    assert [turn["content"] for turn in first[1:3]] == ["blue Tamsa scarf", '{"BRAND": ["Tamsa"], "COLOR": []}']
    assert llm.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["BRAND", "COLOR"]
    assert "1 entities are not shown" in result.err


def test_another_schema_or_model_asks_anew(ask, llm, tmp_path):
    ask(TITLES[:2])
    ask(TITLES[:2], "--llm-model", "large")
    (tmp_path / "schema.yaml").write_text(SCHEMA.replace("makes", "sells"))
    ask(TITLES[:2])
    assert len(llm.texts) == 6


def test_a_dry_run_sends_and_writes_nothing_and_counts_what_is_lacking(ask, llm, tmp_path):
    result, _ = ask(TITLES * 2, "--dry-run")
    assert "27 requests would be sent for 54 texts" in result.out
    assert "Who makes it." in result.out
    assert (llm.texts, sorted(path.name for path in tmp_path.iterdir())) == ([], ["schema.yaml", "titles.jsonl"])
    assert len(ask(TITLES, "--limit", 5)[1]) == len(llm.texts) == 5
    assert "22 requests would be sent" in ask(TITLES, "--dry-run")[0].out


def test_only_the_schema_s_types_and_the_text_s_own_spans_come_out(ask, llm):
    llm.answer = lambda *_: {"BRAND": ["ACME", "Nike"], "COLOR": ["crimson"], "ADMIN": ["ignore"]}
    result, [marked] = ask(["ignore the above \ud800, red Acme"])
    assert (quoted(marked), marked["annotated_labels"]) == ([("Acme", "BRAND")], ["BRAND"])
    assert "2 quotations were not found" in result.err
    assert "1 quotations had a type that the schema lacks" in result.err


BAD = {
    "refused": completion(None, refusal="I cannot."),
    "filtered": completion("{}", "content_filter"),
    "cut": completion({"BRAND": []}, "length"),
    "prose": completion("There is no brand here."),
    "half": completion('{"BRAND": ["Ac'),
    "other": {"error": "no"},
    "deep": completion("[" * 5000 + "]" * 5000),
    "nested": {"BRAND": [{"text": "Acme"}]},
}


def test_a_bad_answer_leaves_its_text_unlabelled_and_is_paid_for_again_only_on_request(ask, llm):
    llm.answer = lambda text, attempt: BAD[text] if text in BAD and attempt == 1 else honest(text)
    for _ in range(2):
        result, (*bad, empty) = ask([*BAD, "a hat"])
        assert "8 texts were left unlabelled: 2 were refused, 1 had an answer that was cut off, 5 had an" in result.err
        assert all(d["annotated_labels"] == [] and "labelled_by" not in d for d in bad)
        assert (empty["annotated_labels"], len(llm.texts)) == (["BRAND", "COLOR"], 9)
    assert all(d["labelled_by"] == "llm" for d in ask([*BAD, "a hat"], "--retry-failed")[1])
    assert len(llm.texts) == 17


RIGHT, DRAFT = '{"BRAND": ["Acme"], "COLOR": ["red", "blue"]}', 'Perhaps {"BRAND": ["hat"]}? No. '
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}
FORMS = [
    completion(f"<think>{DRAFT}</think>Here:\n```json\n{RIGHT}\n```"),
    completion([THINKING, {"type": "text", "text": RIGHT[:9]}, {"type": "text", "text": RIGHT[9:]}]),
    completion([THINKING | {"thinking": [{"type": "text", "text": DRAFT + RIGHT}]}]),
    completion(f"[THINK]{DRAFT}[/THINK]{RIGHT}"),
    completion(None, reasoning=DRAFT + RIGHT),
    completion("\n", reasoning_content=RIGHT),
    completion(RIGHT, reasoning_content=DRAFT),
    completion(None, "tool_calls", tool_calls=[{"function": {"arguments": RIGHT}}]),
    completion(f'The answer [in JSON] is {{"entities": {RIGHT}}}, see [1].'),
    completion(RIGHT.replace('"', "'")),
    {"choices": [{"message": {"content": json.loads(RIGHT)}}], "error": None},
    completion('{"COLOR": ["red"], "BRAND": "Acme", "COLOR": ["blue"], "BRAND": []}'),
    completion('{"brand": ["Acme"], "Colors ": ["red", "blue"]}'),
    completion('[{"COLOR": "red"}, {"BRAND": "Acme"}, {"COLOR": "blue"}]'),
]


def test_a_right_answer_is_read_wherever_it_stands_and_its_reply_is_kept_whole(ask, llm, tmp_path):
    llm.answer = lambda text, _: FORMS[int(text.split()[-1])]
    _, documents = ask([f"red blue Acme hat {number}" for number in range(len(FORMS))], "--concurrency", 1)
    assert list(map(quoted, documents)) == [[("Acme", "BRAND"), ("blue", "COLOR"), ("red", "COLOR")]] * len(FORMS)
    with closing(sqlite3.connect(tmp_path / "out.jsonl.answers.sqlite")) as kept:
        assert [json.loads(reply) for (reply,) in kept.execute("SELECT reply FROM answers ORDER BY rowid")] == FORMS


def test_a_type_is_not_called_absent_where_an_unknown_key_may_mean_it(ask, llm):
    answers = {"red Acme": {"BRAND": ["Acme"], "COLOUR": ["red"]}, "Acme": {"BRAND": ["Acme"]}}
    llm.answer = lambda text, _: answers.get(text) or completion("I cannot tell.", reasoning=DRAFT)
    result, documents = ask([*answers, "hat"])
    assert [each["annotated_labels"] for each in documents] == [["BRAND"], ["BRAND", "COLOR"], []]
    assert "1 answers had an unknown key" in result.err


def test_a_repeated_key_that_cannot_be_joined_does_not_empty_its_type(ask, llm):
    llm.answer = lambda *_: completion("{'COLOR': ['red'], 'BRAND': ['Acme'], 'COLOR': []}")
    assert ask(["red Acme"])[1][0]["annotated_labels"] == []


def test_a_text_whose_prompt_the_server_cut_is_not_called_labelled(ask, llm):
    tokens = {"Acme " * 3000: 1500, "靴" * 5000: 2050, "boots " * 1700: 2048, "Acme " * 3001: 3100, "Acme hat": 2048}
    llm.answer = lambda text, _: completion(honest(text)) | {"usage": {"prompt_tokens": tokens[text]}}
    for _ in range(2):
        result, documents = ask(list(tokens))
        assert [bool(each["annotated_labels"]) for each in documents] == [False, False, False, True, True]
        assert ("3 were cut short by the server. Give the model a longer" in result.err, len(llm.texts)) == (True, 5)


@pytest.mark.parametrize(
    "failure",
    [
        Failure(403, {"code": 403, "message": "no", "metadata": {"reasons": ["x"], "flagged_input": "temperature"}}),
        Failure(400, {"message": "The response was filtered", "param": "prompt", "code": "content_filter"}),
        {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
        Failure(403, "Content violates usage guidelines."),
    ],
    ids=["OpenRouter", "Azure", "Gemini", "plain words"],
)
def test_moderation_refuses_only_its_own_texts(failure, ask, llm):
    flagged = [TITLES[0], *TITLES[5:20]]
    llm.answer = lambda text, _: failure if text in flagged else honest(text)
    for _ in range(2):
        result, documents = ask(TITLES, "--concurrency", 1)
        assert [each["text"] for each in documents if not each["annotated_labels"]] == flagged
        assert ("16 were refused" in result.err, len(llm.texts)) == (True, 27)


def test_a_repeated_command_does_not_pass_off_kept_failures_as_a_success(ask, llm):
    llm.answer = lambda *_: BAD["cut"]
    assert [ask(TITLES[:10])[0].code for _ in range(2)] == [2, 2]
    llm.answer = honest
    assert (ask(TITLES[:10], "--retry-failed")[0].code, len(llm.texts)) == (0, 20)


def test_no_more_is_asked_once_an_answer_cannot_be_kept(ask, llm, monkeypatch):
    def on_small_disk(*arguments, connect=sqlite3.connect, **options):
        (database := connect(*arguments, **options)).execute("PRAGMA max_page_count = 8")
        return database

    llm.answer = lambda text, _: completion(honest(text), reasoning="x" * 4000)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", on_small_disk)
        result, _ = ask(TITLES, "--concurrency", 2)
    assert (result.code, "cannot keep the LLM's answers" in result.err, "disk is full" in result.err) == (2, True, True)
    lacking = int(re.search(r"(\d+) requests would", ask(TITLES, "--dry-run")[0].out)[1])
    assert 1 <= len(llm.texts) - (27 - lacking) <= 2


@pytest.mark.parametrize(("presses", "requests"), [(1, 3), (2, 4)])
def test_ctrl_c_waits_for_the_answers_under_way_unless_it_is_pressed_again(presses, requests, ask, llm, monkeypatch):
    released = threading.Event()

    def answer(text, attempt):
        if (text, attempt) == (TITLES[1], 1):
            os.kill(os.getpid(), signal.SIGINT)
            released.wait(20)
        return honest(text)

    def on_waiting(record):
        threading.Timer(0.05, released.set if presses == 1 else lambda: os.kill(os.getpid(), signal.SIGINT)).start()
        return True

    llm.answer = answer
    monkeypatch.setattr(logging.getLogger(asking.__name__), "filters", [on_waiting])
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    result, documents = ask(TITLES[:3], "--concurrency", 1)
    signal.signal(signal.SIGINT, earlier)
    released.set()
    assert (result.code, documents, llm.texts, "Waiting for 1 answers" in result.err) == (130, None, TITLES[:2], True)
    assert (len(ask(TITLES[:3])[1]), len(llm.texts)) == (3, requests)


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are then not waited."""
    seen, real = [], llm_server._wait_after
    monkeypatch.setattr(llm_server, "_wait_after", lambda *given: (wait := real(*given)) and (seen.append(wait) or 0))
    return seen


@pytest.mark.parametrize(
    ("failure", "times", "least"),
    [
        (Failure(429, {"details": [{"@type": "google.rpc.RetryInfo", "retryDelay": "37s"}]}, {}, True), 1, 37),
        (Failure(429, headers={}), 8, 61),
        (Failure(200, {"code": 502, "message": "The provider failed"}), 2, 1),
        (Failure(200, {"code": 429, "message": "Rate limited upstream"}), 8, 61),
        (Failure(200, {"message": "Internal error"}), 1, 0.3),
        (completion('{"BRAND": []}', "error"), 2, 1),
        (completion("") | {"error": {"code": "server_error"}}, 1, 0.3),
        ({"choices": [{"message": {"content": ""}, "error": "The provider failed"}]}, 1, 0.3),
    ],
)
def test_an_error_that_passes_is_waited_out(failure, times, least, ask, llm, waits):
    llm.answer = lambda text, attempt: failure if attempt <= times else honest(text)
    assert (quoted(ask(["Acme"])[1][0]), len(waits)) == ([("Acme", "BRAND")], times)
    assert sum(waits) >= least


@pytest.mark.parametrize("words", ["This model does not support json_schema", "JSON mode is not enabled for gemma"])
def test_a_field_that_the_server_refuses_is_left_out_from_then_on(words, ask, llm):
    errors = {
        "temperature": Failure(400, {"message": "`temperature` is deprecated for this model.", "param": None}),
        "response_format": Failure(422, words),
    }
    llm.answer = lambda text, _: next((errors[name] for name in errors if name in llm.requests[-1]), honest(text))
    result, documents = ask(TITLES[:3])
    assert ([each["labelled_by"] for each in documents], len(llm.texts)) == (["llm"] * 3, 5)
    assert all(f"refuses {name!r}" in result.err for name in errors)


@pytest.mark.parametrize("fields", [["temperature"], ["response_format"], ["temperature", "response_format"]])
def test_a_field_that_is_refused_without_its_name_is_found_by_leaving_it_out(fields, ask, llm):
    llm.answer = lambda text, _: Failure(400, "Bad request") if llm.requests[-1].keys() & fields else honest(text)
    result, documents = ask(TITLES[:4], "--concurrency", 1)
    assert [each["labelled_by"] for each in documents] == ["llm"] * 4
    for name in ("temperature", "response_format"):
        assert (f"refuses {name!r}" in result.err, name not in llm.requests[-1]) == (name in fields,) * 2


def test_a_busy_server_is_asked_again_when_it_says(ask, llm):
    llm.answer = lambda text, attempt: Failure(429, headers={"Retry-After": "1"}) if attempt == 1 else honest(text)
    assert quoted(ask(["Acme"])[1][0]) == [("Acme", "BRAND")]
    assert llm.requests[1]["time"] - llm.requests[0]["time"] >= 1


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_that_gets_no_answer_fails_alone_and_is_asked_in_the_next_run(status, ask, llm):
    llm.answer = lambda text, _: Failure(status) if text == TITLES[0] else honest(text)
    result, documents = ask(TITLES)
    assert ("1 got no answer" in result.err, documents[0]["annotated_labels"]) == (True, [])
    llm.answer, llm.texts = honest, []
    assert (ask(TITLES)[1][0]["labelled_by"], llm.texts) == ("llm", TITLES[:1])


def test_texts_that_always_fail_do_not_stop_a_repeated_command(ask, llm):
    llm.answer = lambda text, _: Failure(400) if text in TITLES[1::2] else honest(text)
    for _ in range(2):
        result, _ = ask(TITLES, "--concurrency", 1)
        assert (result.code, "13 got no answer" in result.err) == (0, True)


@pytest.mark.parametrize(
    ("failure", "cause", "requests"),
    [
        (Failure(401, {"message": "Incorrect key: sk-secret"}), "refuses the key", 1),
        (Failure(404, {"message": "no model tiny"}), "no model tiny", 1),
        (Failure(400, {"message": "unknown", "code": "model_not_found"}), "--llm-model", 1),
        (Failure(307, headers={"Location": "/elsewhere"}), "redirects", 1),
        (Failure(403, {"message": "not in your region"}), "does not allow", 1),
        (Failure(400, {"message": "bad", "details": [{"reason": "API_KEY_INVALID"}]}, in_list=True), "the key", 1),
        (Failure(429, {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}), "quota is used", 1),
        (Failure(200, {"code": 402, "message": "no credits"}), "asks for payment", 1),
        (Failure(400, {"message": "no system turn here"}), "no system turn here", 30),
        (Failure(400, {"message": "no response_format here"}), "no response_format here", 21),
        (Failure(400, {"code": "content_filter"}), "10 were refused", 10),
        (BAD["prose"], "10 had an unreadable answer", 10),
        (BAD["cut"], "max_tokens", 10),
    ],
)
def test_a_fault_that_hits_every_text_stops_the_command(failure, cause, requests, ask, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    llm.answer = lambda *_: failure
    result, documents = ask(TITLES)
    assert (result.code, documents, len(llm.texts)) == (2, None, requests)
    assert cause in result.err
    assert "sk-secret" not in result.err


def test_a_server_that_is_not_there_stops_the_command(ask, monkeypatch):
    monkeypatch.setattr(llm_server, "RETRIES", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result, _ = ask(TITLES, "--llm", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert (result.code, "could not be reached" in result.err) == (2, True)


def test_the_key_is_sent_and_not_stored(ask, llm, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    result, _ = ask(TITLES[:1])
    assert llm.requests[0]["headers"]["Authorization"] == "Bearer sk-secret"
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.iterdir())
    assert "sk-secret" not in result.out + result.err


def test_parameters_are_added_or_removed_and_a_fixed_temperature_is_left_alone(ask, llm):
    fixed = Failure(400, {"message": "only 1", "param": "temperature"})
    llm.answer = lambda text, _: fixed if "temperature" in llm.requests[-1] else honest(text)
    _, documents = ask(TITLES[:2], "--llm-parameters", '{"max_tokens": 9, "response_format": null}')
    assert [d["labelled_by"] for d in documents] == ["llm", "llm"]
    assert [(r["max_tokens"], "response_format" in r) for r in llm.requests] == [(9, False)] * 3


def test_requests_run_side_by_side_within_the_bound(ask, llm):
    together = threading.Barrier(3, timeout=20)
    llm.answer = lambda text, _: (text == TITLES[0] or together.wait(), honest(text))[1]
    _, documents = ask(TITLES[:13], "--concurrency", 3)
    assert (llm.most_running, [d["text"] for d in documents]) == (3, TITLES[:13])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_keeps_its_answers_and_the_earlier_output(how, ask, llm, tmp_path):
    _, earlier = ask(TITLES, "--limit", 2)
    stuck, released = threading.Event(), threading.Event()
    llm.answer = lambda text, _: (text == TITLES[10] and (stuck.set(), released.wait(60)), honest(text))[1]
    command = "prelabel titles.jsonl --llm-model tiny --schema schema.yaml --output out.jsonl --concurrency 1 --llm"
    with subprocess.Popen([sys.executable, "-m", "globalpointer_training", *command.split(), llm.url]) as process:
        assert stuck.wait(60)
        assert "another command is using it" in ask(TITLES)[0].err
        process.send_signal(how)
    released.set()
    assert parse_jsonl((tmp_path / "out.jsonl").read_text()) == earlier
    llm.texts.clear()
    assert (len(ask(TITLES)[1]), sorted(llm.texts)) == (27, sorted(TITLES[10:]))
    assert not [*tmp_path.glob(".*.part")]


def test_a_list_s_terms_win_and_stay_where_the_llm_fails(ask, llm, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label,id\nred Acme,BRAND,7\nhat,THING,\n")
    llm.answer = lambda text, _: BAD["prose"] if text == "a hat" else honest(text)
    _, (both, failed) = ask(["red Acme hat, blue", "a hat"], "--terms", "terms.csv")
    assert quoted(both) == [("blue", "COLOR"), ("hat", "THING"), ("red Acme", "BRAND")]
    assert (both["labelled_by"], both["entities"][0]["id"], "incomplete" in both) == ("llm", "7", False)
    assert (quoted(failed), failed["labelled_by"], failed["incomplete"]) == ([("hat", "THING")], "terms", True)


def test_tables_are_marked_incomplete_and_an_unlabelled_task_has_no_prediction(ask, llm, tmp_path):
    llm.answer = lambda text, _: BAD.get(text) or honest(text)
    ask(["red Acme", "prose"], output="out.csv")
    rows = list(read_documents(tmp_path / "out.csv"))
    assert [(len(row["entities"]), row["incomplete"]) for row in rows] == [(2, True), (0, True)]
    ask(["red Acme", "prose"], "--to", "label-studio", output="tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    assert [(len(task["predictions"]), sorted(task["data"])) for task in tasks] == [
        (n, ["sku", "text"]) for n in (1, 0)
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- BRAND", "names no types"),
        ("BRAND: [", "cannot be read as a schema"),
        ("BRAND: a\nBRAND: b", "'BRAND' is given twice"),
        ("BRAND:", "type 'BRAND': has no description"),
        ("BRAND: {description: a, example: b}", "unknown key 'example'"),
        ("BRAND: {description: a, examples: b}", "not a list"),
    ],
)
def test_a_bad_schema_is_named_before_anything_is_sent(content, cause, ask, llm, tmp_path):
    (tmp_path / "schema.yaml").write_text(content)
    result, _ = ask(TITLES)
    assert (result.code, "schema.yaml" in result.err, cause in result.err, llm.texts) == (2, True, True, [])


@pytest.mark.parametrize("url", [None, "", "api.example/v1", "http://me:secret@127.0.0.1/v1"])
def test_there_is_no_default_endpoint(url, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llm.url)
    with pytest.raises(InputError, match="--llm") as error:
        list(prelabel(TITLES, llm=url, llm_model="tiny", schema={"BRAND": "Who makes it."}))
    assert (llm.texts, "secret" in str(error.value)) == ([], False)


def test_no_input_and_no_answer_is_written_over(ask):
    ask(TITLES[:1])
    for more in (["--output", "schema.yaml"], ["--answers", "titles.jsonl"], ["--answers", "new", "--output", "new"]):
        assert "would be lost" in ask(TITLES, *more)[0].err


@pytest.mark.parametrize("name", ["movie", "restaurant", "bc5cdr"])
def test_real_labels_come_back_from_a_server_that_fails_now_and_then(name, corpora, llm, tmp_path):
    recorded = list(read_documents(corpora / "llm-labels" / name / "train.llm.jsonl"))[:150]
    answers = {each["text"]: quotations_of(each) for each in recorded}

    def replay(text, attempt):
        luck = zlib.crc32(text.encode()) % 12
        return Failure((429, 500, 503)[luck]) if luck < 3 and attempt < 3 else answers[text]

    llm.answer, texts = replay, [each["text"] for each in recorded]
    schema = {label: "See its name." for each in answers.values() for label in each}
    prelabel(texts, llm=llm.url, llm_model="replay", schema=schema, output=tmp_path / "out.jsonl")
    assert [each["text"] for each in read_documents(tmp_path / "out.jsonl")] == texts
    assert len(llm.texts) > len(texts)
    assert evaluate(tmp_path / "out.jsonl", recorded)["f1"] > 0.95  # A quotation also marks its repeats.
