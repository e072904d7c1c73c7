import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from globalpointer_training import (
    InputError,
    convert,
    evaluate,
    load_pipeline,
    predict,
    prelabel,
    read_documents,
    write_documents,
)
from globalpointer_training.formats.texts import TextReader
from toys import document, queries, quoted, write_jsonl

WORDS = ["The", "U.S.", "-", "New York", "#deal", "n't", "3.5", '"', "東京タワー"]
TAGS = ["O", "B-LOC", "O", "B-LOC", "O", "O", "O", "O", "B-LOC"]
ROWS = "".join(f"{word}\t{tag}\n" for word, tag in zip(WORDS, TAGS, strict=True))


@given(
    pieces=st.lists(st.tuples(st.text(st.characters(codec="utf-8")), st.sampled_from([None, "A", "b c"])), max_size=6)
)
def test_flat_entities_survive_json_lines_and_conll(pieces, tmp_path_factory):
    text, entities = "x", [(0, 1, "A")]
    for piece, label in pieces:
        if label and piece and piece == piece.strip():
            entities.append((len(text), len(text) + len(piece), label))
        text += piece
    item, folder = document(text, *entities), tmp_path_factory.getbasetemp()
    for name in ("out.jsonl", "out.conll"):
        write_documents([item], folder / name)
        [back] = read_documents(folder / name, offsets="characters", ends="exclusive")
        assert back["entities"] == item["entities"]
        assert back["text"].split() == text.split()


def test_conll_counts_the_nesting_that_it_cannot_hold(tmp_path, warnings_logged):
    item = document("Acme boots!", ("Acme", "BRAND"), ("Acme boots", "PRODUCT"))
    write_documents([item], tmp_path / "out.conll")
    assert (tmp_path / "out.conll").read_text() == "# text = Acme boots!\nAcme\tB-PRODUCT\nboots\tI-PRODUCT\n!\tO\n\n"
    assert "1 nested" in warnings_logged()


def rows_of(path):
    return "".join(line for line in path.read_text("utf-8").splitlines(True)[:-1] if not line.startswith("# "))


@pytest.fixture(params=["conll", "tokens", "tokens beside a text", "table"])
def worded(request, tmp_path):
    record = {"tokens": WORDS, "ner_tags": TAGS}
    if request.param == "conll":
        (tmp_path / "in.conll").write_text(ROWS, "utf-8")
        return tmp_path / "in.conll"
    if request.param == "table":
        return pd.DataFrame([record])
    return write_jsonl(
        tmp_path / "in.jsonl", [record | ({} if request.param == "tokens" else {"text": " ".join(WORDS)})]
    )


def test_words_go_out_as_they_came(worded, tmp_path, warnings_logged):
    convert(worded, tmp_path / "between.jsonl")
    for source in (worded, tmp_path / "between.jsonl"):
        convert(source, tmp_path / "out.conll")
        assert rows_of(tmp_path / "out.conll") == ROWS
    assert warnings_logged() == ""


def test_predictions_fit_the_words_that_were_given(worded, trained, tmp_path, warnings_logged):
    ner = load_pipeline(trained, threshold=1e-6, overlap="flat")
    convert(worded, tmp_path / "between.jsonl")
    for source in (worded, tmp_path / "between.jsonl"):
        predict(ner, source, output=tmp_path / "out.conll")
        assert [row.partition("\t")[0] for row in rows_of(tmp_path / "out.conll").splitlines()] == WORDS
    [given] = predict(ner, tmp_path / "between.jsonl")
    [raw] = predict(ner, [given["text"]])
    edges = {edge for word in given["word_bounds"] for edge in word}
    assert [all({e["start"], e["end"]} <= edges for e in each["entities"]) for each in (given, raw)] == [True, False]
    assert "widened" not in warnings_logged()
    assert evaluate(ner, tmp_path / "out.conll")["f1"] == 1


def test_a_term_inside_a_given_word_is_widened_to_it(worded, tmp_path, warnings_logged):
    terms = [{"term": term, "label": "LOC"} for term in ("U.S", "New York", "東京")]
    prelabel(worded, terms, output=tmp_path / "out.conll")
    assert rows_of(tmp_path / "out.conll") == ROWS
    assert "2 entities started or ended inside" in warnings_logged()


@pytest.mark.parametrize("bounds", [[[0, 3], [3, 9]], [[0, 2], [4, 7]], [[4, 7], [0, 3]], [0, 3], [["a", "b"]]])
def test_words_that_do_not_fit_their_text_are_refused(bounds):
    records = [document("red hat") | {"word_bounds": bounds}]
    for read in (read_documents, TextReader):
        with pytest.raises(InputError, match=r'row 1: "word_bounds" has'):
            list(read(records))


def test_accepted_label_studio_predictions_read_back(tmp_path):
    documents = [item | {"market": "de"} for item in queries(3)]
    write_documents(documents, tmp_path / "tasks.json", to="label-studio")
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    back = list(read_documents([task | {"annotations": task["predictions"]} for task in tasks]))
    assert list(map(quoted, back)) == list(map(quoted, documents))
    assert back[0]["market"] == "de"


def test_an_interrupted_write_leaves_the_earlier_file_whole(tmp_path):
    def interrupted():
        yield from queries(1000)
        raise KeyboardInterrupt

    (tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_documents(interrupted(), tmp_path / "out.jsonl")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "earlier")]
