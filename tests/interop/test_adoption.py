"""spaCy's files, LoRA and models from other implementations."""

import json
from pathlib import Path

import peft
import pytest
import spacy
import torch
from bert4torch.layers import EfficientGlobalPointer, GlobalPointer
from bert4torch.models import BERT
from safetensors.torch import load_file
from spacy.tokens import DocBin
from transformers import AutoModel

from globalpointer_training import InputError, evaluate, import_model, load_pipeline, read_documents, train
from snippet import make_trainer
from toys import LABELS, QUICK, encoder_config, quoted


def test_reads_spacy_files(tmp_path):
    doc = spacy.blank("en")("red  Acme boots")
    doc.ents = [doc.char_span(5, 9, "BRAND")]
    doc.spans["sc"] = [doc.char_span(5, 9, "BRAND"), doc.char_span(5, 15, "PRODUCT")]
    DocBin(docs=[doc]).to_disk(tmp_path / "train.spacy")
    assert quoted(*read_documents(tmp_path / "train.spacy")) == [("Acme", "BRAND"), ("Acme boots", "PRODUCT")]
    (tmp_path / "train.spacy").write_text("no")
    with pytest.raises(InputError, match="not a valid"):
        list(read_documents(tmp_path / "train.spacy"))


def test_lora_saves_an_ordinary_checkpoint_with_low_rank_changes(encoder, trained, train_file, dev_file, tmp_path):
    options = QUICK | {"lora": True, "lora_rank": 2, "gradient_checkpointing": True}
    scores = train(train_file, tmp_path, eval_data=dev_file, encoder=encoder, epochs=6, **options)
    assert scores["f1"] == evaluate(load_pipeline(tmp_path, precision="fp32"), dev_file)["f1"] > 0.9
    bare, ordinary, adapted = (load_file(Path(folder, "model.safetensors")) for folder in (encoder, trained, tmp_path))
    assert adapted.keys() == ordinary.keys()
    for name, rank in (("embeddings.word_embeddings.weight", 0), ("encoder.layer.0.output.dense.weight", 2)):
        assert torch.linalg.matrix_rank(adapted[f"backbone.{name}"] - bare[name], atol=1e-5) == rank


def test_peft_works_with_the_stock_trainer(encoder, train_file, dev_file, tmp_path):
    def adapt(model):
        return peft.get_peft_model(model, peft.LoraConfig(target_modules=["query", "value"], modules_to_save=["head"]))

    trainer = make_trainer(encoder, train_file, dev_file, tmp_path, wrap=adapt, learning_rate=1e-2)
    trainer.train()
    f1 = trainer.evaluate()["eval_f1"]
    trainer.model.merge_and_unload().save_pretrained(tmp_path)
    trainer.processing_class.save_pretrained(tmp_path)
    assert f1 == evaluate(load_pipeline(tmp_path, precision="fp32"), dev_file)["f1"] > 0.8


def randomised(**modules):
    model = torch.nn.ModuleDict(modules).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return model


def assert_same_scores(folder, ids, expected):
    logits = AutoModel.from_pretrained(folder)(ids).logits
    torch.testing.assert_close(logits.triu(), expected.triu(), atol=1e-4, rtol=1e-4)


IDS = torch.tensor([[2, 40, 41, 90, 17, 3]])


@pytest.mark.parametrize("rope", [True, False])
@pytest.mark.parametrize("layer", [GlobalPointer, EfficientGlobalPointer])
def test_a_bert4torch_model_keeps_its_scores(layer, rope, encoder, tmp_path, cli):
    config = encoder_config().to_dict()
    sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act")
    bert = BERT(
        **{name: config[name] for name in sizes},
        max_position=512,
        segment_vocab_size=2,
        **{"bias": True} if rope else {},
    )
    theirs = randomised(bert=bert, global_pointer=layer(32, 3, 16, RoPE=rope, use_bias=rope))
    torch.save(theirs.state_dict(), tmp_path / "best.pt")
    (tmp_path / "ent2id.json").write_text(json.dumps({"COLOR": 1, "PRODUCT": 2, "BRAND": 0}))
    options = ["--labels", tmp_path / "ent2id.json", "--position-encoding", "rope" if rope else "none"]
    assert cli("import", tmp_path / "best.pt", "--encoder", encoder, "--output", tmp_path / "out", *options)[::2] == (
        0,
        "",
    )
    assert_same_scores(tmp_path / "out", IDS, theirs["global_pointer"](bert([IDS, torch.zeros_like(IDS)])))
    assert AutoModel.from_pretrained(tmp_path / "out").config.id2label == LABELS


def test_a_globalpointer_pytorch_model_keeps_its_scores(encoder, tmp_path):
    """It holds a Transformers encoder and one layer, "dense", which it uses as bert4torch's standard head does."""
    head = GlobalPointer(32, 3, 64)
    theirs = randomised(encoder=AutoModel.from_pretrained(encoder), dense=head.dense)
    torch.save(theirs.state_dict(), tmp_path / "model.pt")
    import_model(tmp_path / "model.pt", tmp_path / "out", encoder=encoder, labels=["A", "B", "C"], lowercase=True)
    assert_same_scores(tmp_path / "out", IDS, head(theirs["encoder"](IDS).last_hidden_state))
    assert load_pipeline(tmp_path / "out").tokenizer.tokenize("RED") == ["red"]
    with pytest.raises(InputError, match="unlikely for 2 types"):
        import_model(tmp_path / "model.pt", tmp_path / "other", encoder=encoder, labels=["A", "B"])

    del theirs["encoder"].encoder.layer[0].output
    torch.save(theirs.state_dict(), tmp_path / "model.pt")
    with pytest.raises(InputError, match="Missing key"):
        import_model(tmp_path / "model.pt", tmp_path / "other", encoder=encoder, labels=["A", "B", "C"])


def test_an_import_runs_no_code_from_the_file(encoder, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weights": Touches()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a plain state dict"):
        import_model(tmp_path / "model.pt", tmp_path / "out", encoder=encoder, labels=["A"])
    assert not (tmp_path / "ran").exists()
