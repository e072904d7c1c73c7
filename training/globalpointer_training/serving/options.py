"""The options of serving."""

from dataclasses import dataclass

from modeling_globalpointer.options import Options, option

from ..runtime.options import CatalogueOptions, RunOptions

API_KEY_VARIABLE = "GLOBALPOINTER_API_KEY"


@dataclass(kw_only=True)
class Limits(Options):
    """Limits"""

    max_body_bytes: int = option(2_000_000, "a larger request gets 413")
    max_texts: int = option(1024, "a request with more texts gets 413")
    max_token_vectors: int = option(16_384, "a request to /embed_all with more tokens gets 413")
    max_queue: int = option(512, "with this many requests waiting for the model, the next gets 429")


@dataclass(kw_only=True)
class ServeOptions(Limits, RunOptions, CatalogueOptions):
    host: str = option("127.0.0.1", f"0.0.0.0 lets other machines in; ${API_KEY_VARIABLE} sets a key for them")
    port: int = option(8000, "0 takes a free one", range=(0, 65535))
