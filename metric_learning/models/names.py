"""Other projects' tensors under our names: timm's for a ResNet, and DINOv2's for a transformer.

The ResNets come from paddle.vision, PaddleCV and PaddleClas, and the transformer from SigLIP.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError

_PARTS = {
    **dict.fromkeys(("weights", "scale", "weight"), "weight"),
    **dict.fromkeys(("offset", "bias"), "bias"),
    **dict.fromkeys(("mean", "_mean"), "running_mean"),
    **dict.fromkeys(("variance", "_variance"), "running_var"),
}
_CV_PART = r"_(?P<part>weights|scale|offset|mean|variance)"
_CLAS_PART = r"\.(?:(?P<conv>_?conv)|bn|_batch_norm)\.(?P<part>weight|bias|_mean|_variance)"
_CLAS_LAYER = r"\.(?:conv(?P<layer>[0-2])|short)"
# Blocks are a, b, c, ..., or in long stages a, b1, b2, ...
_LETTERED = r"(?P<stage>[2-5])(?P<letter>[a-z])(?P<number>\d{0,2})"
_CV_STEM = re.compile(rf"(?:bn_)?conv1{_CV_PART}")
_CV_BLOCK = re.compile(rf"(?:res|bn){_LETTERED}_branch(?:1|2(?P<layer>[abc])){_CV_PART}")
_CLAS_STEM = re.compile(rf"(?:backbone\.)?(?:stem\.0|conv){_CLAS_PART}")
_CLAS_BLOCK = re.compile(
    rf"(?:backbone\.)?(?:blocks\.(?P<running>\d{{1,3}})|res{_LETTERED}){_CLAS_LAYER}{_CLAS_PART}"
)
_DEEP_STEM = re.compile(r"(backbone\.)?(conv1_3(_weights|\._?conv\.weight)|stem\.2\.conv\.weight)")
# PaddleCV's is its classifier instead, if it was trained with --embedding_size 0.
_EMBEDDING_LAYER = {
    "neck.projection.weight": ("backbone.fc_0.w_0", "neck.fc.weight"),
    "neck.projection.bias": ("backbone.fc_0.b_0", "neck.fc.bias"),
}
_SIGLIP_TOWER = "vision_model."
_SIGLIP_PARTS = {
    "embeddings.patch_embedding.": "embeddings.patch_embeddings.projection.",
    "embeddings.position_embedding.weight": "embeddings.position_embeddings",
    "encoder.layers.": "encoder.layer.",
    ".layer_norm": ".norm",
    "self_attn.q_proj": "attention.attention.query",
    "self_attn.k_proj": "attention.attention.key",
    "self_attn.v_proj": "attention.attention.value",
    "self_attn.out_proj": "attention.output.dense",
    "attention.out_proj": "attention.output.dense",
    "post_layernorm": "layernorm",
}


def with_timm_names(tensors: dict[str, np.ndarray], source: Path) -> dict[str, np.ndarray]:
    """The tensors of any other model keep their names."""
    if any(map(_DEEP_STEM.fullmatch, tensors)):
        raise InputError(
            f"{source} is a _vd or _vc network, whose stem has three convolutions where a ResNet "
            "has one. Use the plain ResNet's weights, such as ResNet50_pretrained."
        )
    # PaddleClas numbers its blocks through all stages. A shortcut's convolution starts a stage.
    blocks = filter(None, map(_CLAS_BLOCK.fullmatch, tensors))
    starts = sorted({0, *(int(x["running"]) for x in blocks if x["running"] and not x["layer"])})
    return {_timm_name(name, starts): tensor for name, tensor in tensors.items()}


def _timm_name(name: str, starts: list[int]) -> str:
    match = _CV_STEM.fullmatch(name) or _CLAS_STEM.fullmatch(name)
    match = match or _CV_BLOCK.fullmatch(name) or _CLAS_BLOCK.fullmatch(name)
    if match is None:
        return name.replace("._mean", ".running_mean").replace("._variance", ".running_var")
    found, part = match.groupdict(), _PARTS[match["part"]]
    is_conv = found.get("conv") or found["part"] == "weights"
    kind = "conv" if is_conv else "bn"
    if "stage" not in found:
        return f"{kind}1.{part}"
    if found.get("running"):
        stage = sum(start <= int(found["running"]) for start in starts)
        block = int(found["running"]) - starts[stage - 1]
    else:
        stage = int(found["stage"]) - 1
        block = int(found["number"] or ord(found["letter"]) - ord("a"))
    if found["layer"] is None:
        return f"layer{stage}.{block}.downsample.{0 if is_conv else 1}.{part}"
    return f"layer{stage}.{block}.{kind}{'012abc'.index(found['layer']) % 3 + 1}.{part}"


def with_embedding_layer(
    weights: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """PaddleCV's or PaddleClas's first linear layer as the neck's, in a network that it fits."""
    renamed = {
        theirs: ours
        for ours, names in _EMBEDDING_LAYER.items()
        for theirs in names
        if theirs in weights and weights[theirs].shape == shapes.get(ours)
    }
    return {renamed.get(name, name): tensor for name, tensor in weights.items()}


def has_embedding_layer(weights: Mapping[str, np.ndarray], size: int) -> bool:
    names = _EMBEDDING_LAYER["neck.projection.weight"]
    return any(weights[name].shape[1:] == (size,) for name in names if name in weights)


def is_of_text_tower(name: str) -> bool:
    return name.startswith(("text_model.", "logit_"))


def siglip_name(name: str) -> str:
    """Our name for a tensor of either of SigLIP's towers."""
    for theirs, ours in _SIGLIP_PARTS.items():
        name = name.replace(theirs, ours)
    return name


def with_dinov2_names(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors of any other model come back as they are."""
    if not any(name.endswith("head.attention.in_proj_weight") for name in tensors):
        return tensors
    renamed = {}
    for name, tensor in tensors.items():
        name = siglip_name(name.removeprefix(_SIGLIP_TOWER))
        if name.startswith("head.attention.in_proj_"):
            kind = name.rpartition("_")[2]
            for role, part in zip(
                ("query", "key", "value"), np.array_split(tensor, 3), strict=True
            ):
                renamed[f"head.attention.attention.{role}.{kind}"] = part
        else:
            renamed[name] = tensor[None] if name.endswith("position_embeddings") else tensor
    return renamed


def first_blocks(weights: dict[str, np.ndarray], blocks: int | None) -> dict[str, np.ndarray]:
    """Without the weights of a transformer's later blocks."""
    numbers = {name: re.match(r"backbone\.encoder\.layer\.(\d+)\.", name) for name in weights}
    return {
        name: weights[name]
        for name, number in numbers.items()
        if not (blocks and number and int(number[1]) >= blocks)
    }
