"""How long a run is, and how it updates the weights."""

from itertools import pairwise
from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from metric_learning.config.base import Options, comma_separated, one_of
from metric_learning.config.model import ImageShape

MAX_BATCH_SIZE = 65536
BatchSize = Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)]


def _rising(steps: tuple[float, ...]) -> tuple[float, ...]:
    if any(earlier >= later for earlier, later in pairwise(steps)):
        raise ValueError("give them in rising order.")
    return steps


class Stage(Options):
    """What changes once `after` updates are done. What it leaves out stays as it was."""

    after: NonNegativeInt
    train_batch_size: BatchSize | None = None
    image_shape: ImageShape | None = None
    lr: PositiveFloat | None = None


def _in_order(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    _rising(tuple(stage.after for stage in stages))
    return stages


class LengthOptions(Options):
    """Length and batches"""

    total_iter_num: NonNegativeInt = 1000
    """Updates in the whole run."""
    epochs: PositiveFloat | None = None
    """The length as passes over the training images, in place of --total_iter_num."""
    iter_num_range: (
        Annotated[tuple[PositiveInt, PositiveInt], comma_separated, AfterValidator(_rising)] | None
    ) = None
    """LEAST,MOST updates that a length given in --epochs may come to."""
    train_batch_size: BatchSize = 64
    """Images in a batch, over all devices."""
    samples_each_class: PositiveInt | None = None
    """Make class-balanced batches with this many images a class. Pair losses do by themselves."""
    classes_by_size: bool = False
    """In class-balanced batches, draw a class of few images less often than a large one."""
    turned_classes: bool = False
    """For drawings: also train on each class turned and mirrored, as seven new classes."""
    accumulation_steps: Annotated[int, Field(ge=1, le=65536)] = 1
    """Batches whose gradients are averaged into each update."""
    stages: Annotated[tuple[Stage, ...], AfterValidator(_in_order)] = ()
    """Changes on the way, as YAML: [{after: 500, train_batch_size: 128, lr: 0.01}]."""
    patience: NonNegativeInt = 0
    """Stop after this many tests in a row without a new best; 0: never."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the first weights, the batches and their augmentation."""


class OptimizerOptions(Options):
    """Optimizer"""

    optimizer: Annotated[str, one_of(["momentum", "adam", "adamw"])] = "adamw"
    """momentum, adam or adamw."""
    lr: PositiveFloat = 1e-3
    """The learning rate, before warm-up and decay."""
    classifier_lr_scale: PositiveFloat = 1
    """The classifier learns this many times faster than the rest."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """Of the momentum optimizer."""
    weight_decay: NonNegativeFloat = 1e-4
    """L2 regularisation; decoupled from the gradient under adamw."""
    lr_strategy: Annotated[
        str, one_of(["cosine_decay", "piecewise_decay", "plateau", "constant"])
    ] = "cosine_decay"
    """cosine_decay, piecewise_decay, plateau or constant."""
    lr_steps: Annotated[tuple[PositiveInt, ...], comma_separated, AfterValidator(_rising)] = ()
    """Iterations after which piecewise_decay cuts the rate. Left out: at 1/2 and 5/6 of the run."""
    lr_epoch_steps: (
        Annotated[tuple[PositiveFloat, ...], comma_separated, AfterValidator(_rising)] | None
    ) = None
    """The same in epochs, in place of --lr_steps."""
    lr_decay_factor: float = Field(0.1, gt=0, le=1)
    """What each cut of piecewise_decay or plateau multiplies the rate by."""
    plateau_patience: PositiveInt = 2
    """Tests in a row without a new best, after which plateau cuts the rate."""
    warmup_iter_num: NonNegativeInt = 0
    """Updates over which the rate rises in a line to its full value."""
    clip_norm: NonNegativeFloat = 0
    """Scale the gradients down to this global norm; 0: never."""
    ema_decay: float = Field(0, ge=0, lt=1)
    """Test and export a moving average of the weights, with this decay; 0: the weights as such."""
