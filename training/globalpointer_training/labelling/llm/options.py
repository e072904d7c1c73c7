"""The options of asking an LLM."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from modeling_globalpointer.text.options import Options, option

from ...core.errors import InputError
from ...core.outputs import Source

KEY_VARIABLE = "OPENAI_API_KEY"

_NEEDED = ("llm", "llm_model", "schema")
_OWN_PARAMETERS = ("model", "messages", "stream")


@dataclass(frozen=True, kw_only=True)
class LlmOptions(Options):
    """LLM options"""

    llm: str | None = option(
        None, f"the base URL to send the texts to, with any key that {KEY_VARIABLE} holds", metavar="URL"
    )
    llm_model: str | None = option(None, "the model's name on that server", metavar="NAME")
    schema: Any = option(None, "YAML or JSON, from each type's name to its description", metavar="FILE")
    examples: Any = option(None, "labelled documents to show the LLM before each text", metavar="FILE")
    llm_parameters: Any = option(
        None, 'more fields for each request, such as {"max_tokens": 200}', metavar="JSON", parse=json.loads
    )
    concurrency: int = option(8, "the most requests that run side by side", range=(1, 256))
    answers: Source | None = option(
        None, "where answers are kept, so that none is paid for twice (default: beside the output)", metavar="FILE"
    )
    retry_failed: bool = option(False, "ask again where a kept answer was refused, cut off or unreadable")
    dry_run: bool = option(False, "give the prompt and the number of requests, and send nothing")

    def check(self) -> None:
        super().check()
        if any(self.given().values()) or self.llm is not None:
            self._check_complete()

    def _check_complete(self) -> None:
        if missing := [name for name in _NEEDED if getattr(self, name) in (None, "")]:
            flags = " and ".join(f"--{name.replace('_', '-')}" for name in missing)
            raise InputError(f"To ask an LLM, also give {flags}. There is no default.")
        if not _is_base_url(str(self.llm)):
            raise InputError(
                "--llm must be a base URL with no password or query, such as http://127.0.0.1:8080/v1. "
                f"A key goes in the variable {KEY_VARIABLE}."
            )
        parameters = {} if self.llm_parameters is None else self.llm_parameters
        if not isinstance(parameters, dict) or parameters.keys() & _OWN_PARAMETERS:
            raise InputError(f"--llm-parameters must be a JSON object without {', '.join(_OWN_PARAMETERS)}.")


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(has_address) and "@" not in parts.netloc and not parts.query
