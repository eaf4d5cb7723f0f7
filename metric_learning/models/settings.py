"""What the JSON files beside a model's weights say, and its tensors cannot."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.models.table import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    SIGLIP_DEVIATION,
    SIGLIP_MEAN,
)

Settings = dict[str, Any]
_TIMM_RESNET = re.compile(r"resnet(18|34|50|101|152)")
_ACTIVATIONS = {
    **dict.fromkeys(("dinov2", "dinov2_with_registers"), "gelu"),
    **dict.fromkeys(("siglip", "siglip_vision_model"), "gelu_pytorch_tanh"),
}
_HEAD_WIDTH = 64
"""In channels. The attention operators have no other."""
_NORM_EPSILON = 1e-6
"""That of our layer norm."""


def read_settings(find_file: Callable[[str], Path | None], source: str) -> Settings:
    """`config.json` and `preprocessor_config.json` as one. Refuses an architecture that we lack."""
    config = _read(find_file("config.json"))
    try:
        misfits = _misfits(config)
    except TypeError:
        misfits = ["settings of unknown types"]
    if misfits:
        raise InputError(
            f"{source} is of another architecture: its config.json has {'; '.join(misfits)}.\n"
            "Give the weights of a plain ResNet from timm, of DINOv2 or of SigLIP."
        )
    if "architecture" in config:  # timm keeps all in one file, at first without the nesting
        timm = nested if isinstance(nested := config.get("pretrained_cfg"), dict) else config
        return {"image_mean": timm.get("mean"), "image_std": timm.get("std")}
    return _read(find_file("preprocessor_config.json"))


def pixel_statistics(
    settings: Settings, weights: Mapping[str, np.ndarray], source: str
) -> dict[str, np.ndarray]:
    """The mean and the deviation as tensors, unless they are the backbone's usual ones.

    Tensors count towards a model's fingerprint, so the usual values must add none.
    """
    is_siglip = "backbone.head.probe" in weights
    usual = [SIGLIP_MEAN, SIGLIP_DEVIATION] if is_siglip else [IMAGENET_MEAN, IMAGENET_DEVIATION]
    given = [settings.get("image_mean"), settings.get("image_std")]
    if settings.get("do_normalize") is False:
        given = [0, 1]
    rescale = 1 if settings.get("do_rescale") is False else settings.get("rescale_factor", 1 / 255)
    try:
        pairs = zip(usual, given, strict=True)
        own = np.array([np.broadcast_to(a if b is None else b, 3) for a, b in pairs], np.float64)
        own *= 1 / (255 * rescale)
        if not (np.isfinite(own).all() and (own[1] > 0).all()):
            raise ValueError
    except (ValueError, TypeError, ZeroDivisionError):
        raise InputError(
            f"{source}: its settings give the pixels' mean and deviation as {given}, after scaling "
            f"by {rescale}. Each needs one number or three, and the deviation must be above 0."
        ) from None
    if np.allclose(own, usual, atol=1e-6):
        return {}
    return dict(zip((PIXEL_MEAN, PIXEL_DEVIATION), own.astype(np.float32), strict=True))


def _misfits(config: Settings) -> list[str]:
    """Networks may have the same tensors and compute otherwise, as resnetaa50 and resnet50 do."""
    if "architecture" in config:
        name = str(config["architecture"])
        return [] if _TIMM_RESNET.fullmatch(name) else [f"architecture {name}"]
    if "model_type" not in config:
        return []
    if (kind := str(config["model_type"])) not in _ACTIVATIONS:
        return [f"model_type {kind}"]
    tower = config.get("vision_config") or config
    # transformers leaves out what is at its default: for both, 12 heads and a width of 768.
    tower = {"num_attention_heads": 12, "hidden_size": 768} | tower
    needed = {
        "hidden_act": _ACTIVATIONS[kind],
        "layer_norm_eps": _NORM_EPSILON,
        "num_attention_heads": tower["hidden_size"] // _HEAD_WIDTH,
    }
    return [
        f"{name} {tower[name]}, where ours is {ours}"
        for name, ours in needed.items()
        if tower.get(name, ours) != ours
    ]


def _read(path: Path | None) -> Settings:
    try:
        return {} if path is None else {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read as a JSON object: {error}. Download it again."
        ) from error
