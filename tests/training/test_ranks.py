"""Real ranks on 127.0.0.1."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from metric_learning import Config, InputError, train
from metric_learning.training.distributed.processes import _free_ports, _rank_environment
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
        for key in [key for key, value in theirs.items() if isinstance(value, str)]:
            assert ours.pop(key) == theirs.pop(key)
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


def by_hand(*commands, **environment):
    """One rank for each list of words, set up as a launcher would."""
    ports = _free_ports(len(commands) + 1)
    script = [sys.executable, Path(__file__).with_name("held_rank.py")]
    return [
        start(words, script, **_rank_environment(rank, ports, False), **environment)
        for rank, words in enumerate(commands)
    ]


def test_ranks_whose_data_or_options_differ_are_refused(patterns, photos, tmp_path):
    next(photos.rglob("*.png")).unlink()
    out = tmp_path / "out"
    for rank in by_hand(tiny_flags(patterns, out), tiny_flags(photos, out, weight_decay=0.5)):
        assert "differ in the data, --weight_decay." in finish(rank, 2)[1]


def test_a_frozen_rank_0_ends_the_others_within_the_timeout(patterns, tmp_path):
    first, second = by_hand(*[tiny_flags(patterns, tmp_path)] * 2, HOLD_AT="2")
    try:
        read_until(first, "holding in")
        first.send_signal(signal.SIGSTOP)
        _, err = finish(second, 1)
    finally:
        first.kill()
    assert "rank 0 has not answered for 15 s" in err and "Traceback" not in err


def test_a_rank_may_be_slower_than_the_collectives_timeout(patterns, tmp_path):
    def dawdle(event):
        time.sleep(33 * (event.kind == "step" and event.iteration == 1))

    assert tiny_run(patterns, tmp_path, {"callbacks": [dawdle]}, devices=2).iteration == 6


@needs_proc
@pytest.mark.parametrize("victim", ["rank", "parent", "interrupt", "frozen"])
def test_ranks_listen_only_on_loopback_and_leave_no_process_behind(victim, patterns, tmp_path):
    process = start(tiny_flags(patterns, tmp_path, **ENDLESS), CPU_NUM="2")
    read_until(process, "trainbatch 4, lr")
    store, *ranks = children(process)
    assert len(ranks) == 2
    sockets = [x for pid in (store, *ranks) for x in psutil.Process(pid).net_connections()]
    assert {x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    if victim == "rank":
        os.kill(ranks[1], signal.SIGKILL)
        _, err = finish(process, 1)
        assert "died" in err and "Traceback" not in err
    elif victim == "parent":
        process.kill()
        finish(process, -signal.SIGKILL)
    elif victim == "frozen":
        os.kill(ranks[0], signal.SIGSTOP)
        process.terminate()
        finish(process, 143)
    else:
        process.send_signal(signal.SIGINT)
        finish(process, 130)
        assert len(saved_iterations(tmp_path / "Conv4")) == 1
    wait_until(lambda: not any(map(is_alive, [store, *ranks])))


def test_a_batch_that_does_not_divide_is_refused(patterns, tmp_path):
    with pytest.raises(InputError, match="does not divide among 3"):
        tiny_run(patterns, tmp_path, devices=3)
