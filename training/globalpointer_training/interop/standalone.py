"""The code that an export carries, so that it runs with neither torch nor this package installed."""

import pkgutil
from collections.abc import Iterator
from importlib.metadata import version
from modulefinder import ModuleFinder
from pathlib import Path

from ..core.model_folders import MAIN, MODEL_CODE, REQUIREMENTS, STANDALONE_CODE

_DISTRIBUTION = "globalpointer-transformers"
_PACKAGE = Path(__file__).parents[1]
_ENTRY_POINT = Path(__file__).with_name("standalone_main.py")
# The entry point reaches these only for a PyTorch model, or for a data set on the Hub.
_TORCH_MODULES = ("collator", "configuration", "document_encoder", "modeling", "pipeline", "torch_backend")
_NEVER_RUN = [
    *(f"{MODEL_CODE.name}.{name}" for name in _TORCH_MODULES),
    *(f"{_PACKAGE.name}.{name}" for name in ("runtime.pipelines", "formats.containers.hub")),
]
_ASSETS = (".css", ".html", ".js")

# The code in an export is never updated, so it keeps to the releases that it was checked on.
_PINNED = ("onnxruntime", "tokenizers")
_TO_PREDICT = ("numpy<3", "regex", "tqdm")
_TO_SERVE = (
    *("httptools", "orjson<4", "prometheus-client", "pydantic>=2.10,<3", "starlette<2", "uvicorn"),
    "uvloop; sys_platform != 'win32'",
)
_FOR_OPTIONS = ("# Only for --rules:", "ahocorasick-rs", "google-re2")


def add_standalone_code(folder: Path) -> None:
    requirements = [*(f"{name}~={version(name)}" for name in _PINNED), *_TO_PREDICT, "# Only to serve:", *_TO_SERVE]
    requirements += _FOR_OPTIONS
    (folder / REQUIREMENTS).write_text("\n".join(requirements) + "\n")
    (folder / MAIN).write_bytes(_ENTRY_POINT.read_bytes())
    for name, content in _carried_files():
        path = folder / STANDALONE_CODE / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _carried_files() -> Iterator[tuple[Path, bytes]]:
    """The modules that the entry point imports, and the files of the pages that lie beside those."""
    roots = {package.name: package.parent for package in (_PACKAGE, MODEL_CODE)}
    others = {module.name for module in pkgutil.iter_modules(map(str, roots.values()))} - roots.keys()
    finder = ModuleFinder(list(map(str, roots.values())), excludes=[*others, *_NEVER_RUN])
    finder.run_script(str(_ENTRY_POINT))
    for name, module in finder.modules.items():
        if root := roots.get(name.partition(".")[0]):
            source = Path(vars(module)["__file__"])
            beside = source.parent.iterdir() if source.name == "__init__.py" else ()
            for path in (source, *(path for path in beside if path.suffix in _ASSETS)):
                yield path.relative_to(root), path.read_bytes()
    yield Path(MODEL_CODE.name, "__init__.py"), b'"""The text layer alone, which has nothing to register."""\n'

    # With this beside the packages, `importlib.metadata` knows their version as it does when they are installed.
    metadata = f"Metadata-Version: 2.1\nName: {_DISTRIBUTION}\nVersion: {version(_DISTRIBUTION)}\n"
    yield Path(f"{_DISTRIBUTION.replace('-', '_')}.dist-info", "METADATA"), metadata.encode()
