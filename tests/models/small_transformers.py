"""The table's transformers at a width that needs no download and little time."""

from dataclasses import replace

import numpy as np
import paddle

from metric_learning.kernels.choice import choose_operators
from metric_learning.models.table import MODELS


def shrunk(model, depth=2, registers=0):
    """The table's entry, 64 wide, and random weights under the network's names."""
    variant = replace(MODELS[model].variant, width=64, depth=depth)
    entry = replace(MODELS[model], variant=variant, stages=1 + depth, other_weights=())
    with (
        paddle.pir_utils.IrGuard(),
        paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()),
    ):
        backbone = entry.load()(
            choose_operators("stock", "fp32"), (3, 224, 224), register_tokens=registers
        )
        shapes = {name: tuple(value.shape) for name, value in backbone.state_dict().items()}
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        is_scale = len(shape) == 1 and not name.endswith("bias")
        tensors[f"backbone.{name}"] = rng.normal(is_scale, 0.05, shape).astype(np.float32)
    return entry, tensors
