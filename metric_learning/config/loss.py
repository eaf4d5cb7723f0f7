"""The options that choose the loss, or a weighted list of them."""

import math
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from metric_learning.config.base import Options, one_of
from metric_learning.errors import suggestion
from metric_learning.losses.table import LOSSES, MINERS, LossTerm, is_own, loss_entry, loss_term


def _loss_name(name: Any) -> str:
    return name if is_own(str(name)) else one_of(LOSSES).func(name)  # type: ignore[call-arg]


LossName = Annotated[str, BeforeValidator(_loss_name)]


def _radians(angle: float) -> float:
    if angle > math.pi / 2:
        raise ValueError(
            f"it is in radians, up to 1.57. For {angle:g} degrees, give {math.radians(angle):.3f}."
        )
    return angle


class LossSettings(Options):
    """What a loss can be told. Left out, each is the loss's own default."""

    arc_scale: PositiveFloat | None = None
    """Multiplies the cosines of arcmargin (80) and subcenter_arcface (64)."""
    arc_margin: Annotated[NonNegativeFloat, AfterValidator(_radians)] | None = None
    """The angle added, in radians, by arcmargin (0.15) and subcenter_arcface (0.5)."""
    arc_easy_margin: bool | None = None
    """Adds that angle only where the cosine is above zero (False)."""
    sub_centers: Annotated[int, Field(ge=1, le=100)] | None = None
    """Centres for each class in subcenter_arcface (3)."""
    margin: NonNegativeFloat | None = None
    """The margin of triplet (0.1), quadruplet (0.1), contrastive (1), circle (0.4), cosface (0.35)
    and proxy_anchor (0.1)."""
    logit_scale: PositiveFloat | None = None
    """Multiplies the cosines, as 1 / temperature, in normalized_softmax (20), cosface (64),
    proxy_anchor (32), circle (80) and supcon (10)."""
    npairs_reg_lambda: NonNegativeFloat | None = None
    """The weight of npairs' penalty on the embeddings' squared length (0.01)."""
    embedding_length: NonNegativeFloat | None = None
    """eml, npairs and smooth_l1 take the embeddings at this length; 0: as long as they are (0)."""
    ms_alpha: PositiveFloat | None = None
    """How sharply multi_similarity favours its hardest positives (2)."""
    ms_beta: PositiveFloat | None = None
    """How sharply multi_similarity favours its hardest negatives (50)."""
    ms_base: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The cosine at which multi_similarity parts positives from negatives (0.5)."""
    miner: Annotated[str, one_of(MINERS)] | None = None
    """Chooses the pairs for triplet, contrastive, multi_similarity, circle and supcon: none, hard,
    semihard or multi_similarity (that loss's default; none for the others)."""
    miner_margin: NonNegativeFloat | None = None
    """The semihard and multi_similarity miners' margin, in cosine (0.1)."""
    memory_size: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """Embeddings of earlier batches that those five losses also compare with (0)."""

    def _chosen(self) -> dict[str, Any]:
        values = {option: getattr(self, option) for option in LossSettings.model_fields}
        return {option: value for option, value in values.items() if value is not None}


class WeightedLoss(LossSettings):
    """One entry of the `losses` list."""

    name: LossName
    weight: PositiveFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _read_entry(cls, entry: Any) -> Any:
        if isinstance(entry, str):
            return {"name": entry}
        for key in entry if isinstance(entry, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(
                    f'"{key}" is not a key of a loss.{suggestion(str(key), cls.model_fields)} '
                    "An entry looks like {name: triplet, weight: 0.5, margin: 0.2}."
                )
        return entry


class LossOptions(LossSettings):
    """Loss"""

    loss_name: LossName = "arcmargin"
    """With a classifier: softmax, arcmargin, normalized_softmax, cosface, subcenter_arcface,
    proxy_anchor, smooth_l1. On pairs: triplet, quadruplet, eml, npairs, contrastive,
    multi_similarity, circle, supcon. Your own: my_module:MyLoss."""
    losses: Annotated[tuple[WeightedLoss, ...], Field(max_length=32)] = ()
    """In YAML, in place of loss_name: a list of {name, weight, that loss's options} to sum."""

    @model_validator(mode="after")
    def _refuse_unread_keys(self) -> "LossOptions":
        for place, (entry, term) in enumerate(zip(self.losses, self.terms(), strict=False), 1):
            if unread := sorted(entry._chosen().keys() - term.arguments.keys()):
                raise ValueError(
                    f"losses, entry {place}: {term.name} does not read {', '.join(unread)}. "
                    f"It reads: {', '.join(term.arguments) or 'no options'}."
                )
        return self

    def terms(self) -> list[LossTerm]:
        """The losses to sum. An option outside the list holds for entries that do not set it."""
        if not self.losses:
            return [loss_term(self.loss_name, **self._chosen())]
        return [
            loss_term(entry.name, entry.weight, **self._chosen() | entry._chosen())
            for entry in self.losses
        ]

    @property
    def needs_pairs(self) -> bool:
        return any(loss_entry(term.name).kind == "pair" for term in self.terms())

    @property
    def has_classifier(self) -> bool:
        return any(loss_entry(term.name).kind == "classification" for term in self.terms())

    @property
    def required_samples_each_class(self) -> int | None:
        required = (loss_entry(term.name).samples_each_class for term in self.terms())
        return next(filter(None, required), None)

    def resolved_loss_options(self) -> "LossOptions":
        """Every option of this group: defaults filled in, and None where unread."""
        if not self.losses:
            return LossOptions(loss_name=self.loss_name, **self.terms()[0].arguments)
        entries = [{"name": t.name, "weight": t.weight, **t.arguments} for t in self.terms()]
        return LossOptions.model_validate({"loss_name": self.loss_name, "losses": entries})

    def unused_loss_options(self, given: set[str]) -> list[str]:
        """Those of the given options that would have no effect."""
        read = set() if self.losses else {"loss_name", *self.terms()[0].arguments}
        for entry, term in zip(self.losses, self.terms(), strict=False):
            read |= term.arguments.keys() - entry._chosen().keys()
        chosen = {*self._chosen(), "loss_name"}
        return sorted(given & chosen - read)
