"""The events of the loop, and what observes them."""

from collections.abc import Sequence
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


class Observers(Observer):
    """Passes each event to all the observers, in order."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def wants_stop(self) -> bool:
        return any(observer.wants_stop() for observer in self._observers)

    def on_start(self) -> None:
        for observer in self._observers:
            observer.on_start()

    def on_step(self, step: Step) -> None:
        for observer in self._observers:
            observer.on_step(step)

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        for observer in self._observers:
            observer.on_display(iteration, values)

    def on_epoch(self, iteration: int) -> None:
        for observer in self._observers:
            observer.on_epoch(iteration)

    def on_test_batch(self, index: int, seconds: float) -> None:
        for observer in self._observers:
            observer.on_test_batch(index, seconds)

    def on_test(self, test: Test) -> None:
        for observer in self._observers:
            observer.on_test(test)

    def on_save(self, iteration: int, folder: Path) -> None:
        for observer in self._observers:
            observer.on_save(iteration, folder)

    def on_end(self) -> None:
        for observer in self._observers:
            observer.on_end()

    def close(self) -> None:
        for observer in self._observers:
            observer.close()
