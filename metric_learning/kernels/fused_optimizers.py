"""Paddle's optimizers, with each parameter's update as one threaded pass over its memory.

They take the settings that graph/update.py gives: no Nesterov or AMSGrad. Their
accumulators are Paddle's own, so a checkpoint is the same on either path.
"""

import paddle
from paddle.pir import Block, Value
from paddle.regularizer import L2Decay

from metric_learning.kernels.library import load_library


def _update(
    optimizer: paddle.optimizer.Optimizer,
    name: str,
    pair: tuple[Value, Value],
    accumulators: list[str],
    **attributes: float,
) -> None:
    state = [optimizer._get_accumulator_master(each, pair[0]) for each in accumulators]
    rate = optimizer._create_param_lr(pair)
    if rate.dtype != paddle.base.core.DataType.FLOAT32:
        rate = rate.astype("float32")
    load_library().call(name, *pair, rate, *state, **attributes)


def _adam_update(adam: paddle.optimizer.Optimizer, pair: tuple[Value, Value], decay: float) -> None:
    accumulators = [
        adam._moment1_acc_str,
        adam._moment2_acc_str,
        adam._beta1_pow_acc_str,
        adam._beta2_pow_acc_str,
    ]
    settings = {"beta1": adam._beta1, "beta2": adam._beta2, "epsilon": adam._epsilon}
    _update(adam, "adam", pair, accumulators, decay=decay, **settings)


def momentum_decay(optimizer: paddle.optimizer.Momentum, weight: Value) -> float:
    """The weight decay that Paddle leaves to the momentum operator."""
    own = getattr(weight, "regularizer", None)
    if own is None:
        return optimizer._regularization_coeff
    return own._coeff if isinstance(own, L2Decay) else 0.0  # any other is already in the gradient


class Momentum(paddle.optimizer.Momentum):
    def _append_optimize_op(self, block: Block, pair: tuple[Value, Value]) -> None:
        accumulators, decay = [self._velocity_acc_str], momentum_decay(self, pair[0])
        _update(self, "momentum", pair, accumulators, momentum=self._momentum, decay=decay)


class Adam(paddle.optimizer.Adam):
    def _append_optimize_op(self, block: Block, pair: tuple[Value, Value]) -> None:
        _adam_update(self, pair, decay=0.0)


class AdamW(paddle.optimizer.AdamW):
    def _append_optimize_op(self, block: Block, pair: tuple[Value, Value]) -> None:
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(pair[0].name)
        _adam_update(self, pair, decay=self._weight_decay if decays else 0.0)


FUSED_OPTIMIZERS = {"momentum": Momentum, "adam": Adam, "adamw": AdamW}
