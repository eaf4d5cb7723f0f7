"""SigLIP's image tower, under the names that our one transformer has from DINOv2."""

import numpy as np

TOWER = "vision_model."
_PARTS = {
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


def is_of_text_tower(name: str) -> bool:
    return name.startswith(("text_model.", "logit_"))


def with_our_names(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors of any other model come back as they are."""
    if not any(name.endswith("head.attention.in_proj_weight") for name in tensors):
        return tensors
    renamed = {}
    for name, tensor in tensors.items():
        name = name.removeprefix(TOWER)
        for theirs, ours in _PARTS.items():
            name = name.replace(theirs, ours)
        if name.startswith("head.attention.in_proj_"):
            kind = name.rpartition("_")[2]
            for role, part in zip(
                ("query", "key", "value"), np.array_split(tensor, 3), strict=True
            ):
                renamed[f"head.attention.attention.{role}.{kind}"] = part
        else:
            renamed[name] = tensor[None] if name.endswith("position_embeddings") else tensor
    return renamed
