"""Rules, quantities, confidence and alternatives over HTTP."""

from servers import Gate, approximately, receive, serving, wait_until

from globalpointer_training import load_pipeline
from toys import found

HEADER = "term,label,action\n"


def test_an_edited_file_of_rules_is_read_and_a_broken_one_is_not(exported, tmp_path, warnings_logged):
    (path := tmp_path / "rules.csv").write_text(f"{HEADER}cheap,COLOR,force\n")
    with serving(exported, rules=path) as client:

        def label_of_cheap():
            body = {"inputs": "cheap red Acme hat", "parameters": {"overlap": "nested"}}
            return dict(found(client.answer("/", body))).get("cheap")

        first = client.answer("/info")
        assert (label_of_cheap(), first["rules"]) == ("COLOR", {"count": 1, "error": None})

        path.write_text(f"{HEADER}cheap,MAKER,force\n")
        wait_until(lambda: client.answer("/info")["rules"]["error"])
        broken = client.answer("/info")
        assert broken["rules"]["error"].startswith("rules.csv, line 2: the model has no type 'MAKER'")
        assert (label_of_cheap(), broken["model_version"]) == ("COLOR", first["model_version"])
        assert "The earlier rules stay in force" in warnings_logged()

        path.write_text(f"{HEADER}cheap,BRAND,force\nnew,BRAND,forbid\n")
        wait_until(lambda: label_of_cheap() == "BRAND" and not client.answer("/info")["rules"]["error"])
        assert client.answer("/info")["model_version"] != first["model_version"]
        assert client.answer("/", {"inputs": "cheap"})[0]["rule"] == "line 2: cheap"

        path.write_text(HEADER)
        wait_until(lambda: label_of_cheap() is None)


def test_covers_and_alternatives_wait_beside_plain_requests(exported, monkeypatch):
    text, ner = "cheap red Acme hat", load_pipeline(exported, alternatives=2)
    asked = [
        {},
        {"overlap": "cover"},
        {"threshold": 0.00001},
        {"details": True},
        {"overlap": "cover", "alternatives": 4},
    ]
    with serving(exported, alternatives=2) as client:
        gate = Gate(client, monkeypatch)
        connections = gate.queue_up({"inputs": text}, *({"inputs": text, "parameters": each} for each in asked))
        gate.open()
        plain, *replies = [receive(connection)[1] for connection in connections]
    assert plain == approximately(ner(text)["entities"])
    assert replies == [approximately(ner(text, **{"details": "alternatives" in each} | each)) for each in asked]
    assert [len(reply["alternatives"]) for reply in replies[3:]] == [2, 4]
