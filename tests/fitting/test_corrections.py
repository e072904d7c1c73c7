"""Which labelling of a text wins."""

import pytest

from globalpointer_training.fitting.data.sources import apply_corrections
from globalpointer_training.fitting.data.spool import Spool
from globalpointer_training.formats.documents import DocumentReader
from globalpointer_training.formats.options import ReadingOptions
from toys import document

TEXT = "Apple hat"
BRAND, FRUIT, NONE = document(TEXT, ("Apple", "BRAND")), document(TEXT, ("Apple", "FRUIT")), document(TEXT)
BY_LIST, BY_MODEL = {"labelled_by": "terms", "incomplete": True}, {"labelled_by": "model"}
ONLY_BRANDS, ONLY_THINGS = {"annotated_labels": ["BRAND"]}, {"annotated_labels": ["THING"]}
HAT = document(TEXT, ("hat", "THING")) | ONLY_THINGS


def spool_of(files, path):
    return Spool([DocumentReader(file, ReadingOptions(format="globalpointer")) for file in files], path)


@pytest.mark.parametrize(
    ("files", "kept", "overruled"),
    [
        ([[FRUIT], [BRAND | BY_LIST] * 9], [FRUIT], 9),
        ([[FRUIT, *[BRAND | BY_MODEL] * 9]], [FRUIT], 9),
        ([[BRAND] * 9, [NONE]], [NONE], 9),
        ([[BRAND | BY_MODEL], [FRUIT | BY_MODEL]], [FRUIT | BY_MODEL], 1),
        ([[BRAND | BY_LIST], [FRUIT | BY_LIST]], [FRUIT | BY_LIST], 1),
        ([[BRAND | BY_LIST], [HAT | BY_LIST]], [BRAND | BY_LIST, HAT | BY_LIST], 0),
        ([[BRAND], [BRAND]], [BRAND, BRAND], 0),
        ([[BRAND], [NONE | BY_LIST]], [BRAND], 0),
        ([[BRAND, FRUIT]], [BRAND, FRUIT], 0),
        ([[BRAND | ONLY_BRANDS], [HAT]], [BRAND | ONLY_BRANDS, HAT], 0),
        ([[BRAND | {"context": "phones"}], [FRUIT | {"context": "food"}]], None, 0),
    ],
    ids=[
        "a person beats a later list",
        "a person beats a model in one file",
        "the later file wins",
        "the later model wins",
        "the later list wins",
        "lists that do not clash add up",
        "agreement overrules nothing",
        "a list adds nothing to a complete labelling",
        "equals in one file both stay",
        "other types do not clash",
        "another context is another text",
    ],
)
def test_the_most_trusted_labelling_wins(files, kept, overruled, tmp_path):
    documents = spool_of(files, tmp_path / "documents")
    assert apply_corrections(documents, spool_of([], tmp_path / "raw"), "context") == overruled
    assert list(documents) == (kept or [item for file in files for item in file])


def test_a_correction_of_one_type_leaves_the_others_and_no_raw_copy(tmp_path):
    both = document(TEXT, ("Apple", "BRAND"), ("hat", "THING"))
    documents = spool_of([[both], [NONE | ONLY_BRANDS]], tmp_path / "documents")
    raw = spool_of([[NONE, document("another")]], tmp_path / "raw")
    assert apply_corrections(documents, raw, None) == 1
    assert (list(documents), list(raw)) == ([HAT | {"relations": None}, NONE | ONLY_BRANDS], [document("another")])
