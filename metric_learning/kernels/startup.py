"""What must be settled before Paddle is imported."""

import os
import sys
import warnings

import metric_learning.threads  # noqa: F401  It reads OMP_NUM_THREADS, which Paddle overwrites.

_IN_ORDER = "FLAGS_enable_pir_in_executor_trace_run"
_PADDLE_NOISE = ("No ccache found", "When training", "Tensor do not have")


def prepare_process() -> None:
    """Makes Paddle quiet, and its executor lean. The user's own settings are kept."""
    os.environ.setdefault("GLOG_minloglevel", "2")
    if "paddle" not in sys.modules:
        # Paddle warns of any other value. Its threads are set after the import.
        os.environ["OMP_NUM_THREADS"] = "1"
    # One thread runs the operators in order, so that they share one OpenMP team.
    if _IN_ORDER not in os.environ:
        os.environ[_IN_ORDER] = "1"
        if paddle := sys.modules.get("paddle"):  # the caller was first, and it has read its flags
            paddle.set_flags({_IN_ORDER: True})
    # After a millisecond idle threads sleep, and leave their cores to the reader.
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    for message in _PADDLE_NOISE:
        warnings.filterwarnings("ignore", message=f"(?s).*{message}")
