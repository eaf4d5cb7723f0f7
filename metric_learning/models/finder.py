"""A finder's network: most of a backbone, and a light head that gives a box for each cell.

As in FCOS (Tian et al., 2019), a cell gives a score and its distances to a thing's four sides.
"""

import math

import paddle
from paddle.nn import LayerList
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm, Conv
from metric_learning.kernels.stock import Operators, constant
from metric_learning.kernels.transformer_stock import Linear
from metric_learning.models.network import Network, freeze
from metric_learning.models.table import ModelEntry

WIDTH = 96
"""The head's channels: few, since some hundreds of photos must train it."""
BLOCKS = 2
CELLS_A_SIDE = 2
"""Each place of the backbone's map is divided into cells, so that small things get their own."""
DROPPED_CHANNELS = 0.2
_FIRST_LOGIT = -4.0  # nearly every cell is background
_USUAL_DISTANCE = 0.08


class BoxHead(paddle.nn.Layer):
    """A map to [batch, cells, 5]: a box in shares of the image's sides, and its score's logit."""

    def __init__(self, operators: Operators, inputs: int) -> None:
        super().__init__()
        self.operators = operators
        # A transformer's channels differ in scale by a factor of a hundred.
        self.standardize = BatchNorm(inputs)
        self.standardize.weight.stop_gradient = self.standardize.bias.stop_gradient = True
        convs = [Conv(inputs, WIDTH, 1), *(Conv(WIDTH, WIDTH, 3) for _ in range(2 * BLOCKS))]
        self.blocks = LayerList([LayerList([conv, BatchNorm(WIDTH)]) for conv in convs])
        self.output = Linear(5 * CELLS_A_SIDE**2, WIDTH)

    def forward(self, x: Value) -> Value:
        operators, (first, *others) = self.operators, self.blocks
        _, rows, columns, channels = x.shape
        # As rows, since ONNX has no batch norm for maps whose channels come last.
        x = operators.batch_norm(operators.to_float(x).reshape([-1, channels]), self.standardize)
        x = x.reshape([-1, rows, columns, channels])
        if self.training:
            draws = paddle.rand([paddle.shape(x)[0], 1, 1, channels])
            x = x * ((draws > DROPPED_CHANNELS).astype("float32") / (1 - DROPPED_CHANNELS))
        x = operators.conv_block(x, *first)
        for one, two in zip(others[::2], others[1::2], strict=True):
            y, x = operators.forked_block(x, tuple(one))
            x = operators.conv_block(y, two[0], two[1], residual=x)
        cells = self.output(operators.to_float(x))
        cells = cells.reshape([-1, columns, CELLS_A_SIDE, CELLS_A_SIDE * 5]).transpose([0, 2, 1, 3])
        rows, columns = CELLS_A_SIDE * rows, CELLS_A_SIDE * columns
        distances, logits = paddle.split(cells.reshape([-1, rows * columns, 5]), [4, 1], axis=2)
        distances = _USUAL_DISTANCE * paddle.exp(distances.clip(-8, 4))
        boxes = _centres(rows, columns) + distances * constant([-1, -1, 1, 1])
        return paddle.concat([boxes, logits + _FIRST_LOGIT], axis=2)


def _centres(rows: int, columns: int) -> Value:
    """[cells, 4]: x, y, x, y."""
    return constant(
        [[(x + 0.5) / columns, (y + 0.5) / rows] * 2 for y in range(rows) for x in range(columns)]
    )


class FinderNetwork(Network):
    """It keeps the backbone's later stages unused, so that whole pretrained weights load."""

    def __init__(self, network: Network, entry: ModelEntry, training: bool) -> None:
        backbone, used = network.backbone, entry.finder_stages
        super().__init__(backbone, network.neck, network.pooling, min(network.frozen_stages, used))
        self._used = used
        self._grid = entry.finder_grid(backbone.image_shape)
        in_use = {id(each) for stage in backbone.stages[:used] for each in stage.parameters()}
        for parameter in backbone.parameters():
            parameter.stop_gradient |= id(parameter) not in in_use
        filters = [each for each in backbone.stages[used - 1].parameters() if each.ndim == 4]
        self.finder = BoxHead(
            backbone.operators, filters[-1].shape[0] if filters else backbone.width
        )
        if not training:
            freeze(self.finder)

    def trained_part(self, x: Value) -> Value:
        for stage in self.backbone.stages[self.frozen_stages : self._used]:
            x = stage(x)
        if x.ndim == 3:  # tokens, of which the patches come last
            x = x[:, -math.prod(self._grid) :].reshape([-1, *self._grid, x.shape[2]])
        return self.finder(x)
