"""Where a run lives, when it reports, and how it is resumed."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from metric_learning.config.base import Options, comma_separated, one_of
from metric_learning.config.model import DeviceOptions

RecallRanks = Annotated[tuple[PositiveInt, ...], Field(min_length=1), comma_separated]


class RecipeOptions(Options):
    """Recipe"""

    task: Annotated[str, one_of(["embed", "find"])] = "embed"
    """embed trains an embedding; find trains a finder, which gives boxes around things."""
    config: Annotated[str | Path, Field(union_mode="left_to_right")] | None = None
    """A recipe (photos, quick, best, glyphs, paddlecv) or a YAML file whose keys are the flags."""


class TestingOptions(Options):
    """Tests and logs"""

    display_iter_step: PositiveInt = 10
    """Updates between log lines."""
    test_iter_step: NonNegativeInt | None = None
    """Updates between tests; 0: no tests. Left out: so that tests take little of the time."""
    test_epoch_step: PositiveFloat | None = None
    """Epochs between tests, in place of --test_iter_step."""
    best_by: Annotated[str, one_of(["recall@1", "map@r", "loss"])] = "recall@1"
    """What best, --patience and plateau follow on the validation part: recall@1, map@r or loss."""
    test_batch_size: PositiveInt = 32
    """Images in a batch of a test."""
    max_test_count: PositiveInt | None = None
    """Most batches in a test during training. Left out: the whole part is tested."""
    recall_k: RecallRanks = (1, 2, 4, 8)
    """The k of each recall@k."""
    enable_ce: bool = False
    """End with the KPI lines of continuous evaluation."""
    tensorboard: bool = False
    """Write TensorBoard events into the run's folder."""
    wandb_project: str | None = None
    """Log to this Weights & Biases project."""
    wandb_name: str | None = None
    """The run's name in that project."""
    wandb_tags: Annotated[
        tuple[Annotated[str, Field(min_length=1, max_length=64)], ...], comma_separated
    ] = ()
    """Its tags, with commas between them."""


class SavingOptions(Options):
    """Checkpoints"""

    model_save_dir: Path | None = None
    """The run lives in <this>/<model>. Left out: the first free one of output, output2, ..."""
    save_iter_step: NonNegativeInt | None = None
    """Updates between checkpoints; 0: none. Left out: a tenth of the run, and at least 100."""
    save_epoch_step: PositiveFloat | None = None
    """Epochs between checkpoints, in place of --save_iter_step."""
    keep_checkpoints: PositiveInt | None = None
    """Keep only the last N checkpoints, and best. Left out: all."""
    keep_optimizer_states: PositiveInt | None = None
    """Drop the optimizer's state from all but the last N checkpoints. Left out: from none."""
    mirror_dir: Path | None = None
    """Also copy each checkpoint to <this>/<model>, in the background."""
    save_code: bool = False
    """Save the commit and the uncommitted changes of the git project that you run this in."""


class ResumeOptions(Options):
    """Resuming"""

    checkpoint: Path | None = None
    """Go on from this checkpoint; latest: the newest under --model_save_dir, if there is one."""
    reset_optimizer: bool = False
    """Resume with a new optimizer state."""
    reset_counter: bool = False
    """Resume from iteration 0, as a new run."""
    reset_classifier: bool = False
    """Resume with a new classifier."""
    allow_changed_data: bool = False
    """Resume although the data is not what the checkpoint was trained on."""


class RankOptions(DeviceOptions):
    """Hardware"""

    devices: Annotated[int, Field(ge=1, le=256)] | None = None
    """Processes that share each batch. Left out: CPU_NUM, the visible GPUs, or 1."""


class TrainingDeviceOptions(RankOptions):
    """Hardware"""

    with_mem_opt: bool = True
    """Let the executor free intermediate tensors early."""
    image_cache_mb: NonNegativeInt = 128
    """Most memory for decoded images, in MiB a process."""
    view_cache_mb: NonNegativeInt = 2048
    """Most room for frozen stages' outputs (--cached_views, and tests), in MiB a process."""
