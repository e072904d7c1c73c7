"""`adapt`: masked-language-model training on raw text."""

import copy
import random

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer, BertTokenizer

from globalpointer_training import InputError, adapt, check, train
from globalpointer_training.fitting.adapt.masking import Masker, RawWindows
from globalpointer_training.fitting.adapt.next_sentences import half_random, true_pairs
from globalpointer_training.fitting.adapt.pretraining import guess_only_hidden_tokens
from globalpointer_training.fitting.trainer import TrainingProgress
from globalpointer_training.formats.texts import TextReader
from modeling_globalpointer.text.pairs import Pair
from toys import ENCODERS, FILLERS, QUICK, encoder_config, make_model, queries

TEXTS = [document["text"] for document in queries(400, seed=5)]


@pytest.fixture(scope="module")
def masked_model(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("masked")
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(encoder_config()).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def texts_file(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    return tmp_path / "texts.txt"


def raw_windows(texts, tokenizer, tmp_path):
    reader = TextReader(iter(texts))
    return RawWindows(reader, tokenizer, make_model(window_overlap=0).config, tmp_path / "windows.arrow")


def test_the_loss_falls_and_train_takes_the_result(masked_model, train_file, dev_file, tmp_path, warnings_logged):
    report = adapt(
        iter([*TEXTS, " "]), tmp_path / "adapted", encoder=masked_model, learning_rate=3e-3, precision="fp32"
    )
    assert report["loss_after"] < report["loss_before"] - 1
    assert 0 < report["held_out_windows"] < 40 < report["windows"] < len(TEXTS)
    assert "1 blank texts" in warnings_logged()
    assert "no usable" not in warnings_logged()
    options = QUICK | {"encoder": str(tmp_path / "adapted"), "epochs": 6}
    assert train(train_file, tmp_path / "model", eval_data=dev_file, **options)["f1"] > 0.9


@pytest.mark.parametrize("kind", ENCODERS)
def test_guessing_only_the_hidden_tokens_gives_the_stock_loss_and_gradients(kind):
    torch.manual_seed(0)
    stock = AutoModelForMaskedLM.from_config(encoder_config(kind)).eval()
    guess_only_hidden_tokens(quick := copy.deepcopy(stock))
    ids = torch.randint(5, 20, (3, 9))
    labels = ids.where(torch.rand(3, 9) < 0.3, -100)
    whole, sparse = (model(input_ids=ids, labels=labels) for model in (stock, quick))
    (whole.loss + sparse.loss).backward()
    assert sparse.logits.shape[:2] == (1, (labels != -100).sum())
    torch.testing.assert_close(sparse.loss, whole.loss)
    torch.testing.assert_close(*([weight.grad for weight in model.parameters()] for model in (quick, stock)))


def test_a_vocabulary_without_capitals_is_read_in_lower_case(train_file, tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "acme"]
    for name, capitals in (("small", []), ("cased", ["A"])):
        vocabulary = {token: index for index, token in enumerate(tokens + capitals)}
        BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(tmp_path / name)
        AutoModelForMaskedLM.from_config(encoder_config()).save_pretrained(tmp_path / name)
    small, cased = ({"encoder": str(tmp_path / name)} for name in ("small", "cased"))
    recipes = [train(train_file, dry_run=True, **each) for each in (small, cased, small | {"lowercase": False})]
    assert [recipe.lowercase for recipe in recipes] == [True, False, False]
    assert "no capital" in recipes[0].reasons["lowercase"]
    adapt(TEXTS, tmp_path / "adapted", epochs=1, **small)
    train(train_file, tmp_path / "chosen", epochs=1, **small)
    train(train_file, tmp_path / "declined", epochs=1, lowercase=False, **small)
    train(train_file, tmp_path / "updated", epochs=1, encoder=str(tmp_path / "declined"))
    read = [
        AutoTokenizer.from_pretrained(tmp_path / name).tokenize("Acme") for name in ("adapted", "chosen", "updated")
    ]
    assert read == [["acme"], ["acme"], ["[UNK]"]]


def test_the_held_out_masks_stay_the_same(masked_model, tmp_path):
    report = adapt(TEXTS, tmp_path, encoder=masked_model, epochs=1, learning_rate=1e-12, precision="fp32")
    assert report["loss_after"] == pytest.approx(report["loss_before"])


@pytest.mark.parametrize("whole_words", [False, True])
def test_the_shares_of_chosen_masked_and_kept_tokens(whole_words, tokenizer, tmp_path):
    rng = random.Random(0)
    texts = [" ".join(rng.choice([*FILLERS, "xyz"]) for _ in range(rng.randrange(1, 80))) for _ in range(900)]
    windows = list(raw_windows(texts, tokenizer, tmp_path).train)
    torch.manual_seed(0)
    batch = Masker(tokenizer, whole_words)(windows)
    chosen, ids = batch["labels"] != -100, batch["input_ids"]
    assert chosen.sum() / (batch["attention_mask"].sum() - 2 * len(windows)) == pytest.approx(0.15, abs=0.01)
    assert (ids[chosen] == tokenizer.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.02)
    assert (ids == batch["labels"])[chosen].float().mean() == pytest.approx(0.1, abs=0.02)
    assert not torch.isin(batch["labels"], torch.tensor(tokenizer.all_special_ids)).any()
    x, y = (batch["labels"] == token for token in tokenizer("xy", add_special_tokens=False).input_ids)
    assert torch.equal(x.roll(1, 1), y) == whole_words


def test_tokens_are_split_as_in_fine_tuning_and_no_text_is_cut(real_tokenizer, tmp_path):
    tokenizer = real_tokenizer("deberta")
    windows = raw_windows(["红色跑鞋 Kinderlaufschuhe", "red " * 2000, *TEXTS], tokenizer, tmp_path)
    rows = [*windows.train, *windows.held_out]
    tokens = tokenizer.convert_ids_to_tokens(rows[0]["input_ids"])
    assert [token for token, role in zip(tokens, rows[0]["roles"], strict=True) if role == 1] == [
        *"红色跑鞋",
        "▁Kinder",
    ]
    assert sum(len(row["input_ids"]) - 2 for row in rows if len(row["input_ids"]) > 100) == 2000
    assert not {tuple(row["input_ids"]) for row in windows.train} & {tuple(r["input_ids"]) for r in windows.held_out}


def test_warnings_and_refusals(encoder, trained, texts_file, tmp_path, cli):
    command = ["adapt", texts_file, "--epochs", 1, "--output", tmp_path / "out", "--encoder"]
    assert "Adapt the encoder first" in cli(*command, trained).err
    code, out, err = cli(*command, encoder, "--whole-word-mask", "--no-split-tokens")
    assert check(queries(9), encoder=str(tmp_path / "out"))["split_tokens"] is False
    assert (code, "held-out windows" in out, "no usable masked-LM head" in err) == (0, True, True)
    assert "--overwrite" in cli(*command, encoder).err
    texts_file.write_text("red boots\n")
    assert "too few" in cli(*command, encoder, "--overwrite").err


def interrupt_in_epoch_4(progress, arguments, state, *_, **__):
    if state.epoch > 3:
        raise KeyboardInterrupt


def test_a_stopped_run_resumes_to_the_same_weights_and_report(masked_model, texts_file, tmp_path, cli, monkeypatch):
    command = ["adapt", texts_file, "--encoder", masked_model, "--epochs", 6, "--output"]
    with monkeypatch.context() as patch:
        patch.setattr(TrainingProgress, "on_log", interrupt_in_epoch_4)
        assert cli(*command, tmp_path / "killed").code == 130
    resumed, whole = (cli(*command, tmp_path / name) for name in ("killed", "whole"))
    assert "Resuming from" in resumed.err
    assert resumed.out == whole.out
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("killed", "whole")))


def test_next_sentence_is_learned_from_a_text_and_its_context(tokenizer, tmp_path, warnings_logged):
    torch.manual_seed(0)
    config = encoder_config(initializer_range=0.2, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    AutoModelForMaskedLM.from_config(config).save_pretrained(masked_model := str(tmp_path / "encoder"))
    tokenizer.save_pretrained(masked_model)
    rng = random.Random(0)
    items = [
        {"text": " ".join([*rng.sample(FILLERS, 3), *[word] * 3]), "shelf": f"{word} {word}"}
        for word in rng.choices(["Oslo", "Watch"], k=500)
    ]
    options = {"encoder": masked_model, "next_sentence": True, "learning_rate": 3e-3, "precision": "fp32"}
    report = adapt([*items, {"text": "red"}], tmp_path / "adapted", context="shelf", epochs=10, **options)
    assert report["next_sentence_accuracy"] > 0.9
    assert all(note in warnings_logged() for note in ("1 texts with one sentence", "without its next-sentence head"))
    assert AutoModel.from_pretrained(tmp_path / "adapted").pooler is not None
    with pytest.raises(InputError, match="needs texts of several sentences, or --context"):
        adapt(TEXTS, tmp_path / "other", **options)


def test_half_of_the_pairs_are_true_neighbours():
    pairs = list(true_pairs(Pair('It costs 3.50 now. "Really?" Yes\n你好。再见！」好')))
    assert [pair.text for pair in pairs] == ["It costs 3.50 now.", '"Really?"', "Yes", "你好。"]
    examples = list(half_random(pairs, random.Random(0)))
    assert [label for _, label in examples] == [0, 1] * 4
    assert [pair in pairs for pair, _ in examples] == [True, False] * 4


def test_an_encoder_with_no_next_sentence_head_is_refused(tmp_path, cli, texts_file):
    encoder_config("deberta-v2").save_pretrained(tmp_path / "encoder")
    result = cli(
        "adapt", texts_file, "--output", tmp_path / "out", "--encoder", tmp_path / "encoder", "--next-sentence"
    )
    assert (result.code, "has no next-sentence head" in result.err) == (2, True)
