"""The table of backbones. Reading it imports neither Paddle nor NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Literal

from metric_learning.errors import InputError

Shape = tuple[int, int, int]
CUSTOM = "Custom"
"""A caller's own backbone, which only Python can supply."""
REGISTER_TOKENS = "backbone.embeddings.register_tokens"
FIRST_SHORTCUT = "backbone.layer1.0.downsample.0.weight"
PIXEL_MEAN = "backbone.pixels.mean"
PIXEL_DEVIATION = "backbone.pixels.deviation"
FINDER_OUTPUT = "finder.output.weight"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
SIGLIP_MEAN = SIGLIP_DEVIATION = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class TransformerVariant:
    """The defaults are DINOv2's."""

    width: int
    depth: int
    patch: int = 14
    stored_grid: int = 37
    """The side of the table of positions."""
    has_class_token: bool = True
    """Without one, the tokens are pooled by attention."""
    layer_scale: bool = True
    tanh_gelu: bool = False
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION

    def token_counts(
        self, shape: Shape, registers: int = 0, blocks: int | None = None, kept_tokens: float = 1
    ) -> list[int]:
        """The tokens that enter the first block, and then those that leave each block."""
        depth, leading = blocks or self.depth, self.has_class_token + registers
        patches = shape[1] * shape[2] // self.patch**2
        counts = [leading + patches]
        for block in range(depth):
            if block and block in (depth // 4, depth // 2, depth * 3 // 4):
                patches = math.ceil(patches * kept_tokens)
            counts.append(leading + patches)
        return [*counts[:-1], 1] if self.has_class_token else counts


@dataclass(frozen=True)
class ModelEntry:
    """What is known of a backbone before it is built."""

    path: str  # module:class
    image_shape: Shape
    pretrained: str | None
    stages: int
    family: Literal["convolutions", "transformer"] = "convolutions"
    """Names its file of fine-tuning defaults. Only the first has batch norm."""
    optimizer: str = "adamw"
    poolings: tuple[str, ...] = ("average",)
    side_multiple: int = 1
    options: tuple[str, ...] = ()
    """Those fields of the architecture that its class takes, under the same names."""
    variant: TransformerVariant | None = None
    other_weights: tuple[str, ...] = ()
    """Beside `pretrained`, for a run that lets the data choose."""
    knows_one_shape: bool = False
    """Its pretraining saw whole photos stretched to `image_shape`, and no other frame."""
    text_model: str | None = None
    """The entry whose text tower describes words for a gallery of this model."""

    @property
    def finder_stages(self) -> int:
        """Those that a finder uses. The later ones say more of what a thing is than of where."""
        return 1 + self.variant.depth * 3 // 4 if self.variant else self.stages - 1

    def finder_grid(self, image_shape: Shape) -> tuple[int, int]:
        """The rows and columns of those stages' map."""
        stride = self.variant.patch if self.variant else 2**self.finder_stages
        return -(-image_shape[1] // stride), -(-image_shape[2] // stride)

    def load(self) -> Callable[..., Any]:
        module, name = self.path.split(":")
        backbone = getattr(import_module(module), name)
        return partial(backbone, variant=self.variant) if self.variant else backbone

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
        optimizer="momentum",
        poolings=("average", "gem"),
        options=("first_shortcut_conv", "own_pixel_statistics"),
    )


def _transformer(variant: TransformerVariant, pretrained: str, *other_weights: str) -> ModelEntry:
    return ModelEntry(
        "metric_learning.models.transformer:VisionTransformer",
        (3, 224, 224),
        pretrained,
        stages=1 + variant.depth,
        family="transformer",
        side_multiple=variant.patch,
        options=(
            *("register_tokens", "own_pixel_statistics", "blocks"),
            *["kept_tokens"] * variant.has_class_token,
        ),
        variant=variant,
        other_weights=other_weights,
    )


def _dinov2(size: str, width: int, depth: int) -> ModelEntry:
    names = f"facebook/dinov2-{size}", f"facebook/dinov2-with-registers-{size}"
    return _transformer(TransformerVariant(width, depth), *names)


def _siglip2(side: int) -> ModelEntry:
    variant = TransformerVariant(
        width=768,
        depth=12,
        patch=16,
        stored_grid=side // 16,
        has_class_token=False,
        layer_scale=False,
        tanh_gelu=True,
        mean=SIGLIP_MEAN,
        deviation=SIGLIP_DEVIATION,
    )
    entry = _transformer(variant, f"google/siglip2-base-patch16-{side}")
    return replace(
        entry, image_shape=(3, side, side), knows_one_shape=True, text_model="SigLIP2-base"
    )


MODELS: dict[str, ModelEntry] = {
    CUSTOM: ModelEntry("metric_learning.models.custom:CustomBackbone", (3, 224, 224), None, 1),
    "Conv4": ModelEntry(
        "metric_learning.models.conv4:Conv4",
        (3, 28, 28),
        None,
        stages=4,
        options=("block_channels", "block_convs"),
    ),
    **{f"ResNet{depth}": _resnet(depth) for depth in (18, 34, 50, 101, 152)},
    "DINOv2-small": _dinov2("small", width=384, depth=12),
    "DINOv2-base": _dinov2("base", width=768, depth=12),
    "DINOv2-large": _dinov2("large", width=1024, depth=24),
    "SigLIP2-base": _siglip2(224),
    "SigLIP2-base-256": _siglip2(256),
    "SigLIP2-base-384": _siglip2(384),
}
