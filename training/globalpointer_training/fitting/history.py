"""A model's ancestors, and what each step was trained on. It is kept in the config, and shown in the card."""

import os
from pathlib import Path
from typing import Any

from modeling_globalpointer.text.settings import fit_to_share

from ..core.outputs import Source
from ..runtime.model_files import is_trained, read_config
from .data.spool import Spool


def extended_history(
    start: Source, name: Any, data: Spool, report: dict[str, Any], action: str
) -> list[dict[str, Any]]:
    """The steps that led to `start`, which goes by `name`, and then this one. They count files, and name none."""
    earlier = fit_to_share(read_config(start)).get("history") if is_trained(start) else []
    step = {
        "action": action,
        "from": short_name(name),
        "files": len(data.readers),
        "documents": data.count,
        "entities": report["entities"],
        "markets": list(report.get("markets", ())),
    }
    return [*([{"action": "trained"}] if earlier is None else earlier), step]


def short_name(source: Any) -> str:
    """Readers of a card need not know the path."""
    return Path(source).resolve().name if os.path.exists(source) else str(source)
