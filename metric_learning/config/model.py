"""Which model to build, and where it runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from metric_learning.config.base import Options, comma_separated, one_of
from metric_learning.config.images import FitOptions, ResizeMode
from metric_learning.config.validation import validated
from metric_learning.models.table import (
    CUSTOM,
    FIRST_SHORTCUT,
    MODELS,
    PIXEL_MEAN,
    REGISTER_TOKENS,
    Shape,
)

MAX_IMAGE_SIDE = 4096
_NAMES = ", ".join(name for name in MODELS if name != CUSTOM)


def _image_shape(value: Any) -> Any:
    sizes = [str(size) for size in value] if isinstance(value, list | tuple) else []
    if len(sizes) != 3 or sizes[0] not in ("1", "3") or not all(map(str.isdecimal, sizes)):
        raise ValueError("give C,H,W with 1 or 3 channels, such as 3,224,224.")
    if not all(0 < int(size) <= MAX_IMAGE_SIDE for size in sizes):
        raise ValueError(f"give a height and a width from 1 to {MAX_IMAGE_SIDE}.")
    return value


def _one_a_block(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 4:
        raise ValueError("give four numbers with commas between them, one for each block.")
    return value


def _smallest_of_family(name: Any) -> Any:
    return next((x for x in MODELS if x.lower().partition("-")[0] == str(name).lower()), name)


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


ImageShape = Annotated[tuple[int, int, int], BeforeValidator(_image_shape), comma_separated]
ModelName = Annotated[str, one_of(MODELS), BeforeValidator(_smallest_of_family)]
WeightsSource = Annotated[str | None, BeforeValidator(_path_as_text)]
_FOUR = BeforeValidator(_one_a_block)
BlockChannels = Annotated[tuple[Annotated[int, Field(ge=1, le=2048)], ...], _FOUR, comma_separated]
BlockConvs = Annotated[tuple[Annotated[int, Field(ge=1, le=8)], ...], _FOUR, comma_separated]
EmbeddingSize = Annotated[int, Field(ge=0, le=65536)]


class NetworkOptions(Options):
    """Model"""

    model: ModelName = Field("Conv4", description=f"The backbone: {_NAMES}.")
    embedding_size: EmbeddingSize = 0
    """Length of the vectors; 0 keeps the backbone's width."""
    image_shape: ImageShape = (3, 224, 224)
    """C,H,W of the images that the model sees."""
    block_channels: BlockChannels = (64, 64, 64, 64)
    """The channels in each of Conv4's four blocks."""
    block_convs: BlockConvs = (1, 1, 1, 1)
    """The convolutions in each of Conv4's four blocks."""
    pooling: Annotated[str, one_of(["average", "gem"])] = "average"
    """How a ResNet pools its last map: average or gem (generalised mean)."""
    bn_neck: bool = False
    """Put a batch norm after the embedding."""
    blocks: PositiveInt | None = None
    """Use only a transformer's first N blocks. Left out: all."""
    kept_tokens: float = Field(1, ge=0.1, le=1)
    """After each quarter of DINOv2's blocks, go on with this share of the patches: those that
    its vector attends to most."""


class Architecture(NetworkOptions, FitOptions):
    """All that shapes a model's weights and its input, and nothing of how it was trained."""

    register_tokens: int = Field(0, exclude=True)
    """No option: the weights say how many there are."""
    first_shortcut_conv: bool = Field(False, exclude=True)
    """Likewise. PaddleCV's and PaddleClas's ResNet18 and ResNet34 have one, and others' none."""
    own_pixel_statistics: bool = Field(False, exclude=True)
    """Likewise. Weights that expect another mean and deviation of the pixels carry them."""

    @classmethod
    def of(
        cls, options: Mapping[str, Any], weights: Mapping[str, Any], place: str = ""
    ) -> "Architecture":
        values = {name: options[name] for name in options.keys() & cls.model_fields.keys()}
        if (registers := weights.get(REGISTER_TOKENS)) is not None and registers.ndim == 3:
            values["register_tokens"] = registers.shape[1]
        if (shortcut := weights.get(FIRST_SHORTCUT)) is not None:
            values["first_shortcut_conv"] = shortcut.shape == (64, 64, 1, 1)
        values["own_pixel_statistics"] = PIXEL_MEAN in weights
        return validated(cls, values, place)

    def at(self, image_shape: Shape) -> "Architecture":
        return self.model_copy(update={"image_shape": image_shape})


class ModelOptions(NetworkOptions):
    """Model"""

    pretrained_model: WeightsSource = None
    """A checkpoint, a weights file, a Hugging Face name, or none. Left out: the model's usual."""
    teacher: WeightsSource = None
    """A checkpoint. The run trains a cheaper model to give its vectors."""


class TuningOptions(Options):
    """What is trained"""

    frozen_stages: NonNegativeInt = 0
    """Leave the backbone's first N stages as they are; 0 trains everything."""
    tuned_stages: NonNegativeInt | None = None
    """The same from the other end: train only the backbone's last N stages."""
    tune_pooling: bool = False
    """With every stage frozen, still train what pools a transformer's tokens."""
    freeze_bn: bool = False
    """Keep the backbone's batch-norm statistics as they are."""
    class_dim: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Rows of the classifier. Left out: the number of training classes."""
    classifier_from_means: bool = False
    """Start a new classifier from the mean vector of a few images of each class."""
    cached_views: NonNegativeInt = 0
    """Run the frozen stages once, on this many augmented views of each image; 0: at every step."""
    whitening: float = Field(0, ge=0, lt=1)
    """After the last step, whiten the vectors this strongly by their spread within classes."""
    blend_holdout: float = Field(0, ge=0, le=0.5)
    """Keep this share of the training classes (at most 50) out of the batches. After the last step
    they choose between the tuned weights, the first ones and their mean; 0 takes the tuned."""
    tuned_share: float = Field(1, ge=0, le=1)
    """In place of that choice: end this far on the way from the first weights to the tuned ones."""


class ThreadOption(Options):
    """Hardware"""

    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """CPU threads to compute with. Left out: OMP_NUM_THREADS, else the cores or the CPU quota."""


class DeviceOptions(ThreadOption):
    """Hardware"""

    use_gpu: bool | None = None
    """Run on a GPU. Left out: if there is one."""
    precision: Annotated[str, one_of(["auto", "fp32", "bf16", "fp16", "int8"])] = "auto"
    """auto, fp32, bf16, fp16 on a GPU, or int8 for a transformer's frozen layers on a CPU. auto
    takes the fastest that the CPU has, and int8 only after a check on your photos."""
    kernels: Annotated[str, one_of(["auto", "fused", "stock"])] = "auto"
    """CPU operators: fused (ours), stock (Paddle's), or auto: fused where they can be built."""
    num_workers: Annotated[int, Field(ge=0, le=256)] | None = None
    """Threads that read images. Left out: chosen from the number of cores."""


class ModelChoice(Options):
    """Model (--checkpoint or --model)"""

    checkpoint: Path | None = None
    """An iteration's folder, best, a run's folder (its newest checkpoint), or an export."""
    model: ModelName | None = Field(None, description=f"A backbone: {_NAMES}.")
    pretrained_model: WeightsSource = None
    """Weights for --model: a checkpoint, a weights file, a Hugging Face name, or none."""
    embedding_size: EmbeddingSize | None = None
    """Length of the vectors. Left out: the checkpoint's, or the backbone's width."""
    image_shape: ImageShape | None = None
    """C,H,W of the images that the model sees. Left out: the checkpoint's or the model's."""
    resize_mode: Annotated[ResizeMode, one_of(get_args(ResizeMode))] | None = None
    """How an image gets that shape: stretch, pad, crop (the centre) or trim (to a drawing). Left
    out: the checkpoint's, or stretch."""
    batch_size: PositiveInt = 32
    """Images embedded at a time."""
