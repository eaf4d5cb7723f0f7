"""The life of one process that `--devices` started."""

import logging
import os
import pickle
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from metric_learning.errors import InputError, RunError
from metric_learning.messages import messages_shown
from metric_learning.training.interrupts import Interrupted
from metric_learning.training.planning.devices import placement


def serve(descriptor: int) -> None:
    """The connection is a private pipe to the parent: the plan comes in, the outcome goes back."""
    parent, rank = Connection(descriptor), placement().rank
    plan, folder = pickle.loads(parent.recv_bytes())
    watcher = threading.Thread(target=_exit_with, args=[parent])
    watcher.start()
    outcome: object
    try:
        from metric_learning.training.run import run_rank

        with messages_shown(logging.ERROR if rank else logging.INFO, always=True):
            outcome = run_rank(plan, None if rank else folder)
    except (InputError, RunError, Interrupted) as error:
        outcome = error
    except BaseException:
        outcome = RunError(f"rank {rank} failed:\n{traceback.format_exc()}")
    parent.send(outcome)
    watcher.join()  # the others would take an earlier exit for a death


def _exit_with(parent: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        parent.recv_bytes()
    os._exit(1)
