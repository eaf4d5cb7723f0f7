"""Checks an installation: what is in use, and whether it trains as Paddle's CPU operators do."""

import io
import json
import logging
import math
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from metric_learning.checkpoint.format import METRICS, read_checkpoint
from metric_learning.config.run import RankOptions
from metric_learning.config.training import Config
from metric_learning.config.validation import given_values
from metric_learning.graph.executor import Executor
from metric_learning.messages import messages_shown
from metric_learning.training.api import train
from metric_learning.training.environment import environment_of, hardware
from metric_learning.training.planning.devices import device_count

STEPS = 4  # of training, on each side
_MODELS: dict[str, dict[str, Any]] = {
    "Conv4": {"image_shape": (1, 16, 48), "loss_name": "arcmargin", "lr": 1e-3},
    "DINOv2-small": {
        "image_shape": (3, 28, 56),
        "loss_name": "supcon",
        "lr": 1e-3,
        "tuned_stages": 2,
    },
}
_TOLERANCES = {"fp32": (0.01, 0.1), "half": (0.05, 0.5)}
"""Of the losses, and of the weights' change. They allow for a GPU's TF32 products."""


@dataclass(frozen=True)
class Agreement:
    """Both differences are shares of the reference."""

    model: str
    precision: str = ""
    loss_difference: float = math.nan
    update_difference: float = math.nan
    failure: str = ""

    @property
    def agrees(self) -> bool:
        loss, update = _TOLERANCES["fp32" if self.precision == "fp32" else "half"]
        return self.loss_difference <= loss and self.update_difference <= update

    def describe(self) -> str:
        if self.failure:
            return f"FAILED with {self.failure}"
        return (
            f"{'ok' if self.agrees else 'DIFFERENT'}: the losses differ by "
            f"{self.loss_difference:.3%}, and the weights' change by {self.update_difference:.3%}"
        )


class Doctor:
    def __init__(self, options: RankOptions) -> None:
        executor, given = Executor(options), given_values(options)
        self._devices = device_count(Config(**given), is_given="devices" in given)
        self._options = given | {"use_gpu": executor.on_gpu, "devices": self._devices}
        self.facts = hardware() | environment_of(executor, self._devices)

    def agreements(self) -> Iterator[Agreement]:
        for model in _MODELS:
            with TemporaryDirectory() as folder:
                yield _compared(model, self._options, Path(folder))


def _compared(model: str, options: dict[str, Any], folder: Path) -> Agreement:
    """Both sides go on from one checkpoint, since a GPU would draw other first weights."""
    devices = options["devices"]
    reference: dict[str, Any] = {
        "use_gpu": False,
        "kernels": "stock",
        "precision": "fp32",
        "devices": 1,
    }
    # Adam would blow rounding up into whole steps, and a batch norm sees only its rank's images.
    steady: dict[str, Any] = {"optimizer": "momentum", "weight_decay": 0, "lr_strategy": "constant"}
    steady |= {"warmup_iter_num": 0, "bn_neck": False, "freeze_bn": devices > 1}
    start = Config(
        **{"model": model, "pretrained_model": "none", "model_save_dir": folder / "start"},
        **{"total_iter_num": 0, "display_iter_step": 1, "test_iter_step": 0},
        **{"train_batch_size": 8 * devices} | _MODELS[model] | steady | reference,
    )
    first = folder / "start" / model / "0"
    resumed: dict[str, Any] = {"checkpoint": first, "total_iter_num": STEPS}
    with redirect_stdout(io.StringIO()), messages_shown(logging.ERROR, always=True):
        train(start)
        train(Config(model_save_dir=folder / "reference", **resumed))

    flags = {"kernels": "auto", "precision": "auto", "model_save_dir": folder / "own"}
    flags |= resumed | options
    # In a process of its own, so that a crash on the device is a finding too.
    words = [sys.executable, "-m", "metric_learning", "train"]
    words += [f"--{name}={value}" for name, value in flags.items()]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        return Agreement(model, failure=f"status {done.returncode}\n{done.stderr.strip()}")
    return compare(
        model, first, *(folder / side / model / str(STEPS) for side in ("reference", "own"))
    )


def compare(model: str, first: Path, reference: Path, own: Path) -> Agreement:
    """Of two checkpoints that went on from `first`."""
    start, expected, found = map(_flat_weights, (first, reference, own))
    return Agreement(
        model,
        read_checkpoint(own).record.environment["precision"],
        float(np.abs(_losses(own) / _losses(reference) - 1).max()),
        float(np.linalg.norm(found - expected) / np.linalg.norm(expected - start)),
    )


def _flat_weights(checkpoint: Path) -> np.ndarray:
    """Without batch norm's statistics, whose change would drown that of the weights."""
    weights = read_checkpoint(checkpoint).tensors("weights")
    return np.concatenate(
        [weights[name].ravel() for name in sorted(weights) if "running_" not in name]
    )


def _losses(checkpoint: Path) -> np.ndarray:
    return np.array(
        [json.loads(row)["loss"] for row in read_checkpoint(checkpoint).read(METRICS).splitlines()]
    )
