"""The events of the loop, and what observes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from metric_learning.checkpoint.format import Tensors, Tested
from metric_learning.evaluation.finders import BoxScores
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import Scores
from metric_learning.readers.dataset import Retrieval


@dataclass(frozen=True)
class Step:
    iteration: int
    lr: float
    values: dict[str, float]
    """The loss, and what it logs."""
    probes: dict[str, float]
    """What the program measures only for observers."""
    batches: Sequence[Tensors]
    seconds: float
    waited_seconds: float


@dataclass(frozen=True)
class PartScores:
    images: Retrieval
    query: Embeddings
    gallery: Embeddings | None
    scores: Scores
    losses: dict[str, float]

    @property
    def values(self) -> dict[str, float]:
        return self.scores.metrics | self.losses


@dataclass(frozen=True)
class Test:
    tested: Tested
    parts: dict[str, PartScores]
    """`validation`, then `test`, where the data has them. Only rank 0 has any."""
    found: dict[str, BoxScores] = field(default_factory=dict)
    """A finder has these in their place."""
    files: dict[str, bytes] = field(default_factory=dict)
    """What a checkpoint of this iteration stores of the test, such as a calibration."""
    images: str = ""
    """A fingerprint of the reported part. Only scores with the same one can be compared."""

    @property
    def values(self) -> dict[str, dict[str, float]]:
        """Each part's figures."""
        figures = {name: part.values for name, part in self.parts.items()}
        return figures | {name: part.values for name, part in self.found.items()}


class Observer:
    """Watches a run, on rank 0 alone."""

    def wants_stop(self) -> bool:
        return False

    def on_start(self) -> None: ...

    def on_step(self, step: Step) -> None: ...

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        """`values` holds the last `lr`, and the means since the last display."""

    def on_epoch(self, iteration: int) -> None:
        """This update has completed another pass over the training images."""

    def on_test_batch(self, index: int, seconds: float) -> None: ...

    def on_test(self, test: Test) -> None: ...

    def on_save(self, iteration: int, folder: Path) -> None: ...

    def on_end(self) -> None:
        """The run has ended by itself, or at a callback's wish."""

    def close(self) -> None:
        """Called however the run ends."""


def _passed_on(event: str) -> Callable[..., None]:
    def pass_on(self: "Observers", *arguments: object) -> None:
        for observer in self._observers:
            getattr(observer, event)(*arguments)

    return pass_on


class Observers(Observer):
    """Passes each event to all the observers, in order."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def wants_stop(self) -> bool:
        return any(observer.wants_stop() for observer in self._observers)

    on_start = _passed_on("on_start")
    on_step = _passed_on("on_step")
    on_display = _passed_on("on_display")
    on_epoch = _passed_on("on_epoch")
    on_test_batch = _passed_on("on_test_batch")
    on_test = _passed_on("on_test")
    on_save = _passed_on("on_save")
    on_end = _passed_on("on_end")
    close = _passed_on("close")
