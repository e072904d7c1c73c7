"""The examples in the README and the manual, run as they are written."""

import json
import re
import runpy
import shutil
import threading
from itertools import product
from pathlib import Path

import pytest
from servers import serving

from globalpointer_training import evaluate, read_documents, write_documents
from globalpointer_training.cli.parser import build_parser
from loopback_hub import LOOPBACK_ONLY, Hub
from loopback_llm import quotations_of, running_llm
from processes import python
from toys import BRANDS, COLORS, THINGS, document, found, make_model, queries, quoted, write_jsonl

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "model_card.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def as_script(page, llm):
    """Its Python and its `sh` commands in order, for one process."""
    lines = [LOOPBACK_ONLY, "from globalpointer_training.cli import main"]
    for language, code in blocks(page, "python", "sh"):
        lines += [code] if language == "python" else [f"assert not main({c.split()[1:]})" for c in code.splitlines()]
    return "\n".join(lines).replace("http://127.0.0.1:8080/v1", llm.url)


def label_studio_export(path, documents):
    write_documents(documents, path, to="label-studio")
    tasks = json.loads(path.read_text())
    path.write_text(json.dumps([{"data": task["data"], "annotations": task["predictions"]} for task in tasks]))


def write_markets(folder):
    """The tiny encoder knows no Japanese, so it tells those words by their places."""
    titles = {
        "de": [document(f"{c} {b} {t}", (c, "COLOR"), (b, "BRAND")) for c, b, t in product(COLORS, BRANDS, THINGS)],
        "ja": [
            document(f"赤い {b} {t}", (b, "BRAND"), (t, "PRODUCT")) for b, t in product(BRANDS, ["ブーツ", "コート"])
        ]
        * 6,
    }
    marked = {market: [item | {"market": market} for item in items] for market, items in titles.items()}
    for name, items in (marked | {"held-out": marked["de"][::5] + marked["ja"][:6]}).items():
        write_jsonl(folder / f"{name}.jsonl", items * 3)
    (folder / "feed.csv").write_text("title,market\nred Acme hat,de\n赤い Tamsa コート,ja\n", "utf-8")


@pytest.fixture
def run_page(encoder, tmp_path):
    """In a folder with a user's files, and with a Hub on which the default encoder is a tiny one."""
    for name, documents in (("train", queries(130)), ("dev", queries(20, 1))):
        write_jsonl(tmp_path / f"{name}.jsonl", documents)
    for name, documents in (("dev", queries(20, 1)), ("round-1", queries(60, 3)), ("round-2", queries(60, 4))):
        label_studio_export(tmp_path / f"{name}.json", documents)
    (tmp_path / "titles.txt").write_text("".join(f"{document['text']}\n" for document in queries(40, 2)))
    (tmp_path / "terms.csv").write_text("term,label,id\nAcme,BRAND,007\nTamsa,BRAND,008\n")
    write_markets(tmp_path)
    (tmp_path / "schema.yaml").write_text(blocks("docs/tutorial.md", "yaml")[0][1])
    answers = {item["text"]: quotations_of(item) for item in queries(40, 2)}
    with Hub() as hub, running_llm(lambda text, _: answers[text]) as llm:
        hub.repositories["microsoft/mdeberta-v3-base"] = {f.name: f.read_bytes() for f in Path(encoder).iterdir()}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield lambda page: python("-c", as_script(page, llm), env=hub.environment(tmp_path / "home"), cwd=tmp_path)
        hub.shutdown()


def test_the_readme(run_page, tmp_path):
    assert '"label": "BRAND"' in run_page("README.md")
    assert evaluate(tmp_path / "out", queries(20, 1), precision="fp32")["f1"] > 0.5  # What the stock Trainer made.


@pytest.mark.parametrize("kind", ["deberta-v2", "bert"])
def test_the_lora_example(kind):
    [(_, code)], names = blocks("docs/training.md", "python"), {"model": make_model(kind)}
    exec(code, names)
    assert sum("lora_A" in name for name, _ in names["model"].named_parameters()) == 2


@pytest.mark.slow
def test_the_tutorial(run_page, tmp_path):
    assert "COLOR red\nPRODUCT Acme boots\nBRAND Acme\n" in run_page("docs/tutorial.md")
    with serving(tmp_path / "student-int8", terms=tmp_path / "terms.csv") as client:
        entities = client.answer("/", {"inputs": "red Acme boots"})
    assert [(entity["word"], entity["id"]) for entity in entities] == [
        ("red", None),
        ("Acme boots", None),
        ("Acme", "007"),
    ]
    with serving(tmp_path / "february") as client:
        inputs = [{"text": "赤い Acme ブーツ", "market": "ja"}, {"text": "red Acme boots", "market": "de"}]
        assert list(map(found, client.answer("/", {"inputs": inputs}))) == [
            [("Acme", "BRAND"), ("ブーツ", "PRODUCT")],
            [("Acme", "BRAND"), ("red", "COLOR")],
        ]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("prediction", "COLOR red\nPRODUCT Acme boots\nBRAND Acme\n"),
        ("other-tools", "'BRAND'"),
        ("vectors", "to Acme"),
        ("feeds", "'BRAND': ['Acme']"),
    ],
)
def test_examples_that_use_a_model(page, printed, trained, tmp_path, monkeypatch, capsys):
    shutil.copytree(trained, tmp_path / "my-model")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code for _, code in blocks(f"docs/{page}.md", "python")), {})
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize(("suffix", "content"), blocks("docs/formats.md", "json", "conll", "csv", "ann"))
def test_each_example_of_a_format(suffix, content, tmp_path):
    (tmp_path / "example.txt").write_text("red Acme boots")
    (tmp_path / f"example.{suffix}").write_text(content, "utf-8")
    assert ("Acme", "BRAND") in quoted(next(read_documents(tmp_path / f"example.{suffix}")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for _, code in blocks(page, "bash"):
        for command in re.findall(r"^\s*globalpointer (.*)", code, re.MULTILINE):
            build_parser().parse_args(command.split())
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-").replace(",", "") for heading in headings]


def test_the_api_page_and_the_stub_are_current():
    writer = runpy.run_path(ROOT / "docs/write_api.py")
    assert [writer["page"](), writer["stub"]()] == [writer[file].read_text("utf-8") for file in ("PAGE", "STUB")]
