"""The code that an export carries, so that it runs with neither torch nor this package installed."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

from ..core.model_folders import MAIN, MODEL_CODE, REQUIREMENTS, STANDALONE_CODE

_DISTRIBUTION = "globalpointer-transformers"
_PACKAGE = Path(__file__).parents[1]
_NEEDS_TORCH = re.compile(rb"^(from|import) (torch|transformers|modeling_globalpointer import)\b", re.MULTILINE)

# The code in an export is never updated, so it keeps to the releases that it was checked on.
_PINNED = ("onnxruntime", "tokenizers")
_TO_PREDICT = ("numpy<3", "regex", "tqdm")
_TO_SERVE = (
    *("httptools", "orjson<4", "prometheus-client", "pydantic>=2.8,<3", "starlette<2", "uvicorn"),
    "uvloop; sys_platform != 'win32'",
)


def add_standalone_code(folder: Path) -> None:
    requirements = [*(f"{name}~={version(name)}" for name in _PINNED), *_TO_PREDICT, "# Only to serve:", *_TO_SERVE]
    (folder / REQUIREMENTS).write_text("\n".join(requirements) + "\n")
    (folder / MAIN).write_bytes(Path(__file__).with_name("standalone_main.py").read_bytes())
    for name, content in _torch_free_files():
        path = folder / STANDALONE_CODE / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _torch_free_files() -> Iterator[tuple[Path, bytes]]:
    top_of_text_layer = MODEL_CODE / "pipeline_options.py"
    for path in map(Path, [top_of_text_layer, *get_relative_import_files(top_of_text_layer)]):
        yield Path(MODEL_CODE.name, path.name), path.read_bytes()
    yield Path(MODEL_CODE.name, "__init__.py"), b'"""The text layer alone."""\n'

    for path in _PACKAGE.rglob("*"):
        if path.suffix in (".py", ".css", ".html", ".js") and not _NEEDS_TORCH.search(content := path.read_bytes()):
            yield path.relative_to(_PACKAGE.parent), content

    # With this beside the packages, `importlib.metadata` knows their version as it does when they are installed.
    metadata = f"Metadata-Version: 2.1\nName: {_DISTRIBUTION}\nVersion: {version(_DISTRIBUTION)}\n"
    yield Path(f"{_DISTRIBUTION.replace('-', '_')}.dist-info", "METADATA"), metadata.encode()
