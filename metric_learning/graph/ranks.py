"""The processes of one run, and what they exchange through Paddle's collectives."""

import math
import os
from contextlib import redirect_stderr
from functools import partial
from io import StringIO

import numpy as np
import paddle
from paddle import distributed
from paddle.pir import Value
from threadpoolctl import ThreadpoolController

from metric_learning.checkpoint.format import Tensors
from metric_learning.graph.barrier import Barrier, signals_deferred
from metric_learning.losses.masked import detached
from metric_learning.threads import thread_count

BACKENDS_WITHOUT_TIMEOUT = {"nccl"}


def join_store_as_client() -> None:
    """For a store that runs elsewhere. Paddle makes its own once, and serves it if it is rank 0."""
    rank, os.environ["PADDLE_TRAINER_ID"] = os.environ["PADDLE_TRAINER_ID"], "1"
    with signals_deferred():
        paddle.base.core.create_or_get_global_tcp_store()
    os.environ["PADDLE_TRAINER_ID"] = rank


class Ranks:
    """This process's place among those that share each batch. Alone, it exchanges nothing."""

    def __init__(self, rank: int = 0, count: int = 1, on_gpu: bool = False) -> None:
        self.rank, self.count = rank, count
        if count > 1:
            backend = os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if on_gpu else "gloo"
            place = (
                paddle.CUDAPlace(distributed.ParallelEnv().device_id)
                if on_gpu
                else paddle.CPUPlace()
            )
            # Collectives outside a program need dynamic mode, whichever mode the caller is in.
            self._dynamic_mode = partial(paddle.base.dygraph.guard, place)
            # On stderr, Paddle would list every flag that is not at its default.
            with self._dynamic_mode(), signals_deferred(), redirect_stderr(StringIO()):
                distributed.init_parallel_env()
                # NCCL connects at its first collective, through the store: not beside the barrier.
                distributed.all_reduce(paddle.zeros([1]))
            store = paddle.base.core.create_or_get_global_tcp_store()
            self._barrier = Barrier(store, rank, count, backend in BACKENDS_WITHOUT_TIMEOUT)
            if rank == 0:
                # It scores alone, but a parent that imported Paddle passed on OMP_NUM_THREADS=1.
                ThreadpoolController().select(internal_api="openblas").limit(limits=thread_count())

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
        with self._dynamic_mode():
            tensor = paddle.to_tensor(array)
            distributed.all_reduce(tensor)
            return tensor.numpy()

    def any(self, flag: bool) -> bool:
        return bool(self.sum(np.array([flag], np.float32))[0])

    def broadcast(self, array: np.ndarray) -> np.ndarray:
        """Rank 0's array."""
        return self.broadcast_all({"": array})[""]

    def broadcast_all(self, arrays: Tensors) -> Tensors:
        if self.count == 1:
            return arrays
        self.barrier()
        received = {}
        with self._dynamic_mode():
            for name in sorted(arrays):
                tensor = paddle.to_tensor(arrays[name])
                distributed.broadcast(tensor, 0)
                received[name] = tensor.numpy()
        return received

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
        """Goes before each collective, which would not wait for a slow rank."""
        if self.count > 1:
            self._barrier.wait()

    def finish(self) -> None:
        """No rank may leave before rank 0 has saved, nor rank 0 while its store is used."""
        if self.count > 1:
            self._barrier.wait()
            self._barrier.close()
            with self._dynamic_mode():
                distributed.barrier()
            self.close()

    def close(self) -> None:
        """Must be called however the run ends."""
        if self.count > 1:
            self._barrier.stop_watchdog()
