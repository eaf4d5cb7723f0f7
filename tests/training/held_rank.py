"""`train` with a short timeout, whose rank 0 waits after the iteration HOLD_AT for a SIGUSR1."""

import os
import signal
import sys
import threading

import paddle

from metric_learning.cli.main import main
from metric_learning.graph import barrier, ranks
from metric_learning.training.observers.callbacks import Callbacks

released = threading.Event()


def hold(self, step):
    if str(step.iteration) == os.environ.get("HOLD_AT"):
        print(f"holding in process {os.getpid()}", flush=True)
        released.wait(600)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: released.set())
    barrier.SILENCE_SECONDS, Callbacks.on_step = 15, hold
    if os.environ.get("AS_NCCL"):  # the held rank then stands for one that is stuck in a collective
        ranks.BACKENDS_WITHOUT_TIMEOUT, barrier.GRACE_SECONDS = {"gloo"}, 2
    paddle.enable_static()  # as a caller's own script may
    sys.exit(main())
