"""Runs an objective in a static program, as training does."""

import numpy as np
import paddle

from metric_learning.losses.objective import Objective


class LossProgram:
    def __init__(self, terms, batch, width, classes, custom=None, training=True):
        self.main, startup = paddle.static.Program(), paddle.static.Program()
        self.scope = paddle.static.Scope()
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        with (
            paddle.pir_utils.IrGuard(),
            paddle.static.program_guard(self.main, startup),
            paddle.utils.unique_name.guard(),
        ):
            embeddings = paddle.static.data("embeddings", [batch, width], "float32")
            embeddings.stop_gradient = False
            labels = paddle.static.data("labels", [batch], "int64")
            objective = Objective(terms, classes, width, custom)
            if not training:
                objective.eval()
            loss = objective(embeddings, labels)
            state = objective.state_dict()
            self.names = {key: value.name for key, value in state.items()}
            inputs = {"embeddings": embeddings}
            inputs |= {key: value for key, value in state.items() if not value.stop_gradient}
            gradients = paddle.static.gradients(loss.value, list(inputs.values()))
            self.fetched = {"loss": loss.value, **loss.logged}
            self.fetched |= {f"d_{key}": g for key, g in zip(inputs, gradients, strict=True)}
            self.executor.run(startup, scope=self.scope)

    def read(self, key):
        return np.array(self.scope.find_var(self.names[key]).get_tensor())

    def write(self, key, array):
        self.scope.find_var(self.names[key]).get_tensor().set(array, paddle.CPUPlace())

    def __call__(self, embeddings, labels):
        feed = {"embeddings": np.float32(embeddings), "labels": np.int64(labels)}
        with paddle.pir_utils.IrGuard():
            values = self.executor.run(
                self.main, feed, list(self.fetched.values()), scope=self.scope
            )
        return dict(zip(self.fetched, values, strict=True))
