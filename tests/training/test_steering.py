import math
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metric_learning import Config
from metric_learning.checkpoint import format as record
from metric_learning.checkpoint.format import Progress, read_checkpoint
from metric_learning.training.planning.schedule import (
    iterations_for,
    learning_rate,
    phase_at,
)
from metric_learning.training.progress import record_test
from tests.runs import rows, tiny_run, weights

PLAIN = {"crop_scale": "1,1", "flip": False, "freeze_bn": True, "test_iter_step": 0}
SGD = PLAIN | {"optimizer": "momentum", "momentum": 0, "weight_decay": 0, "warmup_iter_num": 0}
SGD |= {"lr": 0.1, "lr_strategy": "constant", "classifier_lr_scale": 1, "loss_name": "softmax"}


def flat(checkpoint, group="weights"):
    return np.concatenate([each.ravel() for _, each in sorted(weights(checkpoint, group).items())])


@pytest.mark.parametrize("optimizer", ["momentum", "adam", "adamw"])
def test_updates_follow_the_formulas(optimizer, patterns, tmp_path):
    class Bowl(paddle.nn.Layer):
        def __init__(self, class_dim, width):
            super().__init__()
            start = paddle.nn.initializer.Constant(2.0)
            self.place = self.create_parameter([3], default_initializer=start)

        def forward(self, embeddings, labels):
            return self.place.square().sum() + 0 * embeddings.mean()

    options = {"lr": 0.05, "weight_decay": 0.3, "warmup_iter_num": 3, "classifier_lr_scale": 2}
    result = tiny_run(patterns, tmp_path, {"loss": Bowl}, optimizer=optimizer, **PLAIN, **options)
    place, first, second = 2.0, 0.0, 0.0
    for step in range(1, 7):
        lr = 0.1 * min(1, step / 3) * (1 + math.cos(math.pi * (step - 1) / 6)) / 2
        gradient = 2 * place + 0.3 * place * (optimizer != "adamw")
        if optimizer == "momentum":
            first = 0.9 * first + gradient
            place -= lr * first
            continue
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        place *= 1 - lr * 0.3 * (optimizer == "adamw")
        place -= lr * first / (1 - 0.9**step) / math.sqrt(second / (1 - 0.999**step))
    np.testing.assert_allclose(weights(result.checkpoint)["loss.custom.place"], place, rtol=1e-4)


def test_accumulation_matches_the_large_batch(patterns, tmp_path):
    large = tiny_run(patterns, tmp_path / "a", train_batch_size=12, **SGD)
    pieces = tiny_run(patterns, tmp_path / "b", train_batch_size=4, accumulation_steps=3, **SGD)
    np.testing.assert_allclose(flat(pieces.checkpoint), flat(large.checkpoint), atol=2e-4)


def test_clipping_bounds_the_step_and_the_average_follows_the_weights(patterns, tmp_path):
    options = SGD | {"clip_norm": 0.01, "ema_decay": 0.2, "save_iter_step": 1}
    run = tiny_run(patterns, tmp_path, **options).folder
    assert np.linalg.norm(flat(run / "6") - flat(run / "5")) == pytest.approx(0.001, rel=1e-2)
    earlier, later = weights(run / "5", "averaged"), weights(run / "6", "averaged")
    current = weights(run / "6")
    for name in later:
        np.testing.assert_allclose(
            later[name], 0.2 * earlier[name] + 0.8 * current[name], atol=2e-7
        )
    assert any(not np.array_equal(later[name], current[name]) for name in later)


def test_cached_views_train_as_the_images_would(patterns, tmp_path):
    options = SGD | {"frozen_stages": 2, "lr": 0.01}
    direct = tiny_run(patterns, tmp_path / "a", **options)
    cached = tiny_run(patterns, tmp_path / "b", cached_views=2, **options)
    capped = tiny_run(patterns, tmp_path / "c", cached_views=2, view_cache_mb=0, **options)
    np.testing.assert_allclose(flat(cached.checkpoint), flat(direct.checkpoint), atol=1e-3)
    assert not np.array_equal(flat(cached.checkpoint), flat(direct.checkpoint))
    assert np.array_equal(flat(capped.checkpoint), flat(direct.checkpoint))


def test_a_plateau_cuts_the_rate_and_patience_ends_the_run(patterns, tmp_path):
    options = {"lr": 1e-12, "lr_strategy": "plateau", "lr_decay_factor": 0.5, "patience": 5}
    options |= {"test_iter_step": 1, "display_iter_step": 1, "total_iter_num": 50}
    result = tiny_run(patterns, tmp_path, **SGD | options)
    rates = [row["lr"] / 1e-12 for row in rows(result.folder, "train")]
    assert rates == pytest.approx([1, 1, 0.5, 0.5, 0.25])
    assert result.checkpoint.name == "5"


def test_best_follows_the_validation_part(patterns, tmp_path, capsys):
    options = {"loss_name": "triplet", "test_iter_step": 1, "total_iter_num": 12}
    result = tiny_run(patterns, tmp_path, validation_fraction=0.4, **options)
    validation = rows(result.folder, "validation")
    top = max(validation, key=lambda row: (row["recall@1"], row["map@r"]))
    assert read_checkpoint(result.best).iteration == top["iteration"]
    assert all(row["loss"] > 0 for row in validation)
    assert "optimistic" not in capsys.readouterr().out


def test_a_callback_stops_the_run_with_a_test_and_a_save(patterns, tmp_path):
    heard = []

    def callback(event):
        heard.append((event.kind, event.iteration))
        return event.iteration == 2

    assert tiny_run(patterns, tmp_path, {"callbacks": [callback]}).checkpoint.name == "2"
    assert heard[:5] == [("test", 0), ("save", 0), ("step", 1), ("step", 2), ("test", 2)]


def test_map_at_r_breaks_a_tie_for_best():
    validated = SimpleNamespace(validation=object())
    plan = SimpleNamespace(config=Config(), progress=Progress(), dataset=validated)
    scores = [(1, 0.8), (1, 0.9), (1, 0.9), (0.9, 1)]
    tests = [record.Tested(iteration=0, recall=r, test_recall=0, map_at_r=m) for r, m in scores]
    assert [record_test(plan, each) for each in tests] == [True, True, False, False]


def test_piecewise_decay_cuts_after_its_steps():
    config = Config(lr=1, lr_strategy="piecewise_decay", lr_steps="2,3", lr_decay_factor=0.5)
    rates = [learning_rate(config, Progress(iteration=done)) for done in range(5)]
    assert rates == [1, 1, 0.5, 0.25, 0.25]


@given(
    st.dictionaries(st.integers(0, 30), st.integers(1, 9)), st.integers(1, 400), st.integers(1, 3)
)
def test_epochs_count_the_images_of_each_stage(sizes, images, accumulation):
    stages = [{"after": after, "train_batch_size": size} for after, size in sorted(sizes.items())]
    config = Config(train_batch_size=5, stages=stages, accumulation_steps=accumulation)
    seen = updates = 0
    while seen < images:
        seen += phase_at(config, updates).config.train_batch_size * accumulation
        updates += 1
    assert iterations_for(config, images) == updates
