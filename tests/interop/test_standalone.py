"""An export without this package."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from urllib.request import urlopen

import pytest

from globalpointer_training import InputError, export, load_pipeline
from processes import ALONE, python, start
from toys import found, queries

TEXTS = [item["text"] for item in queries(20, seed=5)] + [" ".join(item["text"] for item in queries(200))]
LINES = "".join(f"{text}\n" for text in TEXTS)
FLAGS = ["--threshold", "0.01", "--overlap", "nested", "--shape", "tree"]


@pytest.fixture
def expected(exported, tmp_path, cli):
    (tmp_path / "texts.txt").write_text(LINES)
    out = cli("predict", exported, tmp_path / "texts.txt", *FLAGS).out
    assert out.count('"tree"') == len(TEXTS)
    return out


def test_an_export_predicts_alone_from_a_folder_of_links_as_in_the_hubs_cache(exported, expected, tmp_path):
    linked = shutil.copytree(exported, tmp_path / "snapshot", copy_function=os.symlink)
    assert python("-c", ALONE, linked, "predict", *FLAGS, stdin=LINES) == expected


def test_an_export_carries_only_the_code_that_it_runs(exported):
    folders = {path.parent.name for path in exported.glob("standalone_code/globalpointer_training/*/*.py")}
    assert folders == {"cli", "core", "formats", "runtime", "serving", "viewing"}
    assert not [path for path in exported.rglob("*.py") if re.search("^(from|import) torch", path.read_text(), re.M)]


def test_an_export_takes_rules_and_quantities_alone_and_needs_their_libraries_only_then(exported, tmp_path):
    (rules := tmp_path / "rules.csv").write_text(
        "term,pattern,label,action\nred,,COLOR,forbid\n,[0-9]+ml,COLOR,force\n"
    )
    flags = ["--rules", rules, "--quantities", "COLOR", "--overlap", "cover", "--alternatives", 2]
    answer = json.loads(python("-c", ALONE, exported, "predict", *flags, stdin="500ml Acme hat\n"))
    assert (answer["entities"][0]["quantity"], len(answer["alternatives"])) == ({"value": 0.5, "unit": "l"}, 2)
    without = ALONE.replace('"pyarrow"', '"pyarrow", "re2", "pint", "babel", "ahocorasick_rs"')
    assert '"BRAND"' in python("-c", without, exported, "predict", stdin="red Acme hat\n")
    for name in ("google-re2", "pint", "babel", "ahocorasick-rs"):
        assert name in (exported / "requirements.txt").read_text()


def test_an_export_names_the_package_that_a_format_needs(exported, tmp_path):
    (tmp_path / "texts.parquet").write_bytes(b"PAR1")
    with start("-c", ALONE, exported, "predict", tmp_path / "texts.parquet") as process:
        _, err = process.communicate()
    assert (process.returncode, err.startswith("Error: This needs")) == (2, True), err


def test_the_installed_package_runs_no_code_of_an_export(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "export")
    for path in folder.rglob("*.py"):
        path.write_text("raise SystemExit('It ran.')")
    assert ("Acme", "BRAND") in found(load_pipeline(folder)("red Acme hat"))


def test_a_users_own_requirements_are_not_overwritten(trained, dev_file, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    with pytest.raises(InputError, match=r"already holds requirements\.txt"):
        export(trained, dev_file, tmp_path)


@pytest.mark.slow
def test_an_export_in_a_new_environment(exported, expected, tmp_path):
    venv.create(tmp_path / "venv")
    interpreter = tmp_path / "venv/bin/python"
    alone = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}, "text": True}
    pip = [sys.executable, "-m", "pip", "--python", interpreter]
    subprocess.run([*pip, "install", "-q", "--no-compile", "-r", exported / "requirements.txt"], check=True, **alone)
    assert not [*(tmp_path / "venv").glob("lib/*/site-packages/torch")]
    assert subprocess.check_output([interpreter, exported, "predict", *FLAGS], input=LINES, **alone) == expected

    with subprocess.Popen([interpreter, exported, "serve", "--port", "0"], stderr=subprocess.PIPE, **alone) as server:
        try:
            url = server.stderr.readline().split()[-1]
            assert json.load(urlopen(url, json.dumps({"inputs": TEXTS[0]}).encode())) == load_pipeline(exported)(
                TEXTS[0]
            )
            assert b"function makeView" in urlopen(url).read()
        finally:
            server.terminate()
    assert server.returncode == 0
