# Written by utils/write_api.py.
# ruff: noqa: I001
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from datasets import Dataset

from modeling_globalpointer import GlobalPointerPipeline

from .core.document import Document
from .fitting.prepare import PreparedJob
from .viewing.page import Page
from .core.errors import InputError as InputError
from .fitting.card import use_model_card as use_model_card
from .fitting.metrics import SpanMetrics as SpanMetrics
from .fitting.metrics import decode_predictions as decode_predictions
from .formats.data_sets import find_labels as find_labels
from .formats.writing import write_documents as write_documents
from .interop.ray_data import RayPredictor as RayPredictor
from .runtime.vectors import write_vectors as write_vectors

__all__: list[str]

def adapt(data: Any, output: str | PathLike[str], *, encoder: str | None = None, whole_word_mask: bool = False,
    next_sentence: bool = False, context: str | None = None, context_length: int | None = None,
    epochs: int | float | None = None, batch_size: int | None = None, max_batch_tokens: int = 2048,
    accumulation_steps: int = 1, learning_rate: float | None = None, layer_rate_spread: float | None = None,
    head_learning_rate: float = 0.001, gradient_checkpointing: bool = False, precision: str = 'auto',
    lowercase: bool | None = None, seed: int = 42, overwrite: bool = False, window_length: int | None = None,
    split_tokens: bool | None = None, split_punctuation: bool | None = None, fold_widths: bool | None = None,
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False) -> dict[str, Any]: ...

def audit(data: Any, *, encoder: str | None = None, folds: int = 3, to: str = 'jsonl', recipe: str = 'fast',
    epochs: int | float | None = None, batch_size: int | None = None, max_batch_tokens: int = 2048,
    accumulation_steps: int = 1, learning_rate: float | None = None, layer_rate_spread: float | None = None,
    head_learning_rate: float = 0.001, freeze_embeddings: bool | None = None, lora: bool = False, lora_rank: int = 16,
    gradient_checkpointing: bool = False, precision: str = 'auto', lowercase: bool | None = None, seed: int = 42,
    window_length: int | None = None, window_overlap: int | None = None, split_tokens: bool | None = None,
    split_punctuation: bool | None = None, fold_widths: bool | None = None, max_span_length: int | None = None,
    context: str | None = None, context_length: int | None = None, market: str | None = None,
    head_type: str = 'standard', head_size: int = 64, position_encoding: str = 'rope', overlap: str | None = None,
    memory_layers: int = 0, adversarial_noise: float = 0.0, token_loss: float | None = None,
    nested_margin: float | None = None, context_dropout: float = 0.15, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False, output: str | PathLike[str] | None = None) -> Any: ...

def check(data: Any, *, encoder: str | None = None, settings: dict[str, Any] | None = None, eval_data: Any = None,
    eval_split: str | None = None, lowercase: bool | None = None, window_length: int | None = None,
    split_tokens: bool | None = None, split_punctuation: bool | None = None, fold_widths: bool | None = None,
    window_overlap: int | None = None, max_span_length: int | None = None, context: str | None = None,
    context_length: int | None = None, market: str | None = None, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> dict[str, Any]: ...

def convert(data: Any, output: str | PathLike[str] | None = None, *, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False, to: str | None = None) -> None: ...

def distill(teacher: str | PathLike[str], data: Any, output: str | PathLike[str], *, layers: int | None = None,
    encoder: str | None = None, made_up_texts: int | None = None, keep_labels: bool = True, eval_data: Any = None,
    eval_split: str | None = None, types_per_file: bool = False, recipe: str = 'fast',
    epochs: int | float | None = None, batch_size: int | None = None, max_batch_tokens: int = 2048,
    accumulation_steps: int = 1, learning_rate: float | None = None, layer_rate_spread: float | None = None,
    head_learning_rate: float = 0.001, freeze_embeddings: bool | None = None, lora: bool = False, lora_rank: int = 16,
    gradient_checkpointing: bool = False, precision: str = 'auto', lowercase: bool | None = None, seed: int = 42,
    report_to: Any = None, overwrite: bool = False, push_to_hub: str | None = None, private: bool | None = None,
    window_length: int | None = None, window_overlap: int | None = None, split_tokens: bool | None = None,
    split_punctuation: bool | None = None, fold_widths: bool | None = None, max_span_length: int | None = None,
    context: str | None = None, context_length: int | None = None, market: str | None = None,
    head_type: str = 'standard', head_size: int = 64, position_encoding: str = 'rope', overlap: str | None = None,
    memory_layers: int = 0, adversarial_noise: float = 0.0, token_loss: float | None = None,
    nested_margin: float | None = None, context_dropout: float = 0.15, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> dict[str, Any]: ...

def embed(model: str | PathLike[str], data: Any, *, output: str | PathLike[str] | None = None, per: str = 'text',
    pooling: str = 'mean', normalize: bool = False, context: str | None = None, device: str | None = None,
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False) -> Any: ...

def evaluate(model: Any, data: Any, *, against: Any | None = None, fail_if_worse: bool = False, by: str | None = None,
    threshold: float | Sequence[float] | Mapping[str, float] | None = None, overlap: str | None = None,
    types: Iterable[str] | None = None, alternatives: int | None = None, relation_threshold: float | None = None,
    batch_size: int | None = None, max_batch_tokens: int | None = None, context: str | None = None,
    market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None, locale: str | None = None,
    terms: Any = None, min_similarity: float | None = None, device: str | None = None, precision: str = 'auto',
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False) -> dict[str, Any]: ...

def export(model: Any, data: Any, output: str | PathLike[str], *, int8: bool = False, trim_vocabulary: bool = False,
    min_agreement: float | None = None, tokenizer: Any | None = None, overwrite: bool = False, rules: Any = None,
    quantities: Iterable[str] | None = None, locale: str | None = None, terms: Any = None,
    min_similarity: float | None = None, market: str | None = None, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> dict[str, Any]: ...

def import_model(weights: str | PathLike[str], output: str | PathLike[str], *, encoder: Any = None, labels: Any = None,
    position_encoding: str = 'rope', lowercase: bool = False, revision: str | None = None,
    overwrite: bool = False) -> None: ...

def load_documents(source: Any, *, format: str | None = None, encoding: str | None = None,
    text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent',
    field_names: str | Mapping[str, str] | None = None, split: str | None = None, subset: str | None = None,
    revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> Dataset: ...

def load_pipeline(model: str | PathLike[str], *, revision: str | None = None,
    threshold: float | Sequence[float] | Mapping[str, float] | None = None, overlap: str | None = None,
    types: Iterable[str] | None = None, alternatives: int | None = None, relation_threshold: float | None = None,
    batch_size: int | None = None, max_batch_tokens: int | None = None, context: str | None = None,
    market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None, locale: str | None = None,
    terms: Any = None, min_similarity: float | None = None, device: str | None = None,
    precision: str = 'auto') -> GlobalPointerPipeline: ...

def predict(model: Any, data: Any, *, shape: str = 'entities', threshold: float | Sequence[float] | Mapping[str,
    float] | None = None, overlap: str | None = None, types: Iterable[str] | None = None,
    alternatives: int | None = None, relation_threshold: float | None = None, batch_size: int | None = None,
    max_batch_tokens: int | None = None, context: str | None = None, market: str | None = None, rules: Any = None,
    quantities: Iterable[str] | None = None, locale: str | None = None, terms: Any = None,
    min_similarity: float | None = None, device: str | None = None, precision: str = 'auto', format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False, output: str | PathLike[str] | None = None, to: str | None = None) -> Any: ...

def predict_on_spark(model: str | PathLike[str], frame: Any, text_column: str = 'text', *, revision: str | None = None,
    threshold: float | Sequence[float] | Mapping[str, float] | None = None, overlap: str | None = None,
    types: Iterable[str] | None = None, alternatives: int | None = None, relation_threshold: float | None = None,
    batch_size: int | None = None, max_batch_tokens: int | None = None, context: str | None = None,
    market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None, locale: str | None = None,
    terms: Any = None, min_similarity: float | None = None, device: str | None = None,
    precision: str = 'auto') -> Any: ...

def prelabel(data: Any, terms: Any = None, *, limit: int | None = None, llm: str | None = None,
    llm_model: str | None = None, schema: Any = None, examples: Any = None, llm_parameters: Any = None,
    concurrency: int = 8, answers: str | PathLike[str] | None = None, retry_failed: bool = False, dry_run: bool = False,
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False,
    output: str | PathLike[str] | None = None, to: str | None = None) -> Any: ...

def prepare(data: Any, *, encoder: Any | None = None, tokenizer: Any | None = None, unlabelled: Any = None,
    relations: bool | None = None, drop_types: bool = False, averaging: float | None = None,
    threshold: float | None = None, keep_labels: bool = True, eval_data: Any = None, eval_split: str | None = None,
    types_per_file: bool = False, recipe: str = 'fast', epochs: int | float | None = None,
    batch_size: int | None = None, max_batch_tokens: int = 2048, accumulation_steps: int = 1,
    learning_rate: float | None = None, layer_rate_spread: float | None = None, head_learning_rate: float = 0.001,
    freeze_embeddings: bool | None = None, lora: bool = False, lora_rank: int = 16,
    gradient_checkpointing: bool = False, precision: str = 'auto', lowercase: bool | None = None, seed: int = 42,
    report_to: Any = None, push_to_hub: str | None = None, private: bool | None = None,
    window_length: int | None = None, window_overlap: int | None = None, split_tokens: bool | None = None,
    split_punctuation: bool | None = None, fold_widths: bool | None = None, max_span_length: int | None = None,
    context: str | None = None, context_length: int | None = None, market: str | None = None,
    head_type: str = 'standard', head_size: int = 64, position_encoding: str = 'rope', overlap: str | None = None,
    memory_layers: int = 0, adversarial_noise: float = 0.0, token_loss: float | None = None,
    nested_margin: float | None = None, context_dropout: float = 0.15, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> PreparedJob: ...

def read_documents(source: Any, *, format: str | None = None, encoding: str | None = None,
    text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent',
    field_names: str | Mapping[str, str] | None = None, split: str | None = None, subset: str | None = None,
    revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> Iterator[Document]: ...

def serve(model: str | PathLike[str], *, host: str = '127.0.0.1', port: int = 8000, revision: str | None = None,
    max_body_bytes: int = 2000000, max_label_studio_bytes: int = 32000000, max_texts: int = 1024,
    max_windows: int = 2048, max_token_vectors: int = 16384, max_answer_bytes: int = 16000000, max_queue: int = 512,
    max_held_bytes: int = 64000000, max_connections: int = 1000, max_buffered_bytes: int = 128000000,
    client_timeout: float = 15.0, threshold: float | Sequence[float] | Mapping[str, float] | None = None,
    overlap: str | None = None, types: Iterable[str] | None = None, alternatives: int | None = None,
    relation_threshold: float | None = None, batch_size: int | None = None, max_batch_tokens: int | None = None,
    context: str | None = None, market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None,
    locale: str | None = None, terms: Any = None, min_similarity: float | None = None, device: str | None = None,
    precision: str = 'auto') -> None: ...

def suggest(model: Any, data: Any, *, count: int = 50, labelled: Any = None,
    threshold: float | Sequence[float] | Mapping[str, float] | None = None, overlap: str | None = None,
    types: Iterable[str] | None = None, alternatives: int | None = None, relation_threshold: float | None = None,
    batch_size: int | None = None, max_batch_tokens: int | None = None, context: str | None = None,
    market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None, locale: str | None = None,
    terms: Any = None, min_similarity: float | None = None, device: str | None = None, precision: str = 'auto',
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False,
    output: str | PathLike[str] | None = None, to: str | None = None) -> Any: ...

def train(data: Any, output: str | PathLike[str] | None = None, *, dry_run: bool = False, encoder: Any | None = None,
    tokenizer: Any | None = None, unlabelled: Any = None, relations: bool | None = None, drop_types: bool = False,
    averaging: float | None = None, threshold: float | None = None, keep_labels: bool = True, eval_data: Any = None,
    eval_split: str | None = None, types_per_file: bool = False, recipe: str = 'fast',
    epochs: int | float | None = None, batch_size: int | None = None, max_batch_tokens: int = 2048,
    accumulation_steps: int = 1, learning_rate: float | None = None, layer_rate_spread: float | None = None,
    head_learning_rate: float = 0.001, freeze_embeddings: bool | None = None, lora: bool = False, lora_rank: int = 16,
    gradient_checkpointing: bool = False, precision: str = 'auto', lowercase: bool | None = None, seed: int = 42,
    report_to: Any = None, overwrite: bool = False, push_to_hub: str | None = None, private: bool | None = None,
    window_length: int | None = None, window_overlap: int | None = None, split_tokens: bool | None = None,
    split_punctuation: bool | None = None, fold_widths: bool | None = None, max_span_length: int | None = None,
    context: str | None = None, context_length: int | None = None, market: str | None = None,
    head_type: str = 'standard', head_size: int = 64, position_encoding: str = 'rope', overlap: str | None = None,
    memory_layers: int = 0, adversarial_noise: float = 0.0, token_loss: float | None = None,
    nested_margin: float | None = None, context_dropout: float = 0.15, format: str | None = None,
    encoding: str | None = None, text_column: str | int | None = None, label_columns: str | Sequence[str] | None = None,
    empty_cells: str = 'absent', field_names: str | Mapping[str, str] | None = None, split: str | None = None,
    subset: str | None = None, revision: str | None = None, offsets: str | None = None, ends: str | None = None,
    skip_bad: bool = False) -> Any: ...

def tune(model: Any, data: Any, *, per_type: bool = False, min_precision: float | None = None, save: bool = True,
    keep_labels: bool = True, tokenizer: Any | None = None, context: str | None = None, market: str | None = None,
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False) -> dict[str, Any]: ...

def view(data: Any, model: Any = None, *, output: str | PathLike[str] | None = None, against: Any = None,
    threshold: float | Sequence[float] | Mapping[str, float] | None = None, overlap: str | None = None,
    types: Iterable[str] | None = None, alternatives: int | None = None, relation_threshold: float | None = None,
    batch_size: int | None = None, max_batch_tokens: int | None = None, context: str | None = None,
    market: str | None = None, rules: Any = None, quantities: Iterable[str] | None = None, locale: str | None = None,
    terms: Any = None, min_similarity: float | None = None, device: str | None = None, precision: str = 'auto',
    format: str | None = None, encoding: str | None = None, text_column: str | int | None = None,
    label_columns: str | Sequence[str] | None = None, empty_cells: str = 'absent', field_names: str | Mapping[str,
    str] | None = None, split: str | None = None, subset: str | None = None, revision: str | None = None,
    offsets: str | None = None, ends: str | None = None, skip_bad: bool = False) -> Page: ...
