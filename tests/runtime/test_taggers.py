"""A stock token-classification checkpoint, wherever a model is only read."""

import pytest
import torch
from transformers import AutoModel, AutoModelForTokenClassification

from globalpointer_training import InputError, distill, evaluate, predict, view
from toys import BRANDS, COLORS, QUICK, document, encoder_config, queries, quoted

TAGS = ["O", "B-BRAND", "I-BRAND", "B-COLOR"]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory, tokenizer):
    """Its tags depend on the token alone. The later pieces of a word have tags that training never saw."""
    config = encoder_config(id2label=dict(enumerate(TAGS)), num_hidden_layers=0, max_position_embeddings=16)
    model, folder = AutoModelForTokenClassification.from_config(config), tmp_path_factory.mktemp("tagger")
    tags = dict.fromkeys(BRANDS, 1) | {"Watch": 2} | dict.fromkeys([*COLORS, "##s"], 3)
    with torch.no_grad():
        for weight in (*model.bert.embeddings.parameters(), *model.classifier.parameters()):
            weight.zero_()
        model.bert.embeddings.LayerNorm.weight += 1
        model.classifier.weight[:, :4] = torch.eye(4)
        for token, index in tokenizer.vocab.items():
            model.get_input_embeddings().weight[index, tags.get(token, 0)] = 1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_words_take_their_first_tokens_tag_in_texts_of_any_length(tagger):
    [short, long] = predict(tagger, ["red Acmes Watch, hats", "buy Tamsa Watch today " * 20])
    assert quoted(short) == [("Acmes Watch", "BRAND"), ("red", "COLOR")]
    assert quoted(long) == [("Tamsa Watch", "BRAND")] * 20


def test_it_is_scored_compared_and_viewed(tagger, trained, tmp_path):
    gold = [document("red Acme hat", ("red", "COLOR"), ("Acme", "BRAND"), ("Acme hat", "PRODUCT"))]
    assert evaluate(tagger, gold)["recall"] == 2 / 3
    assert evaluate(trained, gold, against=tagger)["against"]["fixed"] == 1
    view(gold, tagger, output=tmp_path / "page.html")
    assert "missed" in (tmp_path / "page.html").read_text()


def test_it_teaches_a_student(tagger, encoder, tmp_path):
    texts = [item["text"] for item in queries(200)]
    result = distill(tagger, texts, tmp_path / "student", encoder=encoder, made_up_texts=0, epochs=4, **QUICK)
    assert result["student"]["f1"] > 0.9


def test_a_student_may_keep_its_layers(tokenizer, tmp_path):
    config = encoder_config(id2label=dict(enumerate(TAGS)), num_hidden_layers=2)
    torch.manual_seed(0)
    AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path / "tagger")
    tokenizer.save_pretrained(tmp_path / "tagger")
    distill(tmp_path / "tagger", [item["text"] for item in queries(60)], tmp_path / "out", made_up_texts=0, epochs=1)
    config = AutoModel.from_pretrained(tmp_path / "out").config
    assert (config.labels, config.text_config.num_hidden_layers) == (["BRAND", "COLOR"], 1)


def test_one_without_its_classifier_is_refused(tagger, tmp_path, tokenizer):
    AutoModel.from_pretrained(tagger).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text((tagger / "config.json").read_text())
    with pytest.raises(InputError, match="would be left random"):
        evaluate(tmp_path, [document("red", ("red", "COLOR"))])
