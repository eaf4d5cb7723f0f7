"""What a recipe leaves for the training data to choose."""

from pathlib import Path

from metric_learning.config.base import Options
from metric_learning.config.files import RECIPES, parse_yaml
from metric_learning.config.model import ModelName
from metric_learning.config.training import Config
from metric_learning.config.validation import validated


class Effort(Options):
    below: float
    """For data on which the untuned model's MAP@R stays below this."""
    options: Config
    side: int = 0
    """The least size, for backbones that have it. Near chance, untuned scores cannot show it."""


class Choices(Options):
    sides: dict[ModelName, tuple[int, ...]]
    """For each backbone, image sizes as the side of a square, the smallest first."""
    images: int
    """How many training images each candidate embeds."""
    tries_geometries: bool = True
    training_scale: float
    """The training images' sides, as a share of those in use: a crop shows less of the photo."""
    whitening: tuple[float, ...]
    efforts: tuple[Effort, ...] = ()
    """The hardest first. Their epochs are for the first backbone at its first size."""

    def effort_for(self, map_at_r: float) -> Effort:
        usual = Effort(below=1, options=Config())
        return next((effort for effort in self.efforts if map_at_r < effort.below), usual)


def choices_of(recipe: Path) -> Choices | None:
    path = RECIPES / "choices" / recipe.name
    if not path.exists():
        return None
    return validated(Choices, parse_yaml(path.read_bytes(), str(path)), str(path))
