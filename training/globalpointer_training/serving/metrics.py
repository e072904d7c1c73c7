"""What /metrics reports, under names like those of Text Embeddings Inference."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = [0.001 * 2**power for power in range(16)]
_SIZES = [2**power for power in range(11)]


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.duration = Histogram("te_request_duration", "Seconds to an answer", buckets=_SECONDS, registry=registry)
        self.failures = Counter("te_request_failure", "Requests that got an error", ["err"], registry=registry)
        self.queue_size = Gauge("te_queue_size", "Requests that wait for the model", registry=registry)
        self.batch_size = Histogram("te_batch_next_size", "Windows in a batch", buckets=_SIZES, registry=registry)
        self.contexts = Counter("globalpointer_contexts", "Missing or cut contexts", ["state"], registry=registry)
        self.markets = Counter("globalpointer_markets", "Missing or unknown markets", ["state"], registry=registry)
