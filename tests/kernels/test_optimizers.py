"""The fused updates against Paddle's own optimizers."""

import numpy as np
import paddle
import pytest

from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.stock import Operators
from tests.kernels.programs import Graph, assert_close, seeded


def trained(operators, name, **settings):
    """The weights and accumulators after four steps."""
    made = []

    def optimizer(layer):
        layer[0].bias.optimize_attr = {"learning_rate": 3.0}
        made.append(
            operators.optimizer_class(name)(0.01, parameters=layer.parameters(), **settings)
        )
        return made[0]

    def network():
        return paddle.nn.Sequential(paddle.nn.Linear(301, 131), paddle.nn.Tanh())

    graph = Graph(network, {"x": seeded("x", (5, 301)) / 10}, optimizer=optimizer)
    results = [graph.run() for _ in range(4)]
    assert not np.allclose(results[0]["0.weight"], results[-1]["0.weight"])
    return results[-1] | {
        f"{kind} of {weight}": np.array(graph.scope.find_var(value.name).get_tensor())
        for kind, by_weight in made[0]._accumulators.items()
        for weight, value in by_weight.items()
    }


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("momentum", {}),
        ("momentum", {"momentum": 0.7, "weight_decay": 0.3}),
        ("adam", {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01}),
        ("adam", {"weight_decay": 0.3}),
        ("adamw", {"weight_decay": 0.5}),
        ("adamw", {"weight_decay": 0.5, "apply_decay_param_fun": lambda name: ".w_" in name}),
        ("adamw", {"grad_clip": paddle.nn.ClipGradByGlobalNorm(0.1)}),
    ],
)
def test_updates_and_accumulators_are_paddles(library, name, settings):
    fused = trained(FusedOperators(library, "fp32"), name, **settings)
    assert_close(fused, trained(Operators(), name, **settings), 1e-4)
