"""A finder that takes a second to make, and photos that it can solve: bright things on dark."""

import numpy as np

from metric_learning.checkpoint.format import (
    NOT_TRAINED,
    CheckpointRecord,
    Progress,
    write_checkpoint,
)
from metric_learning.checkpoint.model import finding_files
from metric_learning.config.model import Architecture, DeviceOptions

SIDE, CELLS = 64, 16


def write_bright_finder(folder):
    """A real checkpoint whose weights are set by hand. Returns `folder`.

    It divides the photo into 8 x 8 squares, and gives each that holds a bright pixel as a box.
    """
    from metric_learning.graph.executor import Executor
    from metric_learning.graph.finding_net import finding_net

    options = {"model": "Conv4", "image_shape": (3, SIDE, SIDE), "resize_mode": "stretch"}
    architecture = Architecture(**options, block_channels=(16, 16, 16, 16))
    program = Executor(DeviceOptions()).build(lambda each: finding_net(architecture, each))
    weights = {}
    for name, shape in program.shapes("weights").items():
        is_scale = len(shape) == 1 and name.endswith(("weight", "running_var"))
        weights[name] = np.full(shape, is_scale, np.float32)
        if len(shape) == 4 and (name.startswith("backbone.") or shape[2] == 1):
            weights[name][0, :3, shape[2] // 2, shape[3] // 2] = 1  # passes the brightness on
    to_sides = np.array(
        [(1 + 2 * x, 1 + 2 * y, 3 - 2 * x, 3 - 2 * y) for y in (0, 1) for x in (0, 1)]
    )
    weights["finder.output.bias"].reshape(4, 5)[:, :4] = np.log(to_sides / (2 * CELLS) / 0.08)
    weights["finder.output.weight"][4::5, 0] = 4
    record = CheckpointRecord(
        options=architecture.model_dump(mode="json"), data=NOT_TRAINED, progress=Progress()
    )
    write_checkpoint(folder, record, {"weights": weights}, finding_files(0.5))
    return folder


def photo_with(squares, side=256, colours=((255, 255, 255),)):
    """A dark photo with these (column, row) of its 8 x 8 squares lit, and their boxes.

    A colour is bright if its channels add up to 420 or more.
    """
    pixels, step = np.zeros((side, side, 3), np.uint8), side // 8
    boxes = [(x * step, y * step, (x + 1) * step, (y + 1) * step) for x, y in squares]
    for number, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right] = colours[number % len(colours)]
    return pixels, boxes
