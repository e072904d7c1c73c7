import json

from globalpointer_training.demo import running
from toys import quoted


def test_it_shows_texts_that_it_has_not_seen():
    """No line of the sample is one of them with another brand, and none of their brands is ever trained on."""
    items = [item for seed in range(running.COPIES) for item in running.sample(seed)]
    brands = {text for item in items for text, label in quoted(item) if label == "BRAND"}
    assert not brands & {"Valdo", "Korvin", "Brisol", "Arvo", "山岳", "Miro"}
    for item in running.sample():
        pieces = [item["text"]]
        for brand, label in quoted(item):
            pieces = item["text"].split(brand) if label == "BRAND" else pieces
        assert not any(text.startswith(pieces[0]) and text.endswith(pieces[-1]) for text in running.UNSEEN_TEXTS)


def test_it_trains_and_prints_each_entity_under_those_that_hold_it(trained, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(running, "COPIES", 1)
    monkeypatch.setattr(running, "UNSEEN_TEXTS", ["red Acme boots"])
    code, out, _ = cli("demo", "--encoder", trained, "--output", tmp_path)
    outline = [line.partition(" (")[0] for line in out.splitlines()]
    assert (code, outline) == (0, ["red Acme boots", "  COLOR: red", "  PRODUCT: Acme boots", "    BRAND: Acme"])
    assert "MATERIAL" in json.loads((tmp_path / "config.json").read_text())["label2id"]
