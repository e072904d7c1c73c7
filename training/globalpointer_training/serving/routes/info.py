"""What a client may want to know of the server, under the names of Text Embeddings Inference where that has one."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

from modeling_globalpointer.answers.pipeline_options import PipelineOptions

from ..options import Limits
from ..service import Service
from .offsets import CODE_POINTS

VERSION = version("globalpointer-transformers")


async def info(service: Service) -> Any:
    """The model, its entity types, and the server's defaults and limits."""
    limits, settings = service.limits, service.predictor.settings
    return {
        "model_id": service.name,
        "served_model_name": service.name,
        "model_version": service.version,
        "model_dtype": "float32",  # That of the vectors, whatever the weights are.
        "model_type": {"embedding": {"pooling": "mean"}},
        "labels": settings.labels if service.has_head else [],
        "relations": settings.relation_labels,
        "context": service.predictor.context_key,
        "market": service.predictor.market_key,
        "markets": service.predictor.settings.markets,
        "rules": service.watcher and service.watcher.status(),
        "defaults": defaults_of(service) if service.has_head else {},
        **{name: getattr(limits, name) for name in Limits.declared()},
        "max_concurrent_requests": limits.max_queue,
        "max_client_batch_size": limits.max_texts,
        "max_input_length": service.plan.cutter.length,
        "max_batch_tokens": service.plan.max_tokens,
        "max_batch_requests": service.plan.batch_size,
        "auto_truncate": False,
        "tokenization_workers": 1,
        "version": VERSION,
    }


def defaults_of(service: Service) -> dict[str, Any]:
    """The parameters that a request gets if it gives none, whether a flag or the model sets them."""
    predictor, plan = service.predictor, service.predictor.plan()
    defaults: dict[str, Any] = {"shape": "entities", "details": False, "offsets": CODE_POINTS}
    for name in PipelineOptions.declared():
        values = (getattr(source, name, None) for source in (plan, predictor.defaults, predictor.settings))
        if (value := next((value for value in values if value is not None), None)) is not None:
            is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            defaults[name] = list(value) if is_list else value
    thresholds = predictor.settings.thresholds(predictor.defaults.threshold)
    [first, *others] = set(thresholds.values())
    return defaults | {"threshold": thresholds if others else first, "stride": predictor.settings.window_overlap}
