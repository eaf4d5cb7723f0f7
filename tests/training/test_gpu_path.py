"""What is meant for GPUs, as far as a CPU can run it; and `doctor`, which checks the rest."""

import re

import numpy as np
import paddle
import pytest

from metric_learning import InputError
from metric_learning.graph import executor, update
from metric_learning.graph.gpu import ChannelsFirstOperators, gpu_operators
from metric_learning.graph.version import check_paddle_version
from metric_learning.kernels.stock import Operators
from metric_learning.training.doctor import compare
from tests.commands import output_of
from tests.runs import tiny_run, weights

STEADY = {"optimizer": "momentum", "lr": 0.001, "kernels": "stock", "test_iter_step": 0}


def use(operators, monkeypatch):
    monkeypatch.setattr(executor, "choose_operators", lambda *_: operators)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "ResNet18", "pretrained_model": "none", "frozen_stages": 2, "freeze_bn": True}],
)
def test_channels_first_trains_the_same_with_two_transposes(
    options, patterns, tmp_path, monkeypatch
):
    options = STEADY | {"total_iter_num": 2, "tensorboard": True} | options
    expected = weights(tiny_run(patterns, tmp_path / "last", **options).checkpoint)
    use(ChannelsFirstOperators(), monkeypatch)
    result = tiny_run(patterns, tmp_path / "first", **options)
    for name, found in weights(result.checkpoint).items():
        np.testing.assert_allclose(found, expected[name], atol=1e-5)
    (events,) = result.folder.glob("tensorboard/events*")
    assert len(re.findall(rb'"pd_op.transpose" ', events.read_bytes())) == 2


@pytest.mark.parametrize("steps", [1, 2])
def test_loss_scaling_changes_no_update_and_recovers_from_overflow(
    steps, patterns, tmp_path, monkeypatch
):
    options = STEADY | {"accumulation_steps": steps, "freeze_bn": True, "weight_decay": 0}
    plain = tiny_run(patterns, tmp_path / "plain", **options).checkpoint
    use(Operators("fp16"), monkeypatch)  # scaled, but computed in fp32
    scaled = tiny_run(patterns, tmp_path / "scaled", **options).checkpoint
    for name, found in weights(scaled).items():
        np.testing.assert_allclose(found, weights(plain)[name], atol=1e-5)
    assert weights(scaled, "optimizer")["loss_scale"] == pytest.approx(2 ** (14 + 6 / 1000), 1e-5)

    monkeypatch.setattr(update, "FIRST_LOSS_SCALE", 2.0**127)
    run = tiny_run(patterns, tmp_path / "over", **options | {"save_iter_step": 1}).folder
    assert weights(run / "1", "optimizer")["loss_scale"] == update.MOST_LOSS_SCALE
    velocities = [
        max(
            np.abs(each).max()
            for name, each in weights(run / n, "optimizer").items()
            if "/" in name
        )
        for n in "12"
    ]
    assert velocities[0] == 0 < velocities[1]

    monkeypatch.undo()
    assert tiny_run(patterns, tmp_path / "rest", checkpoint=run / "3", **options).iteration == 6


@pytest.mark.parametrize("optimizer", ["momentum", "adam", "adamw"])
def test_a_step_that_overflows_moves_nothing(optimizer, patterns, tmp_path, monkeypatch):
    options = STEADY | {"optimizer": optimizer, "weight_decay": 0.1, "clip_norm": 1}
    options |= {"freeze_bn": True, "lr_strategy": "piecewise_decay", "lr_steps": [99]}
    plain = tiny_run(patterns, tmp_path / "plain", **options).folder
    use(Operators("fp16"), monkeypatch)
    scaled = tiny_run(patterns, tmp_path / "scaled", checkpoint=plain / "3", **options).checkpoint
    for name, found in weights(scaled).items():
        np.testing.assert_allclose(found, weights(plain / "6")[name], atol=1e-5)

    monkeypatch.setattr(update, "FIRST_LOSS_SCALE", 3e38)
    options |= {"checkpoint": plain / "3", "total_iter_num": 4}
    overflowed = tiny_run(patterns, tmp_path / "overflowed", **options).checkpoint
    for group in ("weights", "optimizer"):
        after = weights(overflowed, group)
        after.pop("loss_scale", None)
        np.testing.assert_equal(after, weights(plain / "3", group))


@pytest.mark.parametrize(
    ("capability", "precision", "advice"), [((7, 5), "bf16", "fp16"), ((6, 1), "fp16", "fp32")]
)
def test_a_precision_that_the_card_lacks_is_refused(capability, precision, advice, monkeypatch):
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda gpu: capability)
    with pytest.raises(InputError, match=f"Give {advice}"):
        gpu_operators("auto", precision, 0)
    assert gpu_operators("auto", advice, 0).precision == advice


def test_options_of_the_other_device_are_refused():
    with pytest.raises(InputError, match="for the CPU"):
        gpu_operators("fused", "auto", 0)
    with pytest.raises(InputError, match="for GPUs"):
        executor.choose_operators("auto", "fp16")


def test_another_paddle_is_refused_if_older_and_named_if_newer(monkeypatch, caplog):
    monkeypatch.setattr(paddle, "__version__", "2.6.2")
    with pytest.raises(InputError, match=r"(?s)2\.6\.2 is installed.*Paddle's own index"):
        check_paddle_version()
    for version in ("3.3.0.post1", "3.10.0"):
        monkeypatch.setattr(paddle, "__version__", version)
        check_paddle_version()
    assert [message.split()[1] for message in caplog.messages] == ["3.10.0"]


def test_doctor_names_what_is_in_use_and_finds_it_sound():
    out = output_of("doctor", "--precision", "fp32")
    assert re.search(rf"^paddle +{paddle.__version__}$", out, re.M)
    assert re.search(r"^precision +fp32$", out, re.M)
    assert re.findall(r"^(\S+) +ok: ", out, re.M) == ["Conv4", "DINOv2-small"]


def test_doctors_comparison_sees_gradients_of_the_wrong_size(patterns, tmp_path):
    first = tiny_run(patterns, tmp_path / "first", **STEADY, total_iter_num=0).checkpoint
    right, wrong = (
        tiny_run(patterns, tmp_path / str(lr), **STEADY | {"lr": lr}).checkpoint
        for lr in (1e-6, 2e-6)
    )
    assert compare("Conv4", first, right, right).agrees
    assert not compare("Conv4", first, right, wrong).agrees
