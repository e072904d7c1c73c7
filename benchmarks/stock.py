"""Transformers' own token-classification pipeline, which the speed of prediction is measured against."""

from typing import Any

from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from modeling_globalpointer.answers.backend import ACCELERATOR_BATCH_SIZE

CPU_BATCH_SIZE = 32


def stock_pipeline(encoder: str, labels: list[str], device: str = "cpu") -> Any:
    """Its head is untrained and tags every token O, which leaves it the least work after the encoder."""
    tags = ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BI")]
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label=dict(enumerate(tags)))
    model.classifier.bias.data[0] = 100
    batch_size = CPU_BATCH_SIZE if device == "cpu" else ACCELERATOR_BATCH_SIZE
    options = {"aggregation_strategy": "simple", "batch_size": batch_size, "device": device}
    return pipeline("ner", model, tokenizer=AutoTokenizer.from_pretrained(encoder), **options)
