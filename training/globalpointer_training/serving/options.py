"""The options of serving."""

from dataclasses import dataclass

from modeling_globalpointer.text.options import Options, option

API_KEY_VARIABLE = "GLOBALPOINTER_API_KEY"


@dataclass(frozen=True, kw_only=True)
class Limits(Options):
    """Limits"""

    max_body_bytes: int = option(2_000_000, "a larger request gets 413")
    max_label_studio_bytes: int = option(32_000_000, "a larger batch of Label Studio's tasks gets 413")
    max_texts: int = option(1024, "a request with more texts gets 413")
    max_windows: int = option(2048, "a request whose texts make more windows gets 413")
    max_token_vectors: int = option(16_384, "a request to /embed_all with more tokens gets 413")
    max_answer_bytes: int = option(16_000_000, "a request whose answer would be larger gets 413")
    max_queue: int = option(512, "with this many requests under way, the next gets 429")
    max_held_bytes: int = option(64_000_000, "with this much held for requests under way, a large one gets 429")
    max_connections: int = option(1000, "with more, the client that has been stalled the longest is dropped")
    max_buffered_bytes: int = option(128_000_000, "the same for the bytes of requests and answers on their way")
    client_timeout: float = option(15.0, "the seconds for which a client may stall its request or its answer")
