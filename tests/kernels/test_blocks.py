"""The fused blocks against Paddle's stock operators, in values, gradients and statistics."""

from dataclasses import dataclass

import paddle
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.layers import BatchNorm, Conv, MaxPool
from metric_learning.kernels.stock import Operators
from tests.kernels.programs import Graph, assert_close, seeded


@dataclass(frozen=True)
class Case:
    batch: int
    height: int
    width: int
    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1
    training: bool = True
    ending: str = "relu"
    gradients: bool = True

    @property
    def out_shape(self):
        sides = [-(-side // self.stride) for side in (self.height, self.width)]
        return (self.batch, *sides, self.outputs)

    def run(self, operators):
        feeds = {"x": seeded("x", (self.batch, self.height, self.width, self.inputs))}
        if "residual" in self.ending:
            feeds["residual"] = seeded("residual", self.out_shape)
        return Graph(lambda: Block(operators, self), feeds, self.gradients).run()


class Block(paddle.nn.Layer):
    def __init__(self, operators, case):
        super().__init__()
        self.operators, self.ending = operators, case.ending
        self.conv = Conv(case.inputs, case.outputs, case.size, case.stride)
        self.norm = BatchNorm(case.outputs)
        self.norm.training = case.training

    def forward(self, x, residual=None):
        if self.ending.startswith("pool"):
            pool = MaxPool(int(self.ending[-1]))
            return self.operators.pooled_block(x, self.conv, self.norm, pool)
        if self.ending == "fork":
            y, x = self.operators.forked_block(x, (self.conv, self.norm))
            return paddle.concat([self.operators.to_float(y).flatten(), x.flatten()])
        return self.operators.conv_block(x, self.conv, self.norm, residual, "relu" in self.ending)


ENDINGS = ["plain", "relu", "residual", "residual relu", "pool 2", "pool 3", "fork"]


def cases(inputs, outputs, sizes=(1, 3, 7), strides=(1, 2, 3), endings=ENDINGS):
    choices = [st.sampled_from(each) for each in (inputs, outputs, sizes, strides)]
    sides = st.integers(1, 13)
    return st.builds(
        Case,
        *(st.integers(1, 3), sides, sides, *choices),
        training=st.booleans(),
        ending=st.sampled_from(endings),
        gradients=st.sampled_from([True, True, False]),
    )


def compare(library, case, precision="fp32", tolerance=1e-4):
    pixels = case.out_shape[0] * case.out_shape[1] * case.out_shape[2]
    assume(pixels >= 6 or not case.training)  # the statistics of fewer are ill-conditioned
    assert_close(case.run(FusedOperators(library, precision)), case.run(Operators()), tolerance)


@given(cases(inputs=(1, 3, 5, 17, 64), outputs=(1, 7, 19, 33)))
def test_odd_channel_counts(library, case):
    compare(library, case)


@settings(max_examples=50)
@given(cases(inputs=(1, 3, 21, 64, 128), outputs=(64, 192)))
def test_whole_panels_of_channels(library, case):
    compare(library, case)


@given(cases(inputs=(64, 128), outputs=(64, 192), sizes=[3], strides=[1]))
def test_winograd(library, case):
    compare(library, case)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "shape",
    [
        (5, 23, 26, 64, 64, 3, 1),  # several blocks of tiles
        (9, 14, 14, 128, 192, 3, 1),
        (2, 4, 4, 320, 320, 3, 1),  # deeper than a panel
        (13, 14, 15, 320, 256, 3, 1),  # wide, and in several blocks
        (3, 15, 14, 320, 576, 1, 1),  # several blocks of columns
        (4, 19, 18, 64, 128, 3, 2),
        (2, 61, 47, 3, 64, 7, 2),
    ],
)
def test_shapes_that_take_several_blocks(library, shape, training):
    case = Case(*shape, training, "residual")
    assert_close(case.run(FusedOperators(library, "fp32")), case.run(Operators()), 1e-4)


def test_pooling_a_few_images_at_a_time(library):
    case = Case(7, 90, 70, 3, 64, training=False, ending="pool 3", gradients=False)
    assert_close(case.run(FusedOperators(library, "fp32")), case.run(Operators()), 1e-4)


@given(cases(inputs=(3, 17, 64), outputs=(19, 64), endings=["plain", "residual"]))
def test_bf16_is_right_to_its_rounding(library, case):
    compare(library, case, "bf16", tolerance=0.02)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("ending", ["residual relu", "pool 2", "pool 3", "fork"])
@pytest.mark.parametrize(("channels", "size"), [(19, 3), (64, 1), (64, 3)])
def test_bf16_where_rounding_can_change_a_winner(library, channels, size, ending, training):
    case = Case(2, 9, 11, channels, channels, size, 1, training, ending)
    actual, expected = case.run(FusedOperators(library, "bf16")), case.run(Operators())
    assert_close({"y": actual["output"]}, {"y": expected["output"]}, 0.01)
    assert_close(actual, expected, 0.15)
