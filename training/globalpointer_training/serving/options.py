"""The options of serving."""

from dataclasses import dataclass

from modeling_globalpointer.options import Options, option

API_KEY_VARIABLE = "GLOBALPOINTER_API_KEY"


@dataclass(frozen=True, kw_only=True)
class Limits(Options):
    """Limits"""

    max_body_bytes: int = option(2_000_000, "a larger request gets 413")
    max_texts: int = option(1024, "a request with more texts gets 413")
    max_token_vectors: int = option(16_384, "a request to /embed_all with more tokens gets 413")
    max_queue: int = option(512, "with this many requests waiting for the model, the next gets 429")
