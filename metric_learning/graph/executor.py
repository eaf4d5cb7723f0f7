"""Builds programs from net configs, and runs them in one scope."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import paddle
from paddle.pir import Value
from paddle.pir_utils import IrGuard

from metric_learning.checkpoint.format import Tensors
from metric_learning.config.model import DeviceOptions
from metric_learning.errors import InputError
from metric_learning.kernels.choice import choose_operators
from metric_learning.kernels.stock import Operators
from metric_learning.kernels.threads import available_cores, use_cores


@dataclass
class Net:
    """What a net config returns: outputs, and groups of persistables, all by readable names."""

    outputs: dict[str, Value]
    persistables: dict[str, dict[str, Value]] = field(default_factory=dict)


NetConfig = Callable[[Operators], Net]


@dataclass(frozen=True)
class Persistable:
    scope_name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Program:
    main: paddle.static.Program
    startup: paddle.static.Program
    outputs: dict[str, Value]
    persistables: dict[str, dict[str, Persistable]]

    def shapes(self, group: str) -> dict[str, tuple[int, ...]]:
        return {name: each.shape for name, each in self.persistables.get(group, {}).items()}


def gpu_count() -> int:
    return paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0


def takes_gpu(use_gpu: bool | None) -> bool:
    if use_gpu and not gpu_count():
        raise InputError(
            "--use_gpu True, but Paddle sees no GPU. Leave the flag out to use the CPU, or "
            "install paddlepaddle-gpu and check CUDA_VISIBLE_DEVICES."
        )
    return gpu_count() > 0 if use_gpu is None else use_gpu


class Executor:
    """A device, its operators, and a scope in which programs share persistables by name.

    Static mode is on only inside its methods, so the caller's mode is left alone.
    """

    def __init__(
        self, device: DeviceOptions, cores: int | None = None, frees_early: bool = True
    ) -> None:
        self.on_gpu = takes_gpu(device.use_gpu)
        self.operators = choose_operators(device.kernels, device.precision, self.on_gpu)
        self.cores = cores or available_cores()
        gpu = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
        self.place = paddle.CUDAPlace(gpu) if self.on_gpu else paddle.CPUPlace()
        self.scope = paddle.static.Scope()
        usual_threads = min(8, self.cores if self.on_gpu else 1 + self.cores // 8)
        self.reader_threads = usual_threads if device.num_workers is None else device.num_workers
        self._frees_early = frees_early
        with IrGuard():
            self.paddle_executor = paddle.static.Executor(self.place)

    def with_new_scope(self) -> "Executor":
        other = copy(self)
        other.scope = paddle.static.Scope()
        return other

    def build(self, net_config: NetConfig) -> Program:
        """Scope names come from counters, so each build starts them afresh and gets the same."""
        with IrGuard(), paddle.static.scope_guard(self.scope), paddle.utils.unique_name.guard():
            main, startup = paddle.static.Program(), paddle.static.Program()
            with paddle.static.program_guard(main, startup):
                net = net_config(self.operators)
        persistables = {
            group: {name: Persistable(each.name, tuple(each.shape)) for name, each in named.items()}
            for group, named in net.persistables.items()
        }
        return Program(main, startup, net.outputs, persistables)

    def initialize(self, program: Program, seed: int) -> None:
        with IrGuard(), _seeded(seed):
            self.paddle_executor.run(program.startup, scope=self.scope)
        self.operators.weights_changed()

    def run(self, program: Program, feed: Tensors, seed: int | None = None) -> Tensors:
        """`seed` is for random operators, such as dropout."""
        use_cores(self.cores)
        with IrGuard(), _seeded(seed), _freeing_early(self._frees_early):
            values = self.paddle_executor.run(
                program.main, feed=feed, fetch_list=[*program.outputs.values()], scope=self.scope
            )
        return dict(zip(program.outputs, values, strict=True))

    def read(self, persistables: Mapping[str, Persistable]) -> Tensors:
        return {name: np.array(self._tensor(each)) for name, each in persistables.items()}

    def write(self, persistables: Mapping[str, Persistable], tensors: Tensors) -> None:
        for name, tensor in tensors.items():
            self.set(persistables[name], tensor)
        self.operators.weights_changed()

    def set(self, persistable: Persistable, tensor: np.ndarray) -> None:
        """For a tensor that is no weight."""
        self._tensor(persistable).set(tensor, self.place)

    def peak_gpu_bytes(self) -> int:
        return paddle.device.cuda.max_memory_allocated(self.place) if self.on_gpu else 0

    def _tensor(self, persistable: Persistable) -> paddle.base.core.DenseTensor:
        return self.scope.find_var(persistable.scope_name).get_tensor()


@contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    if seed is None:
        yield
        return
    callers_state = paddle.get_rng_state()
    paddle.seed(seed)
    try:
        yield
    finally:
        paddle.set_rng_state(callers_state)


@contextmanager
def _freeing_early(enabled: bool) -> Iterator[None]:
    flag = "FLAGS_eager_delete_tensor_gb"
    before = paddle.get_flags(flag)
    # Freed 4 MB at a time: waking the collector for each small tensor doubles a loss's cost.
    paddle.set_flags({flag: 0.004 if enabled else -1.0})
    try:
        yield
    finally:
        paddle.set_flags(before)
