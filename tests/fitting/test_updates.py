"""Training on from a finished model."""

import json
import shutil
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModel, TrainerState

from globalpointer_training import InputError, evaluate, load_pipeline, train
from globalpointer_training.fitting.update.holding import (
    Rehearsal,
    Sharpening,
    freeze_settled,
    old_weights,
    untrained_weights,
)
from globalpointer_training.fitting.update.usual_tokens import UsualTokens
from modeling_globalpointer.text.windows import WindowCutter
from toys import (
    BRANDS,
    COLORS,
    ENCODERS,
    FILLERS,
    QUICK,
    THINGS,
    document,
    found,
    make_model,
    make_tokenizer,
    queries,
    write_jsonl,
)

RATES = {name: QUICK[name] for name in ("learning_rate", "head_learning_rate", "precision")}
# They happen to have no colour.
WITH_CITIES = [
    document(f"{filler} {brand} {thing} Oslo", (brand, "BRAND"), (f"{brand} {thing}", "PRODUCT"), ("Oslo", "CITY"))
    for filler in FILLERS[:4]
    for brand in BRANDS
    for thing in THINGS
]


def test_an_update_learns_a_new_type_keeps_one_that_it_lacks_and_says_so(trained, dev_file, tmp_path, cli):
    data = write_jsonl(tmp_path / "month.jsonl", WITH_CITIES)
    code, out, _ = cli("train", data, "--encoder", trained, "--output", tmp_path / "new")
    assert (code, out) == (0, "New types: CITY.\n48 of 48 training texts now come out as labelled; 0 did before.\n")
    assert evaluate(tmp_path / "new", dev_file)["f1"] > 0.98
    card = (tmp_path / "new/README.md").read_text()
    assert "| 1 | 240 | 720 |" in card
    assert "| 2 | updated | shop | 1 | 48 | 144 |" in card


def test_a_correction_overrules_the_old_data_and_old_stands_beside_new(trained, train_file, tmp_path):
    [wrong] = queries(1)
    corrected = write_jsonl(tmp_path / "corrected.jsonl", [document(wrong["text"])])
    held_out = [item | {"market": market} for market, item in zip("abab", queries(4, seed=9), strict=True)]
    options = {"encoder": trained, "epochs": 1, "market": "market"}
    with pytest.raises(InputError, match="has a market"):
        train([train_file, corrected], tmp_path / "new", **options)
    old = write_jsonl(tmp_path / "old.jsonl", [item | {"market": "a"} for item in [wrong] * 3 + queries(9, seed=1)])
    update = train([old, corrected], tmp_path / "new", eval_data=held_out, **options)["update"]
    assert (update["overruled"], update["texts"], list(update["against"]["markets"])) == (3, 10, ["a", "b"])
    assert update["against"]["old_f1"] == 1


def test_a_correction_may_say_that_there_is_no_entity(trained, dev_file, tmp_path):
    train([document("green Watch"), document("green gene")], tmp_path, eval_data=dev_file, encoder=trained, **RATES)
    assert ("green", "COLOR") in found(load_pipeline(trained)("green Watch"))
    assert list(map(found, load_pipeline(tmp_path)(["green Watch", "red Acme hat"]))) == [
        [],
        [("Acme", "BRAND"), ("Acme hat", "PRODUCT"), ("red", "COLOR")],
    ]


def test_averaging_keeps_the_weights_near_the_old_ones(trained, tmp_path):
    def distance(**options):
        train(queries(16, seed=4), tmp_path, encoder=trained, epochs=20, overwrite=True, **RATES | options)
        new, old = (AutoModel.from_pretrained(folder).backbone.parameters() for folder in (tmp_path, trained))
        return sum((a - b).abs().sum() for a, b in zip(new, old, strict=True))

    assert distance() < 0.8 * distance(averaging=0)


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
def test_the_untrained_weights_are_exactly_those_that_loading_added(head_type, tmp_path):
    old = make_model(head_type=head_type, relation_types={"OF": [["BRAND", "PRODUCT"]]})
    for weight in old.parameters():
        weight.data.fill_(123)
    old.save_pretrained(tmp_path)
    labels, relations = (
        dict(enumerate(["BRAND", "CITY", "PRODUCT"])),
        {"IN": [["BRAND", "CITY"]], "OF": [["BRAND", "PRODUCT"]]},
    )
    model = AutoModel.from_pretrained(tmp_path, id2label=labels, relation_types=relations, memory_layers=1)
    untrained = untrained_weights(model, old.config)
    for weight in model.parameters():
        assert torch.equal(untrained.get(weight, torch.zeros_like(weight, dtype=torch.bool)), weight != 123)


def test_what_the_old_model_was_given_stays_unless_a_flag_changes_it(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "old")
    given = {"threshold": 0.3, "overlap": "all", "window_length": 40, "window_overlap": 7, "context": "shelf"}
    Path(folder, "config.json").write_text(json.dumps(json.loads(Path(folder, "config.json").read_text()) | given))
    recipe = train(WITH_CITIES, encoder=folder, dry_run=True).as_dict()
    assert recipe.items() >= (given | {"update": True, "types": ["BRAND", "CITY", "COLOR", "PRODUCT"]}).items()
    changed = train(WITH_CITIES, encoder=folder, dry_run=True, overlap="nested", drop_types=True).as_dict()
    assert changed == recipe | {"overlap": "nested", "types": ["BRAND", "CITY", "PRODUCT"]}


def test_logs_for_tensorboard_outlast_the_checkpoints(trained, tmp_path):
    train(WITH_CITIES[:2], tmp_path / "out", encoder=trained, epochs=1, report_to="tensorboard")
    assert [b"train/loss" in path.read_bytes() for path in tmp_path.glob("out/runs/*/events.*")] == [True]
    with pytest.raises(InputError, match="Cannot report to tensorbored"):
        train(WITH_CITIES[:2], tmp_path / "none", encoder=trained, report_to="tensorbored")


def test_a_model_keeps_the_words_that_several_texts_of_a_market_had_and_no_number():
    tokenizer, config = make_tokenizer(), make_model(market="shop").config

    def tokens_of(**markets):
        documents = [{"text": text, "shop": market} for market, texts in markets.items() for text in texts]
        return UsualTokens(documents, tokenizer, config)

    def words(lists):
        return [tokenizer.convert_ids_to_tokens(list(map(int, ids.split()))) for ids in lists]

    first = tokens_of(a=["buy new 7", "new 7 today", "buy new", "free free"], b=["for", "for"])
    config.usual_tokens = first.extended()
    assert (words(config.usual_tokens), first.familiar_share()) == ([["new", "buy"], ["for"]], None)
    month = tokens_of(a=["buy new", "buy new"], c=["cheap case new", "cheap case new"])
    assert (words(month.extended())[2:], month.familiar_share()) == ([["cheap", "case", "new"]], 0.6)


def test_a_model_with_no_usual_tokens_gets_none_from_an_update(trained, tmp_path):
    config = Path(shutil.copytree(trained, tmp_path / "old"), "config.json")
    config.write_text(config.read_text().replace("usual_tokens", "something_else"))
    train(queries(4), tmp_path / "new", encoder=tmp_path / "old", epochs=1)
    assert "usual_tokens" not in (tmp_path / "new/config.json").read_text()


def test_an_update_knows_the_usual_tokens_and_leaves_the_old_types_weights_alone(trained, tmp_path):
    recipe = train(queries(4), encoder=trained, dry_run=True)
    assert recipe.reasons["rehearsal_weight"].startswith("100% of the tokens are usual")
    train(queries(4), tmp_path, encoder=trained, epochs=2)
    new, old = (AutoModel.from_pretrained(folder) for folder in (tmp_path, trained))
    assert new.config.usual_tokens == old.config.usual_tokens != []
    assert torch.equal(new.head.qk.weight, old.head.qk.weight)


@pytest.mark.parametrize("head_type", ["standard", "efficient"])
def test_sharpening_scales_the_scores_in_training_alone(head_type):
    model, input_ids = make_model(head_type=head_type), torch.tensor([[2, 9, 17, 3]])
    plain, sharpening = model(input_ids).logits.triu(), Sharpening(model.head, 4)
    sharpening.on_train_begin()
    torch.testing.assert_close(model(input_ids).logits.triu(), plain)
    model.head.train()
    torch.testing.assert_close(model(input_ids).logits.triu(), 4 * plain)
    sharpening.on_train_end()
    torch.testing.assert_close(model(input_ids).logits.triu(), plain)


def test_a_corrected_title_is_learned_by_a_narrower_margin(encoder, tmp_path, monkeypatch):
    def title(colors, **changed):
        labels = dict.fromkeys(colors, "COLOR") | dict.fromkeys(BRANDS, "BRAND") | dict.fromkeys(THINGS, "PRODUCT")
        return document(" ".join(labels), *(labels | changed).items())

    def score_of_the_correction(name):
        update = train([corrected], tmp_path / name, encoder=tmp_path / "old", epochs=150, precision="fp32")["update"]
        assert (update["as_labelled_before"], update["as_labelled"]) == (0, 1)
        return load_pipeline(tmp_path / name, precision="fp32")(corrected["text"])[-1]["score"]

    train(list(map(title, permutations(COLORS))), tmp_path / "old", encoder=encoder, epochs=70, threshold=0.5, **QUICK)
    corrected = title(COLORS, hat="BRAND")
    sharp = score_of_the_correction("sharp")
    monkeypatch.setattr("globalpointer_training.fitting.recipe.SHARPNESS", 1)
    assert 0.5 < sharp < score_of_the_correction("plain") - 0.05


@pytest.mark.parametrize("kind", ENCODERS)
def test_rehearsal_draws_the_trained_layers_back_to_the_old_states(kind):
    torch.manual_seed(0)
    model = make_model(kind)
    freeze_settled(model, {}, trained_layers=1)
    [window] = WindowCutter(make_tokenizer(), model.config)("buy red Acme boots")

    def states():
        return model.backbone.eval()(torch.tensor([window.input_ids]), output_hidden_states=True).hidden_states[1]

    old, rehearsal = states().detach(), Rehearsal(model, old_weights(model), [window], weight=1, layer=1)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in weights:
        weight.data += 0.01 * torch.randn_like(weight)
    before, optimizer = (states() - old).norm(), torch.optim.Adam(weights, 1e-3)
    for _ in range(20):
        optimizer.zero_grad()
        (0 * states().sum()).backward()
        rehearsal.on_pre_optimizer_step(SimpleNamespace(bf16=False), TrainerState(), None)
        optimizer.step()
    assert (states() - old).norm() < before / 2
