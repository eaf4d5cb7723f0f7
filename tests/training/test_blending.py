"""The last step of a photo recipe: held-out training classes choose how much tuning is kept."""

import shutil

import numpy as np
import pytest

from metric_learning import Embedder, evaluate
from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.training.blending import TUNED_SHARES, best_share
from metric_learning.training.data.reading import BatchReader
from tests.runs import tensor_bytes, tiny_run, weights, write_classes

BLENDING = {"blend_holdout": 0.25, "whitening": 0.5, "loss_name": "supcon", "frozen_stages": 0}


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("many"), classes=24, each=5)


@pytest.fixture(scope="module")
def start(many, tmp_path_factory):
    return tiny_run(many, tmp_path_factory.mktemp("start"), total_iter_num=60).checkpoint


def test_tuning_that_harms_is_undone(many, start, tmp_path):
    run = tiny_run(many, tmp_path, pretrained_model=start, lr=5, **BLENDING)
    progress = read_checkpoint(run.checkpoint).record.progress
    assert progress.tuned_share == 0
    assert progress.blend_scores[1] < progress.blend_scores[0]
    for name, tensor in weights(run.checkpoint, "blended").items():
        np.testing.assert_array_equal(tensor, weights(start)[name])
    assert evaluate(run.checkpoint, many, precision="fp32").recall[1] == progress.last.test_recall


@pytest.mark.parametrize(
    ("means", "share"),
    [((0.51, 0.5, 0.3), 0.5), ((0.6, 0.5, 0.3), 1), ((0.4, 0.5, 0.51), 0), ((0.6, 0.5, 0.7), 0)],
)
def test_the_whole_tuning_must_lead_its_half_by_more_than_chance(means, share):
    noise = np.random.default_rng(0).normal(0, 0.1, (3, 100))  # a gain's standard error: 0.014
    precisions = np.array(means)[:, None] + noise - noise.mean(axis=1, keepdims=True)
    assert TUNED_SHARES[best_share(precisions)] == share


def test_the_held_out_classes_are_in_no_batch(many, start, tmp_path, monkeypatch):
    seen, sampler = set(), BatchReader.sampler

    def watched(reading, config):
        draw = sampler(reading, config)
        seen.update(*(reading.classes[draw(number)].tolist() for number in range(50)))
        return draw

    monkeypatch.setattr(BatchReader, "sampler", watched)
    run = tiny_run(many, tmp_path, pretrained_model=start, **BLENDING)
    classes = len(read_checkpoint(run.checkpoint).record.data.classes)
    assert len(seen) == classes - round(0.25 * classes) < classes


def test_with_too_few_classes_to_choose_by_half_the_tuning_is_kept(patterns, start, tmp_path):
    last = tiny_run(patterns, tmp_path, pretrained_model=start, **BLENDING).checkpoint
    blended = weights(last, "blended")
    assert blended
    for name, tensor in blended.items():
        expected = (weights(start)[name] + weights(last)[name]) / 2
        np.testing.assert_allclose(tensor, expected, atol=1e-6)


def test_a_resume_blends_with_the_same_first_weights(patterns, start, tmp_path):
    options = BLENDING | {"pretrained_model": start}
    last = tiny_run(patterns, tmp_path, **options).checkpoint
    whole, vectors = tensor_bytes(last), Embedder.load(last).embed(patterns)
    shutil.rmtree(last)
    for _ in range(2):  # the second finds the run finished
        tiny_run(patterns, tmp_path, checkpoint="latest", **options)
        assert tensor_bytes(last) == whole
    np.testing.assert_array_equal(Embedder.load(last).embed(patterns), vectors)
