import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from metric_learning.errors import InputError
from metric_learning.metrics.calibration import TRAINED, calibrate, calibrate_on_held_out
from metric_learning.metrics.comparison import compare, in_order_of
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.pairs import pair_scores
from metric_learning.metrics.scores import score, score_task
from metric_learning.metrics.task import Task
from tests.metrics.brute_force import clustered, counted_pairs, retrieval_tests


@given(retrieval_tests(), st.sampled_from([0.001, 0.1, 0.5]))
def test_the_false_non_match_rate_is_that_of_the_lowest_allowed_threshold(test, rate):
    pairs = [pair for i in range(len(test[0])) for pair in counted_pairs(*test, i)]
    same, other = (np.array([s for s, right in pairs if right == kind]) for kind in (True, False))
    assume(len(same) and len(other))
    allowed = [t for t in np.arange(-1.125, 1.2, 0.25) if (other >= t).mean() <= rate]
    scores = score_task(Task(*test), [1], false_match_rates=[rate])
    assert scores.metrics[f"fnmr@fmr={rate:g}"] == pytest.approx((same < min(allowed)).mean())


def test_a_sample_of_the_pairs_gives_nearly_the_rate_of_all():
    task = Task(clustered(40, 30, noise=1.0))
    sampled, everything = pair_scores(task, most=20_000), pair_scores(task)
    assert len(sampled.same) <= 20_000 < len(everything.same)
    rates = [pairs.false_non_match_rate(0.05) for pairs in (sampled, everything)]
    assert rates[0] == pytest.approx(rates[1], abs=0.03)


def test_costly_metrics_come_only_when_asked_for():
    task = Task(clustered(5, 20, noise=0.01))
    assert list(score_task(task, [1]).metrics) == ["recall@1", "map@r", "r_precision"]
    asked = score_task(task, [1], ["nmi", "mrr"]).metrics
    assert asked["nmi"] == pytest.approx(1)
    assert "map" not in asked
    assert score_task(Task(clustered(5, 100, noise=100)), [1], ["nmi"]).metrics["nmi"] < 0.05


def test_scores_by_class_and_by_category():
    vectors = [[1, 0], [1, 0.1], [0, 1], [1, 0.4], [-1, 0], [-1, 0.1]]
    scores = score(Embeddings(vectors, list("aabbcc"), categories=list("xxxxyy")))
    assert {name: row["recall@1"] for name, row in scores.by_class().items()} == {
        "a": 1,
        "b": 0.5,
        "c": 1,
    }
    assert scores.by_category()["x"]["queries"] == 4
    assert scores.by_category()["x"]["recall@1"] == 0.75


def test_one_class_gives_no_interval():
    assert score(clustered(1, 5, noise=1)).intervals == {}


def test_a_comparison_separates_a_real_gain_from_noise():
    good, poor = (score(clustered(60, 8, noise)) for noise in (0.8, 1.2))
    assert compare(good, poor, "").differences["recall@1"].verdict == "better"
    assert compare(poor, good, "").differences["recall@1"].verdict == "worse"
    assert not compare(good, good, "").differences["recall@1"].significant
    equals = [score(clustered(60, 8, 1.0, seed=seed)) for seed in range(20)]
    pairs = zip(equals[::2], equals[1::2], strict=True)
    assert sum(compare(*pair, "").differences["map@r"].significant for pair in pairs) <= 2


def test_a_baseline_may_list_the_images_in_another_order_but_not_other_images():
    ours = Embeddings(np.eye(4), list("aabb"), list("zxyw"))
    assert (in_order_of(ours, ours.take([2, 0, 3, 1]), "b.npz").vectors == np.eye(4)).all()
    for labels, paths in (("aabb", "zxyq"), ("abab", "zxyw")):
        with pytest.raises(InputError, match="same images"):
            in_order_of(ours, Embeddings(np.eye(4), list(labels), list(paths)), "b.npz")


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_new_classes_pass_the_threshold_at_the_chosen_rate(rate):
    pool = clustered(1500, 3, noise=0.5)
    gallery, unknown = pool.take(np.arange(1800)), pool.take(np.arange(1800, 4500))
    threshold = calibrate(Task(gallery)).threshold(rate)
    unit = [v / np.linalg.norm(v, axis=1)[:, None] for v in (unknown.vectors, gallery.vectors)]
    assert ((unit[0] @ unit[1].T).max(axis=1) >= threshold).mean() == pytest.approx(rate, rel=0.3)


def test_calibration_avoids_trained_classes_and_pictures_filed_twice():
    task = Task(Embeddings([[1, 0], [1, 0], [0.6, 0.8], [0, 1]], list("abcd")))
    assert calibrate(task).stranger_scores == (0.8, 0.8)
    assert calibrate_on_held_out(task, ["c"]).stranger_scores == (0.8,)
    assert calibrate_on_held_out(task, list("abcd")).basis == TRAINED
    assert calibrate(Task(clustered(1, 5, noise=1))) is None
