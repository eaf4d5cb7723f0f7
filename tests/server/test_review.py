"""The review, on vectors whose true identities are known."""

from dataclasses import replace

import numpy as np
import pytest

from metric_learning.index.labelling.review import ReviewQueue
from metric_learning.index.results import Record


class MemoryIndex:
    """Five photos of each identity, near each other."""

    def __init__(self, labels, seed=0):
        rng = np.random.default_rng(seed)
        self.truth = dict(enumerate(np.arange(len(labels)) // 5, 1))
        points = rng.normal(size=(len(labels), 64))[list(self.truth.values())]
        points += 0.5 * rng.normal(size=points.shape)
        self.points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
        self.rows = {id: Record(id, f"{id}.png", x, None, {}) for id, x in enumerate(labels, 1)}
        self.revision, self.verdicts = 0, {}

    def get(self, id):
        return self.rows[id]

    def records(self, label=None):
        return [row for row in self.rows.values() if label in (None, row.label)]

    def vectors(self, ids):
        return self.points[np.array(ids) - 1]

    def update(self, ids, label):
        self.rows |= {id: replace(self.rows[id], label=label) for id in ids}
        self.revision += 1

    def review(self, first, second, same):
        self.verdicts[min(first, second), max(first, second)] = same
        self.revision += 1

    def reviews(self):
        return dict(self.verdicts)

    def labels(self):
        return [row.label for row in self.rows.values()]


def answer_all(index, judge):
    queue, asked = ReviewQueue(index), []
    while pairs := queue.pending()["pairs"]:
        first, second = pairs[0]["first"]["id"], pairs[0]["second"]["id"]
        assert {first, second} not in asked
        asked.append({first, second})
        queue.decide(first, second, judge(first, second))
    return queue.pending()


def answer_truly(index):
    return answer_all(index, lambda a, b: bool(index.truth[a] == index.truth[b]))


@pytest.mark.parametrize("seed", range(5))
def test_true_answers_sort_a_pile_into_its_identities(seed):
    index = MemoryIndex([None] * 60, seed)
    end = answer_truly(index)
    assert len(set(zip(index.labels(), index.truth.values(), strict=True))) == 12
    assert (end["identities"], end["unlabelled"], sum(end["left"].values())) == (12, 0, 0)
    assert 48 <= end["decided"] <= 48 + 3 * 12


def test_loose_photos_take_the_names_there_are_and_a_wrong_label_is_fixed():
    names = [name for name in "abcdef" for _ in range(5)]
    labels = [None if row % 5 > 3 else name for row, name in enumerate(names)]
    labels[0] = "b"
    index = MemoryIndex(labels)
    (suspect,) = ReviewQueue(index).pending("suspect")["pairs"]
    assert (suspect["first"]["id"], suspect["second"]["label"]) == (1, "a")
    answer_truly(index)
    assert index.labels() == names


def test_different_changes_no_label_and_is_not_asked_again_with_another_photo():
    labels = ["a"] * 4 + ["b"] * 6 + ["c"] * 4 + [None]
    index = MemoryIndex(labels)
    end = answer_all(index, lambda *_: False)
    assert index.labels() == labels
    assert end["decided"] == 1 + 3  # the suspect once, and the loose photo with each label
    assert ReviewQueue(index).pending() == end


def test_a_change_by_someone_else_shows_at_once():
    index = MemoryIndex(["a"] * 5 + ["b"] * 4 + [None])
    queue = ReviewQueue(index)
    assert [pair["first"]["id"] for pair in queue.pending()["pairs"]] == [10]
    index.update([1], None)
    assert {pair["first"]["id"] for pair in queue.pending()["pairs"]} == {1, 10}
