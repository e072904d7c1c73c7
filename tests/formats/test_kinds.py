"""Files of the same kinds as those in cases/files, in the forms that those do not show."""

import json
import zlib

import pytest
import spacy

from globalpointer_training import InputError, read_documents
from toys import document, quoted, write_jsonl

BOOTS = document("red Acme boots", ("Acme", "BRAND"))
HAT = document("Bolt hat", ("Bolt", "BRAND"))
TWO = [("red", "O"), ("Acme", "B-BRAND"), ("boots", "O")], [("Bolt", "B-BRAND"), ("hat", "O")]


def rows(pattern, header="", gap=""):
    blocks = [
        "".join(pattern.format(s=s, n=n, word=word, tag=tag) + "\n" for n, (word, tag) in enumerate(words, 1))
        for s, words in enumerate(TWO, 1)
    ]
    return header + gap.join(blocks)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data").write_text(content, "utf-8")
        return [{key: item[key] for key in BOOTS} for item in read_documents(tmp_path / "data", **options)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        rows("{s},{word},{tag}", "review,word,tag\n"),
        rows("{word},{tag},q{s}", "token,label,query_id\n"),
        rows("1,{s},{n},{word},{tag}", "doc_id,phrase_id,token_id,token,ner\n"),
        rows("{s},{word},{tag}", "id,word,tag\n").replace("red,O\n", "red,O\n,,\n"),
        rows("{n},{word},{tag}", "id,word,tag\n"),
        rows("7,{word},{tag}", "doc_id,word,tag\n", "\n"),
        rows("{s}\t{n}\t{word}\t{tag}"),
        rows("s{s}\t{word}\t{tag}"),
        rows("s{s}\t{word}\t{tag}", gap="\n"),
        rows("{n} {word} {tag}"),
        rows("{tag} {word}", gap="\n"),
        rows("{tag}\t{word}", gap="\n").replace("B-", ""),
        rows("{word}\t{tag}", gap="\n").replace("B-BRAND", "BRAND_B").replace("\tO", "\t-"),
        'sentence,word_labels\nred Acme boots,"O,B-BRAND,O"\nBolt hat,"B-BRAND,O"\n',
        "tokens\ttags\nred Acme boots\tO B-BRAND O\nBolt hat\tB-BRAND O\n",
        "text,ner_tags\n\"['red','Acme','boots']\",\"['O','B-BRAND','O']\"\n['Bolt' 'hat'],['B-BRAND' 'O']\n",
        "text,annotation\nred Acme boots,\"{'entities': [(4, 8, 'BRAND')]}\"\n"
        "Bolt hat,\"{'entities': [(0, 4, 'BRAND')]}\"\n",
        'red <ENAMEX TYPE="BRAND">Acme</ENAMEX> boots\n<BRAND>Bolt</BRAND> hat\n',
        "nlu:\n- intent: a\n  examples:\n  - text: |\n      red [Acme](BRAND:x) boots\n  - text: '[Bolt](BRAND) hat'\n",
    ],
)
def test_other_forms(content, read):
    assert read(content) == [BOOTS, HAT]


def test_a_quoted_word_may_hold_a_line_break(read):
    content = 'sentence,word,tag\n1,"Ac\n\nme",B-BRAND\n1,",O\n1,,,O\n1,"a,b",O\n'
    assert read(content) == [document('Ac\n\nme " , a,b', ("Ac\n\nme", "BRAND"))]


def test_an_unknown_format_is_read_by_the_names_that_the_user_gives(read):
    record = json.dumps({"doc": BOOTS["text"], "marks": [{"at": {"from": 4}, "size": 4, "kind": "BRAND"}]})
    with pytest.raises(InputError, match="--text-column"):
        read(record)
    assert read(record, field_names="text=doc,entities=marks,start=at.from,length=size,label=kind") == [BOOTS]
    with pytest.raises(InputError, match="lacks the key 'mark'"):
        read(record, field_names={"text": "doc", "entities": "mark"})
    with pytest.raises(InputError, match="--field-names"):
        read(json.dumps({"text": "Acme", "entities": [{"from": 0, "to": 4, "text": "Acme", "label": "A"}]}))


def test_vertex_leaves_out_a_start_of_zero(read):
    record = {"textContent": "Bolt hat", "textSegmentAnnotations": [{"endOffset": "4", "displayName": "BRAND"}]}
    assert read(json.dumps(record)) == [HAT]


def test_the_rows_of_a_text_need_not_be_neighbours():
    def row(text, prompt, *spans):
        return {"content": text, "prompt": prompt, "result_list": [{"start": s, "end": e} for s, e in spans]}

    records = [row("red Acme", "BRAND", (4, 8)), row("hat", "BRAND"), row("red Acme", "COLOR", (0, 3))]
    assert list(map(quoted, read_documents(records))) == [[("Acme", "BRAND"), ("red", "COLOR")], []]


def test_relations_follow_their_entities():
    entities = [{"type": "B", "start": 1, "end": 2}, {"type": "A", "start": 0, "end": 1}]
    [item] = read_documents([{"tokens": ["a", "b"], "entities": entities, "relations": [{"head": 0, "tail": 1}]}])
    assert (quoted(item), item["relations"]) == ([("a", "A"), ("b", "B")], [{"head": 1, "tail": 0}])


def test_doccano_offsets_after_an_emoji_are_read_once_the_unit_is_given(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "🔥東京に行く", "label": [[2, 4, "CITY"]]}])
    assert quoted(*read_documents(path, offsets="utf-16")) == [("東京", "CITY")]


def test_missing_annotation_in_a_spacy_file_is_not_taken_for_outside(tmp_path, warnings_logged):
    docs = [spacy.tokens.Doc(spacy.vocab.Vocab(), ["Bolt", "hat"], [True, False]) for _ in range(3)]
    for doc, default in zip(docs, ("outside", "missing"), strict=False):
        doc.set_ents([spacy.tokens.Span(doc, 0, 1, "BRAND")], default=default)
    spacy.tokens.DocBin(docs=docs).to_disk(tmp_path / "a.spacy")
    with pytest.raises(InputError, match="document 2: is only partly annotated"):
        list(read_documents(tmp_path / "a.spacy"))
    assert list(read_documents(tmp_path / "a.spacy", skip_bad=True)) == [HAT]
    assert "1 documents with no annotation" in warnings_logged()


def test_a_file_of_labels_reaches_only_into_its_own_folder(tmp_path):
    (tmp_path / "other.txt").write_text("Bolt hat")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/labels.csv").write_text("File,Begin Offset,End Offset,Type\n../other.txt,0,4,BRAND\n")
    with pytest.raises(InputError, match="no file in its folder"):
        list(read_documents(tmp_path / "in"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: &a [x]\nnlu:\n- *a\n", "alias"),
        ("<A>a</A> <B>b\n", "never closes <B>"),
        ("text,entities\na," + "[" * 5000 + "\n", "not valid JSON or a Python list"),
        ("text,entities\na,[(print(1))]\n", "not valid JSON or a Python list"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_spacy_file_that_unpacks_to_something_huge_is_refused(tmp_path):
    (tmp_path / "small.spacy").write_bytes(zlib.compress(bytes(60_000_000)))
    with pytest.raises(InputError, match=r"small\.spacy unpacks to more than"):
        list(read_documents(tmp_path / "small.spacy"))
