"""What must be settled before Paddle is imported."""

import os
import warnings

_PADDLE_NOISE = ("No ccache found", "When training", "Tensor do not have")


def prepare_process() -> None:
    """Makes Paddle quiet, and its executor lean. The user's own settings are kept."""
    os.environ.setdefault("GLOG_minloglevel", "2")
    # One thread runs the operators in order, so that they share one OpenMP team.
    os.environ.setdefault("FLAGS_enable_pir_in_executor_trace_run", "1")
    # Idle threads soon sleep, and leave their cores to the reader.
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    for message in _PADDLE_NOISE:
        warnings.filterwarnings("ignore", message=f"(?s).*{message}")
