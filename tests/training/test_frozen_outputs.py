"""Tests during training reuse the frozen blocks' outputs, and give what a whole pass gives."""

import errno
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from metric_learning import evaluate
from metric_learning.models.table import MODELS
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.testing.frozen_outputs import FrozenOutputs
from tests.models.small_transformers import shrunk
from tests.runs import rows, tensor_bytes, tiny_run, write_classes

TUNING = {"model": "DINOv2-small", "image_shape": "3,28,28", "frozen_stages": 3, "lr": 1e-3}
TUNING |= {"loss_name": "supcon", "blend_holdout": 0.25, "whitening": 0.5, "test_batch_size": 8}
TEST_IMAGES = 7 * 5


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("many"), classes=24, each=5)


@pytest.fixture(autouse=True)
def small_transformer(tmp_path, monkeypatch):
    entry, tensors = shrunk("DINOv2-small", depth=4)
    save_file(tensors, path := str(tmp_path / "weights.safetensors"))
    monkeypatch.setitem(MODELS, "DINOv2-small", replace(entry, pretrained=path))


@pytest.fixture
def read(monkeypatch):
    """The paths of the images that are decoded for a test or a blend."""
    paths, plain = [], BatchReader.plain
    monkeypatch.setattr(
        BatchReader, "plain", lambda self, images: paths.extend(images.paths) or plain(self, images)
    )
    return paths


def outcome(run):
    return tensor_bytes(run.checkpoint), [row["map@r"] for row in rows(run.folder, "test")]


def without_reuse(monkeypatch):
    monkeypatch.setattr(FrozenOutputs, "where_they_pay", lambda *parts: None)


@pytest.mark.parametrize("options", [{"precision": "auto"}, {"kernels": "stock", "ema_decay": 0.5}])
def test_each_image_passes_once_and_no_bit_changes(options, many, tmp_path, monkeypatch, read):
    reused = tiny_run(many, tmp_path / "a", **TUNING | options)
    assert len(read) == len(set(read)) > TEST_IMAGES
    without_reuse(monkeypatch)
    assert outcome(reused) == outcome(tiny_run(many, tmp_path / "b", **TUNING | options))


@pytest.mark.parametrize("room", [0, 1, 13])
def test_batches_that_find_no_room_are_computed_again(room, many, tmp_path, monkeypatch, read):
    whole = tiny_run(many, tmp_path / "a", **TUNING)
    once, save, saved = len(read), np.save, []

    def filling_the_disk(file, array):
        saved.append(array)
        if len(saved) > room:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, array)

    monkeypatch.setattr(np, "save", filling_the_disk)
    assert outcome(tiny_run(many, tmp_path / "b", **TUNING)) == outcome(whole)
    assert len(read) > 2 * once


def test_the_limit_holds(many, tmp_path, read):
    tiny_run(many, tmp_path, view_cache_mb=0, **TUNING)
    assert max(map(read.count, read)) >= 3


def test_blocks_that_a_resume_freezes_are_still_blended(patterns, tmp_path):
    first = tiny_run(patterns, tmp_path, **TUNING | {"frozen_stages": 1, "lr": 0.01})
    later = {"total_iter_num": 8, "checkpoint": first.checkpoint, "reset_optimizer": True}
    run = tiny_run(patterns, tmp_path, **TUNING | later)
    tested = rows(run.folder, "test")[-1]["map@r"]
    assert evaluate(run.checkpoint, patterns, precision="fp32").map_at_r == pytest.approx(tested)
