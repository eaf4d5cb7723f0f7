"""Known or unknown, on made-up vectors whose labels differ in how tight they are."""

import io
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from metric_learning.index.decision import rule as rule_module
from metric_learning.index.decision.fitting import _shrunken_quantiles, calibrate
from metric_learning.index.decision.probes import Gallery
from metric_learning.index.decision.rule import LEAST_CONFIDENCE, Policy, Rule, Shortlist, at_rate
from metric_learning.metrics.embeddings import Embeddings, unit_length

CLASSES, KEPT = 160, 120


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


def from_a_phone(photos, seed=0):
    """They share a shift, and vary along a few directions of their own."""
    directions = unit_length(np.random.default_rng(7).normal(size=(5, 64)))
    amounts = np.random.default_rng(seed).normal([1, 0, 0, 0, 0], 0.4, (len(photos), 5))
    return replace(photos, vectors=unit_length((photos.vectors + amounts @ directions).astype("f")))


def rule_for(images, samples=None, held_out=None, **more):
    return calibrate(Gallery.of(images, samples, held_out), **more)


def answers(rule, gallery, queries, **policy):
    return [rule.answer(x, gallery.vectors, gallery.labels, **policy) for x in queries.vectors]


def right_and_false(rule, gallery, queries=None, **policy):
    queries = queries or photos_of(5, seed=2)
    labels = np.array([each.label or "" for each in answers(rule, gallery, queries, **policy)])
    is_known = np.isin(queries.labels, gallery.labels)
    return (labels == queries.labels)[is_known].mean(), (labels != "")[~is_known].mean()


def evidence_for(rule, gallery, photo, local=None, **more):
    shortlist = Shortlist(photo[None], gallery.vectors, gallery.labels.tolist(), local, **more)
    return rule.space.evidence(shortlist)


@pytest.fixture(scope="module")
def fitted():
    gallery = kept(photos_of(5, seed=1))
    return Rule.load(io.BytesIO(rule_for(gallery).to_bytes())), gallery


def test_deciding_by_label_beats_one_cosine_at_the_same_false_match_rate(fitted):
    rule, gallery = fitted
    right, false = right_and_false(rule, gallery)
    assert false < 0.08
    queries = photos_of(5, seed=2)
    cosines, is_known = queries.vectors @ gallery.vectors.T, np.isin(queries.labels, gallery.labels)
    passes = cosines.max(axis=1) >= rule.threshold(0.05)
    assert passes[~is_known].mean() < 0.08
    is_nearest = gallery.labels[cosines.argmax(axis=1)] == queries.labels
    assert right > (passes & is_nearest)[is_known].mean() + 0.25
    assert right_and_false(rule, gallery, false_match_rate=0.3)[1] == pytest.approx(0.3, abs=0.12)


def test_confidence_is_the_share_that_is_right_and_orders_the_verdicts(fitted):
    queries = photos_of(5, seed=2)
    found = answers(*fitted, queries)
    confidence = np.array([each.confidence for each in found])
    is_right = np.array([each.candidates[0] for each in found]) == queries.labels
    errors = np.bincount((5 * confidence).astype(int), confidence - is_right)
    assert abs(errors).sum() / len(found) < 0.06
    verdicts = np.array([each.verdict for each in found])
    assert confidence[verdicts == "no_match"].max() < LEAST_CONFIDENCE
    assert confidence[verdicts == "match"].min() >= LEAST_CONFIDENCE
    assert (verdicts == "no_match")[is_right].mean() < 0.03


@pytest.mark.parametrize("shared", [0, 3])
@pytest.mark.parametrize(("labels", "each"), [(10, 1), (10, 4), (17, 6), (30, 4)])
def test_a_small_gallery_keeps_the_rate_and_beats_the_nearest_vector(labels, each, shared):
    photos, queries = photos_of(each, 1, shared=shared), photos_of(1, 2, shared=shared)
    shares, gains = [], []
    for first in range(0, 125, 25):
        gallery = kept(photos, first, labels)
        shares.append(right_and_false(rule := rule_for(gallery), gallery, queries))
        known = kept(queries, first, labels)
        nearest = gallery.labels[(known.vectors @ gallery.vectors.T).argmax(axis=1)]
        firsts = np.array([x.candidates[0] for x in answers(rule, gallery, known)])
        gains.append((firsts == known.labels).mean() - (nearest == known.labels).mean())
    right, false = np.mean(shares, axis=0)
    assert right > (0.3 if each == 1 else 0.7)
    assert false <= 0.07
    assert np.mean(gains) > -0.025


def test_a_few_labels_that_look_nothing_alike_still_refuse_their_look_alikes():
    rng, classes = np.random.default_rng(0), np.arange(10).repeat(4)
    things, others = rng.normal(size=(2, 10, 768))

    def photos(centres, first_label=0):
        vectors = unit_length(rng.normal(centres[classes], 0.4).astype(np.float32))
        return Embeddings(vectors, classes + first_label)

    gallery = photos(things)
    rule = rule_for(gallery)
    assert {x.verdict for x in answers(rule, gallery, photos(things))} == {"match"}
    look_alikes = photos(0.3 * things + 0.95 * others, 10)
    assert "match" not in {x.verdict for x in answers(rule, gallery, look_alikes)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pictures", [1, 4])
def test_true_replies_do_no_harm_in_any_number_and_forty_help(pictures, seed):
    gallery, queries = kept(photos_of(pictures, seed=1), 0, 40), from_a_phone(photos_of(4, seed=2))
    replies = kept(from_a_phone(photos_of(2, seed=3), seed=1), 0, 50)
    replies = replies.take(np.random.default_rng(seed).permutation(len(replies)))
    (before, false_before), named = (
        right_and_false(rule_for(gallery), gallery, kept(queries, 0, 80)),
        [],
    )
    for count in (1, 3, 6, 12, 40):
        some = replies.take(np.arange(count))
        absent = len(gallery) + np.flatnonzero(~np.isin(some.labels, gallery.labels))
        rule = rule_for(gallery, some, reported=absent)
        right, false = right_and_false(rule, gallery, kept(queries, 0, 80))
        named.append(right)
        assert false <= (0.1 if count == 40 else max(false_before, 0.1))
    assert min(named) >= 0.95 * before
    assert named[-1] > before + 0.05 * (1 - before)


@pytest.mark.parametrize("seed", range(3))
def test_one_easy_unknown_photo_does_not_lower_the_threshold(seed):
    rng = np.random.default_rng(seed)
    things = rng.normal(size=(31, 768)).astype(np.float32)
    things[:4] += 2 * things[4:8]  # a few look-alikes set the threshold
    photos = Embeddings(unit_length(things), np.arange(31))
    gallery, reply = photos.take(np.arange(30)), photos.take(np.array([30]))
    before, after = (rule_for(gallery, *x).scorer.thresholds for x in ([], [reply]))
    assert at_rate(after, 0.05) == pytest.approx(at_rate(before, 0.05))


def test_reports_of_the_very_queries_that_were_named_wrongly_do_not_raise_the_threshold():
    gallery, unknown = kept(photos_of(3, seed=1), 0, 30), kept(photos_of(3, seed=2), 30, 130)
    rule = rule_for(gallery)
    worst = unknown.take(np.argsort([-x.confidence for x in answers(rule, gallery, unknown)])[:8])
    after = rule_for(gallery, worst, reported=range(len(gallery), len(gallery) + 8))
    assert right_and_false(after, gallery)[0] >= 0.95 * right_and_false(rule, gallery)[0]


def test_samples_raise_a_threshold_that_they_prove_too_low():
    """The queries hold near variants of the gallery's things, which the gallery does not show."""
    photos, rng = photos_of(5, seed=1), np.random.default_rng(0)
    gallery, others = kept(photos, 0, 60), kept(photos, 60, 60)

    def variants():
        mixed = gallery.vectors + 0.9 * others.vectors + 0.03 * rng.normal(size=(300, 64))
        return Embeddings(unit_length(mixed.astype("f")), others.labels)

    def named(rule):
        return np.mean([x.verdict == "match" for x in answers(rule, gallery, variants())])

    assert named(rule_for(gallery)) > 0.4
    assert named(rule_for(gallery, variants())) < 0.15


def test_photos_of_one_sighting_do_not_answer_each_other():
    bursts = kept(photos_of(2, seed=1, repeats=3), 0, 20)
    gallery = Gallery.of(replace(bursts, groups=np.arange(len(bursts)) // 3))
    known = [probe for probe in gallery.probes() if probe.is_known]
    assert sorted(probe.row for probe in known) == [*range(len(bursts))]
    assert max(probe.evidence.nearest[1] for probe in known) < 0.97
    assert (
        np.median([x.evidence.nearest[1] for x in Gallery.of(bursts).probes() if x.is_known]) > 0.97
    )


@pytest.mark.parametrize("draw", ["normal", "exponential", "gumbel"])
def test_the_quantile_keeps_the_rate_of_any_distribution(draw):
    rng, rates = np.random.default_rng(0), []
    for _ in range(30):
        seen, new = 0.3 + 0.1 * getattr(rng, draw)(size=(2, 400))
        thresholds = _shrunken_quantiles(seen, np.ones(400), 0.1, 0)
        rates.append([(new > at_rate(thresholds, rate)).mean() for rate in (0.05, 0.2)])
    assert np.mean(rates, axis=0) == pytest.approx([0.05, 0.2], abs=0.015)


def test_a_tie_between_labels_is_unsure(fitted):
    photos = kept(photos_of(4, seed=1), 0, 20)
    twin = unit_length(photos.vectors[:4] + 1e-2 * np.eye(4, 64, dtype="f"))
    gallery = Embeddings(np.vstack([photos.vectors, twin]), [*photos.labels, *["twin"] * 4])
    for found in answers(rule_for(gallery), gallery, kept(photos_of(5, seed=2), 0, 1)):
        assert (found.verdict, set(found.candidates[:2])) == ("unsure", {"0", "twin"})
        assert found.confidence < 0.6


@pytest.mark.parametrize("count", [2, 3, 10])
def test_several_photos_keep_the_rate_and_name_more(fitted, count):
    rule, gallery = fitted
    groups = photos_of(count, seed=2).vectors.reshape(CLASSES, count, -1)
    labels = np.array([rule.answer(x, gallery.vectors, gallery.labels).label or "" for x in groups])
    assert (labels[KEPT:] != "").mean() <= 0.075
    assert (labels == np.arange(CLASSES).astype(str))[:KEPT].mean() >= right_and_false(*fitted)[0]


def test_near_identical_frames_count_once(fitted):
    rule, gallery = fitted
    first, second = photos_of(1, seed=2).vectors[:2]
    once, often = (
        rule.answer(np.array([*[first] * count, second]), gallery.vectors, gallery.labels)
        for count in (1, 9)
    )
    assert (often.candidates, often.confidence) == (
        once.candidates,
        pytest.approx(once.confidence, abs=1e-3),
    )


def test_matched_points_find_the_design_and_colour_tells_the_variant():
    gallery = kept(photos_of(1, seed=1), 0, 20)
    rule, photo = rule_for(gallery), photos_of(1, seed=2).vectors[101]

    def decided(*matches, **more):
        local = np.zeros((1, len(gallery), 3))
        local[0, 3 : 3 + len(matches)] = matches
        found = rule.decide(evidence_for(rule, gallery, photo, local, **more), Policy())
        return found.verdict, found.candidates[: len(matches)]

    assert decided([200, 196, 0.05]) == ("match", ["3"])
    assert decided([200, 196, 0.7]) == ("unsure", ["3"])
    assert decided([200, 0, 0.7], [200, 196, 0.05]) == ("match", ["4", "3"])
    assert decided([200, 196, 0.05], is_mirrored=True) == ("unsure", ["3"])
    rule = rule._replace(names_mirror_images=True)
    assert decided([200, 196, 0.05], is_mirrored=True) == ("match", ["3"])


def test_trained_classes_are_known_to_be_too_easy():
    """Training has made its classes orthogonal, and a new class is a mixture of a few of them."""
    rng = np.random.default_rng(0)

    def photos(centres, first):
        vectors = centres.repeat(4, axis=0) + 0.05 * rng.normal(size=(4 * len(centres), 64))
        return Embeddings(unit_length(vectors.astype("f")), first + np.arange(len(vectors)) // 4)

    def new(first):
        return photos(unit_length(rng.dirichlet([0.1] * 64, 60)), first)

    gallery = photos(np.eye(64)[:40], 0)
    queries = new(100)
    for held_out, (low, high) in ((None, (0.3, 1)), (new(200), (0, 0.1))):
        rule = rule_for(gallery, None, held_out)
        assert low <= np.mean([bool(x.label) for x in answers(rule, gallery, queries)]) <= high


def test_a_closed_set_always_matches_and_a_threshold_takes_the_nearest_images_label(fitted):
    rule, gallery = fitted
    queries = photos_of(1, seed=2)
    assert all(x.label == x.candidates[0] for x in answers(*fitted, queries, closed_set=True))
    for photo in queries.vectors:
        cosines = gallery.vectors @ photo
        found = rule.decide(evidence_for(rule, gallery, photo), Policy(threshold=0.6))
        assert found.label == (gallery.labels[cosines.argmax()] if cosines.max() >= 0.6 else None)


def test_the_rules_module_works_alone_with_numpy(fitted, tmp_path):
    rule, gallery = fitted
    (tmp_path / "rule.npz").write_bytes(rule.to_bytes())
    copied = runpy.run_path(rule_module.__file__, run_name="__main__")["Rule"]
    queries = kept(photos_of(1, seed=2), 110, 20)
    assert [*map(vars, answers(copied.load(tmp_path / "rule.npz"), gallery, queries))] == [
        *map(vars, answers(rule, gallery, queries))
    ]
    code = (
        "import sys, runpy, numpy; before = set(sys.modules); runpy.run_path(sys.argv[1], {}, "
        "'__main__'); print(*{x.partition('.')[0] for x in set(sys.modules) - before})"
    )
    imported = subprocess.check_output(
        [sys.executable, "-c", code, rule_module.__file__], text=True
    )
    assert set(imported.split()) <= {"numpy", *sys.stdlib_module_names}


def test_very_wide_vectors_get_a_narrow_whitening_that_still_answers():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(3000, 64)))[0].T.astype("f")
    gallery, queries = (
        replace(photos, vectors=photos.vectors @ basis)
        for photos in (kept(photos_of(4, seed=1), 0, 20), kept(photos_of(2, seed=2), 0, 60))
    )
    rule = rule_for(gallery)
    assert rule.space.matrix.shape == (3000, 512)
    right, false = right_and_false(rule, gallery, queries)
    assert right > 0.7
    assert false < 0.1
