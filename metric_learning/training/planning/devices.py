"""How many processes share a batch, and how much memory they have."""

import os
import sys
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import psutil

from metric_learning.config.training import Config
from metric_learning.errors import InputError

PROCESS_BYTES = 300e6
"""What Paddle takes before any model."""
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Placement:
    """A process's rank among `count`, of which `on_this_machine` share its cores."""

    rank: int = 0
    count: int = 1
    on_this_machine: int = 1


def _number(name: str, default: int, least: int = 1) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f'{name} is "{text}". Set it to a whole number from {least}, or unset it.')
    return int(text)


def placement() -> Placement:
    """Where a launcher has put this process."""
    if "PADDLE_TRAINER_ID" not in os.environ:
        return Placement()
    count = _number("PADDLE_TRAINERS_NUM", 1)
    return Placement(_number("PADDLE_TRAINER_ID", 0, 0), count, _number("PADDLE_LOCAL_SIZE", count))


def memory_bytes() -> int:
    """All that the machine or the container has, swap included, whether it is free now or not."""
    texts = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if os.path.isfile(path)]
    limits = [int(text) for text in texts if text.isdecimal()]
    return min([psutil.virtual_memory().total, *limits]) + psutil.swap_memory().total


def gpus_to_use(config: Config) -> int:
    """Paddle is slow to import, so it is asked only if a GPU is wanted or may be there."""
    if config.use_gpu is False or not (
        config.use_gpu or any(distributions(name="paddlepaddle-gpu"))
    ):
        return 0
    from metric_learning.graph.executor import gpu_count, takes_gpu

    return gpu_count() if takes_gpu(config.use_gpu) else 0


def device_count(config: Config, is_given: bool) -> int:
    gpus, launched = gpus_to_use(config), placement().count
    if launched > 1:
        if is_given and config.devices != launched:
            raise InputError(
                f"--devices {config.devices}, but the launcher started {launched} processes. "
                "Leave --devices out."
            )
        return launched
    usual = gpus or _number("CPU_NUM", 1)
    count = config.devices or (_number("PADDLE_TRAINERS_NUM", 0, 0) or usual)
    if count > 1 and sys.platform != "linux":
        raise InputError(f"Paddle runs {count} processes together only on Linux. Give --devices 1.")
    if gpus and count > gpus:
        raise InputError(f"--devices {count}, but Paddle sees {gpus} GPUs. Give at most {gpus}.")
    if count > 1 and count * PROCESS_BYTES > memory_bytes():
        raise InputError(f"--devices {count}: so many processes cannot fit in memory. Give fewer.")
    return count
