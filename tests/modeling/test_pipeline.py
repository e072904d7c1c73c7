from itertools import count, islice

import pytest
from transformers import AutoModel, AutoTokenizer, pipeline

from modeling_globalpointer import GlobalPointerPipeline
from toys import document, found, make_model, queries, quoted


@pytest.fixture(scope="module")
def ner(trained):
    return pipeline("globalpointer-ner", trained)


def test_gives_nested_entities_in_the_stock_shape(ner):
    entities = ner("red Acme boots")
    assert all(0.5 < entity.pop("score") <= 1 for entity in entities)
    assert entities == [
        {"entity_group": "COLOR", "word": "red", "start": 0, "end": 3},
        {"entity_group": "PRODUCT", "word": "Acme boots", "start": 4, "end": 14},
        {"entity_group": "BRAND", "word": "Acme", "start": 4, "end": 8},
    ]


def test_a_list_keeps_its_order_in_any_batch_size(ner):
    documents = queries(150, seed=2)
    for batch_size in (1, 3, None):
        results = ner([item["text"] for item in documents], batch_size=batch_size)
        assert list(map(found, results)) == list(map(quoted, documents))


def test_an_endless_generator_is_read_lazily(ner):
    results = ner(f"{'buy ' * (number % 3)}red Acme hat" for number in count())
    assert [entities[0]["start"] for entities in islice(results, 4)] == [0, 4, 8, 0]


def test_empty_inputs(ner):
    assert ner("") == ner(" \n") == ner([]) == []
    assert ner(["", "red Acme hat"])[0] == []


@pytest.mark.parametrize("bad", [None, 3, b"text", {"text": "x"}, ["fine", None]], ids=repr)
def test_what_is_not_text_is_refused(ner, bad):
    with pytest.raises(TypeError, match="takes"):
        ner(bad)


def test_threshold_may_be_given_per_type(ner):
    assert found(ner("red Acme boots", threshold={"BRAND": 1, "COLOR": 1})) == [("Acme boots", "PRODUCT")]


def test_an_untrained_head_is_capped_with_a_warning(tokenizer, warnings_logged):
    entities = GlobalPointerPipeline(make_model(), tokenizer)("red " * 200)
    assert len(entities) == 8 * 202
    assert "Left out" in warnings_logged()


def test_a_model_trained_on_short_texts_invents_no_long_spans(trained):
    model, tokenizer = AutoModel.from_pretrained(trained), AutoTokenizer.from_pretrained(trained)
    text = " ".join(item["text"] for item in queries(15))

    def longest():
        return max(len(entity["word"].split()) for entity in GlobalPointerPipeline(model, tokenizer)(text))

    assert longest() <= 9
    model.longest_trained_span.zero_()
    assert longest() > 9


def test_an_entity_is_found_once_wherever_it_lies_among_windows(learn):
    texts = [f"{'filler ' * before}Acme boots{' filler' * (30 - before)}" for before in range(30)]
    documents = [document(text, ("Acme boots", "PRODUCT")) for text in texts]
    ner = learn(documents, window_length=16, window_overlap=6, epochs=3)
    for before in range(495, 510):
        [entity] = ner(f"{'filler ' * before}Acme boots{' filler' * 20}")
        assert (entity["start"], entity["word"]) == (7 * before, "Acme boots")
