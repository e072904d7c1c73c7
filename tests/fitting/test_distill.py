import json

import pytest
import torch
from transformers import AutoModel, BertTokenizer

from globalpointer_training import InputError, distill, evaluate, load_pipeline, train
from globalpointer_training.fitting.distill import texts as lessons
from globalpointer_training.fitting.distill.students import save_student
from globalpointer_training.fitting.distill.texts import Augmenter
from globalpointer_training.fitting.weak_labels import pseudo_labels as teaching
from globalpointer_training.fitting.weak_labels.pseudo_labels import SOFT_TARGET, soft_labelled, unlabelled
from toys import ENCODERS, QUICK, document, encoder_config, found, make_model, queries, write_jsonl

TEXTS = [item["text"] for item in queries(200, seed=6)]
BRIEF = {"batch_size": 16, "learning_rate": 3e-3, "head_learning_rate": 1e-2, "precision": "fp32"}


@pytest.fixture(autouse=True)
def few_made_up_texts(monkeypatch):
    monkeypatch.setattr(lessons, "ENOUGH_TEXTS", 400)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, tokenizer, train_file):
    folder = tmp_path_factory.mktemp("teacher")
    torch.manual_seed(0)
    AutoModel.from_config(encoder_config(num_hidden_layers=3)).save_pretrained(folder / "encoder")
    tokenizer.save_pretrained(folder / "encoder")
    train(train_file, folder / "model", encoder=str(folder / "encoder"), epochs=6, **QUICK)
    return folder / "model"


def test_a_student_may_have_another_head_which_the_seed_fixes(teacher, tmp_path, warnings_logged):
    for name in ("first", "second"):
        torch.rand(1)
        distill(teacher, TEXTS[:40], tmp_path / name, head_type="efficient", made_up_texts=0, epochs=1, **BRIEF)
    first, second = (AutoModel.from_pretrained(tmp_path / name).head for name in ("first", "second"))
    torch.testing.assert_close(first.boundary.weight, second.boundary.weight, atol=1e-3, rtol=0)
    assert f"{teacher} was saved with other labels or head settings" in warnings_logged()


def test_a_student_of_few_layers_learns_from_raw_texts(teacher, dev_file, tmp_path, cli):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in BRIEF.items()]
    code, out, err = cli(
        "distill", teacher, tmp_path / "texts.txt", "--output", tmp_path / "out", "--epochs=3", *options
    )
    header, _, student = out.splitlines()
    assert (code, "agreement" in header, "Making up 200 more texts" in err) == (0, True, True)
    assert float(student.split()[1]) > 95
    assert evaluate(tmp_path / "out", dev_file)["f1"] > 0.95
    assert AutoModel.from_pretrained(tmp_path / "out").config.text_config.num_hidden_layers == 1
    card = (tmp_path / "out/README.md").read_text()
    assert ("| student | " in card, "labelled by model" in card, ".scratch" in card) == (True, True, False)


def test_a_student_may_have_another_tokenizer_and_its_teacher_be_an_export(exported, dev_file, tmp_path):
    letters = sorted({character for text in TEXTS for character in text.lower()} - {" "})
    pieces = {word[:3].lower() for text in TEXTS for word in text.split()}
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters), *sorted(pieces)]
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path / "other")
    torch.manual_seed(0)
    AutoModel.from_config(encoder_config()).save_pretrained(tmp_path / "other")
    options = BRIEF | {"encoder": str(tmp_path / "other"), "epochs": 12, "freeze_embeddings": False}
    result = distill(exported, TEXTS, tmp_path / "out", eval_data=dev_file, **options)
    assert result["student"]["f1"] == evaluate(tmp_path / "out", dev_file, precision="fp32")["f1"] > 0.8
    with pytest.raises(InputError, match="--encoder"):
        distill(exported, TEXTS, tmp_path / "none")


def test_labelled_documents_keep_their_gold(teacher, dev_file, tmp_path):
    gold = write_jsonl(tmp_path / "gold.jsonl", [document("red Acme hat", ("red", "BRAND"))] * 32)
    expected = [("Acme hat", "PRODUCT"), ("red", "BRAND"), ("red", "COLOR")]  # The file labels only brands.
    options = BRIEF | {"eval_data": [document("red Acme hat", *expected)], "epochs": 20, "made_up_texts": 0}
    distill(teacher, gold, tmp_path / "out", **options)
    assert found(load_pipeline(tmp_path / "out")("red Acme hat")) == expected


@pytest.fixture
def questions(monkeypatch):
    """The texts that the teacher is asked about."""
    texts, find = [], teaching.find_entities

    def recording(predictor, documents, plan):
        return find(predictor, (texts.append(item["text"]) or item for item in documents), plan)

    monkeypatch.setattr(teaching, "find_entities", recording)
    return texts


def test_the_teacher_reads_each_text_once_however_many_epochs(teacher, dev_file, tmp_path, monkeypatch, questions):
    monkeypatch.setattr(lessons, "_CHECKED_TEXTS", 25)
    distill(teacher, TEXTS[:40], tmp_path, eval_data=dev_file, epochs=2, made_up_texts=7, **BRIEF)
    assert (questions[:40], len(questions)) == (TEXTS[:40], 47)
    assert "| further documents | 15 |\n| made up texts | 7 |" in (tmp_path / "README.md").read_text()
    assert json.loads((tmp_path / "config.json").read_text())["threshold"] == 0.5


def test_the_teacher_is_not_asked_what_the_labels_decide(teacher, train_file, dev_file, tmp_path, questions):
    (tmp_path / "raw.txt").write_text("a raw hat")
    options = BRIEF | {"eval_data": dev_file, "epochs": 1, "made_up_texts": 0}
    distill(teacher, [train_file, tmp_path / "raw.txt"], tmp_path / "out", **options)
    assert set(questions) == {"", "a raw hat"}


def test_a_teachers_threshold_becomes_a_half(trained):
    ner = load_pipeline(trained, precision="fp32")
    score = ner("red Acme hat")[0]["score"]
    ner.model.config.threshold = {"COLOR": score}
    [item] = soft_labelled(ner.predictor, [unlabelled(document("red Acme hat"))])
    targets = {(entity["start"], entity["end"], entity["label"]): entity[SOFT_TARGET] for entity in item["entities"]}
    assert (targets[0, 3, "COLOR"], targets[4, 8, "BRAND"] > 0.9) == (pytest.approx(0.5), True)


def test_a_models_own_targets_make_the_loss_least_at_its_own_scores(trained):
    ner = load_pipeline(trained, precision="fp32")
    [item] = soft_labelled(ner.predictor, [unlabelled(document("red Acme hat"))], keeps_scores=True)
    scores = {(e["start"], e["end"], e["entity_group"]): e["score"] for e in ner(item["text"], threshold=1e-3)}
    entity = min(item["entities"], key=lambda entity: entity[SOFT_TARGET])
    score = torch.tensor(scores[entity["start"], entity["end"], entity["label"]]).double().logit().requires_grad_()
    target = torch.tensor(entity[SOFT_TARGET], dtype=torch.double)
    (((1 - target) * score.exp()).log1p() + (target * (-score).exp()).log1p()).backward()
    assert score.grad.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_encoder_gives_its_layers(kind, tokenizer, tmp_path):
    model = make_model(kind)
    model.config.text_config = encoder_config(kind, **{"n_layers" if kind == "distilbert" else "num_hidden_layers": 4})
    model = type(model)(model.config)
    model.save_pretrained(tmp_path / "teacher")
    tokenizer.save_pretrained(tmp_path / "teacher")
    save_student(tmp_path / "teacher", 2, {}, 0, tmp_path / "student")
    student, theirs = AutoModel.from_pretrained(tmp_path / "student"), model.state_dict()
    assert student(torch.tensor([[2, 9, 3]])).logits.shape == (1, 3, 3, 3)
    for name, weight in student.state_dict().items():
        assert torch.equal(weight, theirs[name.replace("layer.1.", "layer.2.").replace("layers.1.", "layers.2.")])


@pytest.mark.parametrize(("layers", "kept"), [(None, [0, 3, 6]), (2, [0, 1])])
def test_fewer_than_a_third_are_the_first_layers(layers, kept, tokenizer, tmp_path):
    model = make_model("bert")
    model.config.text_config = encoder_config(num_hidden_layers=9)
    model = type(model)(model.config)
    model.save_pretrained(tmp_path / "teacher")
    tokenizer.save_pretrained(tmp_path / "teacher")
    save_student(tmp_path / "teacher", layers, {}, 0, tmp_path / "student")
    student = AutoModel.from_pretrained(tmp_path / "student")
    for ours, index in zip(student.backbone.encoder.layer, kept, strict=True):
        assert torch.equal(ours.output.dense.weight, model.backbone.encoder.layer[index].output.dense.weight)


def test_made_up_texts_swap_entities_of_one_type():
    items = [document("red hat", ("red", "A"), ("hat", "B")), document("靴は青", ("靴", "B"), ("青", "A"))]
    augmenter = Augmenter(items, seed=0)
    expected = {f"{a} {b}" for a in ("red", "青") for b in ("hat", "靴")} | {
        f"{b}は{a}" for a in ("red", "青") for b in ("hat", "靴")
    }
    assert {augmenter.make(0)["text"] for _ in range(200)} == expected
    assert {"red は青", "靴hat"} <= {augmenter.make(3)["text"] for _ in range(200)}
