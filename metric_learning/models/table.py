"""The backbones on offer. Reading this table imports neither Paddle nor NumPy."""

from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from metric_learning.errors import InputError

Shape = tuple[int, int, int]
REGISTER_TOKENS = "backbone.embeddings.register_tokens"


@dataclass(frozen=True)
class ModelEntry:
    """What is known of a backbone before it is built."""

    path: str  # module:class
    image_shape: Shape
    pretrained: str | None
    stages: int
    family: Literal["convolutions", "transformer"] = "convolutions"
    """Names its file of fine-tuning defaults. Only the first has batch norm."""
    poolings: tuple[str, ...] = ("average",)
    side_multiple: int = 1
    options: tuple[str, ...] = ()
    """Those of the run's options that its class takes, under the same names."""

    def load(self) -> type:
        module, name = self.path.split(":")
        return getattr(import_module(module), name)

    def check_shape(self, image_shape: Shape) -> None:
        """Refuses a C,H,W that the backbone cannot take."""
        channels, height, width = image_shape
        given = f"--image_shape {channels},{height},{width}"
        if channels not in (1, 3):
            raise InputError(f"{given}: the first number is the channels, and must be 1 or 3.")
        step = self.side_multiple
        if min(height, width) < 1 or height % step or width % step:
            near = ",".join(str(max(1, round(side / step)) * step) for side in (height, width))
            raise InputError(
                f"{given}: this model needs sides that are positive multiples of {step}. "
                f"Try {channels},{near}."
            )


def _resnet(depth: int) -> ModelEntry:
    return ModelEntry(
        f"metric_learning.models.resnet:ResNet{depth}",
        (3, 224, 224),
        f"timm/resnet{depth}.a1_in1k",
        stages=5,
        poolings=("average", "gem"),
    )


def _dinov2(size: str, blocks: int) -> ModelEntry:
    return ModelEntry(
        f"metric_learning.models.dinov2:Dinov2{size.title()}",
        (3, 224, 224),
        f"facebook/dinov2-{size}",
        stages=1 + blocks,
        family="transformer",
        side_multiple=14,
    )


MODELS: dict[str, ModelEntry] = {
    "Custom": ModelEntry("metric_learning.models.custom:CustomBackbone", (3, 224, 224), None, 1),
    "Conv4": ModelEntry(
        "metric_learning.models.conv4:Conv4",
        (3, 28, 28),
        None,
        stages=4,
        options=("block_channels", "block_convs"),
    ),
    **{f"ResNet{depth}": _resnet(depth) for depth in (18, 34, 50, 101, 152)},
    "DINOv2-small": _dinov2("small", blocks=12),
    "DINOv2-base": _dinov2("base", blocks=12),
    "DINOv2-large": _dinov2("large", blocks=24),
}
