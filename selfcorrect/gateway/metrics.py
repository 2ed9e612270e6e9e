"""What `/metrics` shows. docs/reference/gateway.md says what each means."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
Family = TypeVar("Family", Counter, Histogram)


class Metrics:
    """The first label of each is the task. It is empty for a request that reached none."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Requests answered.", "route", "status")
        self.request_seconds = self._histogram("request", "Until the answer ended.", "route")
        self.upstream = self._counter("upstream_requests", "Sent upstream.", "purpose", "status")
        self.upstream_seconds = self._histogram("upstream", "Waiting for the upstream.", "purpose")
        self.retry_tokens = self._counter("retry_tokens", "Tokens that retries used.")
        self.texts = self._counter("texts", "Texts, by what came of them.", "outcome")
        self.unchecked = self._counter("unchecked", "Answers that were not checked.", "reason")
        self.policy_seconds = self._histogram("policy", "From a draft to its result.")
        self.failures = self._counter("failures", "Errors that were absorbed.", "stage", "cause")
        self.reloads = self._counter("reloads", "Changes of the run taken up, or not.", "result")
        self.iteration = self._gauge("iteration", "The served corrector's, or 0 with none.", "task")
        self.value_copies = self._gauge("value_copies", "Copies of the checker.", "task")
        self.in_flight = self._gauge("in_flight", "Requests being answered.")
        self.counts = self._mirror("counts", "The counts of /v1/counts.")
        self.log = self._mirror("log", "Records written, dropped and deleted.")

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"selfcorrect_{name}", meaning, ["task", *labels], registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"selfcorrect_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        name = f"selfcorrect_{name}_seconds"
        return Histogram(name, meaning, ["task", *labels], registry=self.registry, buckets=SECONDS)

    def _mirror(self, name: str, meaning: str) -> "Mirror":
        self.registry.register(mirror := Mirror(f"selfcorrect_{name}", meaning))
        return mirror


class TaskMetrics:
    """The metrics that a task's requests add to, with its label filled in."""

    def __init__(self, metrics: Metrics, task: str) -> None:
        self.upstream = OfTask(metrics.upstream, task)
        self.upstream_seconds = OfTask(metrics.upstream_seconds, task)
        self.retry_tokens = metrics.retry_tokens.labels(task)
        self.texts = OfTask(metrics.texts, task)
        self.unchecked = OfTask(metrics.unchecked, task)
        self.policy_seconds = metrics.policy_seconds.labels(task)
        self.failures = OfTask(metrics.failures, task)
        self.reloads = OfTask(metrics.reloads, task)


class OfTask(Generic[Family]):
    def __init__(self, family: Family, task: str) -> None:
        self.family: Family = family
        self.task = task

    def labels(self, *others: object) -> Family:
        return self.family.labels(self.task, *others)


class Mirror(Collector):
    """Shows counts that are kept elsewhere, each under the label `name`."""

    def __init__(self, name: str, meaning: str) -> None:
        self.name, self.meaning = name, meaning
        self.by_task: dict[str, Callable[[], Mapping[str, int]]] = {}

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(self.name, self.meaning, labels=["task", "name"])
        for task, counts in self.by_task.items():
            for name, count in dict(counts()).items():
                family.add_metric([task, name], count)
        yield family
