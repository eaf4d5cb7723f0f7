"""`train` with a short timeout, whose rank 0 stops for good after the iteration HOLD_AT."""

import os
import sys
import threading

from metric_learning.cli.main import main
from metric_learning.graph import barrier
from metric_learning.training.observers.callbacks import Callbacks


def hold(self, step):
    if str(step.iteration) == os.environ.get("HOLD_AT"):
        print("held", flush=True)
        threading.Event().wait(600)


if __name__ == "__main__":
    barrier.SILENCE_SECONDS, Callbacks.on_step = 10, hold
    sys.exit(main())
