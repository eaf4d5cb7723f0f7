"""How many cores the operators use."""

from collections.abc import Callable

import joblib
from paddle.base import core

_setters: list[Callable[[int], object]] = [core.set_num_threads]
_chosen: int | None = None


def available_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    return joblib.cpu_count()


def use_cores(count: int | None = None) -> None:
    """Gives programs `count` threads; by default, one a core."""
    global _chosen
    _chosen = count or available_cores()
    for set_threads in _setters:
        set_threads(_chosen)


def follow(set_threads: Callable[[int], object]) -> None:
    """Tells `set_threads` the number of threads, now and whenever it changes."""
    _setters.append(set_threads)
    set_threads(_chosen or available_cores())
