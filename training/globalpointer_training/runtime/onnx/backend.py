"""An export on ONNX Runtime. The graph gives the factors of the scores, and NumPy decodes them."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from modeling_globalpointer.answers.backend import CPU_BATCH_SIZE, CPU_BATCH_TOKENS, Found
from modeling_globalpointer.answers.predictor import Predictor
from modeling_globalpointer.answers.relations import POINTERS_PER_LABEL
from modeling_globalpointer.text.batches import Batch
from modeling_globalpointer.text.settings import Settings

from ...core.errors import InputError, import_extra
from ...core.model_folders import CONFIG, GRAPH
from ..model_files import check_vocabulary, loading, read_config
from .decoding import decode, with_links

INPUTS = ("input_ids", "attention_mask", "token_type_ids")  # The last only with a context, if the encoder has types.
FACTORS = ("query", "key", "start_bias", "end_bias")
LINK_FACTORS = ("link_query", "link_key")  # Only with relations.
VECTORS = "last_hidden_state"

_SMALL_MODEL_BYTES = 150e6  # Workers need a second copy of the weights.
_FORMAT_1_QUANTIZER = "onnx.quantize"  # Its int8 takes its scales from the whole batch, padding included.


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
    batch_size, batch_tokens, call_tokens = CPU_BATCH_SIZE, CPU_BATCH_TOKENS, 8

    def __init__(self, path: Path, config: Settings) -> None:
        self.path, self.config, self._threads = path.resolve(), config, _thread_count()
        self._session, self._worker = _open(path, self._threads), threading.local()
        self._opening = threading.Lock()
        metadata = self._session.get_modelmeta()
        self._longest_trained_span = int(metadata.custom_metadata_map["longest_trained_span"])
        self._rounds_by_batch = metadata.producer_name == _FORMAT_1_QUANTIZER
        self._inputs = [graph_input.name for graph_input in self._session.get_inputs()]
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        self.has_vectors = VECTORS in shapes
        if isinstance(types := shapes["end_bias"][1], int) and types != len(config.id2label):
            raise InputError(f"{GRAPH} has {types} types, but the id2label of {CONFIG} has {len(config.id2label)}.")
        pointers = shapes.get(LINK_FACTORS[0], (0, 0))[1]
        if isinstance(pointers, int) and pointers != POINTERS_PER_LABEL * len(config.relation_labels):
            raise InputError(f"{GRAPH} has another number of relations than the relation_types of {CONFIG}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxBackend, (self.path, self.config)  # A session cannot be copied, so a copy opens the file again.

    def find(self, batch: Batch, thresholds: Sequence[float], memory: Any = None) -> Found:
        if not self._rounds_by_batch:
            return self._find(batch, thresholds)
        each = [self._find(window, thresholds) for window in _one_by_one(batch)]
        spans = [found.spans + np.array([row, 0, 0, 0]) for row, found in enumerate(each)]
        logits = [found.logits for found in each]
        asked = [found.asked_logits for found in each if found.asked_logits is not None]
        joined = Found(np.concatenate(spans), np.concatenate(logits), sum(found.dropped for found in each))
        return joined._replace(asked_logits=np.concatenate(asked)) if asked else joined

    def _find(self, batch: Batch, thresholds: Sequence[float]) -> Found:
        limits = [limit for limit in (self.config.max_span_length, self._longest_trained_span) if limit]
        factors = self._run([*FACTORS, *(LINK_FACTORS if self.config.relation_types else ())], batch)
        found = decode(factors[:4], batch, thresholds, min([batch.input_ids.shape[1], *limits]))
        return with_links(found, factors[4:], batch) if factors[4:] else found

    def vectors(self, batch: Batch) -> np.ndarray:
        if not self.has_vectors:
            raise InputError(f"{self.path.parent} is an export of format 1, which gives no vectors. Export it again.")
        return self._run([VECTORS], batch)[0]

    @cached_property
    def workers(self) -> int:
        """A small model's products are too short to share among cores, so each core takes batches of its own."""
        return 1 if self.path.stat().st_size > _SMALL_MODEL_BYTES else self._threads or os.cpu_count() or 1

    def pool(self) -> Executor:
        return ThreadPoolExecutor(self.workers, initializer=self._start_worker)

    def _start_worker(self) -> None:
        with self._opening:
            self._worker.session = self._narrow_session if self.workers > 1 else self._session

    @cached_property
    def _narrow_session(self) -> Any:
        return _open(self.path, threads=1)

    def _run(self, outputs: Sequence[str], batch: Batch) -> list[np.ndarray]:
        return getattr(self._worker, "session", self._session).run(list(outputs), graph_inputs(batch, self._inputs))


def graph_inputs(batch: Batch, names: Iterable[str]) -> dict[str, np.ndarray]:
    """A batch with no context has no token types, and those are all 0."""
    arrays = {name: getattr(batch, name) for name in names}
    return {name: np.zeros_like(batch.input_ids) if array is None else array for name, array in arrays.items()}


def _one_by_one(batch: Batch) -> Iterator[Batch]:
    """Each window as a batch of its own, without its padding."""
    for row, length in enumerate(batch.attention_mask.sum(1).clip(min=1)):
        window = Batch._make(None if array is None else array[row : row + 1, :length] for array in batch)
        yield window if batch.asked_spans is None else window._replace(asked_spans=batch.asked_spans[row : row + 1])


def _open(path: Path, threads: int) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its idle threads would otherwise spin on the cores that the tokenizer and the decoder need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _thread_count() -> int:
    """By itself, ONNX Runtime takes every core of the machine, also those that this process may not use."""
    if os.environ.get("OMP_NUM_THREADS", "").isdecimal():
        return int(os.environ["OMP_NUM_THREADS"])
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    return 0 if allowed == os.cpu_count() else allowed
