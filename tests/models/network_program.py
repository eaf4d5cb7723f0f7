"""A network's test program, with given weights."""

import paddle

from metric_learning.config.model import Architecture
from metric_learning.graph.embedding_net import network_of
from metric_learning.kernels.choice import choose_operators


class NetworkProgram:
    def __init__(self, model, shape, weights, kernels="stock"):
        self.main, self.scope = paddle.static.Program(), paddle.static.Scope()
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        operators = choose_operators(kernels, "fp32")
        architecture = Architecture.of({"model": model, "image_shape": shape}, weights)
        with (
            paddle.pir_utils.IrGuard(),
            paddle.static.program_guard(self.main, paddle.static.Program()),
            paddle.utils.unique_name.guard(),
        ):
            network = network_of(architecture, None, operators)
            self.images = paddle.static.data("images", [-1, *shape[1:], shape[0]], "uint8")
            self.vectors = network(self.images)
            state = network.state_dict()
        assert {key: tuple(value.shape) for key, value in state.items()} == {
            key: array.shape for key, array in weights.items()
        }
        for key, value in state.items():
            self.scope.var(value.name).get_tensor().set(weights[key], paddle.CPUPlace())
        operators.weights_changed()

    def __call__(self, images):
        with paddle.pir_utils.IrGuard():
            feed = {"images": images}
            return self.executor.run(self.main, feed, [self.vectors], scope=self.scope)[0]
