"""The options of `eval`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat

from metric_learning.config.base import Options, comma_separated, one_of
from metric_learning.config.data import DataOptions
from metric_learning.config.run import RecallRanks
from metric_learning.config.search import DecisionOptions
from metric_learning.config.serving import IndexPlace, JsonOption, Rate, ServingOptions
from metric_learning.errors import InputError

_NEEDS = {
    "gallery_embeddings": ("embeddings",),
    "compare_gallery": ("compare", "gallery_embeddings"),
    "watch_timeout": ("watch",),
    "find": ("index", "data"),
}


def _one_or_several(value: Any) -> Any:
    several = value if isinstance(value, list | tuple) else [value]
    return [str(each) if isinstance(each, Path) else each for each in several if each is not None]


class MetricOptions(Options):
    """Metrics"""

    recall_k: RecallRanks = (1, 2, 4, 8)
    """The k of each recall@k."""
    metrics: Annotated[
        tuple[Annotated[str, one_of(["map", "mrr", "nmi"])], ...], comma_separated
    ] = ()
    """Costlier metrics to add, with commas between: map, mrr, nmi."""
    fnmr_at: Annotated[tuple[Rate, ...], comma_separated] = ()
    """Add the pairs' false non-match rate at each of these false match rates, such as 0.001."""


class ReportOption(Options):
    """Report"""

    report: Path | None = None
    """Write a self-contained HTML page with the figures, charts and worst queries."""


class EvalOptions(Options):
    """Other inputs and views"""

    embeddings: Path | None = None
    """Score the vectors of this .npz file, in place of a model and data."""
    gallery_embeddings: Path | None = None
    """The gallery for --embeddings. Left out: each query against all the others."""
    compare: Annotated[tuple[str, ...], BeforeValidator(_one_or_several)] = ()
    """A baseline for the same queries: a checkpoint, an export or a model's name; with
    --embeddings, an .npz file. Repeat the flag for several."""
    compare_gallery: Annotated[tuple[Path, ...], BeforeValidator(_one_or_several)] = ()
    """The baseline's own --gallery_embeddings, once for each --compare."""
    by: Annotated[tuple[Annotated[str, one_of(["class", "category"])], ...], comma_separated] = ()
    """Also give the scores of each class, of each category, or of both (class,category)."""
    watch: bool = False
    """Follow the run in --checkpoint, and score each of its checkpoints as it appears."""
    watch_timeout: PositiveFloat | None = None
    """Stop watching after this many seconds without a new checkpoint."""


class GalleryOptions(DecisionOptions):
    """A gallery"""

    index: IndexPlace | None = Field(None, repr=False)
    """Give the shares of right, wrong and no answers that this index's users will see."""
    find: bool = False
    """With --index: score finding and naming together, against the labelled boxes of --data."""


class EvalArguments(
    ServingOptions,
    DataOptions,
    MetricOptions,
    EvalOptions,
    GalleryOptions,
    ReportOption,
    JsonOption,
):
    def check_combination(self) -> None:
        for name, needed in _NEEDS.items():
            for other in needed:
                if getattr(self, name) and not getattr(self, other):
                    raise InputError(f"--{name} needs --{other}. Add that, or leave --{name} out.")
        if not self.embeddings:
            return
        for_images = {*ServingOptions.model_fields, *DataOptions.model_fields, "watch"}
        for_images.remove("threads")
        if idle := sorted(self.model_fields_set & for_images):
            raise InputError(f"--embeddings holds finished vectors, so leave out --{idle[0]}.")
        if self.gallery_embeddings and len(self.compare) != len(self.compare_gallery):
            raise InputError(
                "each --compare needs the baseline's gallery too. Give as many --compare_gallery."
            )
