"""ResNets (He et al., 2016), with the stride on the 3 x 3 convolution as in timm's weights."""

import paddle
from paddle.pir import Value

from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators
from metric_learning.models.backbone import Backbone, PixelNormalization, PooledBlock
from metric_learning.models.table import IMAGENET_DEVIATION, IMAGENET_MEAN, Shape


class ResidualBlock(paddle.nn.Layer):
    """A chain of convolution blocks, with the input added before the last ReLU."""

    def __init__(self, operators: Operators, convs: list[Conv], shortcut_conv: bool) -> None:
        super().__init__()
        self.operators = operators
        self.chain = [(conv, BatchNorm(conv.weight.shape[0])) for conv in convs]
        for number, (conv, norm) in enumerate(self.chain, 1):
            self.add_sublayer(f"conv{number}", conv)
            self.add_sublayer(f"bn{number}", norm)
        inputs, self.outputs = convs[0].weight.shape[1], convs[-1].weight.shape[0]
        stride = max(conv.stride for conv in convs)
        self.downsample = paddle.nn.LayerList(
            [Conv(inputs, self.outputs, 1, stride), BatchNorm(self.outputs)]
            if shortcut_conv or stride > 1 or inputs != self.outputs
            else []
        )

    def forward(self, x: Value) -> Value:
        x, shortcut = self.operators.forked_block(x, self.chain[0])
        if len(self.downsample):
            conv, norm = self.downsample
            shortcut = self.operators.conv_block(shortcut, conv, norm, relu=False)
        for conv, norm in self.chain[1:-1]:
            x = self.operators.conv_block(x, conv, norm)
        return self.operators.conv_block(x, *self.chain[-1], residual=shortcut)


def _basic(inputs: int, width: int, stride: int) -> list[Conv]:
    return [Conv(inputs, width, 3, stride), Conv(width, width, 3)]


def _bottleneck(inputs: int, width: int, stride: int) -> list[Conv]:
    return [Conv(inputs, width, 1), Conv(width, width, 3, stride), Conv(width, 4 * width, 1)]


class ResNet(Backbone):
    """A stem and four layers of residual blocks. Grey images are read as three equal channels."""

    depths: tuple[int, int, int, int]
    has_bottlenecks = False

    def __init__(
        self,
        operators: Operators,
        image_shape: Shape,
        first_shortcut_conv: bool = False,
        own_pixel_statistics: bool = False,
    ) -> None:
        super().__init__(operators, image_shape)
        self.pixels = PixelNormalization(
            operators, IMAGENET_MEAN, IMAGENET_DEVIATION, own_pixel_statistics
        )
        stem = PooledBlock(operators, Conv(3, 64, 7, 2), MaxPool(3))
        self.conv1, self.bn1 = stem.conv, stem.bn
        self.stages, self.width = [paddle.nn.Sequential(self.pixels, stem)], 64
        convs = _bottleneck if self.has_bottlenecks else _basic
        for level, depth in enumerate(self.depths):
            blocks = []
            for position in range(depth):
                stride = 2 if level > 0 and position == 0 else 1
                chain = convs(self.width, 64 << level, stride)
                blocks.append(ResidualBlock(operators, chain, first_shortcut_conv and not position))
                self.width = blocks[-1].outputs
            self.stages.append(
                self.add_sublayer(f"layer{level + 1}", paddle.nn.Sequential(*blocks))
            )


class ResNet18(ResNet):
    depths = (2, 2, 2, 2)


class ResNet34(ResNet):
    depths = (3, 4, 6, 3)


class ResNet50(ResNet):
    depths, has_bottlenecks = (3, 4, 6, 3), True


class ResNet101(ResNet):
    depths, has_bottlenecks = (3, 4, 23, 3), True


class ResNet152(ResNet):
    depths, has_bottlenecks = (3, 8, 36, 3), True
