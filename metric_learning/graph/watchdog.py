"""Kills a rank that waits for a lost one on a GPU.

NCCL waits for ever, and Paddle's own timeout only logs. The rank can then be stuck in any call to
the GPU, perhaps holding Python's lock, so the watchdog is a process: this file, run as a script.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress


class Watchdog:
    """Prints `message` and kills this process, once it has not been fed for `seconds`."""

    def __init__(self, seconds: int, message: str) -> None:
        command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(seconds), message]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)

    def feed(self) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # it has been stopped
            self._process.stdin.write(b".")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def _watch(rank: int, seconds: int, message: str) -> None:
    """Counts one-second waits, so that a job which is suspended as a whole goes on."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the rank still has its state to save
        signal.signal(number, signal.SIG_IGN)
    unfed = 0
    while os.getppid() == rank:
        if unfed >= seconds:
            with suppress(OSError):
                print(message, file=sys.stderr, flush=True)
            os.kill(rank, signal.SIGKILL)
            return
        if not select.select([sys.stdin], [], [], 1)[0]:
            unfed += 1
        elif os.read(sys.stdin.fileno(), 4096):
            unfed = 0
        else:
            return


if __name__ == "__main__":
    _watch(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
