"""Small training runs, in this process and in real ones."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from metric_learning import Config, train

COMMAND = [sys.executable, "-m", "metric_learning"]
TINY = {
    "model": "Conv4",
    "image_shape": "3,16,16",
    "train_batch_size": 8,
    "total_iter_num": 6,
    "display_iter_step": 2,
    "test_iter_step": 3,
    "save_iter_step": 3,
    "test_fraction": 0.3,
    "precision": "fp32",
    "bn_neck": False,
}


def write_classes(folder, classes=10, each=6, seed=0):
    """Class folders of noisy copies of a random pattern."""
    rng = np.random.default_rng(seed)
    for number in range(classes):
        (folder / f"class {number}").mkdir(parents=True)
        pattern = rng.integers(256, size=(4, 4, 3)).repeat(5, 0).repeat(5, 1)
        for index in range(each):
            pixels = (pattern + rng.normal(0, 120, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"class {number}" / f"{index}.png")
    return folder


def tiny_run(data, save_dir, own=None, **options):
    return train(Config(**TINY | {"data": data, "model_save_dir": save_dir} | options), **own or {})


def tiny_flags(data, save_dir, **options):
    options = TINY | {"data": data, "model_save_dir": save_dir} | options
    return ["train", *(f"--{name}={value}" for name, value in options.items())]


def start(words, launcher=COMMAND, **environment):
    return subprocess.Popen(
        [*launcher, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def read_until(process, text):
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"no {text!r} came: {process.stderr.read()}")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rows(run, part=None):
    lines = (Path(run) / "metrics.jsonl").read_text().splitlines()
    return [row for row in map(json.loads, lines) if part in (None, row["part"])]


def weights(checkpoint, group="weights"):
    return load_file(Path(checkpoint) / f"{group}.safetensors")


def tensor_bytes(checkpoint):
    files = {path.name: path.read_bytes() for path in Path(checkpoint).glob("*.safetensors")}
    assert files
    return files


def saved_iterations(run):
    return sorted(int(path.name) for path in Path(run).iterdir() if path.name.isdecimal())
