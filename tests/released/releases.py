"""What each released format saved, answered and accepted, as `record.py` wrote it down. The records never change."""

import json
import tarfile
from pathlib import Path

HERE = Path(__file__).parent
RECORDS = {version: json.loads((HERE / f"format-{version}.json").read_text()) for version in (1, 2, 3)}


def unpack(version, folder):
    with tarfile.open(HERE / f"format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
