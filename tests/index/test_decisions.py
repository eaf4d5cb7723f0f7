"""Known or unknown, on made-up vectors whose labels differ in how tight they are."""

import json

import numpy as np
import pytest

from metric_learning import Index, InputError
from metric_learning.config.serving import DecisionOptions
from metric_learning.index.deciding.decision import decide
from metric_learning.index.deciding.evidence import NEIGHBOURS, Neighbourhood
from metric_learning.index.deciding.fitting import fit_rule
from metric_learning.index.deciding.rule import Rule
from metric_learning.metrics.embeddings import Embeddings, unit_length
from tests.commands import output_of, refusal, run_command

CLASSES, KEPT = 160, 120


def photos_of(each, seed, burst=1):
    """Some classes are tight and near each other, and some loose: no one cosine suits both."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    is_tight = np.arange(CLASSES) % 2 == 0
    centres = world.normal(size=(CLASSES, 64)) + 1.5 * is_tight[:, None] * world.normal(size=64)
    classes = np.arange(CLASSES).repeat(each)
    noise = rng.normal(size=(len(classes), 64)) * np.where(is_tight, 0.6, 0.9)[classes, None]
    vectors = (centres[classes] + noise).repeat(burst, axis=0)
    vectors += 0.1 * rng.normal(size=vectors.shape)
    return Embeddings(unit_length(vectors.astype(np.float32)), classes.repeat(burst))


def kept(photos):
    return photos.take(np.flatnonzero(photos.labels.astype(int) < KEPT))


def answers(rule, gallery, queries, share=1, **options):
    found = []
    for query in queries.vectors:
        rows = np.argsort(-gallery.vectors @ query)[:NEIGHBOURS]
        around = Neighbourhood(
            query,
            gallery.labels[rows].tolist(),
            gallery.vectors[rows],
            lambda label: gallery.vectors[gallery.labels == label],
        )
        found.append(decide(rule, around, DecisionOptions(**options), share))
    return found


def right_and_false(rule, gallery, **options):
    queries = photos_of(6, seed=2)
    labels = np.array([each.label or "" for each in answers(rule, gallery, queries, **options)])
    is_known = np.isin(queries.labels, gallery.labels)
    return (labels == queries.labels)[is_known].mean(), (labels != "")[~is_known].mean()


@pytest.fixture(scope="module")
def fitted():
    gallery = kept(photos_of(5, seed=1))
    return Rule.from_bytes(fit_rule(gallery.vectors, gallery.labels).to_bytes()), gallery


def test_deciding_by_label_beats_one_cosine_at_the_same_false_match_rate(fitted):
    rule, gallery = fitted
    right, false = right_and_false(rule, gallery)
    assert false < 0.1
    assert right > right_and_false(Rule(rule.calibration), gallery)[0] + 0.25
    assert right_and_false(rule, gallery, false_match_rate=0.3)[1] == pytest.approx(0.3, abs=0.1)


def test_confidence_is_the_share_that_is_right(fitted):
    queries = photos_of(6, seed=2)
    found = answers(*fitted, queries)
    confidences = np.array([each.confidence for each in found])
    is_right = np.array([each.candidates[0] for each in found]) == queries.labels
    for band in (confidences < 0.5, confidences >= 0.5):
        assert confidences[band].mean() == pytest.approx(is_right[band].mean(), abs=0.08)


def test_under_a_filter_a_label_without_rivals_does_not_win_by_default(fitted):
    rule, few = fitted[0], fitted[1].take(np.arange(15))
    right, false = right_and_false(rule, few, share=3 / KEPT)
    assert right > 0.6
    assert false < right_and_false(rule, few)[1] - 0.05


def test_bursts_in_the_gallery_do_not_raise_the_bar(fitted):
    gallery = kept(photos_of(5, seed=1, burst=3))
    right, false = right_and_false(fit_rule(gallery.vectors, gallery.labels), gallery)
    assert right > right_and_false(*fitted)[0] - 0.1
    assert false < 0.1


def test_labels_of_one_image_are_answered(fitted):
    full = fitted[1]
    rows = np.flatnonzero((np.arange(len(full)) % 5 == 0) | (full.labels.astype(int) >= 40))
    for gallery in (full.take(rows), full.take(np.arange(0, len(full), 5))):
        rule, queries = (
            fit_rule(gallery.vectors, gallery.labels),
            photos_of(2, 2).take(np.arange(80)),
        )
        found = answers(rule, gallery, queries)
        assert np.mean([x.label == y for x, y in zip(found, queries.labels, strict=True)]) > 0.3
        assert right_and_false(rule, gallery)[1] < 0.1


def test_a_threshold_is_the_nearest_images_cosine_and_takes_its_label(fitted):
    rule, gallery = fitted
    queries = photos_of(1, seed=2)
    scores = queries.vectors @ gallery.vectors.T
    expected = np.where(scores.max(axis=1) >= 0.7, gallery.labels[scores.argmax(axis=1)], None)
    assert [x.label for x in answers(rule, gallery, queries, threshold=0.7)] == expected.tolist()


def test_eval_gives_the_shares_that_search_gives(embedder, photos, location):
    index = Index(location, embedder)
    files = sorted(photos.glob("*/*.png"))
    stored = [x for x in files if x.parent.name != "class 9" and int(x.stem) < 4]
    index.add(stored, [x.parent.name for x in stored])
    out, err = run_command("eval", "--index", location, "--data", photos, "--json")
    assert "Left out 36 queries" in err
    found, asked = json.loads(out), sorted(set(files) - set(stored))
    given = dict(zip(asked, (x.label for x in index.search(asked)), strict=True))
    known = [given[x] == x.parent.name for x in asked if x.parent.name != "class 9"]
    assert (found["queries"], found["right"]) == (18, pytest.approx(np.mean(known)))
    refused = [given[x] is None for x in asked if x.parent.name == "class 9"]
    assert found["unknown"]["by_label"]["class 9"]["unanswered"] == pytest.approx(np.mean(refused))
    estimate = index.evaluate()
    assert estimate["estimated"] and estimate["unknown"]["queries"] == 36
    assert sum(estimate[kind] for kind in ("right", "wrong", "unanswered")) == pytest.approx(1)
    assert "Estimated from" in output_of("eval", "--index", location)
    assert "leave out --recall_k" in refusal("eval", "--index", location, "--recall_k=1")


def test_an_export_of_an_index_has_that_gallerys_threshold(index, run, location, tmp_path):
    for name, source in (
        ("own", ("--index", location)),
        ("plain", ("--checkpoint", run.checkpoint)),
    ):
        _, err = run_command("export", *source, "--output", tmp_path / name, "--use_gpu=False")
        assert ("warning: The threshold rests on" in err) == (name == "plain")
    own, plain = (
        json.loads((tmp_path / x / "embedder.json").read_text()) for x in ("own", "plain")
    )
    assert (own["threshold"], own["threshold_gallery_images"]) == (index.info()["threshold"], 60)
    assert "export --index" in plain["threshold_limits"]


def test_a_gallery_without_labels_calibrates_no_export(embedder, photos, tmp_path):
    index = Index(tmp_path / "index", embedder)
    index.add(sorted(photos.glob("*/*.png")))
    with pytest.raises(InputError, match="too few labelled"):
        index.export(tmp_path / "out")


def test_a_page_of_matches_claims_nothing_about_being_right(index, photos, location, tmp_path):
    output_of("search", "--index", location, "--html", tmp_path / "out.html", photos / "class 0")
    assert not {"✓", "✗"} & set((tmp_path / "out.html").read_text())
