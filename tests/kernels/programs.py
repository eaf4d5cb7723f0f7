"""Runs a small graph on given operators, with seeded weights, and returns what it computed."""

import zlib

import numpy as np

from metric_learning.kernels.startup import prepare_process

prepare_process()

import paddle  # noqa: E402


def seeded(name, shape):
    """Values that depend only on a tensor's name, and suit its role."""
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith("running_var"):
        values = 0.5 + np.abs(values)
    elif len(shape) > 1 and name.endswith("weight"):
        values /= np.sqrt(np.prod(shape[1:]))
    return values.astype(np.float32)


class Graph:
    """`build()` makes a Layer to be called on `feeds`. The loss is a random sum of its output."""

    def __init__(self, build, feeds, gradients=True, optimizer=None):
        self.feeds, self.scope = feeds, paddle.static.Scope()
        self.program, startup = paddle.static.Program(), paddle.static.Program()
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        with paddle.pir_utils.IrGuard(), paddle.utils.unique_name.guard():
            with paddle.static.program_guard(self.program, startup):
                self._build(build(), gradients, optimizer)
            self.executor.run(startup, scope=self.scope)
        for name, value in self.state.items():
            self.write(name, seeded(name, value.shape))

    def _build(self, layer, gradients, optimizer):
        inputs = {n: paddle.static.data(n, a.shape, a.dtype) for n, a in self.feeds.items()}
        for name, value in inputs.items():
            value.stop_gradient = not gradients or self.feeds[name].dtype == np.uint8
        self.state = layer.state_dict()
        for value in self.state.values():
            value.stop_gradient |= not gradients
        self.fetches = {"output": layer(*inputs.values()).astype("float32")}
        if not gradients:
            return
        shape = self.fetches["output"].shape
        self.feeds = {**self.feeds, "direction": seeded("direction", shape)}
        loss = (self.fetches["output"] * paddle.static.data("direction", shape)).sum()
        if optimizer:
            optimizer(layer).minimize(loss)
            return
        wanted = {n: v for n, v in {**inputs, **self.state}.items() if not v.stop_gradient}
        found = paddle.static.gradients(loss, list(wanted.values()))
        self.fetches |= {f"gradient of {n}": g for n, g in zip(wanted, found, strict=True)}

    def tensor(self, name):
        return self.scope.find_var(self.state[name].name).get_tensor()

    def write(self, name, values):
        self.tensor(name).set(values, paddle.CPUPlace())

    def run(self):
        """The output, the gradients, and the layer's state afterwards."""
        with paddle.pir_utils.IrGuard():
            fetched = self.executor.run(
                self.program, self.feeds, list(self.fetches.values()), scope=self.scope
            )
        state = {name: np.array(self.tensor(name)) for name in self.state}
        return dict(zip(self.fetches, fetched, strict=True)) | state


def assert_close(actual, expected, tolerance):
    """Each array is within `tolerance` of its counterpart, as a share of that one's length."""
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].shape == values.shape, name
        error = np.linalg.norm(actual[name] - values)
        assert error <= tolerance * (np.linalg.norm(values) + 0.1 * np.sqrt(values.size)), name
