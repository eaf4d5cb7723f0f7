"""The layers of a run's options: the model's defaults, the recipe, the user's file, the flags."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metric_learning.config.files import RECIPES, find_recipe, read_options
from metric_learning.config.training import MUTUALLY_EXCLUSIVE, NETWORK, NOT_PERSISTED, Config
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError
from metric_learning.losses.table import loss_entry
from metric_learning.models.table import MODELS
from metric_learning.store.location import is_url
from metric_learning.training.planning.layers import Layer, fold

DEFAULTS = RECIPES / "defaults"
FLAGS = "the flags"
START = "the pretrained checkpoint"
MOMENTUM_LR_FACTOR = 10
"""The defaults' rates are for AdamW. Momentum takes them times this."""
CLIPPED_LR_FACTOR = 200
"""The same for a pretrained model whose own optimizer is momentum, with a clipped gradient."""
OWN_CLIPPED_LR_FACTORS = {"arcmargin": 400, "npairs": 40}
"""For losses that were measured to need another rate."""
CLIP_NORM = 1
"""Steps then have one size whatever the loss's scale, as AdamW's have."""


def user_options(flags: Config) -> Layer:
    """The flags over the user's file. `config` then names a shipped recipe, or is absent."""
    given = _user_layer(FLAGS, given_values(flags))
    if "config" not in given or (path := find_recipe(given["config"])).parent == RECIPES:
        return given
    from_file = _user_layer(str(path), read_options(path))
    if "config" in from_file and find_recipe(from_file["config"]).parent != RECIPES:
        raise InputError(f"{path}: `config` in a file names a shipped recipe, not another file.")
    return fold(from_file, given.without({"config"}), keeps_dependents=True)


def _user_layer(source: str, values: dict[str, Any]) -> Layer:
    layer = Layer(source, values).without(() if values.get("losses") else {"losses"})
    for one, other in MUTUALLY_EXCLUSIVE:
        if layer.get(one, ()) != () != layer.get(other, ()):
            raise InputError(f"--{one} and --{other} in {source} say the same thing. Give one.")
    return layer


def recipe_path(given: Layer, has_own_data: bool, start: Config | None) -> Path | None:
    if "config" in given:
        return find_recipe(given["config"])
    if not has_own_data:
        return RECIPES / "digits.yaml"
    return None if start or "model" in given else RECIPES / "photos.yaml"


def shipped_defaults(name: str, source: str) -> Layer:
    return Layer(source, read_options(DEFAULTS / f"{name}.yaml"))


def network_of(start: Config) -> Layer:
    return Layer(START, {x: getattr(start, x) for x in (*NETWORK, "image_shape", "resize_mode")})


def defaults_for(given: Layer, has_own_data: bool, start: Config | None = None) -> Layer:
    """The model's under the recipe's. `start` is of the checkpoint that gives the first weights."""
    path, kept = recipe_path(given, has_own_data, start), Layer()
    recipe = Layer(f"the recipe {path.stem}", read_options(path)) if path else Layer()
    if start and given.get("model", start.model) == start.model:
        kept = network_of(start)
    model = (recipe | kept | given).get("model", Config().model)
    recipe = _for_model(recipe, model)
    if "image_shape" in kept | given:  # the recipe's stages would train at another size than that
        recipe = recipe.without({"stages"})
    of_model = _model_defaults(model, (recipe | given).get("pretrained_model"))
    whitening = Layer(START, {"whitening": start.whitening} if start else {})
    return fold(of_model, whitening, recipe.without({"model"} & given.keys()), kept)


def for_new_run(given: Layer, defaults: Layer, of_data: Layer | None = None) -> Layer:
    """The defaults of the loss and of the optimizer lie over those that the data has set."""
    # A recipe that names its optimizer has its rates and its losses' settings to go with it.
    is_complete, defaults = "optimizer" in defaults, fold(defaults, of_data or Layer())
    names = [entry.name for entry in given.get("losses", ())] or [given.get("loss_name")]
    of_losses = [_loss_defaults(name, defaults, is_complete) for name in names]
    if "losses" in given:
        alone = [
            fold(defaults, each, Layer("", {"loss_name": name}))
            for each, name in zip(of_losses, names, strict=True)
        ]
        given = _with_entry_defaults(given, alone)
    defaults = fold(defaults, *of_losses)
    of_optimizer = Layer() if is_complete else _optimizer_defaults(names, given, defaults)
    return under_user(given, defaults, of_optimizer)


def under_user(given: Layer, *layers: Layer) -> Layer:
    """The user's options, and what they imply, over these layers."""
    implied = [
        Layer(f"--{name}", {"lr_strategy": "piecewise_decay"})
        for name in ("lr_steps", "lr_epoch_steps")
        if given.get(name)
    ]
    if "tuned_share" in given:
        implied.append(Layer("--tuned_share", {"blend_holdout": 0}))
    return fold(*layers, *implied, given)


def for_resume(given: Layer, saved: Config) -> Layer:
    if saved.losses and [e.name for e in given.get("losses", ())] == [e.name for e in saved.losses]:
        given = _with_entry_defaults(given, [given_values(entry) for entry in saved.losses])
    return fold(Layer("the checkpoint", dict(saved)).without(NOT_PERSISTED), given)


def _for_model(recipe: Layer, model: str) -> Layer:
    """Without what the recipe says of another model's stages, or in a shape this one refuses."""
    entry, own = MODELS[model], MODELS[recipe.get("model", model)]
    if entry is own:
        return recipe
    if entry.family == own.family == "transformer":
        return recipe.without({"image_shape"} if entry.side_multiple != own.side_multiple else ())
    dropped = {"frozen_stages", "tuned_stages", "cached_views", "pretrained_model", "stages"}
    if entry.optimizer == "momentum" and "optimizer" not in recipe:
        dropped.add("lr")
    return recipe.without(
        {*dropped, *own.options, *["image_shape"] * (entry.family == "transformer")}
    )


def _model_defaults(model: str, weights: str | None) -> Layer:
    entry = MODELS[model]
    weights = (entry.pretrained or "none") if weights is None else weights
    kind = "scratch" if weights.lower() == "none" else entry.family
    own = {"model": model, "pretrained_model": weights, "image_shape": entry.image_shape}
    own |= {"resize_mode": "stretch"} if entry.knows_one_shape else {}
    return fold(Layer(f"{model}'s defaults", own), shipped_defaults(kind, "the model's defaults"))


def _optimizer_defaults(losses: list[str], given: Layer, defaults: Layer) -> Layer:
    model = defaults["model"]
    usual, source = MODELS[model].optimizer, f"{model}'s defaults"
    if given.get("optimizer", usual) != "momentum":
        return Layer(source, {"optimizer": usual})
    values, factor = dict[str, Any](optimizer="momentum"), MOMENTUM_LR_FACTOR
    if usual == "momentum" and defaults["pretrained_model"].lower() != "none":
        factor = min(OWN_CLIPPED_LR_FACTORS.get(name, CLIPPED_LR_FACTOR) for name in losses)
        values["clip_norm"] = CLIP_NORM
    values["lr"] = round(defaults["lr"] * factor, 12)
    return Layer(source if usual == "momentum" else "--optimizer", values)


def _loss_defaults(name: str | None, defaults: Layer, is_complete: bool) -> Layer:
    """Some losses harm a model at the settings that were made for another one."""
    is_pretrained = defaults["pretrained_model"].lower() != "none"
    folders = ("any_start", "tuning") if is_pretrained and not is_complete else ("any_start",)
    paths = [DEFAULTS / f / f"{name}.yaml" for f in folders if name != defaults.get("loss_name")]
    return fold(*(Layer(f"{name}'s defaults", read_options(p)) for p in paths if p.exists()))


def _with_entry_defaults(given: Layer, defaults: Sequence[dict[str, Any]]) -> Layer:
    """Each entry of `losses` takes its own defaults for what the user has not set."""
    entries = []
    for entry, usual in zip(given["losses"], defaults, strict=True):
        unset = loss_entry(entry.name).options.keys() - given.keys() - given_values(entry).keys()
        entries.append(entry.model_copy(update={n: usual[n] for n in unset & usual.keys()}))
    filled = Layer(given.sources["losses"], {"losses": tuple(entries)})
    return fold(given, filled, keeps_dependents=True)


def config_of(options: Layer, has_loss: bool = True, stages: int | None = None) -> Config:
    """The folded options, checked against the model, and in the form that is saved.

    `stages` is how many of the backbone's are used, if not all.
    """
    config, values = validated(Config, options, prefix="--"), dict[str, Any]()
    entry = MODELS[config.model]
    for shape in (config.image_shape, *(stage.image_shape for stage in config.stages)):
        entry.check_shape(shape or config.image_shape)
    _check_savings(config, options)
    name = "frozen_stages" if config.tuned_stages is None else "tuned_stages"
    stages = stages or (1 + config.blocks if config.blocks else entry.stages)
    if getattr(config, name) > stages:
        raise InputError(
            f"--{name} {options[name]} (from {options.sources[name]}): {config.model} has "
            f"{stages} stages in this run."
        )
    if config.tuned_stages is not None:
        values |= {"frozen_stages": stages - config.tuned_stages, "tuned_stages": None}
    # Absolute, so that the run can be resumed or repeated from anywhere.
    for name in ("data", "image_root", "mirror_dir"):
        if (path := getattr(config, name)) and not is_url(path):
            values[name] = path.expanduser().absolute()
    if (source := config.pretrained_model) and Path(source).exists():
        values["pretrained_model"] = str(Path(source).absolute())
    return config.model_copy(
        update=values | dict(config.resolved_loss_options() if has_loss else {})
    )


def _check_savings(config: Config, options: Layer) -> None:
    entry = MODELS[config.model]
    for name, models in (("blocks", "a transformer"), ("kept_tokens", "DINOv2")):
        is_set = getattr(config, name) != Config.model_fields[name].default
        if is_set and name not in entry.options:
            raise InputError(
                f"--{name} (from {options.sources[name]}) is for an embedding from {models}. "
                "Leave it out."
            )
    if config.blocks and config.blocks >= entry.stages:
        raise InputError(f"--blocks {config.blocks}: {config.model} has {entry.stages - 1}.")
