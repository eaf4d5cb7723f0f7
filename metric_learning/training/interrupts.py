"""Ctrl-C and SIGTERM, held back until the run can save."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from metric_learning.graph.ranks import Ranks

Item = TypeVar("Item")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """Raised between steps, on every rank at once."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number

    def as_usual(self) -> BaseException:
        """What the signal means to any Python program."""
        return (
            KeyboardInterrupt() if self.number == signal.SIGINT else SystemExit(128 + self.number)
        )


class Interrupts:
    def __init__(self) -> None:
        self.received = 0

    @contextmanager
    def held_back(self) -> Iterator["Interrupts"]:
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        previous = {number: signal.signal(number, self._receive) for number in STOP_SIGNALS}
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: object) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number

    def check(self, ranks: "Ranks") -> None:
        if ranks.any(bool(self.received)):
            logging.getLogger(__name__).info("Stopping. A second Ctrl-C exits at once.")
            raise Interrupted(self.received or signal.SIGTERM)

    def watching(self, items: Generator[Item, None, None], ranks: "Ranks") -> Iterator[Item]:
        """The items of a long pass, which a signal to any rank cuts short."""
        with closing(items):
            for item in items:
                if self.received:
                    break
                yield item
        self.check(ranks)


def exit_on_second_ctrl_c() -> None:
    """From a thread, since Python's handlers wait for as long as the executor is in a step."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        presses = 0
        while presses < 2:
            presses += reader.recv(1)[0] == signal.SIGINT
        os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
