"""An export on ONNX Runtime. The graph gives the factors of the scores, and NumPy decodes them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from modeling_globalpointer.backend import CPU_BATCH_TOKENS, Found
from modeling_globalpointer.batching import Batch
from modeling_globalpointer.predictor import Predictor
from modeling_globalpointer.settings import Settings

from ..core.errors import InputError, import_extra
from ..core.model_folders import CONFIG, GRAPH
from .array_decoding import decode
from .model_files import check_vocabulary, loading, read_config

INPUTS = ("input_ids", "attention_mask")
FACTORS = ("query", "key", "start_bias", "end_bias")
VECTORS = "last_hidden_state"


def load_export(folder: Path, settings: Settings | None = None) -> Predictor:
    saved = read_config(folder)
    with loading(folder, CONFIG):
        settings, embeddings = settings or Settings.from_saved(saved), saved["text_config"]["vocab_size"]
    with loading(folder, "tokenizer.json"):
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        check_vocabulary(tokenizer, embeddings, folder)
    import_extra("onnxruntime", "onnx")
    with loading(folder, GRAPH):
        return Predictor(OnnxBackend(folder / GRAPH, settings), tokenizer, settings)


class OnnxBackend:
    batch_tokens = CPU_BATCH_TOKENS

    def __init__(self, path: Path, config: Settings) -> None:
        runtime = import_extra("onnxruntime", "onnx")
        self.path, self.config, options = path.resolve(), config, runtime.SessionOptions()
        options.intra_op_num_threads = _thread_count()
        # Its idle threads would otherwise spin on the cores that the tokenizer and the decoder need.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._longest_trained_span = int(self._session.get_modelmeta().custom_metadata_map["longest_trained_span"])
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        self.has_vectors = VECTORS in shapes
        if isinstance(types := shapes["end_bias"][1], int) and types != len(config.id2label):
            raise InputError(f"{GRAPH} has {types} types, but the id2label of {CONFIG} has {len(config.id2label)}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxBackend, (self.path, self.config)  # A session cannot be copied, so a copy opens the file again.

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        limits = [limit for limit in (self.config.max_span_length, self._longest_trained_span) if limit]
        return decode(self._run(FACTORS, batch), batch, thresholds, min([batch.input_ids.shape[1], *limits]))

    def vectors(self, batch: Batch) -> np.ndarray:
        if not self.has_vectors:
            raise InputError(f"{self.path.parent} is an export of format 1, which gives no vectors. Export it again.")
        return self._run([VECTORS], batch)[0]

    def _run(self, outputs: Sequence[str], batch: Batch) -> list[np.ndarray]:
        return self._session.run(list(outputs), {name: getattr(batch, name) for name in INPUTS})


def _thread_count() -> int:
    """By itself, ONNX Runtime takes every core of the machine, also those that this process may not use."""
    if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
        return int(os.environ["OMP_NUM_THREADS"])
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return 0 if allowed == os.cpu_count() else allowed
