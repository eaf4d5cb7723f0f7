"""Image embeddings for retrieval, trained on PaddlePaddle's static graphs.

The names in `__all__` are the public interface; the modules behind them are not.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` need not wait for Paddle or NumPy.
_EXPORTS = {
    "Config": "config.training",
    "Dataset": "readers.dataset",
    "Embedder": "inference.embedder",
    "Event": "training.observers.callbacks",
    "Findings": "audit.findings",
    "check": "audit.api",
    "Finder": "inference.finder",
    "Index": "index.index",
    "InputError": "errors",
    "Loss": "losses.result",
    "RunError": "errors",
    "TrainResult": "training.result",
    "evaluate": "evaluation.evaluate",
    "group": "index.review.grouping",
    "train": "training.api",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
