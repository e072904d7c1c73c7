import unicodedata
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from globalpointer_training import read_documents
from modeling_globalpointer import DataCollatorForGlobalPointer, DocumentEncoder, GlobalPointerConfig
from modeling_globalpointer.nn.decoding import tiled_decode
from modeling_globalpointer.nn.scores import Candidates, SpanScores
from modeling_globalpointer.text import tokens as alignment
from modeling_globalpointer.text.spans import PADDING, spans_of, trim
from modeling_globalpointer.text.tokens import NO_EDGE, Aligner
from modeling_globalpointer.text.windows import WindowCutter, place_entities
from toys import XLM_R, document, make_model, read_cases

TOKENIZERS = [
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-MiniLM-L6-v2",
    XLM_R,
    "deberta",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
]
SMALL_WINDOWS = GlobalPointerConfig(id2label={0: "A", 1: "B"}, window_length=18, window_overlap=8)
TEXTS = st.lists(
    st.text(st.characters(), max_size=6)
    | st.sampled_from([" ", " ", "Acme", "耐克", "\r\n", "e\u0301", "🔥", "[SEP]", "㈱"]),
    max_size=25,
).map("".join)


@pytest.fixture(scope="module")
def cutter(real_tokenizer):
    return cache(lambda name, **settings: WindowCutter(real_tokenizer(name), GlobalPointerConfig(**settings)))


def tokens_of(aligner, text):
    """Between two other texts, which must not change them."""
    tokens = aligner(["a b\u0301", text, "\u0301c"])
    return [row[1:] for row in zip(*(column.tolist() for column in tokens), strict=True) if row[0] == 1]


def unaligned(cut, documents):
    return [
        item["text"][entity.start : entity.end]
        for item in documents
        for _, placements in place_entities(cut(item["text"]), spans_of(item["text"], item["entities"]), None)
        for entity, tokens, _ in placements
        if tokens is None
    ]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_hard_texts_align(name, cutter):
    cases = [case for case in read_cases("hard_texts.jsonl") if not case["unalignable_with"]]
    assert len(cases) > 20
    assert unaligned(cutter(name), cases) == []


@pytest.mark.parametrize("name", TOKENIZERS)
def test_entities_inside_unspaced_words_and_beside_punctuation_align(name, cutter):
    documents = [
        document("iPhone15ケース", ("iPhone", "A"), ("15", "A"), ("ケース", "A")),
        document("红色耐克跑鞋男款", ("红色", "A"), ("耐克", "A"), ("跑鞋", "A"), ("男", "A")),
        document("耐克 跑鞋", ("耐克", "A"), ("跑鞋", "A")),
        document("buy Acme boots", (4, 8, "A")),
        document("sugar, cocoa butter.", ("sugar", "A"), ("cocoa butter", "A")),
        document("IL-2-dependent gene", ("IL-2", "A"), ("IL-2-dependent gene", "B")),
    ]
    assert unaligned(cutter(name), documents) == []


@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_column_file_and_running_text_give_the_same_tokens(name, cutter):
    [spaced], [running] = cutter(name)("Oslo , Norway"), cutter(name)("Oslo, Norway")
    if name in (XLM_R, "deberta"):  # These keep the space before the comma, so the names' tokens are compared.
        assert (spaced.input_ids[:2], spaced.input_ids[-2:]) == (running.input_ids[:2], running.input_ids[-2:])
    else:
        assert spaced.input_ids == running.input_ids


@pytest.mark.parametrize("split_tokens", [True, False])
@pytest.mark.parametrize("words", ["서울 간 신발", "ガイド バッグ", "Việt phở ở"])
def test_decomposed_words_align_where_the_tokenizer_composes_them(words, split_tokens, cutter):
    text = unicodedata.normalize("NFD", words)
    item = document(text, *((word, "A") for word in text.split()[:2]), (text.rindex(" ") + 1, len(text), "A"))
    assert unaligned(cutter("answerdotai/ModernBERT-base", split_tokens=split_tokens), [item]) == []


def test_splitting_is_a_setting_that_survives_a_reload(real_tokenizer, tmp_path):
    tokenizer, text = real_tokenizer(XLM_R), "红色耐克跑鞋男款"
    stock = tokenizer(text)["input_ids"]
    tokenizer.save_pretrained(tmp_path)
    reloaded = AutoTokenizer.from_pretrained(tmp_path)
    for split_tokens in (True, False):
        make_model(split_tokens=split_tokens).save_pretrained(tmp_path)
        [window] = WindowCutter(reloaded, AutoModel.from_pretrained(tmp_path).config)(text)
        assert (window.input_ids == stock) != split_tokens
        assert (sum(start != NO_EDGE for start in window.starts) == len(text)) == split_tokens
    assert reloaded(text)["input_ids"] == stock


@pytest.mark.parametrize("name", [XLM_R, "deberta"])
@pytest.mark.parametrize(
    "corpus",
    [
        "cluener/dev.json",
        "queryner/train.jsonl",
        "genia/test.jsonl",
        "germeval2014/germ.test.iob2",
        "nerel/dev",
        "wnut17/wnut17train.conll",
        "stockmark-ja/ner.json",
        "peoples-daily/example.dev",
    ],
)
def test_public_corpora_align(name, corpus, cutter, corpora):
    documents = list(read_documents(corpora / corpus))
    assert len(unaligned(cutter(name), documents)) <= 0.0005 * sum(len(item["entities"]) for item in documents)


@pytest.fixture(scope="module", params=TOKENIZERS[::2] + TOKENIZERS[3:4])
def tools(request, real_tokenizer):
    tokenizer = real_tokenizer(request.param)
    collator = DataCollatorForGlobalPointer(tokenizer, SMALL_WINDOWS)
    return Aligner(tokenizer, split_tokens=True), DocumentEncoder(tokenizer, SMALL_WINDOWS, warn=False), collator


@given(text=TEXTS)
def test_edges_cut_any_text_into_ordered_visible_pieces(tools, text):
    tokens = tokens_of(tools[0], text)
    starts, ends = ([token[side] for token in tokens if token[side] != NO_EDGE] for side in (1, 2))
    edges = [0, *(edge for pair in zip(starts, ends, strict=True) for edge in pair), len(text)]
    assert edges == sorted(edges)
    assert all(start < end and trim(text, start, end) == (start, end) for start, end in zip(starts, ends, strict=True))
    gaps = "".join(text[end:start] for end, start in zip(edges[::2], edges[1::2], strict=True))
    assert not any(character.isascii() and character.isalnum() for character in gaps)


@given(text=TEXTS.filter(str.strip), data=st.data())
def test_gold_fed_through_windows_and_the_decoder_comes_back_once(tools, text, data):
    aligner, encoder, collator = tools
    tokens = tokens_of(aligner, text)
    # Spans on token edges that fit the overlap must all return. Arbitrary ones must at least be counted.
    short = {
        (start, end)
        for index, (_, start, _) in enumerate(tokens)
        for _, _, end in tokens[index : index + 7]
        if NO_EDGE not in (start, end)
    }
    anywhere = st.integers(0, len(text) - 1).flatmap(
        lambda start: st.tuples(st.just(start), st.integers(start + 1, len(text)))
    )
    spans = data.draw(st.lists(anywhere | st.sampled_from(sorted(short) or [(0, 1)]), max_size=12))
    item = document(text, *((start, end, "AB"[(start + end) % 2]) for start, end in spans))
    gold = [("AB".index(label), start, end) for start, end, label in spans_of(text, item["entities"])]

    columns = encoder({"text": [text], "entities": [item["entities"]]})
    batch = collator([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
    grid = batch["span_targets"].float() * 2 - 1
    no_bias = torch.zeros(grid.shape[:3])
    oracle = SpanScores(grid, torch.eye(grid.shape[-1]).expand_as(grid), no_bias, no_bias)
    attended = batch["attention_mask"].bool()
    candidates = Candidates.within(attended, batch["start_mask"], batch["end_mask"], None)
    decoded = tiled_decode(oracle, candidates, torch.zeros(2), 8 * attended.sum(1))
    decoded = decoded.in_characters(batch["offset_mapping"]).spans

    returned, counted = (
        [tuple(row) for row in rows[rows[..., 0] != PADDING].tolist()] for rows in (decoded, batch["labels"])
    )
    assert sorted(counted) == sorted(gold)
    assert len(set(returned)) == len(returned)
    assert {row for row in gold if row[1:] in short} <= set(returned) <= set(gold)


@pytest.mark.parametrize("name", TOKENIZERS[::2])
def test_chunks_give_the_tokens_of_the_whole_text(name, real_tokenizer, monkeypatch):
    aligner, text = Aligner(real_tokenizer(name), split_tokens=True), "Acme's red boots, size 42.\n  Привет мир! " * 30
    whole = tokens_of(aligner, text)
    monkeypatch.setattr(alignment, "CHUNK_CHARACTERS", 37)
    monkeypatch.setattr(alignment, "CHARACTERS_AT_ONCE", 100)
    assert tokens_of(aligner, text) == whole


def test_full_width_letters_are_read_as_plain_and_keep_their_offsets(tokenizer):
    cut = WindowCutter(tokenizer, GlobalPointerConfig(fold_widths=True))
    assert list(cut("ｒｅｄ　Ａｃｍｅ－１５ 𝐡𝐚𝐭 ™")) == list(cut("red Acme-15 hat ™"))
    assert list(cut("红，蓝")) != list(cut("红,蓝"))
    assert len(alignment.with_plain_widths(every := "".join(map(chr, range(0x20000))))) == len(every)


def test_a_literal_special_token_is_text(tokenizer):
    [window] = WindowCutter(tokenizer, GlobalPointerConfig())("a [SEP] b")
    assert window.input_ids.count(tokenizer.sep_token_id) == 1


def test_an_entity_inside_a_token_is_reported_and_stays_gold(tokenizer, warnings_logged):
    item = document("Kinderlaufschuhe", ("Kinder", "A"))
    windows = DocumentEncoder(tokenizer, SMALL_WINDOWS)({key: [value] for key, value in item.items()})
    assert (windows["span_targets"][0].tolist(), windows["labels"][0].tolist()) == ([], [[0, 0, 6]])
    assert "'Kinder' starts or ends inside a token" in warnings_logged()
