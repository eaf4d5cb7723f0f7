import numpy as np
import pytest

from metric_learning.metrics.boxes import Found, PrecisionCurve, outside_crowds, overlaps, suppress


def random_boxes(rng, count):
    corners = rng.integers(30, size=(count, 2))
    return np.hstack([corners, corners + rng.integers(5, 20, size=(count, 2))])


def test_overlaps_count_pixels():
    boxes = random_boxes(np.random.default_rng(0), 12)
    masks = np.zeros((12, 50, 50), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    counted = (masks[:, None] & masks).sum((2, 3)) / (masks[:, None] | masks).sum((2, 3))
    assert overlaps(boxes, boxes) == pytest.approx(counted)


def test_suppression_drops_just_the_boxes_that_a_better_kept_one_overlaps():
    rng = np.random.default_rng(1)
    boxes, scores = random_boxes(rng, 200), rng.random(200)
    kept = suppress(boxes, scores, 0.4)
    is_covered = ((overlaps(boxes, boxes[kept]) > 0.4) & (scores[kept] > scores[:, None])).any(1)
    assert sorted(kept) == np.flatnonzero(~is_covered).tolist()
    assert (np.diff(scores[kept]) < 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_pycocotools(seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rng = np.random.default_rng(seed)
    true = [random_boxes(rng, rng.integers(6)) for _ in range(20)]
    found = []
    for boxes in true:
        near = np.repeat(boxes, rng.integers(3, size=len(boxes)), axis=0)
        near = np.vstack(
            [near + rng.uniform(-2, 2, near.shape), random_boxes(rng, rng.integers(3))]
        )
        found.append(Found(near, np.sort(rng.random(len(near)))[::-1]))

    def entry(photo, box, **more):
        sides = (box[2:] - box[:2]).tolist()
        return {"image_id": photo, "category_id": 1, "bbox": [*box[:2].tolist(), *sides], **more}

    entries = [entry(n, box, area=1, iscrowd=0) for n, boxes in enumerate(true) for box in boxes]
    crowds = [random_boxes(rng, rng.integers(3)) + np.array([-9, -9, 9, 9]) for _ in true]
    entries += [entry(n, box, area=1, iscrowd=1) for n, boxes in enumerate(crowds) for box in boxes]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(true))],
        "categories": [{"id": 1}],
        "annotations": [each | {"id": n} for n, each in enumerate(entries, 1)],
    }
    truth.createIndex()
    answers = [
        entry(n, box, score=score)
        for n, each in enumerate(found)
        for box, score in zip(each.boxes, each.scores, strict=True)
    ]
    theirs = COCOeval(truth, truth.loadRes(answers), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert 0.1 < theirs.stats[1] < 0.9
    counted = list(map(outside_crowds, found, true, crowds))
    assert sum(map(len, counted)) < sum(map(len, found))
    assert PrecisionCurve.of(counted, true).average_precision == pytest.approx(theirs.stats[1])


def test_the_threshold_has_the_best_f1():
    curve = PrecisionCurve(np.array([0.9, 0.8, 0.7, 0.6, 0.5]), np.array([1, 0, 1, 0, 0]) > 0, 3)
    assert curve.best_threshold() == 0.7
    assert curve.at(0.7) == pytest.approx((2 / 3, 2 / 3))


def test_finding_nothing_scores_zero():
    curve = PrecisionCurve.of([Found(np.zeros((0, 4)), np.zeros(0))], [[(0, 0, 5, 5)]])
    assert (curve.average_precision, curve.best_threshold()) == (0, None)
