"""Each in a process of its own, since the limit is the whole process's."""

import json
import sys
from importlib import import_module

import numpy as np
import pytest

from metric_learning.checkpoint.format import read_checkpoint
from tests.runs import finish, start, tiny_flags

REPORT = """
import json, sys
from metric_learning.cli.main import main
assert main(sys.argv[1:]) == 0
import cv2, numpy, threadpoolctl
pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
print(json.dumps(sorted(pools | {cv2.getNumThreads()})))
"""
MANY = {"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"}


def pool_sizes(words, **environment):
    out, _ = finish(start(words, [sys.executable, "-c", REPORT], **environment))
    return json.loads(out.splitlines()[-1])


def test_the_flag_binds_numpy_and_opencv_in_commands_without_a_model(patterns, tmp_path):
    np.savez(tmp_path / "e.npz", embeddings=np.eye(4), labels=[0, 0, 1, 1])
    assert pool_sizes(["eval", "--embeddings", tmp_path / "e.npz", "--threads=1"], **MANY) == [1]
    assert pool_sizes(["check", "--data", patterns, "--threads=1"], **MANY) == [1]


def test_small_products_leave_numpys_threads_as_they_were():
    program = """
import json, numpy, threadpoolctl
from metric_learning.threads import small_products
sizes = lambda: [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
threadpoolctl.threadpool_limits(2)
with small_products():
    within = sizes()
print(json.dumps([within, sizes()]))
"""
    out, _ = finish(start([], [sys.executable, "-c", program]))
    assert json.loads(out) == [[1], [2]]


def test_the_environment_is_the_default(patterns):
    environment = MANY | {"OMP_NUM_THREADS": "1"}
    assert pool_sizes(["check", "--data", patterns], **environment) == [1]


def test_ranks_share_the_threads_which_stay_out_of_the_checkpoint(patterns, tmp_path):
    flags = tiny_flags(patterns, tmp_path, total_iter_num=1, threads=6, devices=2)
    out, err = finish(start(flags, **MANY))
    assert "ranks 2, threads 3," in out and "OMP_NUM_THREADS" not in err
    assert "threads" not in read_checkpoint(tmp_path / "Conv4" / "1").record.options
    assert "threads" not in (tmp_path / "Conv4" / "config.yaml").read_text()


@pytest.mark.parametrize(
    "command",
    ["train", "eval", "embed", "export", "check", "search", "serve", "group", "index_add"],
)
def test_commands_that_compute_take_the_flag(command):
    assert "threads" in import_module(f"metric_learning.cli.{command}").Arguments.model_fields
