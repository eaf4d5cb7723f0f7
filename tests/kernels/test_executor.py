"""The executor as its callers meet it: from any thread, with their own Paddle state untouched."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

from metric_learning import Embedder
from metric_learning.config.model import DeviceOptions
from metric_learning.graph.executor import Executor, Net

IMAGES = list(np.random.default_rng(0).integers(256, size=(6, 16, 16, 3), dtype=np.uint8))


def load(**options):
    return Embedder.load(model="Conv4", image_shape=(3, 16, 16), **options)


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_threads_share_embedders_and_start_their_own_at_the_same_time(kernels):
    shared = load(kernels=kernels)
    expected, together = shared.embed(IMAGES), threading.Barrier(len(IMAGES))

    def embed(index):
        embedder = shared if index % 3 else load(kernels=kernels)
        together.wait(300)
        return [embedder.embed(IMAGES[index:]) for _ in range(5)]

    with ThreadPoolExecutor(len(IMAGES)) as pool:
        for index, turns in enumerate(pool.map(embed, range(len(IMAGES)))):
            for vectors in turns:
                np.testing.assert_allclose(vectors, expected[index:], atol=1e-5)


def test_paddle_may_be_imported_by_a_thread_that_then_ends():
    code = """
import threading, numpy, metric_learning
embedder = metric_learning.Embedder.load(model="Conv4", image_shape=(3, 16, 16))
image, vectors = numpy.full((16, 16, 3), 9, numpy.uint8), []
for _ in range(2):
    thread = threading.Thread(target=lambda: vectors.append(embedder.embed(image)))
    thread.start()
    thread.join()
assert numpy.array_equal(vectors, [embedder.embed(image)] * 2)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=600)


def test_the_callers_device_mode_and_random_numbers_are_left_alone():
    place = paddle.set_device("cpu")
    paddle.seed(5)
    expected = paddle.rand([3]).numpy()
    paddle.seed(5)
    with paddle.no_grad():
        load().embed(IMAGES)
        assert not paddle.is_grad_enabled()
    assert paddle.base.framework._current_expected_place_() is place
    np.testing.assert_array_equal(paddle.rand([3]).numpy(), expected)


def test_a_thread_that_starts_while_a_program_is_built_computes_eagerly():
    def net(operators):
        assert in_new_thread(lambda: float(paddle.ones([2]).sum())) == 2
        return Net({"y": paddle.static.data("x", [1]) * 2})

    executor = Executor(DeviceOptions())
    assert executor.run(executor.build(net), {"x": np.float32([4])})["y"] == 8


@pytest.mark.parametrize("given", [["a"], ["a", "b"]])
def test_loading_initializes_only_if_something_is_missing(given, monkeypatch):
    def net(operators):
        five = paddle.nn.initializer.Constant(5)
        a, b = (paddle.create_parameter([1], "float32", default_initializer=five) for _ in "ab")
        return Net({"sum": a + b}, {"weights": {"a": a, "b": b}})

    executor = Executor(DeviceOptions())
    program = executor.build(net)
    if len(given) == 2:
        monkeypatch.delattr(Executor, "initialize")
    executor.load(program, dict.fromkeys(given, np.float32([1])), seed=0)
    assert executor.run(program, {})["sum"] == (2 if len(given) == 2 else 6)


def test_a_dropped_model_gives_its_weights_back():
    embedder = load()
    embedder.embed(IMAGES)
    scope, other = embedder.runtime.executor.scope, embedder.runtime.executor.with_new_scope()
    weights = embedder.runtime.program.persistables["weights"].values()
    tensors = [scope.find_var(each.scope_name).get_tensor() for each in weights]
    del other
    assert all(each._is_initialized() for each in tensors)
    del embedder
    gc.collect()
    assert not any(each._is_initialized() for each in tensors)
