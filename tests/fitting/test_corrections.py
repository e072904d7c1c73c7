"""Which labelling of a text wins."""

import pytest

from globalpointer_training import InputError, prepare
from toys import document, write_jsonl

TEXT = "Apple hat"
BRAND, FRUIT, NONE = document(TEXT, ("Apple", "BRAND")), document(TEXT, ("Apple", "FRUIT")), document(TEXT)
BY_LIST, BY_MODEL = {"labelled_by": "terms", "incomplete": True}, {"labelled_by": "model"}
ONLY_BRANDS, ONLY_THINGS = {"annotated_labels": ["BRAND"]}, {"annotated_labels": ["THING"]}
HAT = document(TEXT, ("hat", "THING")) | ONLY_THINGS


def corpus_of(files, folder, **options):
    paths = [write_jsonl(folder / f"{number}.jsonl", documents) for number, documents in enumerate(files)]
    return prepare(paths, **options).corpus


@pytest.mark.parametrize(
    ("files", "kept", "overruled"),
    [
        ([[FRUIT], [BRAND | BY_LIST] * 9], [FRUIT], 9),
        ([[FRUIT, *[BRAND | BY_MODEL] * 9]], [FRUIT], 9),
        ([[BRAND] * 9, [FRUIT]], [FRUIT], 9),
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
def test_the_most_trusted_labelling_wins(files, kept, overruled, encoder, tmp_path, caplog):
    caplog.set_level("INFO", "globalpointer_training")
    context = "context" if "context" in files[0][0] else None
    corpus = corpus_of(files, tmp_path, encoder=encoder, context=context)
    assert list(corpus.documents) == (kept or [item for file in files for item in file])
    assert (f"{overruled} documents were overruled" in caplog.text) == bool(overruled)


def test_a_new_model_needs_an_entity_that_is_not_overruled(encoder, tmp_path):
    with pytest.raises(InputError, match="nothing to learn"):
        corpus_of([[BRAND], [NONE]], tmp_path, encoder=encoder)


def test_a_correction_of_one_type_leaves_the_others_and_no_raw_copy(encoder, tmp_path):
    both = document(TEXT, ("Apple", "BRAND"), ("hat", "THING"))
    corpus = corpus_of([[both], [NONE | ONLY_BRANDS]], tmp_path, encoder=encoder, unlabelled=[TEXT, "another"])
    assert list(corpus.documents) == [HAT | {"relations": None}, NONE | ONLY_BRANDS]
    assert list(corpus.raw) == [document("another")]
