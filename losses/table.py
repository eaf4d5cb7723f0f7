"""Every loss by name, with the options that it reads. Imports neither Paddle nor NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

MINERS = ("none", "hard", "semihard", "multi_similarity")


@dataclass(frozen=True)
class LossEntry:
    path: str
    """The class, as `module.Class` under this package."""
    kind: Literal["classification", "pair"]
    options: Mapping[str, Any]
    """The class's keyword arguments, which are named as the options are, with their defaults."""
    samples_each_class: int | None = None


@dataclass(frozen=True)
class LossTerm:
    """One loss of the weighted sum, with a value for every option that it reads."""

    name: str
    weight: float
    arguments: Mapping[str, Any]


def _classification(path: str, **options: Any) -> LossEntry:
    return LossEntry(path, "classification", options)


def _mined(path: str, miner: str = "none", **options: Any) -> LossEntry:
    return LossEntry(
        path, "pair", {**options, "miner": miner, "miner_margin": 0.1, "memory_size": 0}
    )


LOSSES: dict[str, LossEntry] = {
    "softmax": _classification("softmax.Softmax"),
    "arcmargin": _classification(
        "arcmargin.ArcMargin", arc_scale=80.0, arc_margin=0.15, arc_easy_margin=False
    ),
    "normalized_softmax": _classification("normalized_softmax.NormalizedSoftmax", logit_scale=20.0),
    "cosface": _classification("cosface.CosFace", logit_scale=64.0, margin=0.35),
    "subcenter_arcface": _classification(
        "subcenter_arcface.SubCenterArcFace",
        arc_scale=64.0,
        arc_margin=0.5,
        arc_easy_margin=False,
        sub_centers=3,
    ),
    "proxy_anchor": _classification("proxy_anchor.ProxyAnchor", logit_scale=32.0, margin=0.1),
    "smooth_l1": _classification("smooth_l1.SmoothL1", embedding_length=0.0),
    "triplet": _mined("triplet.Triplet", margin=0.1),
    "quadruplet": LossEntry("quadruplet.Quadruplet", "pair", {"margin": 0.1}),
    "eml": LossEntry("eml.Eml", "pair", {"embedding_length": 0.0}),
    "npairs": LossEntry(
        "npairs.NPairs",
        "pair",
        {"npairs_reg_lambda": 0.01, "embedding_length": 0.0},
        samples_each_class=2,
    ),
    "contrastive": _mined("contrastive.Contrastive", margin=1.0),
    "multi_similarity": _mined(
        "multi_similarity.MultiSimilarity",
        miner="multi_similarity",
        ms_alpha=2.0,
        ms_beta=50.0,
        ms_base=0.5,
    ),
    "circle": _mined("circle.Circle", logit_scale=80.0, margin=0.4),
    "supcon": _mined("supcon.SupCon", logit_scale=10.0),
}


def is_own(name: str) -> bool:
    """Whether it names a user's loss, as `module:Name`."""
    return ":" in name


def loss_entry(name: str) -> LossEntry:
    """A user's loss gets batches with pairs, which suit a classifier too."""
    return LossEntry(name, "pair", {}) if is_own(name) else LOSSES[name]


def loss_term(name: str, weight: float = 1.0, **chosen: Any) -> LossTerm:
    """The loss with those of the chosen options that it reads, and its defaults for the rest."""
    defaults = loss_entry(name).options
    arguments = {option: chosen.get(option, default) for option, default in defaults.items()}
    if arguments.get("miner") in ("none", "hard"):
        del arguments["miner_margin"]
    elif name == "triplet" and arguments["miner"] == "semihard" and "miner_margin" not in chosen:
        # The whole of the loss's margin: between unit vectors, d^2 = 2 - 2 cos.
        arguments["miner_margin"] = arguments["margin"] / 2
    return LossTerm(name, weight, arguments)
