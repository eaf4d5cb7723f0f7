"""Imports Paddle, with what must be settled first."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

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
        if loaded := sys.modules.get("paddle"):  # the caller was first, and it has read its flags
            loaded.set_flags({_IN_ORDER: True})
    # After a millisecond idle threads sleep, and leave their cores to the reader.
    os.environ.setdefault("KMP_BLOCKTIME", "1")
    for message in _PADDLE_NOISE:
        warnings.filterwarnings("ignore", message=f"(?s).*{message}")
    with root_logger_kept():
        import paddle  # noqa: F401


@contextmanager
def root_logger_kept() -> Iterator[None]:
    """Paddle and ONNX Runtime's quantiser turn on every library's INFO lines when they are
    imported, unless the root logger has a handler."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)
