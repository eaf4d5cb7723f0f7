"""Real processes, stopped in every way."""

import os
import random
import signal
import subprocess
import time

import pytest

from metric_learning import InputError
from metric_learning.atomic import recover
from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import (
    COMMAND,
    finish,
    read_until,
    rows,
    saved_iterations,
    start,
    tensor_bytes,
    tiny_flags,
    tiny_run,
)

ENDLESS = {"total_iter_num": 10**6, "save_iter_step": 10**6, "checkpoint": "latest"}


def verify_all(run):
    folders = [path for path in run.iterdir() if path.is_dir() and not path.name.startswith(".")]
    for folder in folders:
        read_checkpoint(folder).verify()
    return folders


def test_kill_9_at_any_moment_ends_on_the_same_bits(patterns, tmp_path):
    options = {"total_iter_num": 120, "save_iter_step": 1, "keep_checkpoints": 2, "ema_decay": 0.9}
    whole = tiny_run(patterns, tmp_path / "whole", **options)
    words = tiny_flags(patterns, tmp_path / "killed", checkpoint="latest", **options)
    run, moments = tmp_path / "killed" / "Conv4", random.Random(0)
    for _ in range(4):
        process = start(words)
        read_until(process, ", loss ")
        time.sleep(moments.uniform(0, 0.1))
        process.kill()
        finish(process, -signal.SIGKILL)
        assert verify_all(run)
    finish(start(words))
    for name in ("120", "best"):
        assert tensor_bytes(run / name) == tensor_bytes(whole.folder / name)
    assert rows(run) == rows(whole.folder)
    assert not list(run.glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_run_is_kept_out(number, patterns, tmp_path):
    options = ENDLESS | {"lr_strategy": "constant"}
    process = start(tiny_flags(patterns, tmp_path / "a", **options))
    try:
        read_until(process, "trainbatch 4, lr")
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(InputError, match="another run"):
            tiny_run(patterns, tmp_path / "a", **options)
    finally:
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
    assert "Traceback" not in finish(process, 128 + number)[1]
    (stopped,) = saved_iterations(tmp_path / "a" / "Conv4")
    options["total_iter_num"] = stopped + 3
    rest, whole = (tiny_run(patterns, tmp_path / name, **options) for name in "ab")
    assert tensor_bytes(rest.checkpoint) == tensor_bytes(whole.checkpoint)
    assert rows(rest.folder) == rows(whole.folder)


def test_a_second_ctrl_c_does_not_wait_for_the_step(patterns, tmp_path):
    slow = {"accumulation_steps": 20000, "test_iter_step": 0}
    process = start(tiny_flags(patterns, tmp_path, **ENDLESS | slow))
    read_until(process, "running on")
    time.sleep(5)  # the programs are built, and the step has begun
    for _ in range(2):
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert saved_iterations(tmp_path / "Conv4") == []


def test_a_full_disk_ends_the_run_and_leaves_whole_checkpoints(patterns, tmp_path):
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=6m tmpfs {disk}"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(["sh", "-c", '"$@"', "-", *private, mount], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, to make a small disk")
    script = f'{mount} && "$@"; status=$?; cp -r {disk} {copy}; exit $status'
    words = tiny_flags(patterns, disk, total_iter_num=50, save_iter_step=1)
    _, err = finish(start(words, [*private, script, "-", *COMMAND]), 1)
    assert "No space left" in err and "Traceback" not in err
    assert len(verify_all(copy / "Conv4")) >= 2


def test_a_kill_between_the_two_renames_of_best_is_repaired(tmp_path):
    for name in (".best.replaced", ".best.partial", ".7.replaced", "7"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mark").write_text(name)
    recover(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["7", "best"]
    assert (tmp_path / "best" / "mark").read_text() == ".best.replaced"
    assert (tmp_path / "7" / "mark").read_text() == "7"
