import json
import resource
import tracemalloc

import pytest

from globalpointer_training import InputError, read_documents, write_documents
from globalpointer_training.formats import records
from processes import COMMAND, start
from toys import document, parse_jsonl, queries, quoted, write_jsonl

GOOD = json.dumps(document("Acme boots", ("Acme", "BRAND"))).encode() + b"\n"


def with_entity(**entity):
    return json.dumps({"text": "Acme", "entities": [{"start": 0, "end": 4, "label": "A"} | entity]}).encode()


BAD_LINES = {
    b'{"text": "cut': "not valid JSON",
    b'{"text": "caf\xe9", "entities": []}': "not UTF-8",
    b'{"title": "x"}': "no known format",
    b'{"text": 3, "entities": []}': "not a string",
    b'{"text": "x", "Entities": []}': "lower case",
    b'{"text": "x", "entities": [{"start": 0}]}': "lacks the key",
    b'{"text": "x", "entities": "none"}': "does not fit",
    b'{"tokens": ["a"], "ner_tags": [1]}': "ClassLabel",
    b'{"tokens": ["a"], "ner_tags": ["O", "O"]}': "1 words but 2",
    b"42": "neither a JSON object",
    b'{"text": "x", "meta": ' + b"[" * 60 + b"]" * 60 + b"}": "nested deeper",
    b'{"text": ' + b"[" * 100_000: "nested deeper",
    with_entity(end=9): "outside the text's 4 characters",
    with_entity(start=-1): "outside the text",
    with_entity(start=3, end=1): "ends before it starts",
    with_entity(start="0"): "whole numbers",
    with_entity(label=None): "label None",
    with_entity(text="Nike"): "stored text is 'Nike'",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=lambda line: BAD_LINES[line])
def test_a_broken_record_is_named_or_skipped(line, tmp_path, cli):
    path = tmp_path / "data.jsonl"
    path.write_bytes(GOOD + b"\n" + line + b"\n" + GOOD)
    code, _, err = cli("convert", path)
    assert code == 2
    assert err.startswith(f"Error: {path}, line 3: ")
    assert BAD_LINES[line] in err
    code, out, err = cli("convert", path, "--skip-bad")
    assert (code, len(parse_jsonl(out))) == (0, 2)
    assert "1 bad records were skipped" in err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[\n" + GOOD + b',{"text": oops}]', "line 3: is not valid JSON"),
        (b"[\n" + GOOD, "ends inside the array"),
        (b"[" + GOOD + GOOD + b"]", "line 2: is not valid JSON: unexpected '{'"),
        (GOOD.decode().encode("utf-16-le"), "not UTF-8"),
        (b"a B-X\n" * 9 + b"\nb\n", "line 11: has 1 columns where 2"),
        (b"a B-X\n" * 9 + b"b PER\n", "line 10: has the tag 'PER'"),
        (b"just some words\nand some more\n", "no known format"),
        (b'text,id\n"open,1\n', "line 2: is not valid CSV"),
    ],
)
def test_a_broken_file_names_the_cause(content, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_documents(tmp_path / "data.csv"))


SHIFTED = {
    "--ends inclusive": document("Acme boots", (0, 3, "BRAND")),
    "--offsets utf-16": document("🔥Acme Air", (2, 6, "BRAND")),
    "--offsets bytes": document("größte Acme Jacke", (9, 13, "BRAND")),
}


@pytest.mark.parametrize("option", SHIFTED)
def test_shifted_offsets_name_the_option_that_mends_them(option, tmp_path, cli, trained):
    path = write_jsonl(tmp_path / "data.jsonl", [SHIFTED[option]] * 3)
    assert option in cli("check", path).out
    assert option in cli("convert", path).err
    for command in (["train", path, "--encoder", trained, "--output", tmp_path / "out"], ["evaluate", trained, path]):
        code, _, err = cli(*command)
        assert (code, option in err) == (2, True)
    code, out, err = cli("convert", path, *option.split())
    assert (quoted(parse_jsonl(out)[0]), err) == ([("Acme", "BRAND")], "")
    assert cli("convert", path, "--offsets", "characters", "--ends", "exclusive").err == ""


@pytest.mark.parametrize("option", SHIFTED)
def test_a_stored_text_mends_shifted_offsets_exactly(option, warnings_logged):
    item = SHIFTED[option]
    [mended] = read_documents([item | {"entities": [item["entities"][0] | {"text": "Acme"}]}])
    assert quoted(mended) == [("Acme", "BRAND")]
    assert "1 records were mended" in warnings_logged()


@pytest.mark.parametrize(
    ("text", "copies"),
    [("서울에 갑니다", 1), ("서울에 갑니다", 30), ("東京へ、行く", 30), ("北京市", 1), ("서울역 앞", 1)],
)
def test_an_entity_may_end_inside_a_word_where_words_are_joined(text, copies, warnings_logged):
    assert len(list(read_documents([document(text, (0, 2, "LOC"))] * copies))) == copies
    assert warnings_logged() == ""


def test_inclusive_ends_are_noticed_in_korean(warnings_logged):
    list(read_documents([document(text, (0, 1, "LOC")) for text in ("서울에 갑니다", "부산 여행", "대구는 덥다")]))
    assert "it seems that ends are inclusive" in warnings_logged()


def test_an_offset_past_the_end_names_the_unit_that_fits():
    with pytest.raises(InputError, match="UTF-16 units: pass --offsets utf-16"):
        list(read_documents([document("🔥🔥 Acme", (5, 9, "BRAND"))]))


def test_inclusive_ends_are_noticed_in_chinese(corpora, warnings_logged):
    documents = list(read_documents(corpora / "cluener/dev.json"))
    shifted = [d | {"entities": [e | {"end": e["end"] - 1} for e in d["entities"]]} for d in documents]
    assert len(list(read_documents(documents))) == 1343
    assert warnings_logged() == ""
    list(read_documents(shifted, skip_bad=True))
    assert "it seems that ends are inclusive" in warnings_logged()


@pytest.mark.parametrize("start_of_file", ['{"text": "', '[{"text": "', "word"])
def test_an_endless_record_is_refused_within_a_memory_cap(start_of_file):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    arguments = ["--format", "text"] if start_of_file == "word" else []
    with start(*COMMAND, "convert", "-", *arguments, preexec_fn=cap) as process:
        _, err = process.communicate(start_of_file + "x" * (records.MAX_RECORD_CHARACTERS + 10))
    assert (process.returncode, "longer than the limit of 64,000,000" in err) == (2, True)


def test_too_many_types_are_refused_as_they_are_read():
    endless = (document("a", (0, 1, f"type{number}")) for number in range(10**9))
    with pytest.raises(InputError, match="row 10001: more entity types than the limit of 10,000"):
        list(read_documents(endless))


@pytest.mark.parametrize("form", ["jsonl", "conll", "array"])
def test_convert_holds_no_more_of_a_longer_file(form, tmp_path):
    def peak(count):
        path = tmp_path / "data"
        write_documents(queries(count), path, to=form) if form != "array" else path.write_text(
            json.dumps(queries(count), indent=1)
        )
        tracemalloc.start()
        write_documents(read_documents(path), tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(4000) < 1.3 * peak(1000)
