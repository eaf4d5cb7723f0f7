"""Decisions are facts: any answer can be changed, in any order, and the labels follow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from metric_learning.errors import InputError
from metric_learning.index.changes.editing import Purge, Remove, Rename
from metric_learning.index.changes.history import apply
from metric_learning.index.changes.undoing import Undo
from metric_learning.index.review.pairs import DecidePair, NeedsConfirmation, past_decisions
from tests.index.test_review import answer_all, labels_in, pairs_of, queue_of, store_of

PHOTOS = 7
pairs = st.lists(st.integers(1, PHOTOS), min_size=2, max_size=2, unique=True)
answers = st.tuples(pairs.map(sorted).map(tuple), st.sampled_from("AB"), st.booleans())


@pytest.fixture
def gallery(location):
    return lambda labels: store_of(location, np.eye(len(labels), 16, dtype=np.float32), labels)


def decide(store, first, second, same, reviewer="", **options):
    return apply(store, DecidePair(first, second, same, reviewer, **options))


def partition(labels):
    groups = {}
    for id, label in enumerate(labels, 1):
        groups.setdefault(label or id, []).append(id)
    return sorted(groups.values())


def components(facts):
    graph = np.zeros((PHOTOS, PHOTOS), bool)
    for low, high in {pair for pair, _ in facts}:
        graph[low - 1, high - 1] = all(x for (pair, _), x in facts.items() if pair == (low, high))
    return partition([f"component {x}" for x in connected_components(graph, directed=False)[1]])


@given(st.lists(st.one_of(answers, answers, st.integers(0, 30)), min_size=8, max_size=30))
def test_identities_are_the_components_of_what_stands(tmp_path_factory, steps):
    """A number undoes an earlier answer, if its reviewer has not changed that since."""
    place = tmp_path_factory.mktemp("review") / "gallery"
    store, facts, made = store_of(place, np.eye(PHOTOS, dtype=np.float32), [None] * PHOTOS), {}, {}
    for step in steps:
        before = labels_in(store)
        if isinstance(step, tuple):
            pair, reviewer, same = step
            receipt, key = decide(store, *pair, same, reviewer), (pair, reviewer)
            assert (receipt.change is None) == (facts.get(key) == same)
            if receipt.change:
                made[key], facts[key] = (receipt.change, facts.get(key)), same
            changes = enumerate(zip(before, labels_in(store), strict=True), 1)
            told = sorted((x["id"], x["before"], x["after"]) for x in receipt.details["moves"])
            assert told == [(id, old, new) for id, (old, new) in changes if old != new]
        elif made:
            change, earlier = made.pop(key := sorted(made)[step % len(made)])
            apply(store, Undo(change))
            facts = {k: x for k, x in (facts | {key: earlier}).items() if x is not None}
        labels = labels_in(store)
        assert partition(labels) == components(facts)
        assert all(labels.count(label) > 1 for label in labels if label)


def test_a_wrong_same_is_parted_after_its_identity_was_merged_and_named(gallery):
    store = gallery([None] * 5)
    for pair in ((1, 2), (2, 3), (4, 5), (3, 4)):
        decide(store, *pair, True)
    apply(store, Rename("identity 1", "Nala"))
    with pytest.raises(NeedsConfirmation, match='splits "Nala": 2 photos') as asked:
        decide(store, 3, 4, False)
    assert [x["id"] for x in asked.value.details["moves"]] == [4, 5]
    assert labels_in(store) == ["Nala"] * 5
    receipt = decide(store, 3, 4, False, confirm=True)
    assert 'Moved 2 photos from "Nala" to "identity 4"' in receipt.summary
    assert labels_in(store) == ["Nala"] * 3 + ["identity 4"] * 2
    apply(store, Undo(receipt.change))
    assert labels_in(store) == ["Nala"] * 5


@pytest.mark.parametrize("named_by_review", [False, True])
def test_two_named_halves_join_after_a_yes_and_can_be_parted_again(gallery, named_by_review):
    names = ["Nala"] * 3 + ["Kito"] * 2
    store = gallery([None] * 5 if named_by_review else names)
    if named_by_review:
        for pair in ((1, 2), (2, 3), (4, 5)):
            decide(store, *pair, True)
        apply(store, Rename("identity 1", "Nala"))
        apply(store, Rename("identity 4", "Kito"))
    decide(store, 3, 4, False)
    with pytest.raises(NeedsConfirmation, match="joins two labels"):
        decide(store, 3, 4, True)
    decide(store, 3, 4, True, confirm=True)
    assert labels_in(store) == ["Nala"] * 5
    decide(store, 3, 4, False, confirm=True)
    assert labels_in(store) == names


@pytest.mark.parametrize("right", ["cup", "mug", "bowl"])
def test_the_reviewer_says_which_label_is_right(gallery, right):
    store = gallery(labels := ["cup", "cup", "mug", "mug"])
    receipt = decide(store, 2, 3, True, label=right.upper() if right != "bowl" else right)
    assert labels_in(store) == (corrected := ["cup", right, right, "mug"])
    undone = apply(store, Undo(receipt.change))
    assert labels_in(store) == labels
    apply(store, Undo(undone.change))
    assert labels_in(store) == corrected
    decide(store, 2, 3, False, confirm=True)
    assert labels_in(store) == labels
    with pytest.raises(InputError, match="only if they are the same"):
        decide(store, 2, 3, False, label=right)


@pytest.mark.parametrize("seed", range(5))
def test_truthful_answers_never_add_a_wrong_label(tmp_path, seed):
    rng, truth = np.random.default_rng(seed), np.arange(24) // 8
    vectors = rng.normal(size=(3, 16))[truth] + 0.5 * rng.normal(size=(24, 16))
    vectors[1] = vectors[0] + 0.05 * rng.normal(size=16)  # the misfiled two are closest
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    names = [f"name {x}" for x in truth]
    store = store_of(tmp_path / "gallery", vectors, ["name 1"] * 2 + names[2:])
    answer_all(store, lambda *pair: names[pair[0] - 1] == names[pair[1] - 1], names)
    assert labels_in(store) == names


def test_one_reviewers_undo_leaves_anothers_pair(gallery):
    store = gallery([None] * 3)
    first = decide(store, 1, 2, True, "A")
    decide(store, 2, 3, True, "B")
    apply(store, Undo(first.change))
    assert labels_in(store) == [None, "identity 1", "identity 1"]


def test_a_contradiction_in_a_ring_is_said(gallery):
    store = gallery([None] * 3)
    decide(store, 1, 2, True)
    decide(store, 2, 3, True)
    assert "other decisions link them" in decide(store, 1, 3, False).summary


def test_an_erased_photo_still_links_two_others(gallery):
    store = gallery([None] * 4)
    for pair in ((1, 2), (2, 3), (3, 4)):
        decide(store, *pair, True)
    apply(store, Remove(2))
    apply(store, Purge())
    decide(store, 3, 4, False)
    assert labels_in(store) == ["identity 1", "identity 1", None]


def test_a_settled_dispute_is_not_overruled_from_a_stale_screen(gallery):
    queue = queue_of(store := gallery([None] * 2))
    decide(store, 1, 2, True, "A")
    assert decide(store, 1, 2, False, "B").details["disputed"]
    assert (labels_in(store), pairs_of(queue, kind="disputed")) == ([None] * 2, [(1, 2)])
    settled = decide(store, 1, 2, True, "A", settle=True)
    with pytest.raises(NeedsConfirmation, match="has settled"):
        decide(store, 1, 2, False, "B", settle=True)
    assert (labels_in(store), pairs_of(queue, kind="disputed")) == (["identity 1"] * 2, [])
    with store.reading() as tables:
        listed = past_decisions(tables, None, "IDENTITY", 0, 9)
        assert not past_decisions(tables, None, "zebra", 0, 9)
    assert [(x["reviewer"], x["overruled"]) for x in listed] == [("A", False), ("B", True)]
    apply(store, Undo(settled.change))
    assert pairs_of(queue, kind="disputed") == [(1, 2)]
