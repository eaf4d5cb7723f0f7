"""A backbone and a neck, with the first stages frozen."""

from typing import Any

import paddle
from paddle.pir import Value

from metric_learning.errors import InputError
from metric_learning.kernels.layers import BATCH_NORMS, BatchNorm
from metric_learning.kernels.stock import Operators
from metric_learning.models.backbone import Backbone
from metric_learning.models.table import MODELS, Shape


def generalized_mean(feature_map: Value, power: float = 3.0) -> Value:
    """GeM pooling (Radenović et al., 2018): between the average and the maximum of each channel."""
    return (feature_map.clip(min=1e-6) ** power).mean(axis=[1, 2]) ** (1 / power)


class Neck(paddle.nn.Layer):
    """A linear projection unless `embedding_size` is 0, then batch norm if it is asked for."""

    def __init__(
        self, operators: Operators, inputs: int, embedding_size: int, batch_norm: bool
    ) -> None:
        super().__init__()
        self.operators = operators
        self.width = embedding_size or inputs
        self.projection = paddle.nn.Linear(inputs, embedding_size) if embedding_size else None
        self.bn = BatchNorm(self.width) if batch_norm else None

    def forward(self, x: Value) -> Value:
        if self.projection is not None:
            x = self.projection(x)
        if self.bn is not None:
            x = self.operators.batch_norm(x, self.bn)
        return self.operators.to_float(x)


class Network(paddle.nn.Layer):
    """uint8 images, [batch, height, width, channels], to float32 vectors of any length."""

    def __init__(self, backbone: Backbone, neck: Neck, pooling: str, frozen_stages: int) -> None:
        super().__init__()
        self.backbone, self.neck = backbone, neck
        self.pooling, self.frozen_stages = pooling, frozen_stages
        self.width = neck.width

    def forward(self, images: Value) -> Value:
        return self.trained_part(self._through_frozen_stages(images))

    def frozen_part(self, images: Value) -> Value:
        """What `trained_part` takes: float32 features, or the images when no stage is frozen."""
        features = self._through_frozen_stages(images)
        return self.backbone.operators.to_float(features) if self.frozen_stages else images

    def trained_part(self, x: Value) -> Value:
        for stage in self.backbone.stages[self.frozen_stages :]:
            x = stage(x)
        if self.pooling == "gem":
            return self.neck(generalized_mean(self.backbone.operators.to_float(x)))
        return self.neck(self.backbone.pool(x))

    def frozen_weights(self) -> dict[str, Value]:
        stages = self.backbone.stages[: self.frozen_stages]
        frozen = {id(each) for stage in stages for each in stage.parameters()}
        return {name: each for name, each in self.state_dict().items() if id(each) in frozen}

    def _through_frozen_stages(self, x: Value) -> Value:
        for stage in self.backbone.stages[: self.frozen_stages]:
            x = stage(x)
        return x


def build_network(
    operators: Operators,
    model: str | type[Backbone],
    image_shape: Shape,
    embedding_size: int = 0,
    pooling: str = "average",
    bn_neck: bool = False,
    frozen_stages: int = 0,
    freeze_bn: bool = False,
    training: bool = False,
    tune_pooling: bool = False,
    **backbone_options: Any,
) -> Network:
    """Creates the parameters in the current program. `model` is a name or a backbone's class.

    `freeze_bn` freezes the backbone's running statistics; its scales and biases still learn.
    """
    if isinstance(model, str):
        MODELS[model].check_shape(image_shape)
        if pooling not in MODELS[model].poolings:
            raise InputError(f"--pooling {pooling} is for the ResNets, not {model}. Leave it out.")
    make_backbone = MODELS[model].load() if isinstance(model, str) else model
    backbone = make_backbone(operators, image_shape, **backbone_options)
    stages = len(backbone.stages)
    if frozen_stages > stages:
        raise InputError(f"--frozen_stages {frozen_stages}: this model has only {stages} stages.")
    neck = Neck(operators, backbone.width, embedding_size, bn_neck)
    network = Network(backbone, neck, pooling, frozen_stages)

    for stage in backbone.stages[:frozen_stages]:
        freeze(stage)
    if frozen_stages == stages and not tune_pooling:
        freeze(backbone)
    if freeze_bn:
        for layer in backbone.sublayers():
            if isinstance(layer, BATCH_NORMS):
                layer.training = False
    if not training:
        freeze(network)
    return network


def freeze(layer: paddle.nn.Layer) -> None:
    # Layer.eval() would also switch the caller's dynamic mode to evaluation.
    for part in layer.sublayers(include_self=True):
        part.training = False
    for parameter in layer.parameters():
        parameter.stop_gradient = True
