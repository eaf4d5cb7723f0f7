import numpy as np
import pytest

from metric_learning import Config, Embedder, train
from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import tensor_bytes, tiny_run, weights

MEANS = {"classifier_from_means": True}


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def assert_points_at_the_means(checkpoint, data, loss_name):
    embedder = Embedder.load(checkpoint, precision="fp32")
    classes = read_checkpoint(checkpoint).record.data.classes
    means = np.stack([embedder.embed(data / name).mean(axis=0) for name in classes])
    centres = weights(checkpoint)[f"loss.{loss_name}.centres"]
    first = centres.reshape(len(centres), -1, means.shape[1])[: len(classes), 0]
    np.testing.assert_allclose(unit(first), unit(means - means.mean(axis=0)), atol=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"loss_name": "softmax", "class_dim": 12},
        {"loss_name": "subcenter_arcface"},
        {"loss_name": "arcmargin", "devices": 2},
    ],
)
def test_a_new_classifier_starts_at_the_class_means(options, patterns, tmp_path):
    run = tiny_run(patterns, tmp_path, total_iter_num=0, **MEANS, **options)
    assert_points_at_the_means(run.checkpoint, patterns, options["loss_name"])


def test_a_trained_classifier_is_kept_until_it_is_reset(patterns, tmp_path):
    whole = tiny_run(patterns, tmp_path / "a", **MEANS)
    rest = train(Config(checkpoint=whole.folder / "3", model_save_dir=tmp_path / "b"))
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)
    start = {"pretrained_model": whole.checkpoint, "total_iter_num": 0}
    again, name = tiny_run(patterns, tmp_path / "c", **MEANS, **start), "loss.arcmargin.centres"
    assert np.array_equal(weights(again.checkpoint)[name], weights(whole.checkpoint)[name])
    reset = {"reset_classifier": True, "model_save_dir": tmp_path / "d"}
    fresh = train(Config(checkpoint=whole.checkpoint, **reset))
    assert_points_at_the_means(fresh.checkpoint, patterns, "arcmargin")
