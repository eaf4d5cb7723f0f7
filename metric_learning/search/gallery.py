"""What an index holds, in memory. A change makes a new Gallery."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from metric_learning.evaluation.calibration import Calibration, calibrate
from metric_learning.evaluation.embeddings import NO_LABEL, Embeddings
from metric_learning.evaluation.neighbours import Neighbours
from metric_learning.evaluation.task import Task
from metric_learning.search.vector_search import Partition, exact_search


class Item(NamedTuple):
    """One gallery image."""

    identity: str
    path: str
    label: str = NO_LABEL
    box: list[int] | None = None
    stamp: str = ""
    """The file's size and times: while they stay, its content need not be read."""
    digest: str = ""
    """Of its content; empty for pixels that came from no file."""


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
            vectors = np.concatenate([vectors, new_vectors])
        approximate = self.approximate if approximate is None else approximate
        if not items:
            return Gallery(vectors, items, approximate)
        partition = None
        if approximate:
            old = self.partition
            partition = old.updated(vectors, kept) if old else Partition.train(vectors)
        labelled = Embeddings(vectors, [item.label for item in items])
        return Gallery(vectors, items, approximate, partition, calibrate(Task(labelled)))

    def search(self, queries: np.ndarray, k: int) -> Neighbours:
        k = min(k, len(self.items))
        if self.partition is None:
            return exact_search(queries, self.vectors, k)
        return self.partition.search(queries, k)
