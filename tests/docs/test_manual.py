"""What can be checked in the manual without training: its size, its links, its formats and its commands."""

import ast
import json
import re
import runpy
import shlex
from functools import cache
from importlib import import_module

import pytest
from manual import GUIDES, PAGES, ROOT, blocks, name_of, prose

from globalpointer_training import read_documents
from globalpointer_training.cli.commands import COMMANDS
from globalpointer_training.cli.parser import build_parser
from toys import quoted

# A `bash` block is not run, so it may only install, start another product, use a cluster, or measure.
CANNOT_RUN = re.compile(
    r"pip install|label-studio start|accelerate launch|GLOBALPOINTER_DATA|python (benchmarks|utils)/"
)
LANGUAGES = {"python", "sh", "py", "bash", "json", "jsonc", "csv", "conll", "ann", "yaml", "text", "dockerfile"}


@cache
def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose(page))


@cache
def anchors(page):
    """As GitHub makes them."""
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_guides_can_be_read_in_an_hour():
    assert len(GUIDES) <= 12
    assert sum(len(page.read_text("utf-8").split()) for page in GUIDES) <= 16_000


def test_every_link_leads_somewhere():
    targets = [(page, page.parent / path if path else page, anchor) for page in PAGES for path, anchor in links(page)]
    broken = [
        f"{name_of(page)}: {target.name}#{anchor}"
        for page, target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_and_image_is_reached_from_the_contents():
    contents = [ROOT / "README.md", ROOT / "docs/reference/README.md"]
    assert set(PAGES) <= {(page.parent / path).resolve() for page in contents for path, _ in links(page)}
    assert set(ROOT.glob("docs/images/*")) <= {
        (page.parent / path).resolve() for page in PAGES for path, _ in links(page)
    }


def test_the_source_names_no_page_that_is_gone():
    folders = ("benchmarks", "examples", "modeling_globalpointer", "training", "utils")
    sources = (path.read_text("utf-8") for folder in folders for path in (ROOT / folder).rglob("*.py"))
    named = {name for source in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", source)}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_flag_exists(cli):
    known = {flag for name in COMMANDS for flag in re.findall(r"--[\w-]+", cli(name, "--help").out)}
    of_curl = {"--http2", "--http2-prior-knowledge"}
    pages = [page for page in PAGES if page.name != "benchmarks.md"]  # Those scripts have flags of their own.
    named = {(page.name, flag) for page in pages for flag in re.findall(r"[` ](--[a-z][\w-]*)", prose(page))}
    assert [(name, flag) for name, flag in sorted(named) if flag not in known | of_curl] == []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_every_block_parses(page):
    for language, _, code in blocks(page):
        assert language in LANGUAGES
        if language in ("python", "py"):
            for node in ast.walk(ast.parse(code)):
                if isinstance(node, ast.ImportFrom) and "globalpointer" in node.module:
                    assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)
        assert language != "py" or re.search("RayPredictor|predict_on_spark", code)
        assert language != "bash" or CANNOT_RUN.search(code)
        for line in code.splitlines() if language in ("sh", "bash") else ():
            if command := re.search(r"(?:^|&& |-m )globalpointer(?:_training)? (.*)", line):
                build_parser().parse_args(shlex.split(command[1]))
            assert all((ROOT / path).exists() for path in re.findall(r" ([\w/]+/[\w-]+\.(?:py|yaml|java|mjs))", line))


FORMATS = blocks("docs/reference/formats.md", "json", "conll", "csv", "ann")


@pytest.mark.parametrize(("suffix", "_", "content"), FORMATS, ids=range(len(FORMATS)))
def test_each_example_of_a_format(suffix, _, content, tmp_path):
    (tmp_path / "example.txt").write_text("red Acme boots")
    (tmp_path / f"example.{suffix}").write_text(content, "utf-8")
    assert ("Acme", "BRAND") in quoted(next(read_documents(tmp_path / f"example.{suffix}")))


def test_the_guides_documents_mark_whole_words():
    for document in (json.loads(block.code) for page in GUIDES for block in blocks(page, "json")):
        [read] = read_documents([document])
        assert all(f" {text} " in f" {read['text']} " for text, _ in quoted(read))
        assert len(read["entities"]) == len(document["entities"])


def test_the_example_of_a_recorded_table(tmp_path):
    [table] = blocks("docs/reference/tables.md", "text")
    (tmp_path / "labelled.csv").write_text(table.code)
    [document] = read_documents(tmp_path / "labelled.csv")
    assert {(entity["start"], entity["label"]) for entity in document["entities"]} == {(0, "FLAVOR"), (16, "BRAND")}


def test_the_api_page_and_the_stub_are_current():
    writer = runpy.run_path(ROOT / "utils/write_api.py")
    assert [writer["page"](), writer["stub"]()] == [writer[file].read_text("utf-8") for file in ("PAGE", "STUB")]
