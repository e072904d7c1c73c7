import pytest

from globalpointer_training import read_documents
from toys import document

UNSORTED = document("hat by Acme in red", ("red", "COLOR"), ("hat", "PRODUCT"), ("Acme", "BRAND"))


def test_sorting_entities_keeps_relations_right():
    [item] = read_documents([UNSORTED | {"relations": [{"head": 0, "tail": 1, "label": "COLOR_OF", "note": "x"}]}])
    assert [entity["label"] for entity in item["entities"]] == ["PRODUCT", "BRAND", "COLOR"]
    assert item["relations"] == [{"head": 2, "tail": 0, "label": "COLOR_OF", "note": "x"}]


@pytest.mark.parametrize("relations", [[[0, 1, "COLOR_OF"]], [{"from": 0, "to": 1}]], ids=str)
def test_entities_stay_in_place_under_relations_of_another_shape(relations):
    assert list(read_documents([UNSORTED | {"relations": relations}])) == [UNSORTED | {"relations": relations}]
