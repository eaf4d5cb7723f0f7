"""Known or unknown, on made-up vectors whose labels differ in how tight they are."""

import numpy as np
import pytest

from metric_learning.index.decision.cases import Cases
from metric_learning.index.decision.evidence import NEIGHBOURS
from metric_learning.index.decision.fitting import (
    ModelPrior,
    Samples,
    _allowing_for_training,
    fit_rule,
)
from metric_learning.index.decision.impostors import ImpostorScores, bar_at
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.decision.rule import Rule
from metric_learning.index.decision.verdict import LEAST_CONFIDENCE, Decider, Policy, Shortlist
from metric_learning.metrics.embeddings import Embeddings, unit_length

CLASSES, KEPT = 160, 120
UNTRAINED = ModelPrior(spread=0.5)


def photos_of(each, seed, repeats=1, shared=0.0):
    """Some classes are tight and near each other, and some loose: no one cosine suits both."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    is_tight = np.arange(CLASSES) % 2 == 0
    centres = world.normal(size=(CLASSES, 64)) + 1.5 * is_tight[:, None] * world.normal(size=64)
    classes = np.arange(CLASSES).repeat(each)
    noise = rng.normal(size=(len(classes), 64)) * np.where(is_tight, 0.6, 0.9)[classes, None]
    vectors = (centres[classes] + noise + shared * world.normal(size=64)).repeat(repeats, axis=0)
    vectors += 0.1 * rng.normal(size=vectors.shape)
    return Embeddings(unit_length(vectors.astype(np.float32)), classes.repeat(repeats))


def kept(photos, first=0, count=KEPT):
    numbers = photos.labels.astype(int)
    return photos.take(np.flatnonzero((numbers >= first) & (numbers < first + count)))


def answers(rule, gallery, queries, **policy):
    decide = Decider(rule, Policy(**policy), lambda label: gallery.vectors[gallery.labels == label])
    nearest = np.argsort(-queries.vectors @ gallery.vectors.T)[:, :NEIGHBOURS]
    return [
        decide(Shortlist(query, gallery.labels[rows].tolist(), gallery.vectors[rows]))
        for query, rows in zip(queries.vectors, nearest, strict=True)
    ]


def right_and_false(rule, gallery, queries=None, **policy):
    queries = queries or photos_of(6, seed=2)
    labels = np.array([each.label or "" for each in answers(rule, gallery, queries, **policy)])
    is_known = np.isin(queries.labels, gallery.labels)
    return (labels == queries.labels)[is_known].mean(), (labels != "")[~is_known].mean()


@pytest.fixture(scope="module")
def fitted():
    gallery = kept(photos_of(5, seed=1))
    return Rule.from_bytes(fit_rule(gallery, UNTRAINED).to_bytes()), gallery


def test_deciding_by_label_beats_one_cosine_at_the_same_false_match_rate(fitted):
    rule, gallery = fitted
    right, false = right_and_false(rule, gallery)
    assert false < 0.1
    right_by_cosine, false = right_and_false(rule, gallery, threshold=rule.threshold(0.05))
    assert false < 0.1
    assert right > right_by_cosine + 0.25
    assert right_and_false(rule, gallery, false_match_rate=0.3)[1] == pytest.approx(0.3, abs=0.1)


def test_confidence_is_the_share_that_is_right_and_orders_the_verdicts(fitted):
    queries = photos_of(6, seed=2)
    found = answers(*fitted, queries)
    confidences = np.array([each.confidence for each in found])
    is_right = np.array([each.candidates[0] for each in found]) == queries.labels
    for band in (confidences < 0.5, confidences >= 0.5):
        assert confidences[band].mean() == pytest.approx(is_right[band].mean(), abs=0.08)
    verdicts = np.array([each.verdict for each in found])
    assert confidences[verdicts == "no_match"].max() < LEAST_CONFIDENCE
    assert confidences[verdicts == "match"].min() >= LEAST_CONFIDENCE
    assert (verdicts == "no_match")[is_right].mean() < 0.15


@pytest.mark.parametrize("shared", [0, 6], ids=["spread out", "all alike"])
@pytest.mark.parametrize(("labels", "each"), [(3, 2), (10, 1), (10, 4), (19, 5)])
def test_a_small_gallery_keeps_the_rate_and_names_its_own(labels, each, shared):
    photos, queries, shares = photos_of(each, 1, shared=shared), photos_of(1, 2, shared=shared), []
    for first in range(0, 6 * 20, 20):
        gallery = kept(photos, first, labels)
        shares.append(right_and_false(fit_rule(gallery, UNTRAINED), gallery, queries))
    right, false = np.mean(shares, axis=0)
    assert false < 0.08
    assert right > 0.3


def test_a_prior_from_other_photos_gives_way_to_the_gallery():
    prior = ModelPrior(0.8, held_out=kept(photos_of(5, seed=3), 120, 40))
    gallery = kept(photos_of(5, 1, shared=6), 0, 19)
    assert right_and_false(fit_rule(gallery, prior), gallery, photos_of(2, 2, shared=6))[1] < 0.1


def test_adding_one_photo_moves_the_answers_little():
    photos, queries = kept(photos_of(5, seed=1), 0, 22), photos_of(1, seed=2)
    named = []
    for size in range(90, 104):
        gallery = photos.take(np.arange(size))
        named.append(
            [x.verdict == "match" for x in answers(fit_rule(gallery, UNTRAINED), gallery, queries)]
        )
    assert np.abs(np.diff(np.mean(named, axis=1))).max() < 0.05


def test_the_bar_rises_with_the_labels_and_keeps_the_rate_of_any_distribution():
    bars = [bar_at(ImpostorScores.usual(labels).bars, 0.05) for labels in (1, 10, 1000)]
    assert bars == sorted(set(bars))
    rng = np.random.default_rng(0)
    for draw in (rng.random, rng.standard_exponential):
        found = ImpostorScores.usual(10).updated(0.2 * draw(2000), np.ones(2000))
        passing = 0.2 * draw(20_000) >= bar_at(found.bars, 0.05)
        assert passing.mean() == pytest.approx(0.05, abs=0.015)


def test_near_duplicates_in_the_gallery_do_not_raise_the_bar(fitted):
    gallery = kept(photos_of(5, seed=1, repeats=3))
    right, false = right_and_false(fit_rule(gallery, UNTRAINED), gallery)
    assert right > right_and_false(*fitted)[0] - 0.1
    assert false < 0.1


def test_labels_of_one_image_are_answered(fitted):
    full = fitted[1]
    rows = np.flatnonzero((np.arange(len(full)) % 5 == 0) | (full.labels.astype(int) >= 40))
    for gallery in (full.take(rows), full.take(np.arange(0, len(full), 5))):
        rule, queries = fit_rule(gallery, UNTRAINED), photos_of(2, 2).take(np.arange(80))
        found = answers(rule, gallery, queries)
        assert np.mean([x.label == y for x, y in zip(found, queries.labels, strict=True)]) > 0.3
        assert right_and_false(rule, gallery)[1] < 0.1


def test_trained_classes_are_known_to_be_too_easy():
    """Training has made its classes orthogonal, and a new class is a mixture of a few of them."""
    rng = np.random.default_rng(0)

    def photos(centres, each, first):
        vectors = centres.repeat(each, axis=0) + 0.04 * rng.normal(size=(len(centres) * each, 64))
        return Embeddings(
            unit_length(vectors.astype("f")), first + np.arange(len(centres)).repeat(each)
        )

    gallery = photos(np.eye(30, 64), 5, 0)
    new = photos(unit_length(np.pad(rng.dirichlet([0.3] * 30, 400), [(0, 0), (0, 34)])), 3, 100)
    sides = photos(np.eye(30, 64), 2, 0), kept(new, 200, 300)
    queries = Embeddings(
        np.vstack([x.vectors for x in sides]), np.hstack([x.labels for x in sides])
    )
    unaware = fit_rule(gallery, ModelPrior(0.8))
    aware = fit_rule(gallery, ModelPrior(0.8, kept(new, 100, 100), True, set(gallery.labels)))
    assert right_and_false(unaware, gallery, queries)[1] > 0.15
    right, false = right_and_false(aware, gallery, queries)
    assert right > 0.9
    assert false < 0.1


def from_a_phone(photos, seed):
    """Another kind of picture: moved as a whole, and varying much along a few directions."""
    world, rng = np.random.default_rng(7), np.random.default_rng(seed)
    clutter = (1 + rng.normal(size=(len(photos), 4))) @ unit_length(world.normal(size=(4, 64)))
    return Embeddings(unit_length((photos.vectors + 0.6 * clutter).astype("f")), photos.labels)


def test_sample_queries_teach_a_gallery_another_kind_of_picture():
    gallery = kept(photos_of(1, seed=1), 0, 30)
    samples = from_a_phone(kept(photos_of(4, seed=3), 0, 38), 0)
    queries = from_a_phone(kept(photos_of(4, seed=2), 0, 100), 1)
    before = right_and_false(fit_rule(gallery, UNTRAINED), gallery, queries)[0]
    rule = fit_rule(gallery, UNTRAINED, Samples(samples, np.zeros(len(samples), bool)))
    right, false = right_and_false(Rule.from_bytes(rule.to_bytes()), gallery, queries)
    assert right > before + 0.3
    assert false < 0.08


def test_a_closed_set_always_matches_and_a_threshold_takes_the_nearest_images_label(fitted):
    rule, gallery = fitted
    queries = photos_of(1, seed=2)
    assert all(x.label == x.candidates[0] for x in answers(*fitted, queries, closed_set=True))
    scores = queries.vectors @ gallery.vectors.T
    expected = np.where(scores.max(axis=1) >= 0.7, gallery.labels[scores.argmax(axis=1)], None)
    assert [x.label for x in answers(rule, gallery, queries, threshold=0.7)] == expected.tolist()


def test_held_out_classes_that_resemble_each_other_do_not_count_against_the_trained():
    rng = np.random.default_rng(0)
    centres = np.vstack([np.eye(30, 64), unit_length(np.eye(64)[40] + 0.4 * np.eye(64)[41:44])])

    def photos(each):
        vectors = centres.repeat(each, axis=0) + 0.07 * rng.normal(size=(33 * each, 64))
        return Embeddings(unit_length(vectors.astype("f")), np.arange(33).repeat(each))

    gallery = photos(4)
    own = Cases.both_ways(
        probed := ProbedGallery(gallery.vectors, gallery.labels, 1), gallery, True
    )
    model = ModelPrior(0.8, kept(gallery, 30, 3), True, set(kept(gallery, 0, 30).labels))
    assert _allowing_for_training(probed, own, model)[1] < 0.06
