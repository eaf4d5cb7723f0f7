"""Real ranks on 127.0.0.1."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from metric_learning import Config, InputError, train
from tests.runs import (
    finish,
    read_until,
    rows,
    saved_iterations,
    start,
    tensor_bytes,
    tiny_flags,
    tiny_run,
    wait_until,
    weights,
)

# Adam would blow rounding differences up into whole steps.
COMPARABLE = {"freeze_bn": True, "optimizer": "momentum", "lr": 0.001, "test_batch_size": 4}
ENDLESS = {"total_iter_num": 10**6, "save_iter_step": 10**6}
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def assert_follows(run, reference):
    for ours, theirs in zip(rows(run), rows(reference), strict=True):
        assert ours.pop("part") == theirs.pop("part")
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)
    for name, expected in weights(reference / "6").items():
        np.testing.assert_allclose(weights(run / "6")[name], expected, atol=1e-4)


def children(process):
    listed = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    return [int(pid) for pid in listed.split()]


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("loss", ["arcmargin", "triplet"])
def test_two_ranks_follow_one_and_resume_as_one(loss, patterns, tmp_path):
    options = COMPARABLE | {"loss_name": loss, "test_fraction": 0.5}
    one = tiny_run(patterns, tmp_path / "one", **options)
    two = tiny_run(patterns, tmp_path / "two", devices=2, **options)
    assert_follows(two.folder, one.folder)
    rest = train(Config(checkpoint=two.folder / "3", devices=1, model_save_dir=tmp_path / "rest"))
    assert_follows(rest.folder, one.folder)


def test_two_ranks_resume_to_the_same_bits(patterns, tmp_path):
    whole = tiny_run(patterns, tmp_path / "whole", devices=2, ema_decay=0.9, accumulation_steps=2)
    rest = train(Config(checkpoint=whole.folder / "3", model_save_dir=tmp_path / "rest"))
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)


def test_paddles_launcher(patterns, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        master = f"127.0.0.1:{server.getsockname()[1]}"
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--master", master]
    launcher += ["--host", "127.0.0.1", "--nproc_per_node", "2", "--log_dir", tmp_path / "logs"]
    launcher += [Path(__file__).parents[2] / "metric_learning" / "__main__.py"]
    words = tiny_flags(patterns, tmp_path / "two", **COMPARABLE)
    finish(start(words, launcher, POD_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo"))
    one = tiny_run(patterns, tmp_path / "one", **COMPARABLE)
    assert_follows(tmp_path / "two" / "Conv4", one.folder)
    assert "ranks 2" in (tmp_path / "two" / "Conv4" / "train.log").read_text()


def test_a_rank_may_be_slower_than_the_collectives_timeout(patterns, tmp_path):
    def dawdle(event):
        time.sleep(33 * (event.kind == "step" and event.iteration == 1))

    assert tiny_run(patterns, tmp_path, {"callbacks": [dawdle]}, devices=2).iteration == 6


@needs_proc
@pytest.mark.parametrize("victim", ["rank", "parent", "interrupt"])
def test_no_process_is_left_behind(victim, patterns, tmp_path):
    process = start(tiny_flags(patterns, tmp_path, **ENDLESS), CPU_NUM="2")
    read_until(process, "trainbatch 4, lr")
    ranks = children(process)
    assert len(ranks) == 2
    if victim == "rank":
        os.kill(ranks[1], signal.SIGKILL)
        _, err = finish(process, 1)
        assert "died" in err and "Traceback" not in err
    elif victim == "parent":
        process.kill()
        finish(process, -signal.SIGKILL)
    else:
        process.send_signal(signal.SIGINT)
        finish(process, 130)
        assert len(saved_iterations(tmp_path / "Conv4")) == 1
    wait_until(lambda: not any(map(is_alive, ranks)))


def test_a_batch_that_does_not_divide_is_refused(patterns, tmp_path):
    with pytest.raises(InputError, match="does not divide among 3"):
        tiny_run(patterns, tmp_path, devices=3)
