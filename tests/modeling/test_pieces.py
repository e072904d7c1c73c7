"""The model, the encoder of documents and the collator, used without the recipe."""

import copy
import json

import peft
import pytest
import torch
from transformers import AutoModel, AutoModelForTokenClassification, BertTokenizer, Trainer, TrainingArguments, pipeline

from globalpointer_training import load_pipeline, prepare, train
from globalpointer_training.runtime import devices
from modeling_globalpointer import AutoModelForGlobalPointerNER, DataCollatorForGlobalPointer, DocumentEncoder
from toys import LABELS, QUICK, document, encoder_config, make_model, queries

TEXT = "red Acme boots"
FLAT = document(TEXT, ("red", "COLOR"), ("Acme", "BRAND"))
NESTED = document(TEXT, ("Acme boots", "PRODUCT"), ("Acme", "BRAND"))


def batch_of(documents, tokenizer, config):
    columns = {key: [each.get(key) for each in documents] for key in {key for each in documents for key in each}}
    encoded = DocumentEncoder(tokenizer, config)(columns)
    windows = [dict(zip(encoded, row, strict=True)) for row in zip(*encoded.values(), strict=True)]
    return DataCollatorForGlobalPointer(tokenizer, config)(windows)


def take_steps(model, tokenizer, documents, count=1):
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 1e-2)
    for _ in range(count):
        optimizer.zero_grad()
        model.train()(**batch_of(documents, tokenizer, model.config)).loss.backward()
        optimizer.step()
    return model


def new_model(encoder, **settings):
    torch.manual_seed(0)
    return AutoModelForGlobalPointerNER.from_pretrained(encoder, id2label=LABELS, head_size=16, **settings)


def test_flat_labels_give_flat_answers_until_others_are_learned(encoder, tokenizer, tmp_path):
    model = new_model(encoder, threshold=0.0)
    ner = pipeline("globalpointer-ner", model=model, tokenizer=tokenizer)
    assert len(ner(TEXT)) > 3
    take_steps(model, tokenizer, [FLAT])
    assert len(ner(TEXT)) <= 3 < len(ner(TEXT, overlap="all"))

    take_steps(new_model(encoder), tokenizer, [FLAT]).save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["overlap"] == "flat"
    loaded = AutoModel.from_pretrained(tmp_path)
    assert loaded.config.overlap == "flat"
    take_steps(loaded, tokenizer, [NESTED]).save_pretrained(tmp_path)
    assert take_steps(AutoModel.from_pretrained(tmp_path), tokenizer, [FLAT]).eval().config.overlap == "all"


def test_an_overlap_that_was_chosen_stays(encoder, trained, tokenizer):
    assigned = new_model(encoder)
    assigned.config.overlap = "all"
    models = [new_model(encoder, overlap="all"), assigned, AutoModel.from_pretrained(trained)]
    assert [take_steps(model, tokenizer, [FLAT]).eval().config.overlap for model in models] == ["all", "all", "nested"]


def test_types_that_were_labelled_apart_may_overlap(encoder, tokenizer):
    apart = [NESTED | {"entities": [entity], "annotated_labels": [entity["label"]]} for entity in NESTED["entities"]]
    assert take_steps(new_model(encoder), tokenizer, apart).eval().config.overlap == "all"


def test_an_encoder_that_knows_chinese_words_keeps_them_and_its_new_head_is_named(encoder, tmp_path, warnings_logged):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"中{chr(0x4E00 + index)}" for index in range(1000))]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(tmp_path)
    AutoModel.from_pretrained(encoder).save_pretrained(tmp_path)
    models = new_model(tmp_path), new_model(tmp_path, split_tokens=True), new_model(encoder)
    splits = [(model.config.split_tokens, model.config.split_punctuation) for model in models]
    assert splits == [(False, True), (True, False), (True, False)]
    assert warnings_logged().count("head is new and untrained") == 3


def test_training_from_a_tagger_takes_its_encoder(tokenizer, tmp_path, warnings_logged):
    tagger = AutoModelForTokenClassification.from_config(encoder_config(id2label={0: "O", 1: "B-X", 2: "I-X"}))
    tagger.save_pretrained(tmp_path / "tagger")
    tokenizer.save_pretrained(tmp_path / "tagger")
    train(queries(4), tmp_path / "ours", encoder=str(tmp_path / "tagger"), epochs=1, **QUICK | {"learning_rate": 1e-9})
    model = AutoModel.from_pretrained(tmp_path / "ours")
    torch.testing.assert_close(model.backbone.state_dict(), tagger.bert.state_dict())
    assert (model.config.id2label, "untrained" in warnings_logged()) == (LABELS, False)


def test_a_document_is_annotated_only_for_its_markets_types(tokenizer):
    config = make_model(market="shop", markets={"de": {"types": ["BRAND", "COLOR"]}, "fr": {}}).config
    documents = [
        FLAT | {"shop": "DE"},
        FLAT | {"shop": "fr"},
        document("x") | {"shop": "de", "annotated_labels": ["PRODUCT"]},
    ]
    assert batch_of(documents, tokenizer, config)["annotated_types"].tolist() == [[1, 1, 0], [1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("token_loss", [0, 1])
def test_an_incomplete_document_teaches_its_entities_and_not_its_gaps(token_loss, tokenizer):
    model = make_model(token_loss=token_loss).train()
    marked, empty = (
        model(**batch_of([each | {"incomplete": True}], tokenizer, model.config)).loss
        for each in (FLAT, document(TEXT))
    )
    assert marked > empty == 0


def test_labels_that_would_teach_nothing_are_refused(tokenizer):
    for columns in ({"tokens": [["a"]], "ner_tags": [[0]]}, {"text": ["a"], "spans": [[]]}):
        with pytest.raises(ValueError, match="load_documents"):
            DocumentEncoder(tokenizer, make_model().config)(columns)
    with pytest.raises(ValueError, match=r"tagger's tags.*load_documents"):
        DocumentEncoder(tokenizer, make_model(id2label={0: "O", 1: "B-PER", 2: "I-PER"}).config)
    assert DocumentEncoder(tokenizer, make_model(id2label={0: "E-MAIL", 1: "B-SIDE"}).config)({"text": ["a"]})["labels"]


def test_a_trainers_own_losses_are_refused_by_name(tmp_path):
    adapted = peft.get_peft_model(make_model(), peft.LoraConfig(target_modules=["query"]))
    for model in (make_model(), adapted):
        with pytest.raises(ValueError, match="label_smoothing_factor"):
            Trainer(model, TrainingArguments(tmp_path, label_smoothing_factor=0.1, use_cpu=True))
        with pytest.raises(ValueError, match="compute_loss_func"):
            Trainer(model, TrainingArguments(tmp_path, use_cpu=True), compute_loss_func=print)


@pytest.mark.parametrize(
    ("base", "lora"),
    [
        ("encoder", {"task_type": "TOKEN_CLS", "target_modules": "all-linear"}),
        ("encoder", {"modules_to_save": ["head"], "target_modules": ["query"]}),
        ("trained", {"task_type": "TOKEN_CLS", "target_modules": ["query"]}),
    ],
)
def test_an_adapter_trains_the_head_and_loads_with_its_settings(base, lora, request, tokenizer, tmp_path):
    model = new_model(request.getfixturevalue(base), threshold=0.01, max_span_length=9)
    before = copy.deepcopy(model.head.qk.weight)
    adapted = take_steps(peft.get_peft_model(model, peft.LoraConfig(**lora)), tokenizer, [FLAT], count=5)
    adapted.save_pretrained(tmp_path)
    assert not torch.equal(model.head.qk.weight, before)

    texts = [TEXT, "buy blue Norvik hat today for free"]
    expected = pipeline("globalpointer-ner", model=model, tokenizer=tokenizer)(texts)
    assert all(expected)
    for answer, own in zip(load_pipeline(tmp_path, precision="fp32")(texts), expected, strict=True):
        assert answer == [entity | {"score": pytest.approx(entity["score"], abs=1e-4)} for entity in own]
    for loader in (AutoModelForGlobalPointerNER, AutoModel):
        loaded = loader.from_pretrained(tmp_path)
        assert (loaded.longest_trained_span, loaded.config.max_span_length) == (model.longest_trained_span, 9)
    loaded.save_pretrained(tmp_path / "merged")
    assert AutoModel.from_pretrained(tmp_path / "merged").config.overlap == model.config.overlap


def test_an_adapter_without_its_new_head_is_an_error(encoder, tmp_path):
    peft.get_peft_model(new_model(encoder), peft.LoraConfig(target_modules=["query"])).save_pretrained(tmp_path)
    with pytest.raises(OSError, match="left random: head"):
        AutoModelForGlobalPointerNER.from_pretrained(tmp_path)


@pytest.mark.parametrize(("scale", "falls_back"), [(1, False), (1000, True)])
def test_half_precision_is_chosen_only_if_a_first_batch_agrees(
    scale, falls_back, tokenizer, tmp_path, monkeypatch, warnings_logged
):
    model = make_model()
    for name, weight in model.backbone.named_parameters():
        weight.data *= scale if "attention" in name and "LayerNorm" not in name else 1
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr(devices, "cpu_capabilities", lambda: {"avx512_bf16": True})
    texts = [each["text"] for each in queries(16)]
    chosen, exact, half = (
        load_pipeline(tmp_path, device="cpu", precision=name)(texts) for name in ("auto", "fp32", "bf16")
    )
    assert chosen == (exact if falls_back else half) != (half if falls_back else exact)
    assert warnings_logged().count("runs in fp32") == falls_back
    recipe = {"encoder": str(tmp_path), "epochs": 1, "precision": "auto", "keep_labels": False}
    arguments = prepare(queries(16), **recipe).trainer_keywords(tmp_path / "out", use_cpu=True)["args"]
    assert arguments.bf16 != falls_back
