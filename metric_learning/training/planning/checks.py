"""What is refused or warned of in the user's options, before the data takes time to choose."""

import logging
import math
from importlib.util import find_spec
from pathlib import Path

from metric_learning.config.optimization import MAX_BATCH_SIZE
from metric_learning.config.training import Config, can_turn_classes
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.models.table import MODELS
from metric_learning.readers.dataset import Dataset
from metric_learning.training.blending import blends
from metric_learning.training.git import commit_of
from metric_learning.training.planning.layers import Layer
from metric_learning.training.planning.schedule import phases
from metric_learning.training.planning.sizing import samples_each_class

log = logging.getLogger(__name__)


def check_options(given: Layer, options: Layer, config: Config) -> None:
    """`given` is the user's share of the folded `options`, which `config` is made from."""
    if config.wandb_project and not find_spec("wandb"):
        raise InputError("--wandb_project needs Weights & Biases: pip install wandb")
    if config.save_code and not commit_of(Path()):
        raise InputError(
            f"--save_code (from {options.sources['save_code']}): git finds no commit here. "
            "Run this in your project's checkout, or give --save_code False."
        )
    # Only a warning, since scripts often pass every flag whatever the loss.
    for name, need in _unmet_needs(given, config).items():
        if name in given and given[name] != Config.model_fields[name].default:
            log.warning("--%s has no effect without %s (from %s).", name, need, given.sources[name])


def _unmet_needs(given: Layer, config: Config) -> dict[str, str]:
    strategy, entry = config.lr_strategy, MODELS[config.model]
    needs = {
        "momentum": (config.optimizer == "momentum", "--optimizer momentum"),
        **dict.fromkeys(
            ("lr_steps", "lr_epoch_steps"),
            (strategy == "piecewise_decay", "--lr_strategy piecewise_decay"),
        ),
        **dict.fromkeys(
            ("wandb_name", "wandb_tags"), (bool(config.wandb_project), "--wandb_project")
        ),
        "lr_decay_factor": (strategy in ("piecewise_decay", "plateau"), "a rate that is cut"),
        "plateau_patience": (strategy == "plateau", "--lr_strategy plateau"),
        "iter_num_range": ("epochs" in given or "total_iter_num" not in given, "--epochs"),
        "freeze_bn": (entry.family == "convolutions", "a backbone with batch norm"),
        "classifier_from_means": (config.has_classifier, "a loss with a classifier"),
        **{x: (x in entry.options, "--model Conv4") for x in ("block_channels", "block_convs")},
        "tuned_share": (
            blends(config) and not config.blend_holdout,
            "pretrained weights and --blend_holdout 0",
        ),
        "cached_views": (config.frozen_stages > 0, "--frozen_stages"),
        "classes_by_size": (
            config.needs_pairs or config.samples_each_class is not None,
            "a pair loss or --samples_each_class",
        ),
        "turned_classes": (can_turn_classes(config), "square, uncached images and a pair loss"),
        **dict.fromkeys(
            ("max_test_count", "best_by"), (config.test_iter_step != 0 or config.enable_ce, "tests")
        ),
        **dict.fromkeys(
            ("keep_checkpoints", "keep_optimizer_states", "mirror_dir"),
            (config.save_iter_step != 0, "checkpoints"),
        ),
    }
    loss = {"losses": config.losses} if config.losses else {"loss_name": config.loss_name}
    unread = validated(Config, loss | given).unused_loss_options(set(given))
    unmet = {name: need for name, (is_met, need) in needs.items() if not is_met}
    return unmet | dict.fromkeys(unread, "a loss that reads it")


def check_batches(config: Config, fixed: set[str], devices: int) -> None:
    """Only what no sizing can mend: a batch size that is not in `fixed` may yet be the least."""
    each = samples_each_class(config, fixed) or 1
    if "train_batch_size" not in fixed:
        config = config.model_copy(update={"train_batch_size": math.lcm(2 * each, devices)})
    for phase in phases(config):
        size = phase.config.train_batch_size
        if size > MAX_BATCH_SIZE:
            raise InputError(
                f"--samples_each_class {each} needs a batch of over {MAX_BATCH_SIZE}. Give fewer."
            )
        if size % devices:
            raise InputError(
                f"--train_batch_size {size} is the batch over all devices, and does not divide "
                f"among {devices}. Give a multiple of {devices}."
            )
        if size % each or (config.needs_pairs and size < 2 * each):
            raise InputError(
                f"--train_batch_size {size} must hold two or more classes of --samples_each_class "
                f"{each} images. Give a multiple of {each}, from {2 * each} up."
            )


def check_tests(config: Config, dataset: Dataset) -> None:
    if config.best_by == "loss":
        _check_validation_loss(config, dataset)
    has_part = dataset.test is not None or dataset.validation is not None
    followers = {"--patience": config.patience, "--lr_strategy": config.lr_strategy == "plateau"}
    for flag, is_on in (followers | {"--enable_ce": config.enable_ce}).items():
        if is_on and not has_part:
            raise InputError(
                f"{flag} needs test scores, and the data has no part to test on. "
                "Hold classes out with --validation_fraction 0.1."
            )
        if is_on and flag in followers and config.test_iter_step == 0:
            raise InputError(f"{flag} needs test scores. Give a --test_iter_step above 0.")
    if config.final:
        _check_final(config, dataset)


def _check_validation_loss(config: Config, dataset: Dataset) -> None:
    assert dataset.train is not None
    if (part := dataset.validation) is None:
        raise InputError("--best_by loss needs a validation part. Add --validation_fraction 0.1.")
    classes = {*part.query.class_sizes, *(part.gallery.class_sizes if part.gallery else ())}
    if config.has_classifier and not classes <= dataset.train.class_sizes.keys():
        raise InputError(
            "--best_by loss: a classifier has no loss on validation classes that it is not trained "
            "on. Give --best_by map@r, or a pair loss."
        )


def _check_final(config: Config, dataset: Dataset) -> None:
    if not (dataset.test or dataset.validation):
        raise InputError(
            "--final measures first, and nothing is held out to measure on. Leave out "
            "--test_fraction 0, or add --validation_fraction 0.2."
        )
    for name in ("test_iter_step", "save_iter_step"):
        if getattr(config, name) == 0:
            raise InputError(f"--final needs a tested and saved run. Leave out --{name} 0.")
    if config.lr_strategy == "plateau":
        raise InputError(
            "--final trains without tests, which plateau needs. Give another schedule."
        )
