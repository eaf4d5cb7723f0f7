"""The versions, devices and operators that a run uses."""

import platform
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import paddle

from metric_learning.graph.executor import Executor, gpu_count
from metric_learning.training.git import commit_of

_ROOT = Path(__file__).parents[2]
CHECKOUT = _ROOT if (_ROOT / ".git").exists() else None


def environment_of(executor: Executor, ranks: int) -> dict[str, str]:
    installed = next(iter(distributions(name="paddle-metric-learning")), None)
    facts = {
        "device": "gpu" if executor.on_gpu else "cpu",
        "ranks": str(ranks),
        "threads": str(executor.cores),
        "kernels": executor.operators.name,
        "precision": executor.operators.precision,
        "paddle-metric-learning": installed.version if installed else "",
        "commit": commit_of(CHECKOUT)[:12] if CHECKOUT else "",
        "paddle": paddle.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    return {name: value for name, value in facts.items() if value}


def hardware() -> dict[str, str]:
    facts = {"system": platform.platform()}
    if not paddle.is_compiled_with_cuda():
        return facts | {"gpus": "none; this build of Paddle is for CPUs"}
    facts |= {
        "cuda": paddle.version.cuda(),
        "cudnn": paddle.version.cudnn(),
        "gpus": str(gpu_count()),
    }
    for number in range(gpu_count()):
        card = paddle.device.cuda.get_device_properties(number)
        facts[f"gpu {number}"] = (
            f"{card.name}, compute capability {card.major}.{card.minor}, "
            f"{card.total_memory / 1e9:.0f} GB"
        )
    return facts
