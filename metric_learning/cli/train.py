"""Trains an embedding, or a finder. Without --data it uses the embedded digits and their recipe.

Every flag is also a YAML key for --config. Flags beat the file, and the file beats the recipe.
"""

from metric_learning.config.files import set_by_recipes
from metric_learning.config.training import Config

Arguments = Config
FROM_RECIPE = set_by_recipes()
COMMON = (
    *("data", "config", "split", "final", "model", "pretrained_model", "image_shape", "epochs"),
    *("lr", "model_save_dir", "checkpoint", "threads"),
)


def run(arguments: Config) -> None:
    from metric_learning.training.api import train
    from metric_learning.training.interrupts import exit_on_second_ctrl_c

    exit_on_second_ctrl_c()
    train(arguments)
