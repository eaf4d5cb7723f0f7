"""A model as plain data: its architecture and its weights, from a checkpoint or by name."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from metric_learning.checkpoint.finding import (
    find_and_announce,
    holds_run,
    is_checkpoint,
    runs_under,
)
from metric_learning.checkpoint.format import NOT_TRAINED, Checkpoint, DataRecord, Tensors
from metric_learning.config.model import Architecture, ModelChoice
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError
from metric_learning.metrics.calibration import CALIBRATION_FILE, Calibration
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.impostors import IMPOSTORS_FILE, unpack_impostors
from metric_learning.models.names import has_embedding_layer, with_embedding_layer
from metric_learning.models.pretrained import read_weights
from metric_learning.models.table import FINDER_OUTPUT, MODELS
from metric_learning.readers.fit import Fit

log = logging.getLogger(__name__)
BackboneFactory = Callable[[], Any]
NAMES_LISTED = 5
_HEAD = re.compile(
    r"(?!backbone\.)|backbone\.(fc(_\d+)?|out|last_conv|head|classifier|pooler|loss|whitening)\."
)
"""What is no part of a backbone: our neck and loss, and other projects' heads."""
_CUSTOM = "backbone.stage."


ModelTask = Literal["embed", "find"]
FINDING_FILE = "finding.json"
USUAL_BOX_THRESHOLD = 0.45
"""For a finder that was not tested."""


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    weights: Tensors = field(repr=False)
    source: str
    backbone: BackboneFactory | None = None
    checkpoint: Checkpoint | None = None
    calibration: Calibration | None = None
    impostors: Embeddings | None = None
    is_pretrained: bool = False
    """The weights come from elsewhere, so the neck may be missing and a head left over."""
    box_threshold: float = USUAL_BOX_THRESHOLD
    """The score from which a finder's box counts."""
    format: Literal["weights"] = "weights"
    precision: str | None = None
    """What `--precision auto` means for it, where that is settled: int8, or auto for floats."""

    @property
    def name(self) -> str:
        return self.architecture.model

    @property
    def task(self) -> ModelTask:
        return "find" if FINDER_OUTPUT in self.weights else "embed"

    @property
    def description(self) -> str:
        source = "random weights" if self.source.lower() == "none" else self.source
        return f"{self.architecture.model} ({source})"

    @property
    def fit(self) -> Fit:
        return Fit(self.architecture.image_shape, self.architecture.resize_mode)

    @property
    def data(self) -> DataRecord:
        return self.checkpoint.record.data if self.checkpoint else NOT_TRAINED

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two models exactly when their vectors may be compared.

        Indexes and embeddings files store this, so what goes into it must never change.
        """
        names = ("model", "image_shape", "resize_mode", "embedding_size", "pooling", "bn_neck")
        values = [getattr(self.architecture, name) for name in names]
        values += [self.architecture.kept_tokens] * (self.architecture.kept_tokens < 1)
        digest = hashlib.sha256(json.dumps(values).encode())
        for name in sorted(self.weights):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(self.weights[name]).data)
        return digest.hexdigest()[:32]


def model_in(checkpoint: Checkpoint, backbone: BackboneFactory | None = None) -> Model:
    weights, source = inference_weights(checkpoint), str(checkpoint.folder)
    calibration, impostors = None, None
    if checkpoint.has(CALIBRATION_FILE):
        calibration = Calibration.from_dict(json.loads(checkpoint.read(CALIBRATION_FILE)))
    if checkpoint.has(IMPOSTORS_FILE):
        impostors = unpack_impostors(checkpoint.read(IMPOSTORS_FILE))
    architecture = Architecture.of(checkpoint.record.options, weights, source)
    model = Model(architecture, weights, source, backbone, checkpoint, calibration, impostors)
    if checkpoint.has(FINDING_FILE):
        return replace(model, box_threshold=json.loads(checkpoint.read(FINDING_FILE))["threshold"])
    return model


def finding_files(threshold: float) -> dict[str, bytes]:
    """What a finder's checkpoint holds beside its weights."""
    return {FINDING_FILE: json.dumps({"threshold": threshold}).encode()}


def inference_weights(checkpoint: Checkpoint) -> Tensors:
    """The network's weights for use: averaged, blended and whitened, where that is stored."""
    weights = checkpoint.tensors("weights") | checkpoint.tensors("averaged")
    network = {name: tensor for name, tensor in weights.items() if not name.startswith("loss.")}
    return network | checkpoint.tensors("blended") | checkpoint.tensors("whitening")


def whitening_in(weights: Tensors) -> Tensors:
    return {name: tensor for name, tensor in weights.items() if name.startswith("whitening.")}


def checkpoint_at(source: str | None) -> Checkpoint | None:
    """The checkpoint that a `--pretrained_model` names, if it names one."""
    if source is None or source.lower() == "none" or not (folder := Path(source)).is_dir():
        return None
    is_ours = is_checkpoint(folder) or holds_run(folder) or runs_under(folder)
    return find_and_announce(folder) if is_ours else None


def pretrained_weights(source: str | None) -> Tensors:
    if source is None or source.lower() == "none":
        return {}
    return read_weights(source)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(names[:NAMES_LISTED]) + more


def matching(weights: Tensors, shapes: Mapping[str, tuple[int, ...]], source: str) -> Tensors:
    """Those weights that a network with these shapes can take. Only heads may differ."""
    weights = with_embedding_layer(weights, shapes)
    taken = {name: tensor for name, tensor in weights.items() if shapes.get(name) == tensor.shape}
    if not any(name.startswith("backbone.") for name in taken):
        raise InputError(
            f"nothing in {source} matches this model's backbone; it holds {_listed([*weights])}.\n"
            "Give the --model that these weights are for, or other weights."
        )
    lacking = [name for name in shapes if name.startswith("backbone.") and name not in taken]
    skipped = sorted(weights.keys() - taken.keys())
    # In a caller's own backbone, nothing tells which layers are its head.
    if not any(name.startswith(_CUSTOM) for name in shapes):
        _refuse_misfits(weights, shapes, source)
    notice = f"; skipped {_listed(skipped)}" if skipped else ""
    log.info("Loaded %d tensors from %s%s.", len(taken), source, notice)
    if lacking:
        log.warning("%s has nothing for %s: they start at random.", source, _listed(lacking))
    return taken


def _refuse_misfits(weights: Tensors, shapes: Mapping[str, tuple[int, ...]], source: str) -> None:
    needed = {name: shape for name, shape in shapes.items() if name.startswith("backbone.")}
    misfits = {
        "It lacks": [name for name in needed if name not in weights],
        "There is no place for": [x for x in weights if x not in needed and not _HEAD.match(x)],
        "The shapes differ for": [
            f"{name} ({weights[name].shape} there, {shape} here)"
            for name, shape in needed.items()
            if name in weights and weights[name].shape != shape
        ],
    }
    if lines := [f"{fault} {_listed(names)}.\n" for fault, names in misfits.items() if names]:
        raise InputError(
            f"{source} is of another architecture than this model.\n{''.join(lines)}"
            "Give the --model that these weights are for, or other weights."
        )


def load_model(choice: ModelChoice, backbone: BackboneFactory | None = None) -> Model:
    if choice.checkpoint and choice.pretrained_model:
        raise InputError("--checkpoint has its own weights. Leave out --pretrained_model.")
    checkpoint = (
        find_and_announce(choice.checkpoint)
        if choice.checkpoint
        else checkpoint_at(choice.pretrained_model)
    )
    if checkpoint is None:
        return _by_name(choice, backbone)
    model, given = model_in(checkpoint, backbone), given_values(choice)
    for name in given.keys() & {"model", "embedding_size"}:
        if given[name] != (saved := getattr(model.architecture, name)):
            raise InputError(
                f"--{name} {given[name]}: {checkpoint.folder} has {saved}. Leave --{name} out."
            )
    frame = {name: given[name] for name in ("image_shape", "resize_mode") if given.get(name)}
    resized = model.architecture.model_copy(update=frame)
    if resized == model.architecture:
        return model
    MODELS[resized.model].check_shape(resized.image_shape)
    # In another frame the scores are other scores.
    return replace(model, architecture=resized, calibration=None, impostors=None)


def _by_name(choice: ModelChoice, backbone: BackboneFactory | None) -> Model:
    if choice.model is None:
        raise InputError(
            "which model? Give --checkpoint FOLDER, or --model NAME for an untuned one."
        )
    entry = MODELS[choice.model]
    options = {"image_shape": entry.image_shape, "resize_mode": "stretch"} | given_values(choice)
    entry.check_shape(choice.image_shape or entry.image_shape)
    source = choice.pretrained_model or entry.pretrained or "none"
    weights = pretrained_weights(source)
    if not weights:
        log.warning("%s has no pretrained weights here, so they are random.", choice.model)
    elif choice.embedding_size and not has_embedding_layer(weights, choice.embedding_size):
        log.warning("--embedding_size adds a layer that is random until it is trained.")
    return Model(Architecture.of(options, weights), weights, source, backbone, is_pretrained=True)
