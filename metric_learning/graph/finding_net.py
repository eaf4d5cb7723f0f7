"""A finder as a net config. It needs no option of training."""

import paddle

from metric_learning.config.model import Architecture
from metric_learning.graph.embedding_net import image_input, network_of
from metric_learning.graph.executor import Net
from metric_learning.kernels.stock import Operators
from metric_learning.models.finder import FinderNetwork
from metric_learning.models.table import MODELS


def finding_net(architecture: Architecture, operators: Operators) -> Net:
    """Images to `boxes`, [batch, cells, 5]: a box in shares of the sides, and a score."""
    network = finder_of(architecture, operators)
    with operators.autocast():
        boxes, logits = paddle.split(network(image_input(architecture)), [4, 1], axis=2)
    cells = paddle.concat([boxes, paddle.nn.functional.sigmoid(logits)], axis=2)
    return Net({"boxes": cells}, {"weights": dict(network.state_dict())})


def finder_of(
    architecture: Architecture,
    operators: Operators,
    frozen_stages: int = 0,
    freeze_bn: bool = False,
    training: bool = False,
) -> FinderNetwork:
    network = network_of(architecture, None, operators, frozen_stages, freeze_bn, training)
    return FinderNetwork(network, MODELS[architecture.model], training)
