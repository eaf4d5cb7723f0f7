import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from metric_learning.readers import loader
from metric_learning.readers.images import Images
from metric_learning.readers.transforms import Augment, Fit

GREY, COLOUR = Fit((1, 48, 48), "trim"), Fit((3, 48, 48), "trim")
SIDES = st.integers(1, 40)


def letter(side, paper=255, ink=0):
    """An L with a dot beside it, on a grid of ten by ten."""
    cells = np.zeros((10, 10), bool)
    cells[:, 0] = cells[9, :6] = cells[0, 9] = True
    marked = cells.repeat(side // 10, 0).repeat(side // 10, 1)
    return np.where(marked[..., None], ink, paper).astype(np.uint8).squeeze()


def on_paper(drawing, top, left, size=(200, 300)):
    sheet = np.full((*size, *drawing.shape[2:]), drawing[1, -len(drawing) // 2], np.uint8)
    sheet[top : top + len(drawing), left : left + len(drawing)] = drawing
    return sheet


def ink_of(fitted, paper=255, ink=0):
    return (fitted[..., 0].astype(float) - paper) / (ink - paper)


def moments(ink):
    """The centre of the ink and its standard deviation, each as (down, across)."""
    places = np.indices(ink.shape).reshape(2, -1) + 0.5
    centre = np.average(places, 1, ink.ravel())
    return centre, np.sqrt(np.average((places - centre[:, None]) ** 2, 1, ink.ravel()))


def bar(height, width):
    sheet = np.full((200, 300), 255, np.uint8)
    sheet[20 : 20 + height, 40 : 40 + width] = 0
    return Image.fromarray(sheet)


def misplaced(ink):
    """How much differs from a clean letter, as a share of its ink."""
    clean = ink_of(GREY(Image.fromarray(on_paper(letter(100), 50, 100))))
    return np.abs(ink - clean).sum() / clean.sum()


@given(
    st.sampled_from([50, 70, 100]),
    st.integers(0, 100),
    st.integers(0, 200),
    st.sampled_from([(255, 0), (0, 255), (200, 170)]),
)
def test_a_drawing_looks_the_same_whatever_its_place_size_and_ink(side, top, left, colours):
    image = Image.fromarray(on_paper(letter(side, *colours), top, left))
    assert misplaced(ink_of(GREY(image), *colours)) < 0.2


def test_ink_may_differ_from_the_paper_by_colour_alone():
    image = Image.fromarray(on_paper(letter(100, (200, 100, 100), (100, 151, 100)), 20, 50))
    assert misplaced(ink_of(COLOUR(image), 200, 100)) < 0.2


@pytest.mark.parametrize(
    ("drawing", "frame", "spread"),
    [
        ((100, 100), (88, 88), (20, 20)),
        ((160, 40), (88, 88), (20, 10)),
        ((40, 160), (88, 88), (10, 20)),
        ((40, 160), (44, 176), (10, 40)),
        ((100, 100), (44, 176), (10, 20)),
    ],
)
def test_the_ink_is_centred_and_stretched_halfway_to_the_frame(drawing, frame, spread):
    centre, deviation = moments(ink_of(Fit((1, *frame), "trim")(bar(*drawing))))
    assert centre == pytest.approx(np.divide(frame, 2), abs=0.6)
    assert deviation == pytest.approx(spread, rel=0.03)


def test_the_centre_is_the_inks_and_a_far_stroke_is_kept():
    sheet = np.array(bar(40, 40))
    sheet[38:42, 270:280] = 0
    ink = ink_of(Fit((1, 200, 200), "trim")(Image.fromarray(sheet)))
    assert moments(ink)[0] == pytest.approx([100, 100], abs=1)
    assert ink[:, 150:].sum() / ink.sum() == pytest.approx(40 / 1640, rel=0.15)


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_single_thin_stroke_stays_a_stroke_on_its_paper(width):
    ink = ink_of(Fit((1, 60, 60), "trim")(bar(50, width)))
    assert np.count_nonzero(ink) == np.count_nonzero(ink[5:55, 20:40]) > 50


def test_a_long_strip_takes_little_memory():
    strip = np.full((5, 60000), 255, np.uint8)
    strip[2, 100:-100] = 0
    tracemalloc.start()
    GREY(Image.fromarray(strip))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * strip.size


@given(arrays(np.uint8, st.tuples(SIDES, SIDES)), SIDES, SIDES)
def test_any_picture_fits_any_frame(pixels, height, width):
    assert Fit((1, height, width), "trim")(Image.fromarray(pixels)).shape == (height, width, 1)


def test_a_single_dot_is_a_drawing():
    assert ink_of(GREY(bar(1, 1)))[23:25, 23:25].min() > 0.5


def test_grain_and_dust_are_not_ink():
    grain = np.random.default_rng(0).normal(0, 8, (200, 300))
    sheet = on_paper(letter(100, 220, 60), 50, 100) + grain
    sheet[5:7, 5:7] = sheet[190:192, 280:282] = 0
    fitted = GREY(Image.fromarray(sheet.clip(0, 255).astype(np.uint8)))
    assert misplaced(ink_of(fitted, 220, 60)) < 0.25


@pytest.mark.parametrize("for_training", [False, True])
def test_a_small_drawing_in_a_large_jpeg_keeps_its_detail(for_training, tmp_path):
    path = tmp_path / "scan.jpg"
    Image.fromarray(on_paper(letter(50), 301, 403, (800, 800))).save(path, quality=95)
    images, first = Images([str(path)]), np.zeros(1, int)
    if for_training:
        augment = Augment(GREY, rotation=1e-9)
        (batch,) = loader.training_batches(images, first, lambda _: first, augment, 0, [0], 0, None)
        pixels = batch.images
    else:
        (pixels,) = loader.test_batches(images, GREY, 1, 0)
    assert misplaced(ink_of(pixels[0])) < 0.25
