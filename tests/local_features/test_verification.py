import io

import cv2
import numpy as np
import pytest
from PIL import Image

from metric_learning.index.local.matching import match_points
from metric_learning.index.local.verification import compare, linked_pairs
from metric_learning.inference.local_features import describe_locally
from tests.local_features.pictures import (
    SIZE,
    described,
    noisy,
    pasted,
    pattern,
    photo,
    photo_of,
    scan,
)

OVERWHELMING, NOTHING = 50, 1


def evidence(query, gallery, labels=None):
    candidates = [described(pixels) for pixels in gallery]
    return compare(described(query), candidates, labels or range(len(gallery))).evidence


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (35, 0.7), (180, 0.9)])
def test_matched_points_follow_the_true_map(degrees, scale):
    pixels, matrix = photo(pattern(0), degrees, scale)
    matches = match_points(described(pixels), [scan(0), scan(1), scan(2)], threads=2)
    expected = cv2.perspectiveTransform(matches[0].candidate[None] * SIZE - 0.5, matrix)[0] + 0.5
    errors = np.linalg.norm(matches[0].query * pixels.shape[::-1] - expected, axis=1)
    assert np.percentile(errors, 95) < 2
    right, *wrong = evidence(pixels, [pattern(seed) for seed in range(3)])
    assert right > OVERWHELMING
    assert max(wrong) < NOTHING


@pytest.mark.parametrize("labels", ["aa", [None, None], ["a", None]])
def test_images_of_one_label_or_none_do_not_discount_each_other(labels):
    candidates = [scan(0), described(noisy(pattern(0), 1))]
    assert compare(photo_of(0), candidates, labels).evidence.min() > OVERWHELMING


def test_a_large_logo_that_other_products_carry_counts_for_nothing():
    logo = pattern(50, (130, 110))
    products = [pasted(pattern(seed), logo, 10 + 9 * seed, 20) for seed in range(4)]
    unknown, known = photo(products[3])[0], photo(products[0])[0]
    assert evidence(unknown, products[:1]) > 20
    assert evidence(unknown, products[:3]).max() < NOTHING
    right, *wrong = evidence(known, products[:3])
    assert right > OVERWHELMING
    assert max(wrong) < NOTHING


def test_a_small_logo_counts_for_nothing_even_on_one_product():
    logo, size = pattern(50, (84, 72)), (360, 300)
    unknown = described(photo(pasted(pattern(1, size), logo, 200, 150), scale=1)[0])
    found = compare(unknown, [described(pasted(pattern(0, size), logo, 20, 20))], "a")
    assert found.points > 10
    assert found.evidence < NOTHING


def test_a_fixed_cameras_background_counts_for_nothing_and_the_animal_counts():
    def frame(background, animal, left, top):
        scene = pasted(pattern(background, (320, 240)), pattern(animal, (150, 110)), left, top)
        return noisy(scene, left)

    query, same_place, same_animal = frame(7, 1, 20, 30), frame(7, 2, 60, 90), frame(8, 1, 150, 99)
    assert len(match_points(described(query), [described(same_place)])[0].unmoved) > 100
    assert evidence(query, [same_place]) < NOTHING
    place, animal = evidence(query, [same_place, same_animal])
    assert place < NOTHING
    assert animal > 30
    assert evidence(query, [frame(7, 1, 150, 99)]) > 30


def test_a_table_under_several_things_counts_for_nothing():
    on_table = [pasted(pattern(7), pattern(seed, (90, 80)), 70, 60) for seed in range(4)]
    assert evidence(photo(on_table[3])[0], on_table[:3]).max() < NOTHING


@pytest.mark.parametrize("shift", [0, 6])
def test_a_time_stamp_counts_for_nothing(shift):
    def stamped(seed, time, left):
        frame = cv2.GaussianBlur(pattern(seed, (400, 300)), (0, 0), 2)
        frame[-24:] = 0
        text = f"CAM 07  2024-03-18 {time}  21C"
        return cv2.putText(frame, text, (left, 294), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)

    query, other = stamped(0, "04:12:55", 8 + shift), stamped(1, "04:37:10", 8)
    [match] = match_points(described(query), [described(other)])
    assert len(match.query) + len(match.unmoved) > 20
    assert evidence(query, [other]) < NOTHING


def test_a_smaller_recompressed_copy_is_not_taken_for_a_background():
    file = io.BytesIO()
    Image.fromarray(pattern(0)).resize((216, 180)).save(file, "JPEG", quality=80)
    assert compare(describe_locally(Image.open(file)), [scan(0)], "a").evidence > OVERWHELMING


def test_pictures_without_keypoints_give_no_evidence():
    blank = describe_locally(Image.new("L", (1, 1)))
    for query, candidates in (blank, [scan(0), blank]), (scan(0), [blank, blank]):
        assert compare(query, candidates, "ab").evidence.tolist() == [0, 0]
    assert compare(scan(0), [], []).evidence.shape == (0,)


def test_a_colour_variant_differs_in_colour_and_does_not_discount_the_right_one():
    def tinted(pixels, tint):
        return (pixels[..., None] * np.array(tint)).astype(np.uint8)

    red, green = (1, 0.5, 0.4), (0.4, 1, 0.5)
    in_warm_light = tinted(photo(pattern(0))[0], np.multiply(red, (1, 0.95, 0.8)))
    gallery = [described(tinted(pattern(0), tint)) for tint in (red, green)]
    found = compare(described(in_warm_light), [*gallery, scan(0), scan(1)], ["a", "b", None, "c"])
    same, variant, grey, unrelated = found.colour
    assert max(same, grey) < 0.05
    assert variant > 0.8
    assert np.isnan(unrelated)
    assert found.points[:2].min() > OVERWHELMING
    assert found.evidence[0] > OVERWHELMING > 10 * found.evidence[1]


def test_mirrored_features_match_as_those_of_the_mirrored_picture_do():
    in_a_mirror = described(photo(pattern(0))[0][:, ::-1])
    assert compare(in_a_mirror, [scan(0)], "a").evidence < NOTHING
    expected = compare(photo_of(0), [scan(0)], "a").points
    assert compare(in_a_mirror.mirrored(), [scan(0)], "a").points > 0.8 * expected
    assert in_a_mirror.mirrored().mirrored().to_bytes() == in_a_mirror.to_bytes()


def test_a_shared_background_does_not_link_two_things():
    candidates = np.array([[1, 2], [0, 4], [0, 3], [2, 5], [1, 5], [4, 3]])
    evidence = np.array([[90, 40], [88, 30], [40, 70], [0, 0], [30, 6], [6, 0]])
    assert linked_pairs(candidates, evidence).tolist() == [[0, 1], [2, 3]]
    assert linked_pairs(candidates, 0 * evidence).shape == (0, 2)
