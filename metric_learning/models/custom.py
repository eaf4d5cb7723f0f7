"""A caller's own Paddle layer as a backbone."""

from collections.abc import Callable

import paddle
from paddle.pir import Value

from metric_learning.errors import InputError
from metric_learning.kernels.stock import Operators
from metric_learning.models.backbone import Backbone
from metric_learning.models.table import IMAGENET_DEVIATION, IMAGENET_MEAN, Shape


class CustomBackbone(Backbone):
    """One stage: a layer from normalised images, [batch, 3, height, width], to [batch, width]."""

    make_layer: Callable[[], paddle.nn.Layer] | None = None

    def __init__(self, operators: Operators, image_shape: Shape) -> None:
        super().__init__(operators, image_shape)
        make_layer = type(self).make_layer
        if make_layer is None:
            raise InputError(
                "this model has a backbone of your own, which only Python can supply: "
                "pass it as `backbone=`."
            )
        self.width = _width(make_layer, image_shape)
        self.stage = _Stage(make_layer())
        self.stages = [self.stage]

    def pool(self, x: Value) -> Value:
        return self.operators.to_float(x)


class _Stage(paddle.nn.Layer):
    def __init__(self, layer: paddle.nn.Layer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, images: Value) -> Value:
        # Stock operators, since the layer expects float32 whatever the precision.
        normalized = Operators().normalize_images(images, IMAGENET_MEAN, IMAGENET_DEVIATION)
        return self.layer(normalized.transpose([0, 3, 1, 2]))


def _width(make_layer: Callable[[], paddle.nn.Layer], image_shape: Shape) -> int:
    scratch = paddle.static.program_guard(paddle.static.Program(), paddle.static.Program())
    with scratch, paddle.utils.unique_name.guard():
        shape = make_layer()(paddle.static.data("probe", [2, 3, *image_shape[1:]])).shape
    if len(shape) != 2:
        raise InputError(f"backbone: it gives {shape} for 2 images. Make it give [batch, width].")
    return shape[1]


def custom_backbone(make_layer: Callable[[], paddle.nn.Layer]) -> type[Backbone]:
    if isinstance(make_layer, paddle.nn.Layer):
        raise InputError(
            "backbone: each program needs a layer of its own. Pass its class, or a function "
            "that makes one."
        )
    return type("CustomBackbone", (CustomBackbone,), {"make_layer": staticmethod(make_layer)})
