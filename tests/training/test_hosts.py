"""Paddle's launcher on several hosts, each a network namespace."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest

from tests.runs import finish, read_until, saved_iterations, tiny_flags, tiny_run
from tests.training.hosts import Hosts, kill_with_children
from tests.training.test_ranks import COMPARABLE, assert_follows

SCRIPT = Path(__file__).with_name("held_rank.py")
OPTIONS = COMPARABLE | {"loss_name": "triplet", "train_batch_size": 12, "save_iter_step": 1}


@pytest.fixture
def hosts():
    with Hosts() as made:
        yield made.make(3)


def test_two_hosts_follow_one_process_from_rank_0s_weights(hosts, patterns, tmp_path):
    starts = [
        tiny_run(patterns, tmp_path / f"start{seed}", total_iter_num=0, seed=seed).checkpoint
        for seed in range(2)
    ]
    options = [OPTIONS | {"pretrained_model": each / "weights.safetensors"} for each in starts]
    words = [[SCRIPT, *tiny_flags(patterns, tmp_path / "two", **each)] for each in options]
    launchers = [hosts.launch(number, 2, tmp_path, words[number]) for number in range(2)]
    (out, _), _ = map(finish, launchers)
    one = tiny_run(patterns, tmp_path / "one", **options[0])
    assert_follows(tmp_path / "two" / "Conv4", one.folder)
    megabytes = float(re.search(r"each rank sends ([\d.]+) MB a step", out)[1])
    assert hosts.sent_bytes(1) / 1e6 == pytest.approx(6 * megabytes, rel=0.15)


def test_the_others_end_when_a_host_is_lost_and_the_same_line_resumes(
    hosts, patterns, tmp_path, monkeypatch
):
    run = tmp_path / "shared" / "Conv4"
    words = [SCRIPT, *tiny_flags(patterns, run.parent, checkpoint="latest", **OPTIONS)]

    def launch(count, hold_at):
        monkeypatch.setenv("HOLD_AT", str(hold_at))
        return [hosts.launch(n, count, tmp_path / str(hold_at), words) for n in range(count)]

    def error_of(launcher):
        return re.search(r"^error: (.*)", "".join(finish(launcher, 1)), re.M)[1]

    first, second, cut_off = launch(3, hold_at=3)
    rank_0 = int(read_until(first, "holding in").split()[-1])
    hosts.plug(2, False)
    assert "rank 0 has not answered for 15 s" in error_of(cut_off)
    assert "rank 2 has not answered for 15 s" in error_of(second)
    os.kill(rank_0, signal.SIGUSR1)
    assert "--checkpoint latest" in error_of(first)
    hosts.plug(2, True)

    killed, survivor = launch(2, hold_at=5)
    read_until(killed, "holding in")
    kill_with_children(killed)
    assert "rank 0 is gone" in error_of(survivor)
    assert saved_iterations(run) == [1, 2, 3, 4]

    for launcher in launch(2, hold_at=0):
        finish(launcher)
    assert_follows(run, tiny_run(patterns, tmp_path / "one", **OPTIONS).folder)


def test_a_rank_that_is_stuck_as_in_nccl_ends_only_once_its_peer_is_dead(
    hosts, patterns, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOLD_AT", "2")
    monkeypatch.setenv("AS_NCCL", "1")
    words = [SCRIPT, *tiny_flags(patterns, tmp_path / "run", **OPTIONS)]
    stuck, peer = (hosts.launch(number, 2, tmp_path, words) for number in range(2))
    rank_0 = psutil.Process(int(read_until(stuck, "holding in").split()[-1]))
    with pytest.raises(psutil.TimeoutExpired):
        rank_0.wait(20)
    kill_with_children(peer)
    out, err = stuck.communicate(timeout=90)
    assert stuck.returncode != 0
    assert "error: a rank has not answered for 15 s" in out + err
