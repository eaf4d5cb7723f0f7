"""What an index holds, in memory. A change makes a new Gallery."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from metric_learning.evaluation.calibration import (
    HELD_OUT,
    Calibration,
    calibrate,
    calibrate_on_held_out,
)
from metric_learning.evaluation.embeddings import NO_LABEL, Embeddings
from metric_learning.evaluation.neighbours import Neighbours
from metric_learning.evaluation.task import Task
from metric_learning.index.vector_search import Partition, exact_search

_ENOUGH_STRANGERS, _ENOUGH_CLASSES = 100, 10


class Item(NamedTuple):
    """One gallery image."""

    identity: str
    path: str
    label: str = NO_LABEL
    box: list[int] | None = None
    stamp: str = ""
    """The file's size and times: while they stay, it need not be read. Empty without a file."""
    digest: str = ""
    """Of the file's bytes, or of the pixels."""


@dataclass(frozen=True, eq=False)
class Gallery:
    vectors: np.ndarray
    items: list[Item] = field(default_factory=list)
    approximate: bool = False
    partition: Partition | None = None
    calibration: Calibration | None = None

    def changed(
        self,
        kept: np.ndarray,
        items: list[Item],
        new_vectors: np.ndarray | None = None,
        approximate: bool | None = None,
    ) -> "Gallery":
        """The rows `kept`, then the new vectors. `items` describes all of them."""
        vectors = self.vectors if len(kept) == len(self.items) else self.vectors[kept]
        if new_vectors is not None:
            vectors = np.concatenate([vectors, new_vectors]) if len(kept) else new_vectors
        approximate = self.approximate if approximate is None else approximate
        if not items:
            return Gallery(vectors, items, approximate)
        partition = None
        if approximate:
            old = self.partition
            partition = old.updated(vectors, kept) if old else Partition.train(vectors)
        return Gallery(vectors, items, approximate, partition)

    def calibrated(
        self,
        trained_classes: Collection[str] = (),
        models_own: Calibration | None = None,
        strangers: Embeddings | None = None,
    ) -> "Gallery":
        """With the calibration that comes nearest to unseen classes searching this gallery."""
        if not self.items:
            return replace(self, calibration=models_own)
        stored = Embeddings(self.vectors, [item.label for item in self.items])
        own = calibrate_on_held_out(Task(stored), trained_classes)
        is_held_out = own is not None and own.basis == HELD_OUT
        if own and is_held_out and _is_broad(own, models_own):
            return replace(self, calibration=replace(own, basis=f"{HELD_OUT} in the gallery"))
        # The model's own strangers say nothing about a gallery of other kinds of things.
        if strangers and not set(trained_classes).isdisjoint(item.label for item in self.items):
            models_own = calibrate(Task(strangers, stored)) or models_own
        return replace(self, calibration=models_own or own)

    def search(self, queries: np.ndarray, k: int) -> Neighbours:
        k = min(k, len(self.items))
        if self.partition is None:
            return exact_search(queries, self.vectors, k)
        return self.partition.search(queries, k)


def _is_broad(calibration: Calibration, alternative: Calibration | None) -> bool:
    """Whether it rests on enough images and classes, or on no fewer than the alternative."""
    if alternative is None or alternative.basis != HELD_OUT:
        return True
    images = min(_ENOUGH_STRANGERS, len(alternative.stranger_scores))
    classes = min(_ENOUGH_CLASSES, alternative.stranger_classes)
    return len(calibration.stranger_scores) >= images and calibration.stranger_classes >= classes
