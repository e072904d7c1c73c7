"""Other tools, each installed by name in an environment of its own."""

import json
import site
import subprocess
import venv
from pathlib import Path
from typing import Any

REQUIREMENTS = {"bert4torch": ["bert4torch==0.6.0", "requests", "pillow"], "gliner": ["gliner==0.2.29"]}


def python_with(peer: str, folder: Path) -> Path:
    """The peer's packages come first. The rest, above all the build of torch, is shared with this environment."""
    home = folder / "peers" / peer
    python, done = home / "bin" / "python", home / "installed"
    if not done.exists():
        venv.create(home, with_pip=True, clear=True)
        [packages] = home.glob("lib/*/site-packages")
        (packages / "shared.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *REQUIREMENTS[peer]], check=True
        )
        done.touch()
    return python


def run_script(python: Path | str, script: str, *arguments: Any) -> Any:
    """Run a measurement in a fresh process. The last line that it prints is its result, as JSON."""
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])
