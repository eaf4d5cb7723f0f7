"""How many cores the operators use."""

import os

from paddle.base import core


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def use_cores(count: int | None = None) -> None:
    """Gives the programs that this thread runs `count` threads; by default, one a core."""
    core.set_num_threads(count or available_cores())
