"""What `/metrics` tells Prometheus."""

from collections.abc import Callable, Iterable
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from metric_learning.server.queues import Queue

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, queues: Iterable[Queue], gallery_size: Callable[[], float]) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict = {"namespace": "metric_learning", "registry": self._registry}
        self._requests = Counter("requests", "Requests answered.", ["route", "status"], **ours)
        self._seconds = Histogram("request_seconds", "Time to answer.", ["route"], **ours)
        self.answers = Counter("answers", "Queries, by whether they matched.", ["matched"], **ours)
        Gauge("gallery_images", "Images in the gallery.", **ours).set_function(gallery_size)
        lengths = Gauge("queue_length", "Requests under way or waiting.", ["kind"], **ours)
        for queue in queues:
            lengths.labels(queue.kind).set_function(partial(getattr, queue, "length"))

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
