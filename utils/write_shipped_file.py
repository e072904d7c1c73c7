"""Join the modules that a checkpoint runs into the one file that it carries. Transformers follows only flat imports.

python utils/write_shipped_file.py
"""

import ast
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from modeling_globalpointer.saving import SHIPPED_FILE, STAMP, file_digest

PACKAGE = Path(__file__).parents[1] / "modeling_globalpointer"
SHIPPED = PACKAGE / "shipped" / SHIPPED_FILE
ENTRY_POINTS = ("GlobalPointerConfig", "AutoModelForGlobalPointerNER", "GlobalPointerPipeline")

_HEADER = '''\
# This file is generated from the package `modeling_globalpointer` of globalpointer-transformers, by its
# utils/write_shipped_file.py. Do not edit it: each section names the source file to change. Licence: Apache-2.0.
"""GlobalPointer: named-entity recognition that scores every span of a text. It needs only torch and Transformers.

Each section builds on those above it, so start reading at these classes:

{contents}
"""
'''

_FOOTER = """

# Where a checkpoint's folder is the working directory, Python finds this file before the installed package of the
# same name. The package can do more, so it takes this file's place.
if __name__ == SHIPPED_MODULE:
    _this_file, _search_path = sys.modules.pop(__name__), sys.path
    sys.path = [entry for entry in _search_path if Path(entry).resolve() != Path(__file__).parent.resolve()]
    try:
        import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = _this_file
    finally:
        sys.path = _search_path
"""


class Definition(NamedTuple):
    """A statement at the top level of a module, with the comments above it."""

    module: Path
    code: str
    binds: set[str]
    uses: set[str]


def shipped_code(package: Path = PACKAGE) -> str:
    modules: dict[Path, ast.Module] = {}
    for name in ("configuration.py", "modeling.py", "pipeline.py"):
        _in_order_of_imports(package / name, modules)
    definitions = _needed([each for path, tree in modules.items() for each in _definitions(path, tree)], modules)
    sections = []
    for path, tree in modules.items():
        if own := [each.code for each in definitions if each.module == path]:
            title = f"{path.relative_to(package).as_posix()}\n\n{ast.get_docstring(tree)}".splitlines()
            sections += ["\n" + "\n".join(f"# {line}".rstrip() for line in ["=" * 118, *title]) + "\n", *own]
    imports = [ast.unparse(node) for tree in modules.values() for node in tree.body if _is_foreign_import(node)]
    body = _tidied("\n".join([*imports, "import sys", "from importlib import import_module", *sections, _FOOTER]))

    above = _HEADER.count("\n") + len(ENTRY_POINTS)
    lines = {node.name: above + node.lineno for node in ast.parse(body).body if isinstance(node, ast.ClassDef)}
    contents = "\n".join(f"    {name}, at line {lines[name]}" for name in ENTRY_POINTS)
    code = f"{_HEADER.format(contents=contents)}\n{body}\n"
    return f"{code}{STAMP}{file_digest(SHIPPED_FILE, code.encode())}\n"


def _in_order_of_imports(path: Path, done: dict[Path, ast.Module]) -> dict[Path, ast.Module]:
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            if node not in tree.body or any(alias.asname for alias in node.names):
                raise ValueError(f"{path}:{node.lineno}: import the package's names at the top, with no alias.")
            imported = path.parents[node.level - 1].joinpath(*str(node.module).split(".")).with_suffix(".py")
            if imported not in done:
                _in_order_of_imports(imported, done)
    done[path] = tree
    return done


def _is_foreign_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)


def _definitions(path: Path, tree: ast.Module) -> Iterator[Definition]:
    lines = path.read_text("utf-8").split("\n")
    for before, node in zip(tree.body, tree.body[1:], strict=False):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
            stored = {each.id for each in names if isinstance(each.ctx, ast.Store)}
            binds = {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else stored
            code = "\n".join(lines[before.end_lineno : node.end_lineno])
            yield Definition(path, code, binds, {each.id for each in names})


def _needed(definitions: list[Definition], modules: dict[Path, ast.Module]) -> list[Definition]:
    """Those that the entry points use, directly or not. All share one namespace, so a name must have one meaning."""
    meanings: dict[str, str] = {}
    by_name: dict[str, Definition] = {}
    claims = [(name, each.code.strip(), each.module) for each in definitions for name in each.binds]
    for path, tree in modules.items():
        for node in filter(_is_foreign_import, tree.body):
            origin = getattr(node, "module", "")
            claims += [(alias.asname or alias.name, f"{origin}:{alias.name}", path) for alias in vars(node)["names"]]
    for name, meaning, path in claims:
        if meanings.setdefault(name, meaning) != meaning:
            raise ValueError(f"{path} gives {name} another meaning than it has in an earlier module. Rename one.")
    for each in reversed(definitions):
        by_name |= dict.fromkeys(each.binds, each)

    used, waiting = set[str](), list(ENTRY_POINTS)
    while waiting:
        if (name := waiting.pop()) in by_name and name not in used:
            used.add(name)
            waiting += by_name[name].uses
    return [each for each in definitions if any(by_name[name] is each for name in each.binds & used)]


def _tidied(code: str) -> str:
    """With the imports joined and sorted, and without those that nothing uses."""
    for command in (["check", "--select", "I,F401,F811", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(SHIPPED), "-"]
        code = subprocess.run(ruff, input=code, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return code


if __name__ == "__main__":
    SHIPPED.write_bytes(shipped_code().encode())
