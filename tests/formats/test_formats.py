"""Each format, on made-up samples in the shapes that its tools write."""

import json

import datasets
import pytest

from globalpointer_training import InputError, load_documents, read_documents
from toys import document, quoted

TEXT = "Ann met Bo Li"
PEOPLE = document(TEXT, ("Ann", "PER"), ("Bo Li", "PER"))
WORDS = TEXT.split()
SPANS = [(0, 3), (8, 13)]


def regions():
    return [{"start": s, "end": e, "text": TEXT[s:e], "labels": ["PER"]} for s, e in SPANS]


def annotation(**flags):
    return {"result": [{"type": "labels", "value": region} for region in regions()], **flags}


TRIPLES = [[s, e, "PER"] for s, e in SPANS]
RECORDS = {
    "globalpointer": PEOPLE,
    "globalpointer/type": {"text": TEXT, "spans": [{"start": s, "end": float(e), "type": "PER"} for s, e in SPANS]},
    "cluener": {"text": TEXT, "label": {"PER": {"Bo Li": [[8, 12]], "Ann": [[0, 2]]}}},
    "cmeee": {"text": TEXT, "entities": [{"start_idx": s, "end_idx": e - 1, "type": "PER"} for s, e in SPANS]},
    "cmeee/exclusive": {
        "text": TEXT,
        "entities": [{"start_idx": s, "end_idx": e, "type": "PER", "entity": TEXT[s:e]} for s, e in SPANS],
    },
    "stockmark": {"text": TEXT, "entities": [{"name": TEXT[s:e], "span": [s, e], "type": "PER"} for s, e in SPANS]},
    "label-studio": {"data": {"text": TEXT}, "annotations": [annotation(), {"result": [], "was_cancelled": True}]},
    "label-studio/old": {"data": {"review": TEXT}, "completions": [annotation()]},
    "label-studio/truth": {"data": {"text": TEXT}, "annotations": [annotation(ground_truth=True), {"result": []}]},
    "label-studio/min": {"text": TEXT, "people": regions()},
    "doccano": {"text": TEXT, "label": TRIPLES},
    "doccano/old": {"data": TEXT, "labels": TRIPLES},
    "doccano/relations": {
        "text": TEXT,
        "entities": [{"start_offset": s, "end_offset": e, "label": "PER"} for s, e in SPANS],
    },
    "prodigy": {"text": TEXT, "spans": PEOPLE["entities"], "tokens": [{"text": "Ann"}], "answer": "accept"},
    "spacy": [TEXT, {"entities": TRIPLES}],
    "spacy/object": {"content": TEXT, "entities": [[*triple, "#f00"] for triple in TRIPLES]},
    "gliner": {"tokenized_text": WORDS, "ner": [[0, 0, "PER"], [2, 3, "PER"]]},
    "w2ner": {"sentence": WORDS, "ner": [{"index": index, "type": "PER"} for index in ([0], [2, 3], [0, 3])]},
    "mentions": {
        "tokens": WORDS,
        "entity_mentions": [{"start": s, "end": e, "entity_type": "PER"} for s, e in [(0, 1), (2, 4)]],
    },
    "tags": {"tokens": WORDS, "ner_tags": ["B-PER", "O", "B-PER", "I-PER"]},
}
CONTAINERS = {
    "lines": lambda record: f"\n{json.dumps(record)}\n\n{json.dumps(record)}",
    "array": lambda record: json.dumps([record] * 2),
    "indented array": lambda record: json.dumps([record] * 2, indent=2),
    "indented records": lambda record: f"{json.dumps(record, indent=1)}\n" * 2,
    "wrapped": lambda record: json.dumps({"classes": ["PER"], "annotations": [record] * 2}),
}


def tagged(tags, pattern="{word} {tag}"):
    pairs = enumerate(zip(WORDS, tags.split(), strict=True), 1)
    return "".join(pattern.format(number=number, word=word, tag=tag) + "\n" for number, (word, tag) in pairs)


IOB2 = "B-PER O B-PER I-PER"
COLUMNS = {
    "IOB1": tagged("I-PER O I-PER I-PER"),
    "IOB2": tagged(IOB2, "{word}\t{tag}"),
    "BIOES": tagged("S-PER O B-PER E-PER"),
    "BILOU": tagged("U-PER O B-PER L-PER"),
    "bare": tagged("PER O PER PER"),
    "lower case": tagged("b-PER o b_PER i_PER"),
    "commas": tagged(IOB2, "{word},{tag}"),
    "aligned": tagged(IOB2, "{word:8}{tag}  "),
    "CoNLL-2003": "-DOCSTART- -X- -X- O\n\n" + tagged(IOB2, "{word} NNP B-NP {tag}"),
    "Universal NER": f"# text = {TEXT}\n" + tagged(IOB2, "{number}\t{word}\t{tag}\t-\t-"),
    "CoNLL-U": tagged(IOB2, "{number}\t{word}" + "\t_" * 7 + "\tNER={tag}"),
    "CoNLL-U Plus": "# global.columns = ID FORM CONLL:NER MISC\n" + tagged(IOB2, "{number}\t{word}\t{tag}\t_"),
    "CSV": "Sentence #,Word,POS,Tag\nSentence: 1" + tagged(IOB2, ",{word},NN,{tag}"),
    "CSV with a title": "My export;;\n\nTAG;Sentence_id;WORD\n" + tagged("PER OTHER PER PER", '{tag};7;"{word}"\n;;'),
    "CSV with spaces": "sentence, word, tag\n" + tagged(IOB2, '1, "{word}", {tag}'),
    "quoted TSV": '"token"\t"label"\n' + tagged(IOB2, '"{word}"\t"{tag}"'),
    "TSV": "token\tlabel\n" + tagged(IOB2, "{word}\t{tag}"),
    "a document a row": f'text,label\n{TEXT},"{json.dumps(TRIPLES).replace(chr(34), chr(34) * 2)}"\n',
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_documents(tmp_path / name, **options))

    return read


def as_saved(content):
    return [content, "\ufeff" + content, content.replace("\n", "\r\n"), content.replace("\n", "\r"), content + "\n \n"]


@pytest.mark.parametrize("name", RECORDS)
def test_json_records_in_every_container(name, read):
    expected = PEOPLE | ({"answer": "accept"} if name == "prodigy" else {})
    for container, write in CONTAINERS.items():
        for content in as_saved(write(RECORDS[name])):
            assert read(content) == read(content, format=name.split("/")[0]) == [expected] * 2, container


@pytest.mark.parametrize("name", COLUMNS)
def test_column_files(name, read):
    for content in as_saved(COLUMNS[name]):
        assert read(content, "data.csv") == [PEOPLE]


@pytest.mark.parametrize(
    "content",
    [
        "Bank B-ORG O\nof I-ORG O\nChina I-ORG B-LOC\n",
        "Bank B-ORG\nof I-ORG\nChina B-LOC I-ORG\n",
        "Bank B-ORG\nof I-ORG\nChina I-ORG|B-LOC\n",
    ],
)
def test_nested_tags(content, read):
    assert quoted(*read(content)) == [("Bank of China", "ORG"), ("China", "LOC")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a I-X\nb B-X\nc I-Y\n", document("a b c", ("a", "X"), ("b", "X"), ("c", "Y"))),
        ("北 B-LOC\n京 M-LOC\n市 E-LOC\n2 O\n0 O\n", document("北京市20", ("北京市", "LOC"))),
        ("iPhone B-X\nケース O\nを O\n", document("iPhoneケースを", ("iPhone", "X"))),
        ("the O\n北京 B-X\noffice O\n", document("the 北京 office", ("北京", "X"))),
        ('# a comment\n#\tO\n#tag\tB-X\n"\tO\n', document('# #tag "', ("#tag", "X"))),
        ("# text = Oslo, Norway\nOslo B-X\n, O\nNorway O\n", document("Oslo, Norway", ("Oslo", "X"))),
        (
            "# text = zum Rhein\n1-2\tzum\t_\n1\tzu\tO\n2\tdem\tO\n3\tRhein\tB-X\n",
            document("zum Rhein", ("Rhein", "X")),
        ),
    ],
)
def test_words_become_a_text(content, expected, read):
    assert read(content) == [expected]


@pytest.mark.parametrize(
    ("text", "start"),
    [("A\nBo Li", 2), ("A\r\nBo Li", 3), ("A\r\nBo Li", 2), ("\ufeffA\nBo Li", 2), ("\ufeffA\nBo Li", 3)],
)
def test_brat(text, start, tmp_path, warnings_logged):
    (tmp_path / "a.txt").write_bytes(text.encode())
    (tmp_path / "b.txt").write_text("not annotated")
    lines = [
        f"T1\tPER {start} {start + 5}\tBo Li",
        f"T2\tPER 0 1;{start + 3} {start + 5}\tA Li",
        "R1\tKnows Arg1:T1 Arg2:T2",
    ]
    (tmp_path / "a.ann").write_text("\r\n".join(lines))
    [item] = read_documents(tmp_path)
    assert (quoted(item), item["id"]) == ([("Bo Li", "PER")], "a")
    assert all(note in warnings_logged() for note in ("1 discontinuous", "1 relations", "1 .txt files"))


@pytest.mark.parametrize("separator", ",;\t")
def test_comprehend_labels_that_went_through_a_spreadsheet(separator, tmp_path):
    def save(end):
        table = f"File,Line,Begin Offset,End Offset,Type\na.txt,0,4,{end},BRAND\n"
        (tmp_path / "labels.csv").write_text(table.replace(",", separator))

    (tmp_path / "a.txt").write_text("red Acme boots\n")
    save("8.0")
    assert list(map(quoted, read_documents(tmp_path))) == [[("Acme", "BRAND")]]
    save("n/a")
    with pytest.raises(InputError, match=r"labels\.csv: line 2 has 'n/a' under 'End Offset'"):
        list(read_documents(tmp_path))


def test_unusable_tasks_are_counted_in_one_warning(read, warnings_logged):
    records = [
        RECORDS["prodigy"] | {"answer": "reject"},
        {"data": {"text": "x"}, "predictions": [annotation()]},
        PEOPLE,
    ]
    assert read(json.dumps(records)) == [PEOPLE]
    [warning] = warnings_logged().splitlines()
    assert "1 rejected" in warning
    assert "1 unannotated" in warning


def data_sets():
    names = datasets.ClassLabel(names=["O", "B-PER", "I-PER", "PER"])
    tags = datasets.Dataset.from_list([{"tokens": WORDS, "ner_tags": [1, 0, 1, 2]}])
    columns = datasets.Dataset.from_list([{"text": TEXT, "spans": {"start": [0, 8], "end": [3, 13], "label": [3, 3]}}])
    spans = columns.features["spans"] | {"label": datasets.List(names)}
    return [
        tags.cast_column("ner_tags", datasets.List(names)),
        columns.cast_column("spans", spans),
        datasets.Dataset.from_list([PEOPLE]),
    ]


@pytest.mark.parametrize("index", range(3))
def test_hugging_face_data_sets(index, tmp_path):
    data = data_sets()[index]
    data.to_parquet(tmp_path / "data.parquet")
    data.save_to_disk(tmp_path / "one")
    splits = datasets.DatasetDict(train=data, test=data.repeat(2))
    splits.save_to_disk(tmp_path / "two")
    paths = [tmp_path / name for name in ("data.parquet", "one", "two")]
    for source in (data, data.with_format("numpy"), data.to_iterable_dataset(), splits, *paths):
        assert load_documents(source).to_list() == [PEOPLE]
    assert len(load_documents(tmp_path / "two", split="test")) == 2
    with pytest.raises(InputError, match="splits train, test"):
        load_documents(splits, split="dev")


def test_extra_keys_of_any_type_survive_a_data_set(tmp_path):
    extras = [
        {},
        {"id": 1, "market": "de"},
        {"id": "2", "meta": {"a": [1]}},
        {"id": "x", "meta": {"b": None}, "big": 2**63},
    ]
    data = load_documents([PEOPLE | extra for extra in extras])
    data.to_parquet(tmp_path / "data.parquet")
    for rows in (data, read_documents(tmp_path / "data.parquet")):
        assert [{key: value for key, value in row.items() if value is not None} for row in rows] == [
            PEOPLE | extra for extra in extras
        ]


def test_a_lone_surrogate_is_replaced_and_counted(warnings_logged):
    [item] = load_documents([document("\ud83d Acme", ("Acme", "BRAND"))])
    assert (item["text"], quoted(item)) == ("\ufffd Acme", [("Acme", "BRAND")])
    assert "1 lone surrogates" in warnings_logged()


@pytest.mark.parametrize(
    ("name", "documents", "entities"),
    [
        ("cluener/dev.json", 1343, 3072),
        ("queryner", 7841, 17507),
        ("genia/test.jsonl", 1854, 5506),
        ("germeval2014/germ.dev.iob2", 2200, 2886),
        ("nerel/dev", 94, 5583),
        ("nerel/train", 746, None),
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("wnut17/emerging.test.annotated", 1287, 1079),
        ("stockmark-ja", 5343, 13185),
        ("peoples-daily/example.dev", 2318, 3819),
        ("crossner/ai", 100, 531),
        ("mit-restaurant/test.json", 1520, 3150),
        ("conll04/dev.json", 231, 893),
        ("formats/label-studio-2020.json", 261, 663),
        ("formats/doccano-setswana.jsonl", 454, 444),
        ("formats/doccano-relations.jsonl", 1, 4),
        ("formats/prodigy-headlines.jsonl", 372, 303),
        ("formats/spacy-pairs.json", 8, 8),
        ("formats/gliner.json", 64, 236),
        ("formats/cmeee.json", 5000, 20300),
        ("formats/w2ner-genia.json", 1854, 5506),
        ("formats/mentions-genia.jsonlines", 1765, 4714),
        ("formats/layers-genia.iob2", 1669, 4337),
        ("formats/wojood.txt", 158, 470),
        ("formats/wikigold.conll.txt", 1696, 3558),
        ("formats/resume.bmes", 463, 1497),
        ("formats/uner-english.iob2", 2001, 966),
        ("formats/nerkor.conllup", 17, 8),
        ("formats/words-sinhala.csv", 116, None),
        ("formats/brat-discontinuous", 1, 33),
    ],
)
def test_public_files_have_their_published_counts(name, documents, entities, corpora, warnings_logged):
    items = list(read_documents(corpora / name))
    assert len(items) == documents
    assert entities in (None, sum(len(item["entities"]) for item in items))
    assert "it seems" not in warnings_logged()
