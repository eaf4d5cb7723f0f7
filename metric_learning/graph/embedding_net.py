"""The network as a net config. It needs no option of training."""

from collections.abc import Sequence
from typing import NamedTuple

import paddle
from paddle.nn.functional import normalize
from paddle.pir import Value

from metric_learning.checkpoint.model import BackboneFactory
from metric_learning.config.model import Architecture
from metric_learning.graph.executor import Net
from metric_learning.kernels.stock import Operators
from metric_learning.models.custom import custom_backbone
from metric_learning.models.network import Network, build_network
from metric_learning.models.table import MODELS


class FrozenInput(NamedTuple):
    """What a program is fed in place of images: the outputs of its first stages."""

    stages: int
    shape: Sequence[int]


def embedding_net(
    architecture: Architecture,
    backbone: BackboneFactory | None,
    operators: Operators,
    whitened: bool = False,
    frozen: FrozenInput | None = None,
) -> Net:
    """Images to `features` as the loss sees them, and to unit `embeddings`."""
    network = network_of(architecture, backbone, operators, frozen.stages if frozen else 0)
    with operators.autocast():
        features = (
            network.trained_part(paddle.static.data("inputs", [-1, *frozen.shape]))
            if frozen
            else network(image_input(architecture))
        )
    head = unit_vectors(features, whitened)
    weights = dict(network.state_dict()) | head.persistables["weights"]
    return Net(head.outputs | {"features": features}, {"weights": weights})


def unit_vectors(features: Value, whitened: bool) -> Net:
    """The whitening is fitted or given, and never learns."""
    embeddings, weights = normalize(features), {}
    if whitened:
        layer = paddle.nn.Layer("whitening")  # whose parameters get the same names in each build
        mean, matrix = (layer.create_parameter(features.shape[1:] * rank) for rank in (1, 2))
        mean.stop_gradient = matrix.stop_gradient = True
        weights = {"whitening.mean": mean, "whitening.matrix": matrix}
        embeddings = normalize((embeddings - mean) @ matrix)
    return Net({"embeddings": embeddings}, {"weights": weights})


def image_input(architecture: Architecture, batch_size: int = -1) -> Value:
    channels, height, width = architecture.image_shape
    return paddle.static.data("inputs", [batch_size, height, width, channels], "uint8")


def network_of(
    architecture: Architecture,
    backbone: BackboneFactory | None,
    operators: Operators,
    frozen_stages: int = 0,
    freeze_bn: bool = False,
    training: bool = False,
    tune_pooling: bool = False,
) -> Network:
    return build_network(
        operators,
        custom_backbone(backbone) if backbone else architecture.model,
        architecture.image_shape,
        architecture.embedding_size,
        architecture.pooling,
        architecture.bn_neck,
        frozen_stages,
        freeze_bn,
        training,
        tune_pooling,
        **{name: getattr(architecture, name) for name in MODELS[architecture.model].options},
    )
