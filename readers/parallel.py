"""Work done ahead of its consumer, on threads: decoding and resizing release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")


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


def for_each_image(work: Callable[[int], Result], count: int, title: str) -> list[Result]:
    """`work(0)` to `work(count - 1)` on every core, with a progress bar."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    chunks = (range(start, min(start + 64, count)) for start in range(0, count, 64))
    finished = ahead(lambda chunk: [work(index) for index in chunk], chunks, min(cores or 1, 16))
    results: list[Result] = []
    with closing(finished), tqdm(total=count, desc=title, disable=None, leave=False) as bar:
        for chunk in finished:
            results += chunk
            bar.update(len(chunk))
    return results
