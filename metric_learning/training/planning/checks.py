"""What is said of the user's options before the data is read."""

import logging
from importlib.util import find_spec
from pathlib import Path

from metric_learning.config.training import Config, can_turn_classes
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.models.table import MODELS
from metric_learning.training.blending import blends
from metric_learning.training.git import commit_of
from metric_learning.training.planning.layers import Layer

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
