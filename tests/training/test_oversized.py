import paddle
import pytest

from metric_learning import Config
from metric_learning.graph.executor import Executor, Net
from metric_learning.graph.footprint import peak_bytes
from tests.commands import refusal
from tests.runs import tiny_flags


@pytest.mark.parametrize(
    "options",
    [
        {"class_dim": 10**9},
        {"class_dim": 10**12},
        {"class_dim": 10**30},
        {"train_batch_size": 65536, "image_shape": "3,512,512"},
        {"image_shape": "3,4096,4096", "train_batch_size": 4096},
        {"stages": "[{after: 2, train_batch_size: 65536}]", "loss_name": "triplet"},
        {"embedding_size": 65536, "loss_name": "contrastive", "memory_size": 10**6},
        {"accumulation_steps": 65536, "image_shape": "3,1024,1024"},
        {"accumulation_steps": 10**9},
        {"test_batch_size": 10**30},
        {"total_iter_num": 10**400},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_cannot_fit_gets_one_message_and_leaves_nothing(
    options, patterns, tmp_path, monkeypatch
):
    monkeypatch.setattr("metric_learning.training.memory.memory_bytes", lambda: 16 * 10**9)
    message = refusal(*tiny_flags(patterns, tmp_path / "out", **options))
    flag = next(iter(options)).replace("stages", "train_batch_size")
    assert f"--{flag}" in message and message.count("error: ") == 1
    assert not (tmp_path / "out").exists()


def test_the_peak_counts_what_is_alive_at_one_time():
    def net(operators):
        kept = paddle.static.data("inputs", [-1, 1000]).exp()
        value = kept
        for _ in range(20):
            value = value.sin()
        return Net({"sum": (value * kept * paddle.create_parameter([1000], "float32")).sum()})

    program = Executor(Config(kernels="stock")).build(net)
    assert peak_bytes(program, batch_size=50) == 4000 + 3 * 50 * 4000
