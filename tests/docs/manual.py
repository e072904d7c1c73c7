"""The manual's pages and blocks. `run_pages` runs them as a reader would, each in a copy of a user's folder.

Python and the commands share this one process, since starting one with torch takes longer than most examples.
"""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
GUIDES = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *GUIDES, *sorted(ROOT.glob("docs/reference/*.md"))]
LLM, SERVER = "http://127.0.0.1:8080/v1", "127.0.0.1:8000"  # As the manual has them. Ours are on free ports.

_BLOCK = re.compile(r'^( *)```(\w*)(?: title="(.+?)")?\n(.*?)^\1```$', re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    file: str  # That the reader is to save it as.
    code: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, *languages):
    found = (
        Block(language, file, re.sub(f"(?m)^{indent}", "", code))
        for indent, language, file, code in _BLOCK.findall((ROOT / page).read_text("utf-8"))
    )
    return [block for block in found if block.language in languages or not languages]


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def run_page(page, llm):
    from servers import serving

    from globalpointer_training.cli import main
    from globalpointer_training.cli.parser import build_parser

    names, address = {}, None

    def addressed(code):
        assert address or SERVER not in code, "The page has started no server."
        return code.replace(LLM, llm).replace(SERVER, address or "")

    with contextlib.ExitStack() as servers:
        for language, file, code in blocks(page):
            if file:
                Path(file).write_text(code, "utf-8")
            elif language == "python":
                exec(compile(addressed(code), page, "exec"), names)
            for line in code.splitlines() if language == "sh" else ():
                program, *arguments = shlex.split(line := addressed(line))
                if program != "globalpointer":
                    print(_shell(line))
                elif arguments[0] == "serve":
                    given = vars(build_parser().parse_args(arguments)) | {"command": None, "port": None}
                    server = serving(**{name: value for name, value in given.items() if value is not None})
                    address = f"127.0.0.1:{servers.enter_context(server).port}"
                else:
                    assert main(arguments) == 0, line


def _shell(line):
    line = re.sub("^curl ", "curl --silent --fail-with-body --noproxy 127.0.0.1 ", line)
    line = re.sub("^python ", lambda _: f"{shlex.quote(sys.executable)} ", line)
    if (client := re.search(r"\| (java|node) ", line)) and not shutil.which(client[1]):
        return f"{client[1]} is not installed"
    result = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_pages(files, output, llm, *pages):
    """Each page's folder gets what it `printed`, and any `error`."""
    for page in pages:
        folder, code = Path(output, page), "".join(block.code for block in blocks(page, "sh", "python"))
        makes_model = re.search(r'--output my-model\s|keywords\("my-model"', code)
        shutil.copytree(files, folder, symlinks=True, ignore=makes_model and shutil.ignore_patterns("my-model*"))
        with contextlib.chdir(folder), open("printed", "w", encoding="utf-8") as out, contextlib.redirect_stdout(out):
            try:
                run_page(page, llm)
            except (Exception, SystemExit):
                Path("error").write_text(traceback.format_exc(), "utf-8")
