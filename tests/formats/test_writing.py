import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from globalpointer_training import read_documents, write_documents
from toys import document, queries, quoted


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
