"""Lets the threads that embed at the same time share one forward pass."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.inference.batches import Forward

_FEW = 4
"""Images. A request of at most so many is a query, which someone is waiting for."""
_LATELY_SECONDS = 5.0
"""For so long after a query, more are expected."""


@dataclass(eq=False)
class _Request:
    inputs: np.ndarray
    vectors: Future[np.ndarray] = field(default_factory=Future)


class SharedBatches:
    """The first thread in line runs a batch for all who wait. Nobody waits for a batch to fill."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._turn = threading.Condition()
        self._waiting: deque[_Request] = deque()
        self._is_running = False
        self._last_query = (0, -np.inf)  # the thread, and the time

    def run(self, forward: Forward, inputs: np.ndarray) -> Tensors:
        """While other threads send queries, a large batch runs in slices, so they need not wait."""
        pieces, done = [], 0
        if len(inputs) <= _FEW:
            self._last_query = threading.get_ident(), time.monotonic()
        while done < len(inputs):
            thread, when = self._last_query
            gives_way = (
                thread != threading.get_ident() and time.monotonic() - when < _LATELY_SECONDS
            )
            pieces.append(self._vectors(forward, inputs[done : done + _FEW if gives_way else None]))
            done += len(pieces[-1])
        return {"embeddings": np.concatenate(pieces)}

    def _vectors(self, forward: Forward, inputs: np.ndarray) -> np.ndarray:
        own = _Request(inputs)
        with self._turn:
            self._waiting.append(own)
            try:
                self._turn.wait_for(
                    lambda: own.vectors.done() or (not self._is_running and self._waiting[0] is own)
                )
            except BaseException:  # Ctrl-C must not leave the line blocked
                with suppress(ValueError):
                    self._waiting.remove(own)
                self._turn.notify_all()
                raise
            if own.vectors.done():
                return own.vectors.result()
            batch = [self._waiting.popleft()]
            room = self._batch_size - len(inputs)
            while self._waiting and (room := room - len(self._waiting[0].inputs)) >= 0:
                batch.append(self._waiting.popleft())
            self._is_running = True
        try:
            vectors = forward(np.concatenate([each.inputs for each in batch]))["embeddings"]
            ends = np.cumsum([len(each.inputs) for each in batch])
            for each, rows in zip(batch, np.split(vectors, ends[:-1]), strict=True):
                each.vectors.set_result(rows)
        except BaseException as error:
            for each in batch:
                if not each.vectors.done():
                    each.vectors.set_exception(error)
        finally:
            with self._turn:
                self._is_running = False
                self._turn.notify_all()
        return own.vectors.result()
