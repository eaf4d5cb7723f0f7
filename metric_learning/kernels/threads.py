"""How many cores the operators use."""

from collections.abc import Callable

from paddle.base import core

from metric_learning.threads import thread_count

_setters: list[Callable[[int], object]] = [core.set_num_threads]
_chosen: int | None = None


def use_cores(count: int | None = None) -> None:
    """Gives programs `count` threads; by default, one a core."""
    global _chosen
    _chosen = count or thread_count()
    for set_threads in _setters:
        set_threads(_chosen)


def follow(set_threads: Callable[[int], object]) -> None:
    """Tells `set_threads` the number of threads, now and whenever it changes."""
    _setters.append(set_threads)
    set_threads(_chosen or thread_count())
