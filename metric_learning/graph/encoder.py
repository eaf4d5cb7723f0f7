"""The test program: images in, vectors or boxes out."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.checkpoint.model import Model, matching
from metric_learning.errors import InputError
from metric_learning.graph.embedding_net import FrozenInput, embedding_net
from metric_learning.graph.executor import Executor, NetConfig, Program
from metric_learning.graph.finding_net import finding_net


class Encoder:
    """Runs a test program on the weights that are in its executor's scope."""

    def __init__(self, executor: Executor, program: Program) -> None:
        self.executor, self.program = executor, program
        self.width: int = next(iter(program.outputs.values())).shape[-1]

    @classmethod
    def of(cls, model: Model, executor: Executor, frozen: FrozenInput | None = None) -> "Encoder":
        """Loads the model into the executor's scope."""
        program = executor.build(_net_config(model, frozen))
        weights, shapes = model.weights, program.shapes("weights")
        if not model.is_pretrained:
            require_fit(weights, shapes, model.source)
        elif weights:
            weights = matching(weights, shapes, model.source)
        executor.load(program, weights, seed=0)
        return cls(executor, program)

    def in_int8(self, model: Model) -> "Encoder | None":
        """On the weights that are loaded already; None where int8 would be no faster."""
        executor = self.executor.in_int8()
        return Encoder(executor, executor.build(_net_config(model))) if executor else None

    def run(self, inputs: np.ndarray) -> Tensors:
        return self.executor.run(self.program, {"inputs": inputs})

    def weights(self) -> Tensors:
        """From the scope, which also has whatever was in no file and began at random."""
        return self.executor.read(self.program.persistables["weights"])


def _net_config(model: Model, frozen: FrozenInput | None = None) -> NetConfig:
    if model.task == "find":
        return partial(finding_net, model.architecture)
    net = partial(embedding_net, model.architecture, model.backbone, frozen=frozen)
    return partial(net, whitened="whitening.matrix" in model.weights)


def require_fit(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]], source: str) -> None:
    for name in sorted(tensors.keys() | shapes.keys()):
        saved = tensors[name].shape if name in tensors else "absent"
        if saved != shapes.get(name):
            raise InputError(
                f"{source} does not fit: {name} is {saved} there and {shapes.get(name, 'absent')} "
                "here.\nKeep the --image_shape, and any backbone or loss of your own, that it was "
                "trained with."
            )
