import gc
import logging
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest
import torch
from accelerate.state import AcceleratorState
from huggingface_hub import hf_hub_download
from sentencepiece import sentencepiece_model_pb2
from transformers import AutoModel, AutoTokenizer, DebertaV2Tokenizer

from globalpointer_training import export, load_pipeline, train
from globalpointer_training.cli import main
from toys import QUICK, XLM_R, encoder_config, make_tokenizer, queries, write_jsonl

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)  # The models are too small to gain from more.
gc.freeze()  # The libraries' millions of objects would be scanned again at each full collection.


@pytest.fixture(autouse=True)
def _device_chosen_anew():
    """accelerate remembers a Trainer's `use_cpu`, which would keep all later tests off a GPU."""
    yield
    if torch.cuda.is_available():
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def tokenizer():
    return make_tokenizer()


@pytest.fixture(scope="session")
def encoder(tmp_path_factory, tokenizer):
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    AutoModel.from_config(encoder_config()).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def train_file(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "train.jsonl", queries(240))


@pytest.fixture(scope="session")
def dev_file(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("data") / "dev.jsonl", queries(41, seed=1))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, encoder, train_file, dev_file):
    folder = tmp_path_factory.mktemp("models") / "shop"
    train(train_file, folder, eval_data=dev_file, encoder=encoder, epochs=8, **QUICK)
    return str(folder)


@pytest.fixture(scope="session")
def exported(tmp_path_factory, trained, dev_file):
    folder = tmp_path_factory.mktemp("models") / "exported"
    export(trained, dev_file, folder)
    return folder


@pytest.fixture
def learn(tmp_path, encoder):
    """Trains on a few documents until it knows them, and returns a pipeline."""

    def learn(documents, **options):
        train(documents * 8, tmp_path / "learned", **QUICK | {"encoder": encoder, "epochs": 60} | options)
        return load_pipeline(tmp_path / "learned", precision="fp32")

    return learn


@pytest.fixture(scope="session")
def real_tokenizer(tmp_path_factory):
    """Loads by name. "deberta" stands in for mDeBERTa-v3's: XLM-R's pieces in DeBERTa-v2's tokenizer."""

    @cache
    def load(name):
        if name != "deberta":
            return AutoTokenizer.from_pretrained(name)
        model = sentencepiece_model_pb2.ModelProto()
        model.ParseFromString(Path(hf_hub_download(XLM_R, "sentencepiece.bpe.model")).read_bytes())
        piece = sentencepiece_model_pb2.ModelProto.SentencePiece
        specials = [piece(piece=name, type=piece.CONTROL) for name in ("[PAD]", "[CLS]", "[SEP]")]
        pieces = [*specials, piece(piece="[UNK]", type=piece.UNKNOWN), *model.pieces[3:]]
        model.ClearField("pieces")
        model.pieces.extend(pieces)
        model.trainer_spec.MergeFrom(type(model.trainer_spec)(pad_id=0, bos_id=1, eos_id=2, unk_id=3))
        folder = tmp_path_factory.mktemp("deberta")
        (folder / "spm.model").write_bytes(model.SerializeToString())
        return DebertaV2Tokenizer.from_pretrained(folder)

    return load


@pytest.fixture(scope="session")
def corpora():
    if "GLOBALPOINTER_DATA" not in os.environ:
        pytest.skip("GLOBALPOINTER_DATA does not name a folder of public corpora")
    return Path(os.environ["GLOBALPOINTER_DATA"]).resolve()


@pytest.fixture
def warnings_logged():
    """Returns the text of all warnings so far. Transformers keeps its loggers from pytest's."""
    messages = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    loggers = [logging.getLogger(name) for name in ("modeling_globalpointer", "globalpointer_training")]
    for logger in loggers:
        logger.addHandler(handler)
    yield lambda: "\n".join(messages)
    for logger in loggers:
        logger.removeHandler(handler)


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as error:
            code = error.code
        return Result(code, *capsys.readouterr())

    return run
