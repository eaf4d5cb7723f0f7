"""A barrier that waits for a slow rank as long as it takes, and for a silent one only so long.

A collective would give up on either after 30 s. This one counts in the ranks' store.
"""

import operator
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from paddle.base import core

from metric_learning.errors import RunError
from metric_learning.graph.watchdog import Watchdog

SILENCE_SECONDS = 60  # without a heartbeat, after which a rank counts as lost
GRACE_SECONDS = 10
"""For a rank that is not stuck to stop by itself, before the watchdog kills it."""


class Barrier:
    """A thread of its own talks to the store, whose calls never return once rank 0 is frozen.

    Silence is counted in one-second waits, so a job that is suspended as a whole goes on.
    """

    def __init__(self, store: core.Store, rank: int, count: int, with_watchdog: bool) -> None:
        self._store, self._rank, self._count = store, rank, count
        self._requests: SimpleQueue[int] = SimpleQueue()
        self._outcomes: SimpleQueue[RunError | None] = SimpleQueue()
        self._passed = self._silent_seconds = 0
        self._heartbeats_when_fed = [0] * count
        self._watchdog = None
        if with_watchdog:
            error = lost_rank(f"a rank has not answered for {SILENCE_SECONDS} s")
            self._watchdog = Watchdog(SILENCE_SECONDS + GRACE_SECONDS, f"error: {error}")
        self._thread = threading.Thread(target=self._talk_to_store, daemon=True)
        with signals_deferred():
            self._thread.start()

    def wait(self) -> None:
        self._passed += 1
        self._requests.put(self._passed * self._count)
        while self._silent_seconds < SILENCE_SECONDS:
            try:
                if error := self._outcomes.get(timeout=1):
                    raise error
                return
            except Empty:
                self._silent_seconds += 1
        raise _silent(0)

    def close(self) -> None:
        self._requests.put(0)
        self._thread.join(SILENCE_SECONDS)

    def stop_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.stop()

    def _talk_to_store(self) -> None:
        while True:
            try:
                if not (arrivals := self._requests.get(timeout=1)):
                    return
                self._arrive(arrivals)
                self._feed_watchdog()
                self._outcomes.put(None)
            except Empty:
                with suppress(RunError):  # the next wait reports it
                    self._exchange_heartbeats()
            except RunError as error:
                self._outcomes.put(error)

    def _arrive(self, arrivals: int) -> None:
        started = checked = time.monotonic()
        heartbeats, silences = [0] * self._count, [0] * self._count
        arrived = self._add("arrivals", 1)
        while arrived < arrivals:
            now = time.monotonic()
            time.sleep(min(0.05, (now - started) / 10))
            if now - checked > 1:
                checked = now
                before, heartbeats = heartbeats, self._exchange_heartbeats()
                for rank in range(self._count):
                    silences[rank] = silences[rank] + 1 if heartbeats[rank] == before[rank] else 0
                    if silences[rank] >= SILENCE_SECONDS:
                        raise _silent(rank)
            arrived = self._add("arrivals", 0)

    def _exchange_heartbeats(self) -> list[int]:
        """Adds one of this rank's, and gives every rank's count."""
        counts = [
            self._add(f"heartbeats/{rank}", int(rank == self._rank)) for rank in range(self._count)
        ]
        if all(map(operator.gt, counts, self._heartbeats_when_fed)):
            self._heartbeats_when_fed = counts
            self._feed_watchdog()
        return counts

    def _feed_watchdog(self) -> None:
        """Only when every rank has given a sign of life."""
        if self._watchdog:
            self._watchdog.feed()

    def _add(self, key: str, amount: int) -> int:
        try:
            total = self._store.add(f"metric_learning/{key}", amount)
        except (ValueError, RuntimeError, OSError) as error:
            raise lost_rank("rank 0 is gone") from error
        self._silent_seconds = 0
        return total


def _silent(rank: int) -> RunError:
    return lost_rank(f"rank {rank} has not answered for {SILENCE_SECONDS} s")


def lost_rank(cause: str) -> RunError:
    return RunError(
        f"{cause}, so the run has stopped. --checkpoint latest goes on from the last checkpoint."
    )


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Paddle's store takes an interrupted call for a lost peer. New threads inherit the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
