"""The one loop that takes images through a model."""

import time
from collections.abc import Callable, Iterable

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.readers.images import Images

Forward = Callable[[np.ndarray], Tensors]
"""A batch of inputs to its outputs by name, among them the unit `embeddings`."""
OnBatch = Callable[[int, float], None]
"""Is told a batch's number, and the seconds that it took."""


def fill_rows(
    outputs: Tensors,
    forward: Forward,
    batches: Iterable[np.ndarray],
    on_batch: OnBatch | None = None,
) -> None:
    """Writes the named outputs of each batch into the next rows of `outputs`."""
    done, started = 0, time.perf_counter()
    for number, batch in enumerate(batches):
        results = forward(batch)
        for name, rows in outputs.items():
            rows[done : done + len(batch)] = results[name]
        if on_batch:
            on_batch(number, time.perf_counter() - started)
        done, started = done + len(batch), time.perf_counter()


def embeddings_of(images: Images, vectors: np.ndarray, model: str | None = None) -> Embeddings:
    columns = images.labels, images.paths, images.identities, images.groups, images.categories
    return Embeddings(vectors, *columns, model=model, boxes=images.boxes)
