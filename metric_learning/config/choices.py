"""What a recipe leaves for the training data to choose."""

from pathlib import Path

from metric_learning.config.base import Options
from metric_learning.config.files import RECIPES, parse_yaml
from metric_learning.config.model import ModelName
from metric_learning.config.training import Config
from metric_learning.config.validation import validated


class Effort(Options):
    models: tuple[ModelName, ...] = ()
    """The backbones that it is for. Left out: any."""
    below: float = 2
    """It is for data on which the untuned model's MAP@R stays below this."""
    catalogue: bool | None = None
    """Whether the data must be one. Left out: either way."""
    side: int = 0
    """A size to take in place of the one that was tried. Untuned scores cannot show its gain."""
    training_scale: float = 1
    """The training images' sides, as a share of those in use: a crop shows less of the photo."""
    options: Config = Config()


class Choices(Options):
    sides: dict[ModelName, int]
    """The backbones, each with the side of a square of its pixels. The first is the default."""
    images: int
    """How many training images each candidate embeds."""
    tries_crop: bool = True
    efforts: tuple[Effort, ...]
    """The first that fits is taken."""

    def effort_for(self, model: str, map_at_r: float, is_catalogue: bool) -> Effort:
        for effort in self.efforts:
            is_for_data = map_at_r < effort.below and effort.catalogue in (None, is_catalogue)
            if is_for_data and model in (effort.models or [model]):
                return effort
        return Effort()


def choices_of(recipe: Path) -> Choices | None:
    path = RECIPES / "choices" / recipe.name
    if not path.exists():
        return None
    return validated(Choices, parse_yaml(path.read_bytes(), str(path)), str(path))
