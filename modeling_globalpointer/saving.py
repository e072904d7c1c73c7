"""The code in a checkpoint's folder. A file is replaced or removed only if its content shows that it is ours."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .text.options import InputError

SHIPPED_MODULE = "modeling_globalpointer"
SHIPPED_FILE = f"{SHIPPED_MODULE}.py"
STAMP = "# Digest of all above: "

# Formats 1 to 3 had dozens of code files, with names such as settings.py. These are their digests.
_RELEASED_CODE = """
037cdf665e 03c82c143f 051ee95e40 079958e5cf 098e4e0c07 09e6ff1035 09f8d7d023 0c82176f98 0ebd1b2554 15c55d2c62 1646bacca1
18de5a0028 25bee6b75d 281d6f2794 288a8ff760 29af0cde12 2e0ef47e0a 33283d90ef 34b3b90ad0 361bca85df 3a4b2572a6 4026f7b795
419966d9cf 47fc6a4a80 48ae54dd19 4b99f97ed4 4bfb55a3de 527fb68923 52be14958c 5578a7c839 55aa52c335 57d85ce6a0 5f7dd24fce
600d76cf9b 60d589fd87 627013660e 6673c695d3 67e04319e2 68bf1684f3 68e1331b05 6a4d73e9ac 6d1dce6d68 6d911b600f 6de6551610
6f104d99dd 727ec1fec1 7712c21ab0 77927981fb 77e39c119a 790cd46da4 7b97be110e 7f6c04b2c8 81f8ee36ea 85dc433b49 8736add8c2
885f8f453c 8de31e6c71 8f75a1e0fb 90e805d572 9b0af53023 9db3619e81 a10db6a58a a2b16d313a a4210f71d7 a4d5936315 a7c635233d
a971bbc34b aca32c0d89 acf2ca3d90 ae1018ad3b b55c71791d b875839a6e bd9eae6fcc be896bcbb8 c03823d888 c828148b9f c9de14e8ab
ca506d8c82 caa2729561 cac82c951d cc8f561031 d2eca4b891 d965a73a66 e4a9404bc9 e75e52345b ea01ebf05b eb0ca07397 ebe9e159da
f1f450308e f2cf34c3c8 f305b74c0e f765c6a40a f8f683ab65 faccfc5153 fadf3e037e fb35ffb45c fcb1bf4de5
"""


def file_digest(name: str, content: bytes) -> str:
    """It ignores the line ends, which Git changes on Windows."""
    return hashlib.sha256(name.encode() + b"\0" + content.replace(b"\r\n", b"\n")).hexdigest()[:10]


def shipped_code() -> bytes:
    """In a checkpoint, that is this very file."""
    here = Path(__file__)
    return (here if here.name == SHIPPED_FILE else here.parent / "shipped" / SHIPPED_FILE).read_bytes()


def is_shipped_code(path: Path) -> bool:
    """Whether it is as some release generated it."""
    code, _, stamp = path.read_bytes().rpartition(STAMP.encode())
    return stamp.strip() == file_digest(SHIPPED_FILE, code).encode()


def saved_model_type(folder: Path) -> str | None:
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / "config.json").read_bytes()).get("model_type")
    return None


def old_code(folder: Path) -> list[str]:
    """The code files of an older checkpoint in this folder, except any that were edited."""
    paths = [*folder.glob("*.py"), folder / "requirements.txt"] if saved_model_type(folder) == "globalpointer" else []
    released = _RELEASED_CODE.split()
    return [path.name for path in paths if path.is_file() and file_digest(path.name, path.read_bytes()) in released]


def refuse_foreign_code(folder: Path, shown_as: Any) -> None:
    """A save that was killed leaves only the start of our code."""
    path = folder / SHIPPED_FILE
    is_ours = path.is_file() and (is_shipped_code(path) or shipped_code().startswith(path.read_bytes()))
    if path.exists() and not is_ours:
        raise InputError(
            f"{shown_as} holds a {SHIPPED_FILE} that this package did not write, or that was edited. "
            "Saving would replace it. Move it away, or save elsewhere."
        )


@contextmanager
def replacing_code(folder: Path) -> Iterator[None]:
    """Around the saving of a config, which needs the old code until it names the new."""
    refuse_foreign_code(folder, folder)
    old, code = old_code(folder), shipped_code()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SHIPPED_FILE).unlink(missing_ok=True)  # It may be a link into the Hub's cache.
    (folder / SHIPPED_FILE).write_bytes(code)
    yield
    for name in old:
        (folder / name).unlink(missing_ok=True)


def old_code_on_hub(repo_id: str, **options: Any) -> list[str]:
    """As `old_code`, for a repository that is about to be pushed to. `options` are its `revision` and a `token`."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RevisionNotFoundError

    api = HfApi()
    try:
        names = api.list_repo_files(repo_id, **options)
    except RevisionNotFoundError:  # The push will branch it off the main one.
        names = api.list_repo_files(repo_id, **(options := options | {"revision": None}))
    code = [name for name in names if name.endswith(".py") and "/" not in name]
    with TemporaryDirectory() as folder:
        if code:
            wanted = [*code, "config.json", "requirements.txt"]
            api.snapshot_download(repo_id, allow_patterns=wanted, local_dir=folder, **options)
        refuse_foreign_code(Path(folder), repo_id)
        return old_code(Path(folder))
