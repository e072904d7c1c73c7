"""The code that an export carries, so that it runs with neither torch nor this package installed."""

import ast
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

from ..core.model_folders import CARRIED_FILES, MAIN, MODEL_CODE, REQUIREMENTS, STANDALONE_CODE
from ..formats.containers.files import suffix_of

_DISTRIBUTION = "globalpointer-transformers"
_PACKAGE = Path(__file__).parents[1]
_ENTRY_POINT = Path(__file__).with_name("standalone_main.py")
# The entry point imports these only for a PyTorch model.
_NEVER_RUN = (
    _PACKAGE / "runtime/pipelines.py",
    _PACKAGE / "runtime/pretrained.py",
    _PACKAGE / "runtime/taggers.py",
    MODEL_CODE / "torch_backend.py",
    MODEL_CODE / "__init__.py",
)
_ROOTS = {package.name: package.parent for package in (_PACKAGE, MODEL_CODE)}
_ASSETS = (".css", ".csv", ".html", ".js")

# The code in an export is never updated, so it keeps to the releases that it was checked on.
_PINNED = ("onnxruntime", "tokenizers")
_TO_PREDICT = ("numpy<3", "regex", "tqdm")
_TO_SERVE = (
    *("orjson<4", "prometheus-client", "pydantic>=2.10,<3", "starlette<2"),
    *("httptools>=0.6.3,<0.10", "uvicorn>=0.35,<0.59"),
    "uvloop; sys_platform != 'win32'",
)
_FOR_OPTIONS = (
    *("# Only for rules:", "ahocorasick-rs", "google-re2"),
    *("# Only for quantities:", "babel<3", "pint"),
    *("# Only for the ids of near spellings:", "rapidfuzz<4"),
)
_FOR_TABLES = {".xlsx": ("defusedxml", "openpyxl<4"), ".parquet": ("pyarrow",)}


def add_standalone_code(folder: Path) -> None:
    """The folder must already hold any files that the export carries."""
    requirements = [*(f"{name}~={version(name)}" for name in _PINNED), *_TO_PREDICT, "# Only to serve:", *_TO_SERVE]
    requirements += _FOR_OPTIONS
    for path in folder.glob(CARRIED_FILES):
        if libraries := _FOR_TABLES.get(suffix_of(path)):
            requirements += [f"# To read {path.name}:", *libraries]
    (folder / REQUIREMENTS).write_text("\n".join(requirements) + "\n")
    (folder / MAIN).write_bytes(_ENTRY_POINT.read_bytes())
    for name, content in _carried_files():
        path = folder / STANDALONE_CODE / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _carried_files() -> Iterator[tuple[Path, bytes]]:
    """The modules that the entry point imports, and the pages and tables that lie beside those."""
    carried: set[Path] = set()
    waiting = list(_imported_by(_ENTRY_POINT, package=""))
    while waiting:
        root, source = waiting.pop()
        if source not in carried and source not in _NEVER_RUN:
            carried.add(source)
            waiting += _imported_by(source, package=".".join(source.parent.relative_to(root).parts))
            beside = [*source.parent.glob("*"), *source.parent.glob("static/*")] if source.name == "__init__.py" else ()
            for path in (source, *(path for path in beside if path.suffix in _ASSETS)):
                yield path.relative_to(root), path.read_bytes()
    yield Path(MODEL_CODE.name, "__init__.py"), b'"""The text layer alone, which has nothing to register."""\n'

    # With this beside the packages, `importlib.metadata` knows their version as it does when they are installed.
    metadata = f"Metadata-Version: 2.1\nName: {_DISTRIBUTION}\nVersion: {version(_DISTRIBUTION)}\n"
    yield Path(f"{_DISTRIBUTION.replace('-', '_')}.dist-info", "METADATA"), metadata.encode()


def _imported_by(source: Path, package: str) -> Iterator[tuple[Path, Path]]:
    """Our own files that it imports, also inside functions, each after the folder that holds its package."""
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            parts = resolve_name("." * node.level + (node.module or ""), package).split(".")
            if root := _ROOTS.get(parts[0]):
                parents = [root.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
                for path in (*parents, *(parents[-1] / alias.name for alias in node.names)):
                    yield from (
                        (root, file) for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()
                    )
