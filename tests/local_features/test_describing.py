import cv2
import numpy as np
import pytest
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.index.local.votes import LocalVotes, train_codebook
from metric_learning.inference.local_features import MOST_KEYPOINTS, LocalFeatures, describe_locally
from tests.local_features.pictures import described, pattern, scan


def test_a_busy_picture_takes_at_most_64_kb_with_its_code():
    features = described(pattern(0, (640, 480)))
    assert len(features) == MOST_KEYPOINTS
    code = LocalVotes(train_codebook([])).encode(features)
    assert len(code) <= 3000
    assert len(features.to_bytes()) + len(code) <= 64_000


def test_the_bytes_give_the_same_features():
    features = scan(0)
    read = LocalFeatures.from_bytes(features.to_bytes())
    assert read.size == features.size
    np.testing.assert_array_equal(read.records, features.records)
    np.testing.assert_allclose(np.linalg.norm(read.descriptors(), axis=1), 1, atol=1e-5)


def test_format_1_stays_readable():
    record = bytes.fromhex("ffff 0000 0044 40") + b"\x34" + bytes(63)
    read = LocalFeatures.from_bytes(bytes.fromhex("01 2000 1000") + record)
    assert (read.pixels.tolist(), read.diameters.tolist()) == ([[32, 0]], [4])
    np.testing.assert_allclose(read.angles, [np.pi / 2])
    np.testing.assert_allclose(read.descriptors()[0, [0, 64]], [0.6, 0.8])


@pytest.mark.parametrize("change", [lambda b: b[:-1], lambda b: b"", lambda b: b"\x03" + b[1:]])
def test_other_bytes_are_refused(change):
    with pytest.raises(InputError, match="index rebuild"):
        LocalFeatures.from_bytes(change(scan(0).to_bytes()))


def test_a_keypoint_lies_on_its_spot_in_the_original():
    pixels = np.full((600, 1600), 200, np.uint8)
    cv2.ellipse(pixels, (1200, 150), (30, 22), 30, 0, 360, 30, cv2.FILLED)
    np.testing.assert_allclose(described(pixels).points[0], [0.75, 0.25], atol=0.004)


@pytest.mark.parametrize("size", [(1, 1), (0, 0), (5000, 1), (3, 900), (100, 100)])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "CMYK"])
def test_a_blank_or_tiny_picture_has_no_keypoints(size, mode):
    features = LocalFeatures.from_bytes(describe_locally(Image.new(mode, size)).to_bytes())
    assert features.points.shape == (0, 2)
    assert features.descriptors().shape == (0, 128)
