import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from metric_learning.errors import InputError
from metric_learning.readers import digits
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.samplers import BalancedSampler, ShuffledSampler
from metric_learning.readers.split import Split, apply_split, choose_split


def one_part(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)
    return Dataset.from_paths([f"{i}.jpg" for i in range(len(labels))], labels)


@given(st.integers(0, 99))
def test_a_split_divides_the_classes_and_keeps_lone_images_for_training(seed):
    dataset = one_part([3] * 20 + [1] * 5)
    split = choose_split(dataset, 0.2, 0.25, seed)
    stored = Split.from_dict(json.loads(json.dumps(split.as_dict())))
    parts = apply_split(dataset, stored).parts()
    assert {name: len(part.class_sizes) for name, part in parts.items()} == {
        "train": 17,
        "validation": 4,
        "test": 4,
    }
    assert sorted(path for part in parts.values() for path in part.paths) == sorted(
        dataset.train.paths
    )
    assert len(parts["test"]) == len(parts["validation"]) == 12


def test_the_split_follows_the_seed_and_validation_leaves_the_test_alone():
    dataset = one_part([2] * 50)
    test = choose_split(dataset, 0.2, 0, 0).test
    assert test == choose_split(dataset, 0.2, 0.3, 0).test != choose_split(dataset, 0.2, 0, 1).test
    assert apply_split(dataset, choose_split(dataset, 0, 0, 0)).parts().keys() == {"train"}


def test_impossible_splits_say_what_to_change():
    with pytest.raises(InputError, match="lower --test_fraction"):
        choose_split(one_part([5, 5]), 0.2, 0, 0)
    part = one_part([2] * 9).train
    with pytest.raises(InputError, match="its own validation part"):
        choose_split(Dataset.from_parts("lists", {"train": part, "validation": part}), 0.2, 0.2, 0)


def test_the_digits_test_shares_no_class_and_no_handwriting_with_training(monkeypatch):
    pools, write = [], digits._write

    def spy(numbers, glyphs, *rest):
        pools.append({glyph.tobytes() for glyph in glyphs})
        return write(numbers, glyphs, *rest)

    monkeypatch.setattr(digits, "_write", spy)
    dataset = digits.embedded_digits()
    assert pools[0].isdisjoint(pools[1])
    assert len(dataset.test.query.class_sizes) >= 200
    assert set(dataset.train.labels).isdisjoint(dataset.test.query.labels)
    assert dataset.train.open(0).size == digits.DIGITS_SHAPE[:0:-1]


@given(st.integers(1, 30), st.integers(1, 50))
def test_each_shuffled_epoch_holds_every_image_once(count, batch_size):
    sampler = ShuffledSampler(np.zeros(count, int), batch_size, 0)
    epochs = np.concatenate([sampler(i) for i in range(count)]).reshape(batch_size, count)
    assert (np.sort(epochs) == np.arange(count)).all()


@pytest.mark.parametrize("by_size", [False, True])
@given(st.lists(st.integers(1, 12), min_size=1, max_size=12), st.integers(1, 8), st.integers(1, 4))
def test_balanced_batches(by_size, sizes, runs, each):
    classes = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    batch = BalancedSampler(classes, runs * each, each, 0, by_size)(10**9)
    labels = classes[batch].reshape(runs, each)
    assert (labels == labels[:, :1]).all()
    assert len(set(labels[:, 0])) == min(runs, len(sizes))
    for label, count in Counter(classes[batch]).items():
        assert len(set(batch[classes[batch] == label])) == min(count, sizes[label])


def test_a_long_tail_gets_its_turns_and_in_time_every_image_is_seen():
    classes = np.arange(40).repeat([100] + [3] * 39)
    sampler = BalancedSampler(classes, 16, 2, 0)
    seen = np.concatenate([sampler(i) for i in range(2500)])
    assert set(np.bincount(classes[seen[:80]])) == {2}
    assert len(set(seen)) == len(classes)


def test_by_size_each_image_is_seen_as_often_but_a_huge_class_does_not_take_over():
    sizes = np.array([2, 8, 32, 1000]).repeat(25)
    classes = np.arange(100).repeat(sizes)
    sampler = BalancedSampler(classes, 4, 2, 0, by_size=True)
    seen = classes[np.concatenate([sampler(i) for i in range(4000)])]
    shares = np.bincount(seen // 25) / len(seen)
    np.testing.assert_allclose(shares, np.array([2, 8, 32, 32]) / 74, rtol=0.15)


def test_by_size_classes_that_are_all_alike_or_all_large_still_take_turns():
    for sizes in ([5] * 12, range(40, 52)):
        classes = np.arange(12).repeat(sizes)
        sampler = BalancedSampler(classes, 8, 2, 0, by_size=True)
        assert set(np.bincount(classes[np.concatenate([sampler(i) for i in range(3)])])) == {2}


@pytest.mark.parametrize(
    "kind",
    [
        ShuffledSampler,
        lambda classes, size, seed: BalancedSampler(classes, size, 2, seed),
        lambda classes, size, seed: BalancedSampler(classes, size, 2, seed, by_size=True),
    ],
)
def test_a_batch_depends_on_the_seed_and_its_number_alone(kind):
    classes = np.arange(62) // 4
    used = kind(classes, 8, 1)
    batches = [used(i).tolist() for i in range(40)]
    assert kind(classes, 8, 1)(33).tolist() == batches[33] != kind(classes, 8, 2)(33).tolist()
    assert used(0).tolist() == batches[0]


def test_the_user_is_told_when_an_image_is_its_own_positive(caplog):
    BalancedSampler(np.array([0, 0, 1, 1]), 4, 2, 0)
    assert not caplog.text
    BalancedSampler(np.array([0, 0, 1]), 4, 2, 0)
    assert "its own positive" in caplog.text


def write_shoots(folder):
    """For each class, five scenes: each with a copy, a smaller copy, and a burst's next frame."""
    rng, paths = np.random.default_rng(0), []
    for label, scene in np.ndindex(3, 5):
        first, other = (
            Image.fromarray(x) for x in rng.integers(256, size=(2, 6, 6, 3), dtype=np.uint8)
        )
        first = first.resize((96, 96), Image.Resampling.BICUBIC)
        shoot = {"a": first, "copy": first, "small": first.crop((2, 1, 95, 96)).resize((48, 48))}
        for name, picture in (shoot | {"burst": other.resize((96, 96))}).items():
            exif = Image.Exif()
            if name != "small":
                taken = f"2024:05:01 10:{scene:02}:0{int(name == 'burst')}"
                exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
            paths.append(folder / f"{label}{scene}{name}.jpg")
            picture.save(paths[-1], exif=exif)
    return Dataset.from_paths(paths, [path.name[0] for path in paths])


@pytest.mark.parametrize("seed", range(3))
def test_a_split_of_photos_keeps_copies_and_bursts_on_one_side(seed, tmp_path):
    dataset = write_shoots(tmp_path)
    split = Split.from_dict(choose_split(dataset, 0.2, 0.25, seed, "photos").as_dict())
    held = apply_split(dataset, split)
    sides = held.train, held.validation.query, held.test.query
    scenes = [{path.rpartition("/")[2][:2] for path in side.paths} for side in sides]
    assert [len(each) for each in scenes] == [9, 3, 3] and len(set().union(*scenes)) == 15
    assert all(len(side.class_sizes) == 3 for side in sides)
    assert held.test.gallery is held.train


def test_classes_of_copies_alone_cannot_spare_a_photo():
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8), dtype=np.uint8).repeat(200, 0)
    pixels[:, 0, 0] = np.arange(400) // 2
    with pytest.raises(InputError, match="Near-duplicates count as one"):
        choose_split(Dataset.from_arrays(pixels, np.arange(400) // 200), 0.2, 0, 0, "photos")
