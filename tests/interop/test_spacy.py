"""The spaCy component."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import spacy
from releases import unpack

from globalpointer_training import InputError
from processes import python

TEXT, FOUND = "red Acme boots", [("Acme", "BRAND"), ("Acme boots", "PRODUCT"), ("red", "COLOR")]


def spans(group):
    return sorted((span.text, span.label_) for span in group)


def test_the_spacy_component_fills_spans(trained):
    nlp = spacy.blank("en")
    nlp.add_pipe("globalpointer", config={"model": trained})
    doc, empty = nlp.pipe(["buy red Acme boots", ""])
    assert spans(doc.spans["sc"]) == [("Acme", "BRAND"), ("Acme boots", "PRODUCT"), ("red", "COLOR")]
    assert (len(doc.spans["sc"].attrs["scores"]), doc.ents, len(empty.spans["sc"])) == (3, (), 0)


def test_flat_output_fills_ents_and_cuts_spacys_tokens_where_needed(trained):
    nlp = spacy.blank("en")
    nlp.tokenizer = lambda text: spacy.tokens.Doc(nlp.vocab, [text], [False])
    nlp.add_pipe("globalpointer", config={"model": trained, "overlap": "flat", "types": ["BRAND", "COLOR"]})
    doc = nlp("buy red Acme boots")
    assert (doc.text, spans(doc.ents)) == ("buy red Acme boots", [("Acme", "BRAND"), ("red", "COLOR")])
    assert nlp.pipe_labels == {"globalpointer": ["BRAND", "COLOR"]}


@pytest.mark.parametrize("overlap", ["flat", "nested"])
@pytest.mark.parametrize("parse", [{}, {"heads": [0, 0, 3, 3, 3], "deps": ["ROOT", "punct", "amod", "ROOT", "punct"]}])
def test_what_other_components_found_stays_on_its_words(overlap, parse, trained):
    nlp = spacy.blank("en")
    component = nlp.add_pipe("globalpointer", config={"model": trained, "overlap": overlap, "types": ["BRAND"]})
    words, tags = ["buy red Acme boots", ".", "Free", "shipping", "!"], ["NN", ".", "JJ", "NN", "."]
    sentences = parse or {"sent_starts": [True, False, True, False, False]}
    doc = spacy.tokens.Doc(nlp.vocab, words, [False, True, True, False, False], tags=tags, **sentences)
    offer = spacy.tokens.Span(doc, 2, 4, "OFFER", kb_id="Q1", span_id="free")
    doc.ents = [spacy.tokens.Span(doc, 0, 1, "QUERY"), offer]
    doc.spans["theirs"] = [offer, doc[:1], doc[5:5]]
    doc.spans["theirs"].attrs["scores"] = [1, 2, 3]
    doc = component(doc)
    assert [(s.text, s.label_, s.kb_id_, s.id_) for s in doc.spans["theirs"]] == [
        ("Free shipping", "OFFER", "Q1", "free"),
        ("buy red Acme boots", "", "", ""),
        ("", "", "", ""),
    ]
    first = ("Acme", "BRAND") if overlap == "flat" else ("buy red Acme boots", "QUERY")
    assert (spans(doc.ents), doc.ents[1].kb_id_) == (sorted([first, ("Free shipping", "OFFER")]), "Q1")
    assert [sentence.text for sentence in doc.sents] == ["buy red Acme boots.", "Free shipping!"]
    assert ([token.tag_ for token in doc], doc.spans["theirs"].attrs) == (["NN", "NN", *tags], {"scores": [1, 2, 3]})


def found_by(nlp):
    doc = nlp(TEXT)
    return spans(doc.spans["sc"])


def copy_with_other_labels(model, folder):
    config = Path(shutil.copytree(model, folder), "config.json")
    config.write_text(config.read_text().replace("BRAND", "MAKER"))


@pytest.fixture
def saved(trained, tmp_path, monkeypatch):
    """A pipeline that was made from ./my-model, as seen from another folder."""
    shutil.copytree(trained, tmp_path / "first/my-model")
    (tmp_path / "first/my-model/notes.txt").write_text("private")
    monkeypatch.chdir(tmp_path / "first")
    nlp = spacy.blank("xx")
    nlp.add_pipe("globalpointer", config={"model": "my-model"})
    monkeypatch.chdir(tmp_path)
    nlp.to_disk("pipeline")
    shutil.rmtree("first")
    return tmp_path / "pipeline"


def test_a_saved_pipeline_has_its_own_model_whatever_else_has_that_name(saved, trained):
    assert found_by(spacy.load(saved)) == FOUND
    copy_with_other_labels(trained, "my-model")
    spacy.load(saved).to_disk(saved)
    assert found_by(spacy.load(saved)) == FOUND
    assert json.loads((saved / "meta.json").read_text())["labels"] == {"globalpointer": ["BRAND", "COLOR", "PRODUCT"]}
    assert not [*saved.rglob("notes.txt")]


def test_a_saved_pipeline_whose_model_is_gone_takes_no_other(saved, trained):
    shutil.copytree(trained, "my-model")
    (saved / "globalpointer/model/config.json").unlink()
    with pytest.raises(InputError, match=r"no config\.json"):
        spacy.load(saved)


def test_a_pipeline_that_was_saved_with_only_a_path_loads(saved, trained):
    shutil.rmtree(saved / "globalpointer")
    shutil.copytree(trained, "my-model")
    assert found_by(spacy.load(saved)) == FOUND


def test_another_model_can_be_given_at_loading(saved, trained):
    copy_with_other_labels(trained, "other")
    nlp = spacy.load(saved, config={"components.globalpointer.model": "other"})
    assert ("Acme", "MAKER") in found_by(nlp)


def test_a_wrong_model_fails_when_it_is_added(encoder):
    with pytest.raises(InputError, match="not a GlobalPointer model"):
        spacy.blank("xx").add_pipe("globalpointer", config={"model": encoder})


@pytest.mark.slow
def test_spacy_package_makes_a_wheel_that_runs(exported, tmp_path):
    nlp = spacy.blank("xx")
    nlp.add_pipe("globalpointer", config={"model": str(shutil.copytree(exported, tmp_path / "gone"))})
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(tmp_path / "gone")
    python("-m", "spacy", "package", tmp_path / "pipeline", tmp_path, "--name", "shop", "--build", "wheel")
    [wheel] = tmp_path.glob("*/dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert "Requires-Dist: globalpointer" in next(tmp_path.glob("site/*/METADATA")).read_text()
    script = f"import xx_shop; doc = xx_shop.load()({TEXT!r})\n"
    script += "print(sorted((s.text, s.label_) for s in doc.spans['sc']))"
    assert python("-c", script, cwd=tmp_path / "site") == f"{FOUND}\n"


def test_a_saved_pipeline_holds_no_word_of_an_older_models_texts(tmp_path):
    nlp, model = spacy.blank("en"), unpack(3, tmp_path) / "standard"
    nlp.add_pipe("globalpointer", config={"model": str(model)})
    nlp.to_disk(tmp_path / "pipeline")
    [saved] = (tmp_path / "pipeline").rglob("config.json")
    assert ["usual_tokens" in path.read_text() for path in (model / "config.json", saved)] == [True, False]


def test_spans_of_other_types_under_the_same_key_stay_with_their_scores(trained):
    nlp = spacy.blank("en")
    nlp.add_pipe("span_ruler", config={"spans_key": "sc"}).add_patterns([{"label": "VERB", "pattern": "buy"}])
    component = nlp.add_pipe("globalpointer", config={"model": trained})
    doc = nlp(f"buy {TEXT}")
    doc.spans["sc"].attrs["scores"][-1] = 0.25
    group = component(doc).spans["sc"]
    assert (spans(group), group[3].text, group.attrs["scores"][3]) == (sorted([*FOUND, ("buy", "VERB")]), "buy", 0.25)


def test_a_saved_pipeline_has_its_own_rules_unless_others_are_given(trained, tmp_path):
    for name, label in (("first.csv", "COLOR"), ("other.csv", "BRAND")):
        (tmp_path / name).write_text(f"term,label,action\nbuy,{label},force\n")
    nlp = spacy.blank("en")
    nlp.add_pipe("globalpointer", config={"model": trained, "rules": str(tmp_path / "first.csv")})
    nlp.to_disk(saved := tmp_path / "pipeline")
    (tmp_path / "first.csv").unlink()
    spacy.load(saved).to_disk(saved)
    other = spacy.load(saved, config={"components.globalpointer.rules": str(tmp_path / "other.csv")})
    docs = [each(f"buy {TEXT}") for each in (spacy.load(saved), other)]
    assert [doc.spans["sc"][0].label_ for doc in docs] == ["COLOR", "BRAND"]
