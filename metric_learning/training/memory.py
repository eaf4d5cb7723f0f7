"""Refuses a run that cannot fit in memory, before the system would kill it."""

import math
from collections.abc import Sequence

import paddle

from metric_learning.errors import InputError
from metric_learning.graph.executor import Executor, Program
from metric_learning.graph.footprint import peak_bytes
from metric_learning.training.planning.devices import memory_bytes, placement
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase

_WHITENING_MATRICES = 4  # of float64, at one time


def check_step(plan: Plan, executor: Executor, phase: Phase, programs: Sequence[Program]) -> None:
    config = phase.config
    sizes = ["train_batch_size", "image_shape", "embedding_size", "memory_size", "sub_centers"]
    sizes += ["class_dim"] * (config.class_dim != len(plan.data.class_rows))
    named = [f"--{name} {_typed(value)}" for name in sizes if (value := getattr(config, name))]
    _check("a training step", peak_bytes(programs[-1]), _on_device(executor), named)
    batch = config.train_batch_size // plan.devices * math.prod(config.image_shape)
    named = [f"--accumulation_steps {config.accumulation_steps}"]
    _check("an update's batches", len(programs) * batch, _on_host(), named)


def check_test(plan: Plan, executor: Executor, program: Program) -> None:
    config, width = plan.config, program.outputs["embeddings"].shape[1]
    tested = [len(part) for part in plan.dataset.parts().values() if part is not plan.dataset.train]
    batch_size = min(config.test_batch_size, max(tested, default=1))
    shape = f"--image_shape {_typed(config.image_shape)}"
    named = [f"--test_batch_size {config.test_batch_size}", shape]
    _check("a test's batch", peak_bytes(program, batch_size), _on_device(executor), named)
    if config.whitening:
        needed = _WHITENING_MATRICES * 8 * width**2
        _check(f"whitening vectors of {width}", needed, _on_host(), ["--embedding_size"])


def _on_host() -> int:
    return memory_bytes() // placement().on_this_machine


def _on_device(executor: Executor) -> int:
    if not executor.on_gpu:
        return _on_host()
    return paddle.device.cuda.get_device_properties(executor.place).total_memory


def _check(work: str, needed: int, available: int, options: list[str]) -> None:
    if needed > available:
        raise InputError(
            f"{work} would take over {needed / 1e9:,.1f} GB of memory, and there are "
            f"{available / 1e9:,.1f} GB.\nLower {' or '.join(options)}."
        )


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
