"""What an index holds, in memory. A change makes a new Gallery."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from metric_learning.evaluation.calibration import Calibration, calibrate
from metric_learning.evaluation.embeddings import NO_LABEL, Embeddings
from metric_learning.evaluation.neighbours import Neighbours
from metric_learning.evaluation.task import Task
from metric_learning.search.vector_search import Partition, exact_search

TRAINED_CLASSES = "classes that the model was trained on"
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
        self, trained_classes: Collection[str] = (), models_own: Calibration | None = None
    ) -> "Gallery":
        """With the best calibration to be had.

        Real strangers are of classes that the model never saw, and they will meet this gallery.
        So its own images of such classes stand in for them best. Those of trained classes are
        too easily told apart, and are the last resort.
        """
        if not self.items:
            return replace(self, calibration=models_own)
        labels, trained = [item.label for item in self.items], set(trained_classes)
        task = Task(Embeddings(self.vectors, labels))
        own = calibrate(task, np.array([label not in trained for label in labels]))
        if own and (models_own is None or _is_broad(own, models_own)):
            chosen: Calibration | None = replace(own, basis="held-out classes in the gallery")
        elif models_own:
            chosen = replace(models_own, basis="held-out classes in the model's own test")
        else:
            chosen = calibrate(task)
            chosen = chosen and replace(chosen, basis=TRAINED_CLASSES)
        return replace(self, calibration=chosen)

    def search(self, queries: np.ndarray, k: int) -> Neighbours:
        k = min(k, len(self.items))
        if self.partition is None:
            return exact_search(queries, self.vectors, k)
        return self.partition.search(queries, k)


def _is_broad(calibration: Calibration, alternative: Calibration) -> bool:
    """Whether it rests on enough images and classes, or on no fewer than the alternative."""
    images = min(_ENOUGH_STRANGERS, len(alternative.stranger_scores))
    classes = min(_ENOUGH_CLASSES, alternative.stranger_classes)
    return len(calibration.stranger_scores) >= images and calibration.stranger_classes >= classes
