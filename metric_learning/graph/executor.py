"""Builds programs from net configs, and runs them in one scope."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, finalize

import numpy as np
import paddle
from paddle.base import core
from paddle.pir import Value

from metric_learning.checkpoint.format import Tensors
from metric_learning.config.model import DeviceOptions
from metric_learning.errors import InputError
from metric_learning.graph.gpu import gpu_operators
from metric_learning.graph.process_state import (
    PADDLE_LOCK,
    freeing_early,
    seeded,
    static_mode,
    without_call_stacks,
)
from metric_learning.graph.runner import Runner
from metric_learning.graph.version import GPU_BUILD
from metric_learning.kernels.choice import choose_operators
from metric_learning.kernels.stock import Operators
from metric_learning.kernels.threads import use_cores
from metric_learning.threads import limit_threads, thread_count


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


@dataclass(frozen=True, eq=False)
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
            "--use_gpu True, but Paddle sees no GPU. Leave the flag out to use the CPU.\n"
            f"For a GPU, check CUDA_VISIBLE_DEVICES, and install {GPU_BUILD}."
        )
    return gpu_count() > 0 if use_gpu is None else use_gpu


class _OwnedScope:
    """Paddle keeps every scope until the process ends, so this frees the tensors in it."""

    def __init__(self) -> None:
        self.scope = paddle.static.Scope()
        finalize(self, _free_tensors, self.scope).atexit = False


def _free_tensors(scope: core._Scope) -> None:
    for name in scope.local_var_names():
        with suppress(ValueError):  # a variable that is no tensor
            scope.find_var(name).get_tensor()._clear()


class Executor:
    """A device, its operators, and a scope in which programs share persistables by name.

    Any thread may call it, at any time. The caller's Paddle mode, device and seed are left alone.
    """

    def __init__(
        self, device: DeviceOptions, cores: int | None = None, frees_early: bool = True
    ) -> None:
        self.on_gpu = takes_gpu(device.use_gpu)
        limit_threads(device.threads)
        self.cores = cores or thread_count()
        gpu = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
        self._gpu = gpu if self.on_gpu else None
        with PADDLE_LOCK:
            self.operators = (
                gpu_operators(device.kernels, device.precision, gpu)
                if self.on_gpu
                else choose_operators(device.kernels, device.precision)
            )
        self.place = paddle.CUDAPlace(gpu) if self.on_gpu else paddle.CPUPlace()
        self._owned = _OwnedScope()
        usual_threads = min(8, self.cores if self.on_gpu else 1 + self.cores // 8)
        self.reader_threads = usual_threads if device.num_workers is None else device.num_workers
        self._frees_early = frees_early
        self._runners: WeakKeyDictionary[Program, Runner] = WeakKeyDictionary()

    @property
    def scope(self) -> core._Scope:
        return self._owned.scope

    @property
    def paddle_executor(self) -> paddle.static.Executor:
        """For Paddle's own functions, under `in_scope`."""
        return paddle.static.Executor(self.place)

    @contextmanager
    def in_scope(self) -> Iterator[None]:
        """Static mode, with this scope as Paddle's global one."""
        with static_mode(), paddle.static.scope_guard(self.scope):
            yield

    def with_new_scope(self) -> "Executor":
        other = copy(self)
        other._owned, other._runners = _OwnedScope(), WeakKeyDictionary()
        return other

    def in_int8(self) -> "Executor | None":
        """On the same scope; None where int8 would be no faster."""
        if (operators := self.operators.in_int8()) is None:
            return None
        other = copy(self)
        other.operators = operators
        return other

    def build(self, net_config: NetConfig) -> Program:
        """Scope names come from counters, so each build starts them afresh and gets the same."""
        with self.in_scope(), paddle.utils.unique_name.guard(), without_call_stacks():
            main, startup = paddle.static.Program(), paddle.static.Program()
            with paddle.static.program_guard(main, startup):
                net = net_config(self.operators)
        persistables = {
            group: {name: Persistable(each.name, tuple(each.shape)) for name, each in named.items()}
            for group, named in net.persistables.items()
        }
        return Program(main, startup, net.outputs, persistables)

    def initialize(self, program: Program, seed: int) -> None:
        with PADDLE_LOCK, seeded(seed, self._gpu):
            Runner(program.startup, {}, self.place, self.scope).run({})
            self.operators.weights_changed()

    def load(self, program: Program, weights: Tensors, seed: int) -> None:
        """`initialize`, unless `weights` replace all that it would draw; then `write`."""
        named = program.persistables["weights"]
        given = {named[name].scope_name for name in weights}
        if not _initialized_by(program.startup) <= given:
            self.initialize(program, seed)
        self.write(named, weights)

    def run(self, program: Program, feed: Tensors, seed: int | None = None) -> Tensors:
        """`seed` is for random operators, such as dropout."""
        with PADDLE_LOCK, seeded(seed, self._gpu), freeing_early(self._frees_early):
            use_cores(self.cores)
            if program not in self._runners:
                runner = Runner(program.main, program.outputs, self.place, self.scope)
                self._runners[program] = runner
            return self._runners[program].run(feed)

    def read(self, persistables: Mapping[str, Persistable]) -> Tensors:
        with PADDLE_LOCK:
            return {
                name: np.array(self.scope.find_var(each.scope_name).get_tensor())
                for name, each in persistables.items()
            }

    def write(self, persistables: Mapping[str, Persistable], tensors: Tensors) -> None:
        with PADDLE_LOCK:
            for name, tensor in tensors.items():
                self.set(persistables[name], tensor)
            self.operators.weights_changed()

    def set(self, persistable: Persistable, tensor: np.ndarray) -> None:
        """For a tensor that is no weight."""
        with PADDLE_LOCK:
            self.scope.var(persistable.scope_name).get_tensor().set(tensor, self.place)

    def peak_gpu_bytes(self) -> int:
        return paddle.device.cuda.max_memory_allocated(self.place) if self.on_gpu else 0


def _initialized_by(startup: paddle.static.Program) -> set[str]:
    keys = {"builtin.set_parameter": "parameter_name", "builtin.shadow_output": "output_name"}
    operators = startup.global_block().ops
    return {each.attrs()[keys[each.name()]] for each in operators if each.name() in keys}
