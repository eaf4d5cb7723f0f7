"""A released checkpoint resumes to the very tensors that the release itself reached.

`python -m tests.compatibility.test_resume NAME`, with the release installed, writes those tensors.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from metric_learning import Config, train
from tests.compatibility.write_stored import CHECKPOINT, RESUMED_TO

STORED, RESUMED = (Path(__file__).with_name(name) for name in ("stored", "resumed"))
# The neck's bias comes before a batch norm, which takes it out again. Its gradient is therefore
# rounding noise, which Adam scales up to whole steps that differ from one CPU to another. They
# reach the running mean, and through both the vectors, but no other tensor.
NOISE = ("neck.projection.bias", "neck.bn.running_mean")


def resumed_tensors(name, folder, **options):
    copy = shutil.copytree(STORED / name, folder / name)
    options |= {"data": copy / "photos", "total_iter_num": RESUMED_TO, "kernels": "stock"}
    checkpoint = train(Config(checkpoint=copy / CHECKPOINT, **options)).checkpoint
    return {
        f"{group}/{name}": tensor
        for group in ("weights", "averaged", "optimizer")
        for name, tensor in load_file(checkpoint / f"{group}.safetensors").items()
        if not name.startswith(NOISE)
    }


def largest_error(name, folder, **options):
    """Over the tensors, relative to each one's largest value."""
    found = resumed_tensors(name, folder, **options)
    expected = load_file(RESUMED / f"{name}.safetensors")
    assert found.keys() == expected.keys()
    return max(np.abs(found[key] - x).max() / np.abs(x).max() for key, x in expected.items())


@pytest.mark.parametrize("name", sorted(path.stem for path in RESUMED.glob("*")))
def test_a_checkpoint_resumes_with_its_optimizer_and_average(name, tmp_path):
    assert largest_error(name, tmp_path) < 1e-4


@pytest.mark.parametrize("changed", [{"reset_optimizer": True}, {"ema_decay": 0.79}])
def test_another_optimizer_state_or_average_would_be_noticed(changed, tmp_path):
    assert largest_error("38b8e5a", tmp_path, **changed) > 1e-3


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tensors = resumed_tensors(sys.argv[1], Path(scratch))
    save_file(tensors, RESUMED / f"{sys.argv[1]}.safetensors")
