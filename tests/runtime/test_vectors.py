"""`embed`: vectors for texts, tokens and entities."""

import numpy as np
import pytest
import torch
from datasets import Dataset
from transformers import AutoModel, AutoTokenizer

from globalpointer_training import InputError, embed, predict
from toys import encoder_config

TEXTS = ["buy red Acme boots today", "", "blue hat4u"]


def stock(model, text):
    with torch.no_grad():
        network = AutoModel.from_pretrained(model).base_model
        inputs = AutoTokenizer.from_pretrained(model)(text, return_tensors="pt")
        return network(**inputs).last_hidden_state[0].numpy()


def assert_vectors(rows, expected):
    np.testing.assert_allclose([row["vector"] for row in rows], expected, atol=1e-5)


def test_short_texts_have_the_stock_encoders_vectors(encoder):
    states = [stock(encoder, text) for text in TEXTS]
    assert_vectors(embed(encoder, TEXTS), [rows.mean(0) for rows in states])
    assert_vectors(embed(encoder, TEXTS, pooling="cls"), [rows[0] for rows in states])
    tokens = list(embed(encoder, TEXTS, per="token"))
    assert_vectors(tokens, np.concatenate([rows[1:-1] for rows in states]))
    assert [(row["document"], row["start"], row["text"]) for row in tokens[4:6]] == [(0, 19, "today"), (2, 0, "blue")]


def test_an_entitys_vector_is_the_mean_of_its_tokens(trained):
    rows, states = list(embed(trained, TEXTS[:1], per="entity")), stock(trained, TEXTS[0])
    assert [(row["text"], row["label"]) for row in rows] == [
        ("red", "COLOR"),
        ("Acme boots", "PRODUCT"),
        ("Acme", "BRAND"),
    ]
    assert_vectors(rows, [states[2], states[3:5].mean(0), states[3]])


def test_each_token_of_a_long_text_counts_once(real_tokenizer, tmp_path):
    """With no layers and no positions, a token's vector is the same in any window."""
    tokenizer = real_tokenizer("FacebookAI/roberta-base")
    config = encoder_config("roberta", num_hidden_layers=0, max_position_embeddings=18)
    config.vocab_size = len(tokenizer)
    model = AutoModel.from_config(config).eval().requires_grad_(False)
    model.embeddings.position_embeddings.weight.zero_()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    text = "red 🥾 boots, size 42 " * 20
    states = model(torch.tensor(tokenizer(text).input_ids)[:, None]).last_hidden_state
    assert_vectors(embed(tmp_path, [text]), states.mean(0))
    assert "".join(row["text"] for row in embed(tmp_path, [text], per="token")) == text.replace(" ", "")


def test_the_command_writes_parquet(trained, tmp_path, cli):
    (tmp_path / "titles.txt").write_text("red Acme boots\n" + "filler " * 900 + "\nblue Norvik hat\n")
    options = ["--output", tmp_path / "vectors.parquet", "--normalize"]
    assert cli("embed", trained, tmp_path / "titles.txt", "--per", "entity", *options).code == 0
    rows = Dataset.from_parquet(str(tmp_path / "vectors.parquet")).with_format("numpy")[:]
    predicted = enumerate(predict(trained, tmp_path / "titles.txt", precision="fp32"))
    expected = [(number, entity["text"], entity["label"]) for number, item in predicted for entity in item["entities"]]
    assert list(zip(rows["document"], rows["text"], rows["label"], strict=True)) == expected
    assert {(0, "Acme", "BRAND"), (2, "Norvik", "BRAND")} <= set(expected)
    np.testing.assert_allclose(np.linalg.norm(rows["vector"], axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per": "entity"}, "not a GlobalPointer"),
        ({"per": "word"}, "one of"),
        ({"per": "token", "pooling": "cls"}, "whole"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(options, message, encoder):
    with pytest.raises(InputError, match=message):
        embed(encoder, TEXTS, **options)
