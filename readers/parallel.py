"""Work done ahead of its consumer, on threads: decoding and resizing release the GIL."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

from tqdm import tqdm

from metric_learning.threads import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")
_CHUNK = 16  # images a task
_MIN_THREADED_SECONDS = 200e-6  # an image; with less, threads only queue for the GIL


def ahead(
    work: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Generator[Result, None, None]:
    """`work(task)` in the tasks' order, at most `workers + 1` ahead. With 0, on this thread."""
    if workers == 0:
        yield from map(work, tasks)
        return
    pool = ThreadPoolExecutor(workers, thread_name_prefix="reader")
    queue: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            queue.append(pool.submit(work, task))
            if len(queue) > workers + 1:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def for_each_image(
    work: Callable[[int], Result], count: int, title: str, workers: int | None = None
) -> list[Result]:
    """`work(0)` to `work(count - 1)` with a progress bar; by default on every core."""
    chunks = (range(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK))

    def timed(chunk: range) -> tuple[list[Result], float]:
        start = time.perf_counter()
        return [work(index) for index in chunk], time.perf_counter() - start

    first = [timed(chunk) for chunk in islice(chunks, 3)]
    mostly_python = any(seconds < _CHUNK * _MIN_THREADED_SECONDS for _, seconds in first)
    if workers is None:
        workers = 0 if mostly_python else min(thread_count(), 16)
    rest = ahead(timed, chunks, workers)
    results: list[Result] = []
    with closing(rest), tqdm(total=count, desc=title, disable=None, leave=False) as progress:
        for chunk, _ in chain(first, rest):
            results += chunk
            progress.update(len(chunk))
    return results
