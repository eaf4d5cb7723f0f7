import os
import threading

import numpy as np
import pytest
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.readers import loader
from metric_learning.readers.layouts import read_images
from metric_learning.readers.samplers import ShuffledSampler
from metric_learning.readers.transforms import Augment, Fit
from tests.readers.pictures import write

FIT, CLASSES = Fit((3, 16, 16)), np.arange(10) // 2


@pytest.fixture
def images(tmp_path):
    write(tmp_path, *(f"{i}.jpg" for i in range(10)))
    return read_images(tmp_path)


def batches(
    images, iterations=range(6), workers=0, cache=None, transform=None, seed=0, sampler=None, **rank
):
    augment = Augment(FIT, (0.3, 1), True, 10, 0.1, 0.1, 0.3, 0.5, transform)
    sampler = sampler or ShuffledSampler(CLASSES, 4, 0)
    return loader.training_batches(
        images, CLASSES, sampler, augment, seed, iterations, workers, cache, **rank
    )


def pixels(*arguments, **options):
    return np.stack([batch.images for batch in batches(*arguments, **options)])


@pytest.mark.parametrize("transform", [None, lambda image, rng: image.rotate(rng.uniform(0, 90))])
def test_workers_cache_ranks_and_resuming_do_not_change_the_data(images, transform):
    expected = pixels(images, transform=transform)
    for workers, room in [(1, 10**7), (3, 30_000)]:
        cache = loader.ImageCache(room)
        assert np.array_equal(pixels(images, range(6), workers, cache, transform), expected)
        assert cache.used_bytes <= room
    assert np.array_equal(pixels(images, range(4, 6), transform=transform), expected[4:])
    halves = [pixels(images, transform=transform, rank=rank, ranks=2) for rank in (0, 1)]
    assert np.array_equal(np.concatenate(halves, axis=1), expected)
    assert not np.array_equal(pixels(images, transform=transform, seed=1), expected)


def test_labels_belong_to_their_images(images):
    for batch in batches(images):
        assert batch.labels.tolist() == [index // 2 for index in batch.indices]


def test_cached_images_are_not_read_again_nor_confused_between_shapes(images):
    cache = loader.ImageCache(10**7)
    before = pixels(images, cache=cache)
    assert next(loader.test_batches(images, Fit((1, 8, 9)), 4, 1, cache)).shape == (4, 8, 9, 1)
    for path in images.paths:
        os.remove(path)
    assert np.array_equal(pixels(images, cache=cache), before)


def test_test_batches_keep_the_order(images):
    found = list(loader.test_batches(images, Fit((3, 64, 64)), 4, 2))
    assert [len(batch) for batch in found] == [4, 4, 2]
    assert np.array_equal(
        np.concatenate(found), [Fit((3, 64, 64))(Image.open(path)) for path in images.paths]
    )


@pytest.mark.parametrize("failure", [ZeroDivisionError, SystemExit])
def test_a_dying_worker_is_an_error_in_the_caller(images, failure):
    def die(image, rng):
        raise failure

    with pytest.raises(failure):
        pixels(images, workers=2, transform=die)


def test_a_file_lost_during_training_is_named(images):
    os.remove(images.paths[3])
    with pytest.raises(InputError, match=r"3\.jpg"):
        pixels(images, workers=2)


def test_workers_run_only_a_little_ahead_and_stop_on_close(images):
    asked, before = [], set(threading.enumerate())

    def sampler(iteration):
        asked.append(iteration)
        return np.arange(4)

    endless = batches(images, range(10**9), workers=2, sampler=sampler)
    next(endless)
    endless.close()
    assert len(asked) <= 4
    assert set(threading.enumerate()) <= before
