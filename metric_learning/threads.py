"""How many threads this process computes with: --threads, else OMP_NUM_THREADS, else its cores."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

_chosen: int | None = None


def _set_by_user() -> int | None:
    """Importing Paddle sets OMP_NUM_THREADS to 1, and its launcher passes that on to the ranks."""
    environment = dict(os.environ)
    if "paddle" in sys.modules:
        import psutil

        environment = psutil.Process().environ()  # as the process started
    first = environment.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    is_launchers = first == "1" and "PADDLE_TRAINER_ID" in environment
    return int(first) if first.isdecimal() and not is_launchers else None


_from_environment = _set_by_user()


def thread_count() -> int:
    from joblib import cpu_count  # which knows the affinity and a container's quota

    return _chosen or min(_from_environment or sys.maxsize, cpu_count())


def limit_threads(count: int | None) -> None:
    """For the whole process, from now on, in NumPy and OpenCV too. None changes nothing."""
    global _chosen
    if count is None:
        return
    from threadpoolctl import threadpool_limits

    _chosen = count
    threadpool_limits(count)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(count)
    # For the libraries that are not loaded yet.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[name] = str(count)


@contextmanager
def small_products() -> Iterator[None]:
    """Within it, NumPy multiplies without OpenBLAS's threads. After each product those would spin
    for 100 ms, on the cores that the model needs next.

    The limit holds for the whole process, so only the main thread sets it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    with _openblas().limit(limits=1) if is_main else nullcontext():
        yield


@cache
def _openblas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def faiss_threads() -> Iterator[None]:
    """Importing Paddle sets OMP_NUM_THREADS to 1, which faiss would otherwise obey."""
    import faiss  # slow to import

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(thread_count())
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def limit_command(count: int | None) -> None:
    """A command owns its process, so the defaults bind the libraries too. They know no quota."""
    if count or thread_count() < (os.cpu_count() or 1):
        limit_threads(count or thread_count())
