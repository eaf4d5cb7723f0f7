from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metric_learning.losses.table import LOSSES, MINERS, loss_term
from tests.losses import formulas
from tests.losses.program import LossProgram

BATCH, WIDTH, CLASSES = 8, 4, 6
PAIRED = np.array([3, 3, 0, 0, 5, 5, 1, 1])


@cache
def program(name, **options):
    return LossProgram([loss_term(name, **options)], BATCH, WIDTH, CLASSES)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-4 * max(np.abs(expected).max(), 0.05))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("softmax", {}),
        ("smooth_l1", {}),
        ("smooth_l1", {"embedding_length": 0.5}),
        ("arcmargin", {}),
        ("arcmargin", {"arc_scale": 30, "arc_margin": 1.2}),
        ("arcmargin", {"arc_margin": 0.5, "arc_easy_margin": True}),
        ("triplet", {}),
        ("triplet", {"margin": 0.9}),
        ("triplet", {"margin": 0.9, "miner": "semihard"}),
        ("quadruplet", {}),
        ("quadruplet", {"margin": 0.5}),
        ("eml", {}),
        ("eml", {"embedding_length": 2}),
        ("npairs", {}),
        ("npairs", {"embedding_length": 3}),
        ("npairs", {"npairs_reg_lambda": 0.3}),
    ],
)
@settings(max_examples=6)
@given(seed=st.integers(0, 10_000))
def test_value_and_gradients_match_numpy(name, options, seed):
    rng = np.random.default_rng(seed)
    run = program(name, **options)
    labels = PAIRED if name == "npairs" else rng.permutation([0, 0, 0, 1, 1, 2, 4, 4])
    inputs = {"embeddings": rng.normal(size=(BATCH, WIDTH))}
    for key in run.names:
        inputs[key] = rng.normal(size=run.read(key).shape)
        run.write(key, np.float32(inputs[key]))

    def expected(**changed):
        embeddings, *parameters = (inputs | changed).values()
        return getattr(formulas, name)(embeddings, labels, *parameters, **options)

    result = run(inputs["embeddings"], labels)
    assert_close(result["loss"], expected())
    for key, value in inputs.items():
        gradient = formulas.finite_differences(lambda at, key=key: expected(**{key: at}), value)
        assert_close(result[f"d_{key}"], gradient)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in LOSSES]
    + [(name, {"miner": miner}) for name in ("triplet", "circle") for miner in MINERS[1:]],
)
def test_degenerate_batches_give_finite_losses_and_gradients(name, options):
    run = program(name, **options)
    spread = np.random.default_rng(0).normal(size=(BATCH, WIDTH))
    axis = np.tile(np.eye(WIDTH)[0], (BATCH, 1))
    for key in run.names:
        if key.endswith(".centres"):
            run.write(key, np.float32(np.broadcast_to(axis[0], run.read(key).shape)))
    for embeddings in (spread, spread * 1e3, spread * 0, axis, -axis, spread[PAIRED]):
        for labels in (PAIRED, np.zeros(BATCH), np.arange(BATCH) % CLASSES):
            for key, value in run(embeddings, labels).items():
                assert np.isfinite(value).all(), key


@pytest.mark.parametrize("name", ["triplet", "quadruplet", "eml", "circle", "multi_similarity"])
@pytest.mark.parametrize("labels", [np.zeros(BATCH), np.arange(BATCH)])
def test_a_batch_without_a_triplet_teaches_nothing(name, labels):
    result = program(name)(np.random.default_rng(0).normal(size=(BATCH, WIDTH)), labels)
    assert result["loss"] == 0
    assert not result["d_embeddings"].any()


@pytest.mark.parametrize("miner", ["none", "hard", "multi_similarity"])
def test_collapsed_embeddings_cost_the_triplet_margin(miner):
    result = program("triplet", miner=miner)(np.ones((BATCH, WIDTH)), PAIRED)
    assert result["loss"] == pytest.approx(0.1, abs=1e-5)


def test_the_target_logit_falls_steadily_as_the_angle_grows():
    run = LossProgram([loss_term("arcmargin", arc_scale=2, arc_margin=0.5)], 1, 3, 2)
    run.write("arcmargin.centres", np.float32([[1, 0, 0], [0, 0, 1]]))  # the other logit stays 0
    angles = np.linspace(0, np.pi, 60)
    losses = [run([[np.cos(angle), np.sin(angle), 0]], [0])["loss"] for angle in angles]
    assert (np.diff(losses) > 0).all()


def test_eml_survives_distances_that_overflow_exp():
    embeddings = np.random.default_rng(0).normal(size=(BATCH, WIDTH)) * 30 + 1000
    assert_close(program("eml")(embeddings, PAIRED)["loss"], formulas.eml(embeddings, PAIRED))


def test_npairs_takes_any_positive_of_a_repeated_class_as_right():
    labels = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    result = program("npairs", npairs_reg_lambda=0)(np.eye(WIDTH)[labels] * 5, labels)
    assert result["loss"] == pytest.approx(np.log(2), abs=1e-4)
    assert np.abs(result["d_embeddings"]).max() < 1e-5
