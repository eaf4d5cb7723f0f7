"""What a recipe leaves for the training data to choose."""

from pathlib import Path
from typing import Any

from metric_learning.config.base import Options
from metric_learning.config.files import RECIPES, parse_yaml
from metric_learning.config.model import ModelName
from metric_learning.config.training import Config
from metric_learning.config.validation import given_values, validated


class Effort(Options):
    below: float
    """For data on which the untuned model's MAP@R stays below this."""
    options: Config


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

    def effort_for(self, map_at_r: float) -> dict[str, Any]:
        return next((given_values(e.options) for e in self.efforts if map_at_r < e.below), {})


def choices_of(recipe: Path) -> Choices | None:
    path = RECIPES / "choices" / recipe.name
    if not path.exists():
        return None
    return validated(Choices, parse_yaml(path.read_bytes(), str(path)), str(path))
