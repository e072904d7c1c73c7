import copy
import pickle
from itertools import count, islice

import pandas as pd
import pytest
from datasets import Dataset
from transformers import AutoModel, AutoTokenizer, pipeline
from transformers.pipelines.pt_utils import KeyDataset

from globalpointer_training import InputError, load_pipeline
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


@pytest.mark.parametrize("bad", [None, 3, b"text", {"title": "x"}, pd.DataFrame({"text": ["x"]})], ids=type)
def test_what_is_not_text_is_refused(ner, bad):
    with pytest.raises(TypeError, match="takes"):
        ner(bad)


def test_threshold_may_be_given_per_type(ner):
    assert found(ner("red Acme boots", threshold={"BRAND": 1, "COLOR": 1})) == [("Acme boots", "PRODUCT")]


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA], ids=repr)
def test_a_missing_text_is_named_by_its_position(ner, missing):
    with pytest.raises(TypeError, match=f"position 2 is {missing}"):
        ner(["red", "hat", missing])


def test_a_threshold_for_one_type_leaves_the_others_tuned(trained):
    model = AutoModel.from_pretrained(trained, threshold={"COLOR": 1})
    ner = GlobalPointerPipeline(model, AutoTokenizer.from_pretrained(trained), threshold={"PRODUCT": 1})
    assert found(ner("red Acme boots", threshold={"BRAND": 0.6})) == [("Acme", "BRAND")]
    assert type(model.config).from_dict(model.config.to_dict(), threshold={"BRAND": 0.6}).thresholds() == {
        "BRAND": 0.6,
        "COLOR": 1,
        "PRODUCT": AutoModel.from_pretrained(trained).config.threshold,
    }


def test_a_sized_input_gives_an_iterator_with_a_length(ner):
    table = pd.DataFrame({"text": ["red Acme hat", "", "blue Tamsa scarf"]}, index=[7, 5, 7])
    expected = ner(list(table.text))
    assert table.assign(found=ner(table.text)).found.tolist() == expected
    results = ner(KeyDataset(Dataset.from_pandas(table), "text"))
    assert (len(results), next(results), list(results)) == (3, expected[0], expected[1:])


def test_the_stock_pipelines_options(ner, tokenizer):
    assert found(ner("red Acme hat", ignore_labels=["O", "PRODUCT"], aggregation_strategy="simple")) == [
        ("Acme", "BRAND"),
        ("red", "COLOR"),
    ]
    strided, configured = (
        GlobalPointerPipeline(make_model(window_length=12, window_overlap=n), tokenizer) for n in (1, 7)
    )
    assert strided("red hat " * 12, stride=7) == configured("red hat " * 12) != strided("red hat " * 12)
    with pytest.raises(TypeError, match="Did you mean 'threshold'"):
        ner("red", treshold=0.3)


def test_the_stock_task_on_a_model_object_says_what_to_write(ner):
    with pytest.raises(TypeError, match=r'write pipeline\("globalpointer-ner"'):
        pipeline("ner", model=ner.model, tokenizer=ner.tokenizer)("red Acme hat")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda ner: pickle.loads(pickle.dumps(ner))], ids=["deep", "pickled"])
def test_a_copy_in_bf16_answers_alike_with_weights_of_its_own(clone, trained):
    ner, text = load_pipeline(trained, precision="bf16", threshold=0.01), "red [SEP] Acme hat"
    other, expected = clone(ner), ner(text)
    ner.model.get_input_embeddings().weight.data.zero_()
    assert other(text) == expected != ner(text)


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


def test_words_get_a_tag_each(ner):
    words, options = ["buy", "red", "Acme", "boots"], {"is_split_into_words": True, "shape": "tags"}
    assert ner(words, **options, types=["COLOR", "PRODUCT"]) == ["O", "B-COLOR", "B-PRODUCT", "I-PRODUCT"]
    assert ner([words, [], ["", " "]], **options, types="BRAND") == [["O", "O", "B-BRAND", "O"], [], ["O", "O"]]
    assert ner(words, is_split_into_words=True) == ner(" ".join(words))
    with pytest.raises(InputError, match="is_split_into_words"):
        ner("red hat", shape="tags")
    with pytest.raises(TypeError, match="a list of strings"):
        ner("red hat", **options)


@pytest.mark.parametrize("overlap", ["all", "cover"])
def test_no_entity_cuts_a_given_word(tokenizer, overlap):
    ner = GlobalPointerPipeline(make_model(window_length=16, window_overlap=8), tokenizer, is_split_into_words=True)
    words = ["U.S.", "red-blue", "qzx", ",", "500ml", "New York"] * 3
    text = " ".join(words)
    entities = ner(words, overlap=overlap, threshold=0.3)
    starts = {len(" ".join([*words[:count], ""])) for count in range(len(words))}
    assert {entity["start"] for entity in entities} <= starts
    assert {entity["end"] + 1 for entity in entities} <= {*starts, len(text) + 1}
    assert len(entities) > 2
    assert len(ner(words, overlap=overlap, shape="tags")) == len(words)
