import numpy as np

from metric_learning.readers.turns import as_turned_classes


def test_images_are_equal_exactly_when_their_new_labels_are():
    drawings = np.random.default_rng(0).integers(256, size=(3, 5, 5, 1), dtype=np.uint8)
    labels, seen = np.array([0, 0, 1, 1, 2, 2]), set()
    for seed in range(60):
        images, new = as_turned_classes(
            drawings[labels], labels, np.arange(6), np.random.default_rng(seed)
        )
        half, _ = as_turned_classes(
            drawings[labels[3:]], labels, np.arange(3, 6), np.random.default_rng(seed)
        )
        assert np.array_equal(half, images[3:]) and np.array_equal(new[::2], new[1::2])
        seen |= {(label, image.tobytes()) for label, image in zip(new, images, strict=True)}
    assert len(seen) == len({label for label, _ in seen}) == len({image for _, image in seen}) == 24
