import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from metric_learning.readers.transforms import Augment, Fit
from tests.readers.pictures import photo


def augmented(augment, image, count=200):
    draws = np.random.default_rng(0).random((count, Augment.DRAWS))
    return augment([augment.source(image)] * count, draws).astype(int)


def test_fit_averages_the_areas_of_the_centre_crop():
    pixels = np.random.default_rng(0).integers(256, size=(30, 50, 3), dtype=np.uint8)
    expected = pixels[:, 10:40].reshape(10, 3, 10, 3, 3).mean(axis=(1, 3))
    assert np.abs(Fit((3, 10, 10))(Image.fromarray(pixels)) - expected).max() <= 1


def test_padding_keeps_both_ends_and_continues_the_background():
    pixels = np.full((80, 20), 200, np.uint8)
    pixels[4:8, 8:12] = pixels[72:76, 8:12] = 0
    expected = np.full((20, 20, 1), 200)
    expected[[1, 18], 9] = 0
    assert np.array_equal(Fit((1, 20, 20), "pad")(Image.fromarray(pixels)), expected)


sides = st.sampled_from([1, 3, 17, 64, 2000])


@given(
    sides,
    sides,
    st.sampled_from(["L", "RGB"]),
    st.sampled_from([1, 3]),
    st.sampled_from(["crop", "pad", "trim"]),
    st.sampled_from([0, 30]),
)
def test_any_size_gets_the_shape_and_a_plain_picture_stays_plain(
    width, height, colours, channels, mode, rotation
):
    image, fit = Image.new("L", (width, height), 77).convert(colours), Fit((channels, 12, 20), mode)
    assert np.array_equal(fit(image), np.full((12, 20, channels), 77))
    batch = augmented(Augment(fit, (0.1, 1), flip=True, rotation=rotation), image, 4)
    assert batch.shape == (4, 12, 20, channels)
    assert np.abs(batch - 77).max() <= 1


@pytest.mark.parametrize("mode", ["crop", "pad", "trim"])
@pytest.mark.parametrize("rotation", [0, 1e-9])
def test_with_nothing_to_change_training_sees_what_the_test_sees(mode, rotation):
    image, fit = photo(0, (192, 96)), Fit((3, 24, 24), mode)
    assert np.abs(augmented(Augment(fit, rotation=rotation), image, 1)[0] - fit(image)).mean() < 2


@pytest.mark.parametrize("rotation", [0, 1e-9])
def test_half_of_the_images_are_mirrored(rotation):
    fit = Fit((3, 24, 24))
    batch, plain = augmented(Augment(fit, flip=True, rotation=rotation), photo(0)), fit(photo(0))
    kept, mirrored = (
        np.abs(batch - side).mean(axis=(1, 2, 3)) < 3 for side in (plain, plain[:, ::-1])
    )
    assert (kept ^ mirrored).all()
    assert 0.4 < mirrored.mean() < 0.6


def test_crops_cover_the_asked_range_of_areas():
    y, x = np.mgrid[:256, :256].astype(np.uint8)
    batch = augmented(Augment(Fit((3, 64, 64)), (0.25, 0.5)), Image.fromarray(np.dstack([x, y, x])))
    areas = np.ptp(batch[..., :2], axis=(1, 2)).prod(axis=1) / 252**2
    assert (areas.min(), areas.max()) == pytest.approx((0.25, 0.5), abs=0.02)


@pytest.mark.parametrize(
    ("option", "measure", "span"),
    [
        ({"rotation": 30}, lambda z: np.angle(z, deg=True), (-30, 30)),
        ({"zoom": 0.3}, np.abs, (11.2, 20.8)),
        ({"shift": 0.1}, np.imag, (-6.4, 6.4)),
    ],
)
def test_affine_changes_move_a_dot_as_far_as_asked(option, measure, span):
    pixels = np.full((128, 128), 255, np.uint8)
    pixels[60:68, 92:100] = 0
    ink = 255 - augmented(Augment(Fit((1, 64, 64)), **option), Image.fromarray(pixels))[..., 0]
    y, x = np.mgrid[:64, :64] - 31.5
    values = measure((ink * (x + 1j * y)).sum(axis=(1, 2)) / ink.sum(axis=(1, 2)))
    assert (values.min(), values.max()) == pytest.approx(span, rel=0.05)


@pytest.mark.parametrize("rotation", [0, 5])
def test_fine_stripes_do_not_alias(rotation):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (301, 150)))
    batch = augmented(Augment(Fit((1, 16, 16)), (0.5, 1), rotation=rotation), stripes, 20)
    assert np.abs(batch[:, 3:-3, 3:-3] - 127).max() < 16


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_colour_jitter_scales_the_brightness_of_grey_and_leaves_it_grey(mode):
    grey = Image.new("L", (8, 8), 100).convert(mode)
    batch = augmented(Augment(Fit((3, 8, 8)), color_jitter=0.4), grey)
    assert np.ptp(batch, axis=(1, 2, 3)).max() <= 1
    assert (batch.min(), batch.max()) == pytest.approx((60, 140), abs=2)


def test_erasing_paints_part_of_the_asked_share_of_images():
    batch = augmented(Augment(Fit((3, 32, 32)), random_erasing=0.3), Image.new("RGB", (32, 32)))
    painted = batch.any(axis=3).mean(axis=(1, 2))
    assert (painted > 0).mean() == pytest.approx(0.3, abs=0.08)
    assert painted.max() < 0.4
