"""The test program: images in, vectors out."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.checkpoint.model import Model, matching
from metric_learning.errors import InputError
from metric_learning.graph.executor import Executor, Program
from metric_learning.graph.net_configs import NetConfigs


class Encoder:
    """Runs a test program on the weights that are in its executor's scope."""

    def __init__(self, executor: Executor, program: Program) -> None:
        self.executor, self.program = executor, program
        self.width: int = program.outputs["embeddings"].shape[1]

    @classmethod
    def of(cls, model: Model, executor: Executor) -> "Encoder":
        """Loads the model into the executor's scope."""
        nets = NetConfigs(model.config, model.backbone)
        program = executor.build(partial(nets.test, whitened=model.is_whitened))
        executor.initialize(program, model.config.seed)
        weights, shapes = model.weights, program.shapes("weights")
        if not model.is_pretrained:
            require_fit(weights, shapes, model.source)
        elif weights:
            weights = matching(weights, shapes, model.source)
        executor.write(program.persistables["weights"], weights)
        return cls(executor, program)

    def run(self, inputs: np.ndarray) -> Tensors:
        return self.executor.run(self.program, {"inputs": inputs})

    def embed(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Unit vectors of uint8 batches, each [batch, height, width, channels]."""
        vectors = [self.run(images)["embeddings"] for images in batches]
        return np.concatenate([np.empty((0, self.width), np.float32), *vectors])


def require_fit(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]], source: str) -> None:
    for name in sorted(tensors.keys() | shapes.keys()):
        saved = tensors[name].shape if name in tensors else "absent"
        if saved != shapes.get(name):
            raise InputError(
                f"{source} does not fit: {name} is {saved} there and {shapes.get(name, 'absent')} "
                "here.\nKeep the --image_shape, and any backbone or loss of your own, that it was "
                "trained with."
            )
