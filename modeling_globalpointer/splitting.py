"""A private copy of a tokenizer that cuts tokens wherever an entity is likely to start or end."""

import json
from typing import Any

from tokenizers import Regex, Tokenizer, pre_tokenizers

# Hangul has spaces, but attaches particles to names. The long-vowel marks belong to no one script.
SPELT_OUT = r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
_PUNCTUATION = r"[\p{P}\p{S}&&[^▁]]\p{M}*"
_EDGES = rf"{_PUNCTUATION}|\p{{N}}+"


def private_backend(tokenizer: Any, split_tokens: bool, split_punctuation: bool) -> tuple[Tokenizer, int | None]:
    """Return the copy, and the id of its token for a bare space if it has one.

    The user's tokenizer stays as it is: a change to it would be lost on reload.
    """
    original = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not isinstance(original, Tokenizer):
        raise ValueError(f"{type(tokenizer).__name__} gives no character offsets. Use a fast tokenizer.")
    backend = Tokenizer(original.model)  # The vocabulary is shared, as a large one takes seconds to copy.
    for part in ("normalizer", "pre_tokenizer", "post_processor"):
        setattr(backend, part, getattr(original, part))
    backend.add_tokens([token for _, token in sorted(original.get_added_tokens_decoder().items())])
    backend.encode_special_tokens = True  # A literal "[SEP]" in a text is text.

    stock = [] if backend.pre_tokenizer is None else [backend.pre_tokenizer]
    is_byte_level = any(_has_byte_level(json.loads(step.__getstate__())) for step in stock)
    if split_tokens or split_punctuation:
        piece = f"{SPELT_OUT}|{_EDGES}" if split_tokens else _EDGES
        isolate = pre_tokenizers.Split(Regex(f"[▁ ]?(?:{piece})"), "isolated")  # It keeps the space before it.
        backend.pre_tokenizer = pre_tokenizers.Sequence(_byte_level(isolate) if is_byte_level else [*stock, isolate])
    return backend, backend.token_to_id("Ġ" if is_byte_level else "▁")


def _has_byte_level(step: dict[str, Any]) -> bool:
    return step["type"] == "ByteLevel" or any(map(_has_byte_level, step.get("pretokenizers", [])))


def _byte_level(isolate: pre_tokenizers.PreTokenizer) -> list[pre_tokenizers.PreTokenizer]:
    """These vocabularies have other tokens for a word after a space, so each word and mark gets exactly one.

    Then `( Oslo , Norway )` from a column file and `(Oslo, Norway)` from a user are the same tokens.
    """
    return [
        pre_tokenizers.WhitespaceSplit(),
        pre_tokenizers.Split(Regex(_PUNCTUATION), "isolated"),
        pre_tokenizers.Metaspace(replacement=" ", prepend_scheme="always", split=False),
        isolate,
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ]
