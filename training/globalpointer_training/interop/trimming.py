"""A smaller vocabulary, for the scripts of the user's texts. Most of a multilingual model is its embeddings."""

import json
import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

from tokenizers import Tokenizer
from torch import nn

from modeling_globalpointer.text.windows import WindowCutter

from ..core.errors import InputError

logger = logging.getLogger(__name__)

ENOUGH_TOKENS = 50_000  # Beyond this, a script's rarest tokens are mostly those of other languages.


def trim_vocabulary(model: Any, tokenizer: Tokenizer, texts: Iterable[str]) -> Tokenizer:
    """Cut `model`'s embeddings down, and return the tokenizer that goes with them.

    It keeps every token of the texts, and every single character of their scripts, so that new words still have
    tokens. Longer tokens of those scripts fill it up, the main script's and the commonest first.
    """
    saved = json.loads(tokenizer.to_str())
    if (kind := saved["model"]["type"]) not in ("Unigram", "WordPiece"):
        raise InputError(f"Only Unigram and WordPiece vocabularies can be trimmed, and this one is {kind}.")
    cutter, characters = WindowCutter(tokenizer, model.config), Counter[str]()
    # All ids up to the special ones stay as they are, since other parts of the tokenizer name them.
    special = {*range(max([*tokenizer.encode("").ids, _unknown_id(saved)]) + 1), *tokenizer.get_added_tokens_decoder()}
    holders, count = Counter[int](), 0  # How many texts hold each token, and how many there are.
    for text in texts:
        characters.update(text)
        holders.update(set(cutter.aligner.ids(text)))
        count += 1
    scripts = Counter[str]({"LATIN": 1})
    for character, uses in characters.items():
        scripts[_script(character)] += uses
    vocabulary = tokenizer.get_vocab()
    kept = _choose(vocabulary, special.union(holders), scripts)
    # The agreement is measured on texts whose tokens were all kept. This is what tells of other texts.
    without_rare = _choose(vocabulary, special.union(token for token in holders if holders[token] > 1), scripts)
    if rare := len(holders.keys() - without_rare):
        logger.warning(
            f"{rare:,} tokens were kept only because one of the {count:,} texts holds them. New texts will meet tokens "
            "that were not kept about as often, and be cut into smaller ones there. Trim on more texts to lower that."
        )

    embeddings = model.get_input_embeddings()
    embeddings.weight, embeddings.num_embeddings = nn.Parameter(embeddings.weight.data[kept]), len(kept)
    model.config.text_config.vocab_size = len(kept)
    return _with_only(saved, kept)


def _unknown_id(saved: dict[str, Any]) -> int:
    model = saved["model"]
    return (model["unk_id"] or 0) if model["type"] == "Unigram" else model["vocab"][model["unk_token"]]


@cache
def _script(character: str) -> str:
    """The first word of a letter's name, such as LATIN or CJK. Digits and signs belong to all scripts."""
    return unicodedata.name(character, "?").split()[0] if character.isalpha() else ""


def _choose(vocabulary: dict[str, int], needed: set[int], scripts: Counter[str]) -> list[int]:
    """Both kinds of vocabulary number their tokens from the commonest."""
    ranked = []
    for token, index in vocabulary.items():
        letters = token.removeprefix("##").removeprefix("▁")
        if use := min((scripts[script] for script in map(_script, letters) if script), default=scripts.total()):
            ranked.append((len(letters) > 1, -use, index))
    needed = needed | {index for is_long, _, index in ranked if not is_long}
    others = [index for *_, index in sorted(ranked) if index not in needed]
    return sorted(needed.union(others[: max(0, ENOUGH_TOKENS - len(needed))]))


def _with_only(saved: dict[str, Any], kept: list[int]) -> Tokenizer:
    numbers, vocabulary = {old: new for new, old in enumerate(kept)}, saved["model"]["vocab"]
    if isinstance(vocabulary, list):
        saved["model"]["vocab"] = [entry for index, entry in enumerate(vocabulary) if index in numbers]
    else:
        saved["model"]["vocab"] = {token: numbers[index] for token, index in vocabulary.items() if index in numbers}
    for token in saved["added_tokens"]:
        token["id"] = numbers[token["id"]]
    return Tokenizer.from_str(json.dumps(saved))
