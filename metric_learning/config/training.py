"""All the options of a training run."""

from typing import Any

from pydantic import field_validator

from metric_learning.config.data import DataOptions
from metric_learning.config.images import AugmentationOptions, FitOptions
from metric_learning.config.loss import LossOptions
from metric_learning.config.model import ModelOptions, TuningOptions
from metric_learning.config.optimization import LengthOptions, OptimizerOptions
from metric_learning.config.run import (
    RecipeOptions,
    ResumeOptions,
    SavingOptions,
    TestingOptions,
    TrainingDeviceOptions,
)
from metric_learning.config.split import TrainingSplitOptions
from metric_learning.config.validation import Checked

MAX_NUMBER = 10**12
MUTUALLY_EXCLUSIVE = [
    ("total_iter_num", "epochs"),
    ("frozen_stages", "tuned_stages"),
    ("loss_name", "losses"),
    ("test_iter_step", "test_epoch_step"),
    ("save_iter_step", "save_epoch_step"),
    ("lr_steps", "lr_epoch_steps"),
]
"""Two ways to say one thing. The one in the stronger layer wins."""
NOT_PERSISTED = {*ResumeOptions.model_fields, "config", "model_save_dir", "threads"}
"""Options that say how to start, and are not saved for a repeat or a resume."""
NETWORK = (
    *("model", "block_channels", "block_convs", "blocks", "kept_tokens"),
    *("embedding_size", "pooling", "bn_neck"),
)
"""Options that the weights depend on, whatever the images."""


class Config(
    Checked,
    DataOptions,
    RecipeOptions,
    ModelOptions,
    TuningOptions,
    LossOptions,
    LengthOptions,
    OptimizerOptions,
    TrainingSplitOptions,
    FitOptions,
    AugmentationOptions,
    TestingOptions,
    SavingOptions,
    ResumeOptions,
    TrainingDeviceOptions,
):
    """The options of `train`, under the names of its flags.

    What is not given comes from the recipe and the model when the run starts.
    """

    @field_validator("*")
    @classmethod
    def _refuse_huge_numbers(cls, value: Any) -> Any:
        numbers = value if isinstance(value, tuple) else [value]
        if any(isinstance(each, int | float) and abs(each) > MAX_NUMBER for each in numbers):
            raise ValueError(f"give at most {MAX_NUMBER:,}.")
        return value


def can_turn_classes(config: Config) -> bool:
    """A classifier has no rows for the new classes, and cached views are no longer images."""
    shapes = [config.image_shape, *(stage.image_shape for stage in config.stages)]
    is_square = all(shape[1] == shape[2] for shape in shapes if shape)
    return is_square and not config.has_classifier and not config.cached_views
