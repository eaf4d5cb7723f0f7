"""From a loss to new weights: gradients, their sum over batches and ranks, and the optimizer."""

from itertools import groupby

import paddle
from paddle.pir import Block, Value

from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.graph.executor import Net
from metric_learning.graph.ranks import Ranks
from metric_learning.kernels.fused_optimizers import momentum_decay
from metric_learning.kernels.layers import is_statistic
from metric_learning.kernels.stock import Operators

PROBE = "probe/"
"""Marks the outputs that are only for observers."""
LOSS_SCALE = "loss_scale"
FIRST_LOSS_SCALE = 2.0**14
"""A quarter of fp16's largest number, so that few first steps overflow."""
MOST_LOSS_SCALE = 2.0**24
"""It lifts fp16's smallest number to 1, and more would gain nothing."""
UPDATES_TO_DOUBLE_SCALE = 1000


def append_update(
    loss: Value,
    weights: dict[str, Value],
    config: Config,
    operators: Operators,
    ranks: Ranks,
    updates: bool,
) -> Net:
    scale = _loss_scale() if operators.precision == "fp16" else None
    gradients = _gradients(loss if scale is None else loss * scale.sum(), weights)
    trained = {name: weights[name] for name in gradients}
    if config.accumulation_steps > 1:
        sums = {name: _zeros_like(weight, "sum") for name, weight in trained.items()}
        for name, earlier in sums.items():
            gradients[name] = earlier + gradients[name] / config.accumulation_steps
            paddle.assign(paddle.zeros_like(earlier) if updates else gradients[name], earlier)
    if not updates:
        return Net({})
    # The loss's own parameters saw the whole batch on every rank; the network saw a share.
    shares = {name: each for name, each in gradients.items() if not name.startswith("loss.")}
    gradients |= ranks.sum_in_program(shares)
    overflowed = None
    if scale is not None:
        gradients, overflowed = _unscaled(gradients, scale)
    outputs, kept = {}, {}
    if config.tensorboard:
        outputs = _norms_by_layer(gradients)
        # Left in the scope, so that they are fetched only when a histogram is due.
        kept = {name: _zeros_like(weight, "gradient") for name, weight in trained.items()}
        for name, last in kept.items():
            gradients[name].stop_gradient = True  # `assign` crashes where this is unset
            paddle.assign(gradients[name], last)

    for name in trained.keys() - shares.keys():
        trained[name].optimize_attr = {"learning_rate": config.classifier_lr_scale}
    optimizer = _optimizer(config, operators, [*trained.values()], overflowed)
    optimizer.apply_gradients([(trained[name], gradients[name]) for name in trained])
    state = {
        f"{name}/{kind}": by_weight[weight.name]
        for kind, by_weight in optimizer._accumulators.items()
        for name, weight in trained.items()
    }
    if scale is not None:
        state[LOSS_SCALE] = scale
    rate = {"lr": optimizer._global_learning_rate()}
    return Net(outputs, {"trained": trained, "optimizer": state, "lr": rate, "gradients": kept})


def append_average(weights: dict[str, Value]) -> Net:
    """Moves an average of each weight that can change towards it, by the fed `share`."""
    share, averaged = paddle.static.data("share", [1]), {}
    for name, weight in weights.items():
        if not weight.stop_gradient or is_statistic(name):
            averaged[name] = average = _zeros_like(weight, "average")
            paddle.assign(average + share * (weight - average), average)
    return Net({}, {"averaged": averaged})


def _gradients(loss: Value, weights: dict[str, Value]) -> dict[str, Value]:
    trained = {name: weight for name, weight in weights.items() if not weight.stop_gradient}
    if not trained:
        raise InputError(
            "nothing is left to train. Lower --frozen_stages, or add a layer with --embedding_size."
        )
    gradients = paddle.static.gradients(loss, [*trained.values()])
    return {name: each for name, each in zip(trained, gradients, strict=True) if each is not None}


def _loss_scale() -> Value:
    """Multiplies the loss, so that small gradients do not vanish in fp16."""
    first = paddle.nn.initializer.Constant(FIRST_LOSS_SCALE)
    return paddle.pir.core.create_persistable_value("float32", [1], LOSS_SCALE, initializer=first)


def _unscaled(gradients: dict[str, Value], scale: Value) -> tuple[dict[str, Value], Value]:
    """Also whether any overflowed. That halves the scale, which otherwise grows slowly."""
    are_finite = paddle.stack([each.isfinite().all() for each in gradients.values()]).all()
    unscaled = {
        name: paddle.where(are_finite, each / scale.sum(), paddle.zeros_like(each))
        for name, each in gradients.items()
    }
    changed = paddle.where(are_finite, scale * 2 ** (1 / UPDATES_TO_DOUBLE_SCALE), scale / 2)
    paddle.assign(changed.clip(max=MOST_LOSS_SCALE), scale)
    return unscaled, paddle.logical_not(are_finite).reshape([1])


def _zeros_like(weight: Value, role: str) -> Value:
    zeros = paddle.nn.initializer.Constant(0)
    name = f"{weight.name}_{role}"
    return paddle.pir.core.create_persistable_value(
        "float32", weight.shape, name, initializer=zeros
    )


def _norms_by_layer(gradients: dict[str, Value]) -> dict[str, Value]:
    return {
        f"{PROBE}gradient_norm/{layer}": sum(gradients[name].square().sum() for name in names)
        ** 0.5
        for layer, names in groupby(gradients, key=lambda name: name.rpartition(".")[0])
    }


def _optimizer(
    config: Config, operators: Operators, parameters: list[Value], overflowed: Value | None
) -> paddle.optimizer.Optimizer:
    """Where `overflowed` is true, it leaves the weights and its own state as they are."""
    kind = operators.optimizer_class(config.optimizer)
    if overflowed is not None and config.optimizer == "momentum":
        kind = _SkippingMomentum
    optimizer = kind(
        learning_rate=float(config.lr),
        parameters=parameters,
        weight_decay=float(config.weight_decay),
        grad_clip=paddle.nn.ClipGradByGlobalNorm(config.clip_norm) if config.clip_norm else None,
        **({"momentum": config.momentum} if config.optimizer == "momentum" else {}),
    )
    if overflowed is not None:
        optimizer._set_auxiliary_var("found_inf", overflowed)  # as paddle.amp tells Adam
    return optimizer


class _SkippingMomentum(paddle.optimizer.Momentum):
    """Paddle's momentum operator, unlike its Adam, has no input that skips an update."""

    def _append_optimize_op(self, block: Block, pair: tuple[Value, Value]) -> None:
        (weight, gradient), overflowed = pair, self._get_auxiliary_var("found_inf")
        velocity = self._get_accumulator_master(self._velocity_acc_str, weight)
        decay = momentum_decay(self, weight)
        moved = self._momentum * velocity + gradient + decay * weight
        stepped = weight - self._create_param_lr(pair).astype("float32") * moved
        for stored, new in ((velocity, moved), (weight, stepped)):
            kept = paddle.where(overflowed.expand(weight.shape), stored, new)
            kept.stop_gradient = True  # `assign` crashes where this is unset
            paddle.assign(kept, stored)
