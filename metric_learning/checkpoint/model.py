"""A model as plain data: its options and its weights, from a checkpoint or by name."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metric_learning.checkpoint.finding import (
    find_and_announce,
    holds_run,
    is_checkpoint,
    runs_under,
)
from metric_learning.checkpoint.format import Checkpoint, Tensors
from metric_learning.config.model import ModelChoice
from metric_learning.config.training import Config
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError
from metric_learning.models.pretrained import read_weights
from metric_learning.models.table import MODELS

log = logging.getLogger(__name__)
BackboneFactory = Callable[[], Any]
NAMES_LISTED = 20


@dataclass(frozen=True)
class Model:
    config: Config
    weights: Tensors = field(repr=False)
    source: str
    checkpoint: Checkpoint | None = None
    backbone: BackboneFactory | None = None
    is_pretrained: bool = False
    """The weights come from elsewhere, and are loaded as far as they match."""

    @property
    def is_whitened(self) -> bool:
        return "whitening.matrix" in self.weights


def inference_weights(checkpoint: Checkpoint) -> Tensors:
    """The network's weights for use: averaged and whitened, where the checkpoint has that."""
    weights = checkpoint.tensors("weights") | checkpoint.tensors("averaged")
    network = {name: tensor for name, tensor in weights.items() if not name.startswith("loss.")}
    return network | checkpoint.tensors("whitening")


def checkpoint_at(source: str | None) -> Checkpoint | None:
    """The checkpoint that a `--pretrained_model` names, if it names one."""
    if source is None or source.lower() == "none" or not (folder := Path(source)).is_dir():
        return None
    is_ours = is_checkpoint(folder) or holds_run(folder) or runs_under(folder)
    return find_and_announce(folder) if is_ours else None


def pretrained_weights(source: str | None, model: str) -> Tensors:
    if source is None or source.lower() == "none":
        return {}
    return read_weights(source, model)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(names[:NAMES_LISTED]) + more


def matching(weights: Tensors, shapes: Mapping[str, tuple[int, ...]], source: str) -> Tensors:
    """Those weights that a network with these shapes can take. The others are listed."""
    taken = {name: tensor for name, tensor in weights.items() if shapes.get(name) == tensor.shape}
    if not any(name.startswith("backbone.") for name in taken):
        raise InputError(
            f"nothing in {source} matches this model's backbone; it holds {_listed([*weights])}.\n"
            "Give the --model that these weights are for, or other weights."
        )
    skipped = sorted(weights.keys() - taken.keys())
    notice = f"; skipped {_listed(skipped)}" if skipped else ""
    log.info("Loaded %d tensors from %s%s.", len(taken), source, notice)
    if lacking := [name for name in shapes if name.startswith("backbone.") and name not in taken]:
        log.warning("%s has nothing for %s: they start at random.", source, _listed(lacking))
    return taken


def load_model(choice: ModelChoice, backbone: BackboneFactory | None = None) -> Model:
    given = given_values(choice)
    if choice.checkpoint and choice.pretrained_model:
        raise InputError("--checkpoint has its own weights. Leave out --pretrained_model.")
    checkpoint = (
        find_and_announce(choice.checkpoint)
        if choice.checkpoint
        else checkpoint_at(choice.pretrained_model)
    )
    if checkpoint:
        for name in given.keys() & {"model", "embedding_size"}:
            if given[name] != (saved := getattr(checkpoint.config, name)):
                raise InputError(
                    f"--{name} {given[name]}: {checkpoint.folder} has {saved}. Leave --{name} out."
                )
        shape = choice.image_shape or checkpoint.config.image_shape
        config = checkpoint.config.model_copy(update={"image_shape": shape})
        MODELS[config.model].check_shape(shape)
        weights = inference_weights(checkpoint)
        return Model(config, weights, str(checkpoint.folder), checkpoint, backbone)
    if choice.model is None:
        raise InputError(
            "which model? Give --checkpoint FOLDER, or --model NAME for an untuned one."
        )
    entry = MODELS[choice.model]
    source = choice.pretrained_model or entry.pretrained or "none"
    config = Config(
        model=choice.model,
        image_shape=choice.image_shape or entry.image_shape,
        embedding_size=choice.embedding_size or 0,
        pretrained_model=source,
    )
    entry.check_shape(config.image_shape)
    weights = pretrained_weights(source, config.model)
    if not weights:
        log.warning("%s has no pretrained weights here, so they are random.", config.model)
    elif config.embedding_size:
        log.warning("--embedding_size adds a layer that is random until it is trained.")
    return Model(config, weights, source, backbone=backbone, is_pretrained=True)
