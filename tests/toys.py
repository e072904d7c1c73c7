"""Tiny encoders and made-up shop queries (model-labelled), on which a model learns in seconds."""

import json
import random
import string
from pathlib import Path

import torch
from transformers import AutoConfig, BertTokenizer

from modeling_globalpointer import AutoModelForGlobalPointerNER, GlobalPointerConfig

CASES = Path(__file__).parent / "cases"
BRANDS, COLORS, THINGS = ["Acme", "Norvik", "Tamsa"], ["red", "blue", "green"], ["boots", "jacket", "scarf", "hat"]
FILLERS = ["buy", "cheap", "new", "today", "free", "shipping", "for", "case", "filler"]
LABELS = {0: "BRAND", 1: "COLOR", 2: "PRODUCT"}
XLM_R = "FacebookAI/xlm-roberta-base"
QUICK = {"learning_rate": 3e-3, "head_learning_rate": 1e-2, "batch_size": 16, "head_size": 16, "precision": "fp32"}
QUICK["layer_rate_spread"] = 1  # A toy's embeddings are random, and so have as much to learn as its layer.

_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
ENCODERS = {
    "bert": _SIZES,
    "roberta": _SIZES | {"max_position_embeddings": 514},
    "xlm-roberta": _SIZES | {"max_position_embeddings": 514},
    "distilbert": {"dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 64},
    "modernbert": _SIZES
    | {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
    "electra": _SIZES | {"embedding_size": 16},
    # As mDeBERTa-v3 has them.
    "deberta-v2": _SIZES
    | {
        "relative_attention": True,
        "position_buckets": 256,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
        "type_vocab_size": 0,
    },
}


def make_tokenizer():
    characters = string.ascii_letters + string.digits + string.punctuation
    words = [*BRANDS, *COLORS, *THINGS, *FILLERS, "Apple", "Watch", "Oslo", "Norway", "IL", "gene", "Kinderlaufschuhe"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *(f"##{c}" for c in characters), *words]
    return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}, do_lower_case=False)


def encoder_config(kind="bert", **changes):
    return AutoConfig.for_model(kind, vocab_size=256, **ENCODERS[kind] | changes)


def make_model(kind="bert", **settings):
    torch.manual_seed(0)
    config = GlobalPointerConfig(text_config=encoder_config(kind), **{"id2label": LABELS, "head_size": 16} | settings)
    return AutoModelForGlobalPointerNER(config).eval()


def document(text, *entities):
    """Entities are (text, label) for a first occurrence, or (start, end, label)."""
    triples = [e if len(e) == 3 else (text.index(e[0]), text.index(e[0]) + len(e[0]), e[1]) for e in entities]
    return {"text": text, "entities": [{"start": start, "end": end, "label": label} for start, end, label in triples]}


def queries(count, seed=0):
    """Such as "buy red Acme boots today", where the product holds its brand."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        brand, color, thing = rng.choice(BRANDS), rng.choice(COLORS), rng.choice(THINGS)
        before, after = (rng.sample(FILLERS, rng.randrange(4)) for _ in range(2))
        text = " ".join([*before, color, brand, thing, *after])
        documents.append(document(text, (color, "COLOR"), (f"{brand} {thing}", "PRODUCT"), (brand, "BRAND")))
    return documents


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def parse_jsonl(text):
    return [json.loads(line) for line in text.split("\n") if line]


def read_cases(name):
    return parse_jsonl((CASES / name).read_text("utf-8"))


def quoted(document):
    """A document's entities as a sorted list of (text, label)."""
    return sorted((document["text"][e["start"] : e["end"]], e["label"]) for e in document["entities"])


def quoted_relations(document):
    """Its relations as a sorted list of (head's text, label, tail's text)."""
    quotes = [document["text"][e["start"] : e["end"]] for e in document["entities"]]
    return sorted((quotes[r["head"]], r["label"], quotes[r["tail"]]) for r in document["relations"])


def found(entities):
    """The same for a pipeline's output."""
    return sorted((entity["word"], entity["entity_group"]) for entity in entities)


def introductions(count, seed):
    """The first window says whether a name is a city or a brand, and only the second mention is an entity."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        (clue, label), name = rng.choice([("Oslo", "CITY"), ("Watch", "BRAND")]), rng.choice(BRANDS)
        words = rng.choices(FILLERS, k=18)
        words[rng.randrange(8)], words[rng.randrange(11, 18)] = clue, name
        documents.append(document(" ".join(words), (name, label)))
    return documents


def uneven_documents():
    """Texts of 3 and 40 words, one of several windows, an entity inside a token, and an unknown type."""
    return [
        *queries(13, seed=3),
        document("filler " * 37 + "red Acme hat", ("Acme", "BRAND")),
        document("filler " * 700 + "blue", ("blue", "COLOR")),
        document("Kinderlaufschuhe hat", ("Kinder", "BRAND"), ("hat", "SIZE")),
        document(""),
    ]
