"""What /metrics reports, under names like those of Text Embeddings Inference."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    Summary,
    generate_latest,
)
from prometheus_client.registry import Collector

from modeling_globalpointer.answers.answer import Answer
from modeling_globalpointer.answers.confidence import Calibration

from ..runtime.drift import figures_of, watched_market

_SECONDS = [0.001 * 2**power for power in range(16)]
_SIZES = [2**power for power in range(11)]
_FIGURES = {"confidence": "Texts' confidence", "entities": "Entities per text"}


class Metrics:
    def __init__(self, calibration: Calibration | None = None) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.duration = Histogram("te_request_duration", "Seconds to an answer", buckets=_SECONDS, registry=registry)
        self.failures = Counter("te_request_failure", "Requests that got an error", ["err"], registry=registry)
        self.queue_size = Gauge("te_queue_size", "Requests that wait for the model", registry=registry)
        self.batch_size = Histogram("te_batch_next_size", "Windows in a batch", buckets=_SIZES, registry=registry)
        self.contexts = Counter("globalpointer_contexts", "Missing or cut contexts", ["state"], registry=registry)
        self.markets = Counter("globalpointer_markets", "Missing or unknown markets", ["state"], registry=registry)
        self._unread = Counter(
            "globalpointer_quantities", "Entities that got no quantity", ["state"], registry=registry
        )
        self._calibration, self._figures = calibration, dict[str, Summary]()
        if calibration:
            self._add_figures(calibration)

    def _add_figures(self, calibration: Calibration) -> None:
        for name, meaning in _FIGURES.items():
            self._figures[name] = Summary(f"globalpointer_{name}", meaning, ["market"], registry=self.registry)
            labels = ["market", "statistic"]
            usual = Gauge(f"globalpointer_usual_{name}", f"{meaning} in tuning", labels, registry=self.registry)
            for market, fit in {"": calibration["overall"], **calibration["markets"]}.items():
                for statistic, value in zip(("mean", "deviation"), fit["usual"][name], strict=True):
                    usual.labels(market, statistic).set(value)

    def as_text(self, names_markets: bool) -> bytes:
        return generate_latest(self.registry if names_markets else _WithoutMarkets(self.registry))

    def observe(self, answer: Answer) -> None:
        for note in answer.notes or ():
            self._unread.labels(note).inc()
        if self._calibration and answer.pair.text.strip():
            for name, value in figures_of(answer).items():
                self._figures[name].labels(watched_market(self._calibration, answer.pair)).observe(value)


class _WithoutMarkets(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            family.samples = [sample for sample in family.samples if not sample.labels.get("market")]
            yield family
