import numpy as np
import paddle
import pytest

from metric_learning.errors import InputError
from metric_learning.losses.result import Loss
from metric_learning.losses.table import loss_term
from tests.losses import formulas
from tests.losses.program import LossProgram

BATCH, WIDTH, CLASSES = 12, 5, 9
LABELS = np.arange(BATCH) // 3


def embeddings(seed=0):
    return np.random.default_rng(seed).normal(size=(BATCH, WIDTH))


def program(*terms, **keywords):
    return LossProgram(terms, BATCH, WIDTH, CLASSES, **keywords)


def test_a_weighted_list_is_summed_and_each_loss_logged():
    terms = loss_term("triplet", 0.5), loss_term("triplet", 2, margin=1), loss_term("softmax")
    run, x = program(*terms), embeddings()
    result = run(x, LABELS)
    scores = x @ run.read("softmax.centres").T
    ranks = (scores > scores[np.arange(BATCH), LABELS][:, None]).sum(1)
    nearest = np.argsort(formulas.squares(formulas.unit(x)))[:, 1]
    logged = {
        "acc1": np.mean(ranks < 1),
        "acc5": np.mean(ranks < 5),
        "recall": np.mean(LABELS[nearest] == LABELS),
        "triplet": formulas.triplet(x, LABELS),
        "triplet_2": formulas.triplet(x, LABELS, margin=1),
        "softmax": formulas.cross_entropy(scores, LABELS),
    }
    total = 0.5 * logged["triplet"] + 2 * logged["triplet_2"] + logged["softmax"]
    scalars = {key: float(value) for key, value in result.items() if not key.startswith("d_")}
    assert scalars == pytest.approx({"loss": total, **logged}, rel=1e-4)
    assert list(scalars) == ["loss", *logged]


def test_fewer_than_five_classes_are_all_in_the_top_five():
    result = LossProgram([loss_term("arcmargin")], BATCH, WIDTH, 4)(embeddings(), LABELS)
    assert result["acc5"] == pytest.approx(1)


@pytest.mark.parametrize("size", [5, 30])
def test_the_memory_keeps_the_newest_embeddings(size):
    run = program(loss_term("supcon", memory_size=size))
    for seed in range(3):
        run(embeddings(seed), LABELS + seed)
    newest = np.concatenate([formulas.unit(embeddings(seed)) for seed in (2, 1, 0)])
    np.testing.assert_allclose(run.read("supcon.memory.vectors"), newest[:size], atol=1e-6)
    labels = np.concatenate([LABELS + 2, LABELS + 1, LABELS])
    np.testing.assert_array_equal(run.read("supcon.memory.labels"), labels[:size])


def test_a_restored_memory_gives_the_same_bits():
    first, second = (program(loss_term("circle", memory_size=20)) for _ in range(2))
    first(embeddings(1), LABELS)
    for key in first.names:
        second.write(key, first.read(key))
    np.testing.assert_equal(second(embeddings(), LABELS), first(embeddings(), LABELS))


def test_the_gradient_sees_the_memory_from_before_the_step():
    term = loss_term("multi_similarity", miner="none", memory_size=20)
    training, fixed = program(term), program(term, training=False)
    training(embeddings(1), LABELS)
    for key in training.names:
        fixed.write(key, training.read(key))
    x, direction = embeddings(), embeddings(2) * 1e-3
    rise = (fixed(x + direction, LABELS)["loss"] - fixed(x - direction, LABELS)["loss"]) / 2
    slope = (training(x, LABELS)["d_embeddings"] * direction).sum()
    assert slope == pytest.approx(rise, rel=0.02)


def test_a_function_of_the_users_own():
    def shrink(embeddings, labels):
        return Loss(embeddings.square().mean(), {"offset": embeddings.mean()})

    x = embeddings()
    result = program(custom=shrink)(x, LABELS)
    assert result["loss"] == pytest.approx(np.mean(x**2))
    assert result["offset"] == pytest.approx(x.mean(), abs=1e-6)
    np.testing.assert_allclose(result["d_embeddings"], 2 * x / x.size, rtol=1e-5)


class CentreLoss(paddle.nn.Layer):
    def __init__(self, class_dim, width):
        super().__init__()
        self.means = self.create_parameter([class_dim, width])

    def forward(self, embeddings, labels):
        return (embeddings - paddle.gather(self.means, labels)).square().mean()


def test_a_layer_of_the_users_own_has_its_parameters_trained_and_named():
    run, x = program(loss_term("triplet"), custom=CentreLoss), embeddings()
    result = run(x, LABELS)
    own = np.mean((x - run.read("custom.means")[LABELS]) ** 2)
    assert result["loss"] == pytest.approx(own + formulas.triplet(x, LABELS), rel=1e-4)
    assert result["d_custom.means"].any()


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        (lambda embeddings, labels: embeddings.sum(axis=1), r"scalar, not shape \[12\]"),
        (lambda embeddings, labels: 0.5, "scalar, not float"),
        (CentreLoss(CLASSES, WIDTH), "Pass the class CentreLoss itself"),
    ],
)
def test_a_mistaken_loss_of_the_users_own_is_explained(custom, message):
    with pytest.raises(InputError, match=message):
        program(custom=custom)
