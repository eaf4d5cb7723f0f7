"""What Paddle keeps for the whole process, borrowed for a block and then put back."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import paddle
from paddle.base import core, framework
from paddle.pir_utils import IrGuard

PADDLE_LOCK = threading.RLock()
"""Threads take turns: Paddle has one program under construction, one random generator and one
set of flags, and a running program uses all the cores anyway."""


@contextmanager
def static_mode() -> Iterator[None]:
    """For this thread alone. `paddle.enable_static` would work only in the thread that imported
    Paddle, and would reset the caller's device."""
    with PADDLE_LOCK:
        for_new_threads = framework._dygraph_tracer_
        try:
            with framework._dygraph_guard(None), IrGuard():
                framework._dygraph_tracer_ = for_new_threads
                yield
        finally:
            framework._dygraph_tracer_ = for_new_threads


@contextmanager
def without_call_stacks() -> Iterator[None]:
    """Paddle records Python's stack for each operator, which is most of a program's build time."""
    before = vars(sys).get("tracebacklimit")
    sys.tracebacklimit = 0
    try:
        yield
    finally:
        del sys.tracebacklimit
        if before is not None:
            sys.tracebacklimit = before


@contextmanager
def seeded(seed: int | None, gpu: int | None) -> Iterator[None]:
    generators = [] if seed is None else [core.default_cpu_generator()]
    if generators and gpu is not None:
        generators.append(core.default_cuda_generator(gpu))
    callers_states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, callers_states, strict=True):
            generator.set_state(state)


@contextmanager
def freeing_early(enabled: bool) -> Iterator[None]:
    flag = "FLAGS_eager_delete_tensor_gb"
    before = paddle.get_flags(flag)
    # Freed 4 MB at a time: waking the collector for each small tensor doubles a loss's cost.
    paddle.set_flags({flag: 0.004 if enabled else -1.0})
    try:
        yield
    finally:
        paddle.set_flags(before)
