"""The review, on vectors whose true identities are known."""

import numpy as np
import pytest

from metric_learning.index.changes.editing import Purge, Remove, Update
from metric_learning.index.changes.history import apply
from metric_learning.index.changes.undoing import Undo
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.review import questions
from metric_learning.index.review.pairs import DecidePair, past_decisions
from metric_learning.index.review.queue import ReviewQueue
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.opening import open_store
from metric_learning.store.records import Row


def store_of(location, vectors, labels):
    store = open_store(location)
    with store.writing() as tables:
        tables.set_state(width=vectors.shape[1])
        rows = [Row(id, str(id), str(id), x or "") for id, x in enumerate(labels, 1)]
        tables.put(rows, dict(enumerate(vectors, 1)))
    return store


@pytest.fixture
def gallery(tmp_path):
    """Five photos of each identity, near each other."""

    def make(labels, seed=0):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(len(labels), 64))[np.arange(len(labels)) // 5]
        points = unit_length((points + 0.5 * rng.normal(size=points.shape)).astype(np.float32))
        return store_of(tmp_path / "gallery", points, labels)

    return make


def queue_of(store):
    return ReviewQueue(store, Shortlister())


def labels_in(store):
    with store.reading() as tables:
        return [row.label or None for row in tables.images.listed()]


def pairs_of(queue, reviewer="", kind=None, limit=10):
    found = queue.pending(kind, limit, reviewer)["pairs"]
    return [(pair["first"]["id"], pair["second"]["id"]) for pair in found]


def is_same(first, second):
    return (first - 1) // 5 == (second - 1) // 5


def answer_all(store, answer=is_same, truth=None):
    queue, asked = queue_of(store), []
    while pairs := pairs_of(queue, limit=1000):
        assert len(pairs) == queue.pending(None, 0, "")["to_go"]
        assert set(pairs[0]) not in asked
        asked.append(set(pairs[0]))
        same = answer(*pairs[0])
        label = truth[pairs[0][0] - 1] if truth and same else None
        apply(store, DecidePair(*pairs[0], same, label=label))
    return queue.pending(None, 10, "")


@pytest.mark.parametrize("seed", range(3))
def test_true_answers_sort_photos_into_their_identities(gallery, seed, monkeypatch):
    store, searches, find = gallery([None] * 60, seed), [], questions.find_links
    monkeypatch.setattr(questions, "find_links", lambda *x: searches.append(1) or find(*x))
    end = answer_all(store)
    assert len(set(zip(labels_in(store), np.arange(60) // 5, strict=True))) == 12
    assert (end["identities"], end["unlabelled"], end["to_go"], len(searches)) == (12, 0, 0, 1)
    assert 48 <= end["decided"] <= 48 + 3 * 12


@pytest.mark.parametrize(("named", "seed"), [(0, 1), (4, 2), (12, 3)])
def test_the_count_to_go_foretells_the_answers_that_are_needed(gallery, named, seed):
    labels = [f"name {x // 5}" if x // 5 < named and x % 5 < 3 else None for x in range(60)]
    store = gallery(labels, seed)
    queue, counts = queue_of(store), []
    while pairs := pairs_of(queue):
        progress = queue.pending(None, 0, "")
        counts.append(progress["to_go"] + progress["later"])
        apply(store, DecidePair(*pairs[0], is_same(*pairs[0])))
    assert counts == pytest.approx(range(len(counts), 0, -1), rel=0.15, abs=5)


def test_loose_photos_take_the_names_there_are_and_a_wrong_label_is_fixed(gallery):
    names = [name for name in "abcdef" for _ in range(5)]
    store = gallery(["b", *(None if row % 5 > 3 else x for row, x in enumerate(names) if row)])
    (suspect,) = pairs_of(queue_of(store), kind="suspect")
    assert suspect[0] == 1 and is_same(*suspect)
    answer_all(store, truth=names)
    assert labels_in(store) == names


def test_different_changes_no_label_and_is_not_asked_again_with_another_photo(gallery):
    store = gallery(labels := ["a"] * 4 + ["b"] * 6 + ["c"] * 4 + [None])
    end = answer_all(store, lambda *_: False)
    assert labels_in(store) == labels
    assert end["decided"] == 1 + 3  # the suspect once, and the loose photo with each label
    assert queue_of(store).pending(None, 10, "") == end


def test_a_change_by_someone_else_shows_at_once(gallery):
    queue = queue_of(store := gallery(["a"] * 5 + ["b"] * 4 + [None]))
    assert [first for first, _ in pairs_of(queue)] == [10]
    apply(store, Update(1, ""))
    assert {first for first, _ in pairs_of(queue)} == {1, 10}


def test_a_rejected_pair_stays_rejected_when_one_photo_is_deleted(gallery):
    queue = queue_of(store := gallery(["a"] * 5 + ["b"] * 4 + [None]))
    ((loose, other),) = pairs_of(queue)
    for edit in (DecidePair(loose, other, False), Remove(other), Purge()):
        apply(store, edit)
        for each in (queue, queue_of(store)):
            assert [second <= 5 for _, second in pairs_of(each)] == [True]


def test_reviewers_get_their_own_pairs(gallery):
    queue = queue_of(store := gallery([None] * 60))
    for _ in range(15):
        first, second = (pairs_of(queue, name, limit=2) for name in "AB")
        assert first and second and not {*np.ravel(first)} & {*np.ravel(second)}
        for name, pair in (("A", first[0]), ("B", second[0])):
            apply(store, DecidePair(*pair, is_same(*pair), name))


def test_a_disagreement_is_shown_and_a_decision_can_be_changed(gallery):
    queue = queue_of(store := gallery(["a"] * 5 + ["b"] * 4 + [None]))
    start, (pair,) = queue.pending(None, 10, ""), pairs_of(queue)
    apply(store, Undo(apply(store, DecidePair(*pair, True, "A")).change))
    assert queue.pending(None, 10, "") == start
    apply(store, DecidePair(*pair, True, "A"))
    assert apply(store, DecidePair(*pair, False, "B", (None, "b"), confirm=True)).details[
        "disputed"
    ]
    assert (labels_in(store)[-1], pairs_of(queue, kind="disputed")) == (None, [pair[::-1]])
    with store.reading() as tables:
        listed = past_decisions(tables, None, "", 0, 9)
    assert [(x["reviewer"], x["same"], x["disputed"]) for x in listed] == [
        *(("B", False, True), ("A", True, True))
    ]
    apply(store, DecidePair(*pair, False, "C", settle=True))
    assert (labels_in(store)[-1], queue.pending(None, 10, "")["disputed"]) == (None, 0)
