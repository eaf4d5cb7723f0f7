"""From what was given to what a run uses: flags beat the file, which beats the recipes."""

import logging
from pathlib import Path
from typing import Any

from metric_learning.config.files import RECIPES, find_recipe, read_options
from metric_learning.config.loss import LossSettings
from metric_learning.config.run import ResumeOptions
from metric_learning.config.training import Config, can_turn_classes
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError
from metric_learning.models.table import MODELS

log = logging.getLogger(__name__)
Values = dict[str, Any]

MUTUALLY_EXCLUSIVE = [
    ("total_iter_num", "epochs"),
    ("frozen_stages", "tuned_stages"),
    ("loss_name", "losses"),
]
"""Two ways to say one thing. The one in the stronger layer wins."""
NOT_PERSISTED = {*ResumeOptions.model_fields, "config", "model_save_dir"}
"""Options that say how to start, and are not carried into a repeat or a resume."""
NETWORK = ("model", "block_channels", "block_convs", "embedding_size", "pooling", "bn_neck")
"""Options that the weights depend on, whatever the images."""
_ARCHITECTURE = (*NETWORK, "image_shape", "resize_mode")
DEFAULTS = RECIPES / "defaults"
ADAPTIVE_TO_MOMENTUM_LR = 10


def user_layer(flags: Config) -> Values:
    """The flags over the user's file. `config` then names a shipped recipe, or is absent."""
    given = _one_layer(given_values(flags))
    if "config" not in given or (path := find_recipe(given["config"])).parent == RECIPES:
        return given
    del given["config"]
    from_file = _one_layer(read_options(path))
    if "config" in from_file and find_recipe(from_file["config"]).parent != RECIPES:
        raise InputError(f"{path}: `config` in a file names a shipped recipe, not another file.")
    return overlay(from_file, given, quietly=False)


def _one_layer(values: Values) -> Values:
    values = {name: value for name, value in values.items() if name != "losses" or value}
    for one, other in MUTUALLY_EXCLUSIVE:
        if one in values and other in values:
            raise InputError(f"--{one} and --{other} say the same thing. Give one of them.")
    return values


def overlay(weaker: Values, stronger: Values, quietly: bool = True) -> Values:
    """`quietly` is for defaults: those that went with something now replaced go too."""
    dropped: set[str] = set()
    for one, other in MUTUALLY_EXCLUSIVE:
        dropped |= {other} if one in stronger else {one} if other in stronger else set()
    if "total_iter_num" in stronger or (quietly and "epochs" in stronger):
        dropped.add("iter_num_range")
    if quietly and any(
        stronger.get(n, weaker.get(n)) != weaker.get(n) for n in MUTUALLY_EXCLUSIVE[2]
    ):
        dropped |= LossSettings.model_fields.keys()
    return {name: value for name, value in weaker.items() if name not in dropped} | stronger


def model_of(given: Values, has_own_data: bool) -> str:
    return (_recipe(given, has_own_data) | given).get("model", "Conv4")


def for_new_run(given: Values, has_own_data: bool, start: Config | None = None) -> Config:
    """`start` is of the checkpoint that gives the first weights, and so the architecture."""
    is_paddlecv = {"model", "lr"} <= given.keys() and not given.keys() & {"optimizer", "config"}
    if start and given.get("model", start.model) == start.model:
        given = {name: getattr(start, name) for name in _ARCHITECTURE} | given
    recipe, model = _recipe(given, has_own_data), model_of(given, has_own_data)
    if "model" in recipe and model != recipe["model"]:
        recipe = _for_another_model(recipe, model)
    if "image_shape" in given:  # the recipe's stages would train at another size than that
        recipe.pop("stages", None)
    defaults = _model_defaults(model, given, recipe)
    values = overlay(defaults | ({"whitening": start.whitening} if start else {}), recipe)
    if is_paddlecv:
        values = overlay(values, read_options(DEFAULTS / "paddlecv.yaml"))
    else:
        values = _for_loss(given.get("loss_name"), values)
        if given.get("optimizer") == "momentum" != values["optimizer"]:
            values["lr"] *= ADAPTIVE_TO_MOMENTUM_LR
    if given.get("lr_steps"):
        values["lr_strategy"] = "piecewise_decay"
    return _finished(overlay(values, given))


def for_resume(given: Values, saved: Config) -> Config:
    carried = {name: value for name, value in saved if name not in NOT_PERSISTED}
    return _finished(overlay(carried, given))


def _recipe(given: Values, has_own_data: bool) -> Values:
    if "config" in given:
        return read_options(find_recipe(given["config"]))
    if has_own_data and "model" in given:
        return {}
    return read_options(RECIPES / ("photos.yaml" if has_own_data else "digits.yaml"))


def _for_another_model(recipe: Values, model: str) -> Values:
    """Without what the recipe says of its own model's stages, or in a shape this one refuses."""
    if MODELS[model].family == MODELS[recipe["model"]].family == "transformer":
        return recipe
    dropped = {"frozen_stages", "tuned_stages", "cached_views", "pretrained_model", "stages"}
    dropped.update(MODELS[recipe["model"]].options)
    if MODELS[model].family == "transformer":
        dropped.add("image_shape")
    return {name: value for name, value in recipe.items() if name not in dropped}


def _model_defaults(model: str, given: Values, recipe: Values) -> Values:
    entry = MODELS[model]
    source = (recipe | given).get("pretrained_model", entry.pretrained or "none")
    kind = "scratch" if source.lower() == "none" else entry.family
    values = read_options(DEFAULTS / f"{kind}.yaml")
    return {"image_shape": entry.image_shape, **values, "model": model, "pretrained_model": source}


def _for_loss(loss_name: str | None, values: Values) -> Values:
    """Some losses harm a model at the settings that were made for another one."""
    if loss_name == values.get("loss_name"):
        return values
    is_pretrained = values["pretrained_model"].lower() != "none"
    for folder in ("any_start", "tuning") if is_pretrained else ("any_start",):
        if (path := DEFAULTS / folder / f"{loss_name}.yaml").exists():
            values = overlay(values, read_options(path))
    return values


def _finished(values: Values) -> Config:
    config = validated(Config, values, prefix="--")
    entry = MODELS[config.model]
    for shape in (config.image_shape, *(stage.image_shape for stage in config.stages)):
        entry.check_shape(shape or config.image_shape)
    name = "frozen_stages" if config.tuned_stages is None else "tuned_stages"
    if getattr(config, name) > entry.stages:
        raise InputError(
            f"--{name} {getattr(config, name)}: {config.model} has {entry.stages} stages."
        )
    if config.tuned_stages is not None:
        values |= {"frozen_stages": entry.stages - config.tuned_stages, "tuned_stages": None}
    # Absolute, so that the run can be resumed or repeated from anywhere.
    for name in ("data", "image_root", "mirror_dir"):
        if path := getattr(config, name):
            values[name] = path.expanduser().absolute()
    if config.pretrained_model and Path(config.pretrained_model).exists():
        values["pretrained_model"] = str(Path(config.pretrained_model).absolute())
    return validated(Config, values | config.resolved_loss_options(), prefix="--")


def warn_of_idle_options(given: Values, config: Config) -> None:
    """Only a warning, since scripts often pass every flag whatever the loss."""
    strategy = config.lr_strategy
    needs = {
        "momentum": (config.optimizer == "momentum", "--optimizer momentum"),
        "lr_steps": (strategy == "piecewise_decay", "--lr_strategy piecewise_decay"),
        "lr_decay_factor": (strategy in ("piecewise_decay", "plateau"), "a rate that is cut"),
        "plateau_patience": (strategy == "plateau", "--lr_strategy plateau"),
        "iter_num_range": ("epochs" in given or "total_iter_num" not in given, "--epochs"),
        "freeze_bn": (MODELS[config.model].family == "convolutions", "a backbone with batch norm"),
        "classifier_from_means": (config.has_classifier, "a loss with a classifier"),
        **dict.fromkeys(MODELS["Conv4"].options, (config.model == "Conv4", "--model Conv4")),
        "cached_views": (config.frozen_stages > 0, "--frozen_stages"),
        "turned_classes": (can_turn_classes(config), "square, uncached images and a pair loss"),
        "max_test_count": (config.test_iter_step != 0 or config.enable_ce, "tests"),
        **dict.fromkeys(
            ("keep_checkpoints", "keep_optimizer_states", "mirror_dir"),
            (config.save_iter_step != 0, "checkpoints"),
        ),
    }
    for name in validated(Config, _loss_choice(config) | given).unused_loss_options(set(given)):
        needs[name] = (False, "a loss that reads it")
    for name, (is_met, need) in needs.items():
        if not is_met and name in given and given[name] != Config.model_fields[name].default:
            log.warning("--%s has no effect without %s.", name, need)


def _loss_choice(config: Config) -> Values:
    return {"losses": config.losses} if config.losses else {"loss_name": config.loss_name}
