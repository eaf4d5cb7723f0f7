"""The layers of a run's options: the model's defaults, the recipe, the user's file, the flags."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metric_learning.config.choices import Choices, choices_of
from metric_learning.config.files import RECIPES, find_recipe, read_options
from metric_learning.config.model import Architecture
from metric_learning.config.training import MUTUALLY_EXCLUSIVE, NETWORK, NOT_PERSISTED, Config
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError
from metric_learning.losses.table import LOSSES
from metric_learning.models.table import MODELS
from metric_learning.store.location import is_url
from metric_learning.training.planning.layers import Layer, fold

DEFAULTS = RECIPES / "defaults"
FINDER_MODEL = "DINOv2-small"
CONVOLUTIONAL_STUDENT_LR = 1e-3
FLAGS, START = "the flags", "the pretrained checkpoint"
MOMENTUM_LR_FACTOR, RESNET_LR_FACTOR = 10, 200
"""The defaults' rates are for AdamW. Momentum takes them times these."""
OWN_RESNET_LR_FACTORS = {"arcmargin": 400, "npairs": 40}
"""For losses that were measured to need another rate on a pretrained ResNet."""
RESNET_CLIP_NORM = 1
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


def models_of(given: Layer, has_own_data: bool) -> list[str]:
    """Those that a new run may come to have, the usual one first."""
    default = FINDER_MODEL if given.get("task") == "find" else "Conv4"
    usual = (_recipe(given, has_own_data) | given).get("model", default)
    choices = open_choices(given, has_own_data)
    is_free = choices and not given.keys() & {"model", "pretrained_model"}
    return [*choices.sides] if choices and is_free else [usual]


def open_choices(given: Layer, has_own_data: bool) -> Choices | None:
    """What the recipe leaves to the data. That is only for pretrained transformers."""
    path, options = _recipe_path(given, has_own_data), _recipe(given, has_own_data) | given
    is_pretrained = options.get("pretrained_model", "").lower() != "none"
    is_transformer = MODELS[options.get("model", "Conv4")].family == "transformer"
    return choices_of(path) if path and is_pretrained and is_transformer else None


def for_new_run(
    given: Layer, has_own_data: bool, start: Config | None = None, chosen: Layer | None = None
) -> Layer:
    """`start` is of the checkpoint that gives the first weights. `chosen` lies over the recipe."""
    if start and given.get("model", start.model) == start.model:
        kept = (*NETWORK, "image_shape", "resize_mode")
        given = fold(Layer(START, {name: getattr(start, name) for name in kept}), given)
    recipe, chosen = _recipe(given, has_own_data), chosen or Layer()
    if given.get("task") == "find":
        return fold(_finder_defaults(given), chosen, *_implied_by(given), given)
    model = (recipe | chosen | given).get("model", "Conv4")
    recipe = fold(_for_model(recipe, model), chosen)
    if "image_shape" in given:  # the recipe's stages would train at another size than that
        recipe = recipe.without({"stages"})
    defaults = fold(
        _model_defaults(model, (recipe | given).get("pretrained_model")),
        Layer(START, {"whitening": start.whitening} if start else {}),
        recipe,
    )
    # A recipe that names its optimizer has its rates and its losses' settings to go with it.
    is_complete = "optimizer" in recipe
    names = [entry.name for entry in given.get("losses", ())] or [given.get("loss_name")]
    of_losses = [_loss_defaults(name, defaults, is_complete) for name in names]
    if "losses" in given:
        alone = [
            fold(defaults, each, Layer("", {"loss_name": n}))
            for each, n in zip(of_losses, names, strict=True)
        ]
        given = _with_entry_defaults(given, alone)
    defaults = fold(defaults, *of_losses)
    if not is_complete:
        defaults = fold(defaults, _optimizer_defaults(model, names, given, defaults))
    return fold(defaults, *_implied_by(given), given)


def for_student(given: Layer, teacher: Architecture, chosen: Layer | None = None) -> Layer:
    """Until there is a choice, the student is the teacher's own network."""
    model = (given | (chosen or {})).get("model", teacher.model)
    names = *NETWORK, "image_shape", "resize_mode"
    network = {name: getattr(teacher, name) for name in names if model == teacher.model}
    options = fold(
        Layer("the teacher", dict(MODELS[model].usual_input) | network),
        Layer("a student's defaults", read_options(DEFAULTS / "student.yaml")),
        chosen or Layer(),
    )
    own: dict[str, Any] = {}
    if MODELS[model].family == "convolutions" or str(options.get("pretrained_model")) == "none":
        own = {"frozen_stages": 0, "cached_views": 0, "lr": CONVOLUTIONAL_STUDENT_LR}
    elif blocks := (options | given).get("blocks"):
        own = {"tuned_stages": min(blocks, options["tuned_stages"])}
    return fold(options, Layer("a student's defaults", own), *_implied_by(given), given)


def for_resume(given: Layer, saved: Config) -> Layer:
    if saved.losses and [e.name for e in given.get("losses", ())] == [e.name for e in saved.losses]:
        given = _with_entry_defaults(given, [given_values(entry) for entry in saved.losses])
    return fold(Layer("the checkpoint", dict(saved)).without(NOT_PERSISTED), given)


def _finder_defaults(given: Layer) -> Layer:
    model = given.get("model", FINDER_MODEL)
    weights = given.get("pretrained_model", MODELS[model].pretrained or "none")
    own: dict[str, Any] = {"model": model, "pretrained_model": weights}
    if weights.lower() != "none":
        own["tuned_stages"] = 0
    return Layer("a finder's defaults", own | read_options(DEFAULTS / "finder.yaml"))


def _recipe_path(given: Layer, has_own_data: bool) -> Path | None:
    if given.get("task") == "find":
        if "config" in given:
            raise InputError(f"the recipe {given['config']} is not for --task find. Leave it out.")
        return None
    if "config" in given:
        return find_recipe(given["config"])
    if not has_own_data:
        return RECIPES / "digits.yaml"
    return None if "model" in given else RECIPES / "photos.yaml"


def _recipe(given: Layer, has_own_data: bool) -> Layer:
    path = _recipe_path(given, has_own_data)
    return Layer(f"the recipe {path.stem}", read_options(path)) if path else Layer()


def _for_model(recipe: Layer, model: str) -> Layer:
    """Without what the recipe says of another model's stages, or in a shape this one refuses."""
    entry, own = MODELS[model], MODELS[recipe.get("model", model)]
    if entry is own:
        return recipe
    if entry.family == own.family == "transformer":
        return recipe.without({"image_shape"} if entry.side_multiple != own.side_multiple else ())
    dropped = {"frozen_stages", "tuned_stages", "cached_views", "pretrained_model", "stages"}
    if _is_resnet(model) and "optimizer" not in recipe:
        dropped.add("lr")
    return recipe.without(
        {*dropped, *own.options, *["image_shape"] * (entry.family == "transformer")}
    )


def _model_defaults(model: str, weights: str | None) -> Layer:
    entry = MODELS[model]
    weights = (entry.pretrained or "none") if weights is None else weights
    kind = "scratch" if weights.lower() == "none" else entry.family
    own = {"model": model, "pretrained_model": weights, **entry.usual_input}
    return Layer(f"{model}'s defaults", own | read_options(DEFAULTS / f"{kind}.yaml"))


def _is_resnet(model: str) -> bool:
    return model.startswith("ResNet")


def _optimizer_defaults(model: str, losses: list[str], given: Layer, defaults: Layer) -> Layer:
    """The ResNets' own optimizer is momentum, and the other models' is AdamW."""
    usual = "momentum" if _is_resnet(model) else defaults["optimizer"]
    if given.get("optimizer", usual) != "momentum":
        return Layer()
    source = f"{model}'s defaults" if usual == "momentum" else "--optimizer"
    values = {"optimizer": "momentum", "lr": defaults["lr"] * MOMENTUM_LR_FACTOR}
    if _is_resnet(model) and defaults["pretrained_model"].lower() != "none":
        factor = min(OWN_RESNET_LR_FACTORS.get(name, RESNET_LR_FACTOR) for name in losses)
        values |= {"lr": defaults["lr"] * factor, "clip_norm": RESNET_CLIP_NORM}
    return Layer(source, values | {"lr": round(values["lr"], 12)})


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
        unset = LOSSES[entry.name].options.keys() - given.keys() - given_values(entry).keys()
        entries.append(entry.model_copy(update={n: usual[n] for n in unset & usual.keys()}))
    filled = Layer(given.sources["losses"], {"losses": tuple(entries)})
    return fold(given, filled, keeps_dependents=True)


def _implied_by(given: Layer) -> list[Layer]:
    layers = [
        Layer(f"--{name}", {"lr_strategy": "piecewise_decay"})
        for name in ("lr_steps", "lr_epoch_steps")
        if given.get(name)
    ]
    if "tuned_share" in given:
        layers.append(Layer("--tuned_share", {"blend_holdout": 0}))
    return layers


def config_of(options: Layer) -> Config:
    """The folded options, checked against the model, and in the form that is saved."""
    config, values = validated(Config, options, prefix="--"), dict(options)
    entry = MODELS[config.model]
    for shape in (config.image_shape, *(stage.image_shape for stage in config.stages)):
        entry.check_shape(shape or config.image_shape)
    _check_savings(config, options)
    name = "frozen_stages" if config.tuned_stages is None else "tuned_stages"
    stages = entry.finder_stages if config.task == "find" else entry.stages
    stages = 1 + config.blocks if config.blocks else stages
    if getattr(config, name) > stages:
        raise InputError(
            f"--{name} {options[name]} (from {options.sources[name]}): {config.model} has "
            f"{stages} stages{' in a finder' * (config.task == 'find')}."
        )
    if config.tuned_stages is not None:
        values |= {"frozen_stages": stages - config.tuned_stages, "tuned_stages": None}
    # Absolute, so that the run can be resumed or repeated from anywhere.
    for name in ("data", "image_root", "mirror_dir"):
        if (path := getattr(config, name)) and not is_url(path):
            values[name] = path.expanduser().absolute()
    for name in ("pretrained_model", "teacher"):
        if (source := getattr(config, name)) and Path(source).exists():
            values[name] = str(Path(source).absolute())
    losses = config.resolved_loss_options() if config.task == "embed" and not config.teacher else {}
    return validated(Config, values | losses, prefix="--")


def _check_savings(config: Config, options: Layer) -> None:
    entry = MODELS[config.model]
    for name, models in (("blocks", "a transformer"), ("kept_tokens", "DINOv2")):
        is_set = getattr(config, name) != Config.model_fields[name].default
        if is_set and (name not in entry.options or config.task == "find"):
            raise InputError(
                f"--{name} (from {options.sources[name]}) is for an embedding from {models}. "
                "Leave it out."
            )
    if config.blocks and config.blocks >= entry.stages:
        raise InputError(f"--blocks {config.blocks}: {config.model} has {entry.stages - 1}.")
