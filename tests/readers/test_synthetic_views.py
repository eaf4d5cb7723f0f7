import cv2
import numpy as np
import pytest

from metric_learning.readers.synthetic_views import cut_out, paste, synthetic_view


def disc(colour, paper=(255, 255, 255)):
    pixels = np.full((120, 100, 3), paper, np.uint8)
    return cv2.circle(pixels, (50, 60), 30, colour, cv2.FILLED)


@pytest.mark.parametrize("paper", [(255, 255, 255), (0, 0, 0), (200, 220, 240)])
def test_a_thing_is_cut_from_any_plain_background(paper):
    thing = cut_out(disc((200, 30, 30), paper))
    assert thing.shape[2] == 4
    assert (thing[..., 3] / 255).sum() == pytest.approx(np.pi * 30**2, rel=0.15)
    assert (thing[thing[..., 3] == 255][:, :3] == (200, 30, 30)).all()


def test_a_white_label_on_the_thing_is_kept():
    thing = cut_out(cv2.circle(disc((200, 30, 30)), (50, 60), 12, (255, 255, 255), cv2.FILLED))
    assert thing[len(thing) // 2, thing.shape[1] // 2].tolist() == [255] * 4


def test_nothing_is_cut_from_a_photo_or_a_blank():
    assert cut_out(np.random.default_rng(0).integers(256, size=(50, 50, 3), dtype=np.uint8)) is None
    assert cut_out(np.full((50, 50, 3), 255, np.uint8)) is None


def test_views_repeat_with_the_seed_and_show_their_own_thing():
    red, blue = cut_out(disc((220, 20, 20))), cut_out(disc((20, 20, 220)))
    redness = []
    for seed in range(30):
        view, again, other = (
            synthetic_view(thing, (64, 48), np.random.default_rng(seed), [red, blue])
            for thing in (red, red, blue)
        )
        assert view.shape == (48, 64, 3) and view.dtype == np.uint8
        assert (view == again).all()
        redness.append(view[..., 0].mean() - other[..., 0].mean())
    assert min(redness) > 0 and len(set(redness)) == 30


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 1, 4), (1, 1, 4), (700, 500, 3)])
def test_any_picture_has_a_view(shape):
    picture = np.full(shape, 255, np.uint8)
    for seed in range(12):
        view = synthetic_view(picture, (28, 14), np.random.default_rng(seed), [picture])
        assert view.shape == (14, 28, 3)


def test_paste_gives_the_box_of_what_it_drew():
    canvas = np.zeros((100, 100, 3), np.uint8)
    box = paste(canvas, np.full((20, 40, 3), 255, np.uint8), np.array([30, 60]), 40, 30)
    left, top, width, height = cv2.boundingRect(canvas[..., 0])
    assert box == pytest.approx((left, top, left + width, top + height), abs=2)
    assert paste(canvas, canvas.copy(), np.array([500, 0]), 40) is None
