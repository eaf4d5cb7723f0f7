"""The processes of one run, and what they exchange through Paddle's collectives."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import numpy as np
import paddle
from paddle import distributed
from paddle.pir import Value

from metric_learning.errors import RunError
from metric_learning.losses.masked import detached

HEARTBEAT_SECONDS = 1
SILENCE_SECONDS = 60


class Ranks:
    """This process's place among those that share each batch. Alone, it exchanges nothing."""

    def __init__(self, rank: int = 0, count: int = 1, on_gpu: bool = False) -> None:
        self.rank, self.count = rank, count
        if count > 1:
            os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if on_gpu else "gloo"
            self._store_lock, self._barriers = threading.Lock(), 0
            self._finished = threading.Event()
            self._heart = threading.Thread(target=self._beat, daemon=True)
            # On stderr, Paddle would list every flag that is not at its default.
            with _signals_deferred(), redirect_stderr(StringIO()):
                distributed.init_parallel_env()
                self._store = paddle.base.core.create_or_get_global_tcp_store()
                self._heart.start()

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def share(self, total: int) -> np.ndarray:
        """This rank's run of `total` items."""
        return np.array_split(np.arange(total), self.count)[self.rank]

    def sum(self, array: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return array
        self.barrier()
        tensor = paddle.to_tensor(array)
        distributed.all_reduce(tensor)
        return tensor.numpy()

    def any(self, flag: bool) -> bool:
        return bool(self.sum(np.array([flag], np.float32))[0])

    def broadcast(self, array: np.ndarray) -> np.ndarray:
        """Rank 0's array."""
        return self.sum(array if self.is_rank_zero else np.zeros_like(array))

    leads, leaders = is_rank_zero, broadcast

    def gather_in_program(self, rows: Value) -> Value:
        """All ranks' rows, with a gradient for this rank's own. Programs have no all_gather."""
        if self.count == 1:
            return rows
        own = [rows if rank == self.rank else paddle.zeros_like(rows) for rank in range(self.count)]
        gathered = paddle.concat([detached(part) for part in own])
        distributed.all_reduce(gathered)
        parts = [detached(part) for part in paddle.split(gathered, self.count)]
        parts[self.rank] = rows
        return paddle.concat(parts)

    def sum_in_program(self, values: dict[str, Value]) -> dict[str, Value]:
        """Packed into one tensor, since each all-reduce has a fixed cost."""
        if self.count == 1 or not values:
            return values
        packed = paddle.concat([value.flatten() for value in values.values()])
        distributed.all_reduce(packed)
        parts = paddle.split(packed, [math.prod(value.shape) for value in values.values()])
        named = zip(values, parts, strict=True)
        return {name: part.reshape(values[name].shape) for name, part in named}

    def barrier(self) -> None:
        """Waits for every living rank, however slow: a collective would give up after 30 s."""
        if self.count == 1:
            return
        self._barriers += 1
        self._add("arrivals", 1)
        beats: dict[int, tuple[int, float]] = {}
        started = time.monotonic()
        while self._add("arrivals", 0) < self._barriers * self.count:
            now = time.monotonic()
            time.sleep(min(0.05, (now - started) / 10))
            for rank in range(self.count) if now - started > HEARTBEAT_SECONDS else ():
                beat = self._add(f"beats/{rank}", 0)
                if rank not in beats or beats[rank][0] != beat:
                    beats[rank] = (beat, now)
                elif now - beats[rank][1] > SILENCE_SECONDS:
                    raise RunError(f"rank {rank} has not answered for {SILENCE_SECONDS} s.")

    def finish(self) -> None:
        """No rank may leave before rank 0 has saved, nor rank 0 while its store is used."""
        if self.count > 1:
            self.barrier()
            self._finished.set()
            self._heart.join()
            distributed.barrier()

    def _beat(self) -> None:
        try:
            while not self._finished.wait(HEARTBEAT_SECONDS):
                self._add(f"beats/{self.rank}", 1)
        except RunError:
            return  # the main thread meets the same end, and reports it

    def _add(self, key: str, amount: int) -> int:
        try:
            with self._store_lock, _signals_deferred():
                return self._store.add(f"metric_learning/{key}", amount)
        except (ValueError, RuntimeError, OSError) as error:
            raise RunError("rank 0 is gone.") from error


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Paddle's store takes an interrupted call for a lost peer. New threads inherit the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
