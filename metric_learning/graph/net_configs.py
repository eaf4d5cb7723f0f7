"""The network and the loss as net configs. Every program is built from these pieces."""

from dataclasses import dataclass

import paddle
from paddle.nn.functional import normalize
from paddle.pir import Value

from metric_learning.checkpoint.model import BackboneFactory
from metric_learning.config.training import Config
from metric_learning.graph.executor import Net
from metric_learning.graph.ranks import Ranks
from metric_learning.graph.update import PROBE, append_average, append_update
from metric_learning.kernels.stock import Operators
from metric_learning.losses.masked import detached
from metric_learning.losses.objective import CustomLoss, Objective
from metric_learning.models.custom import custom_backbone
from metric_learning.models.network import Network, build_network
from metric_learning.models.table import MODELS


@dataclass(frozen=True)
class NetConfigs:
    """The net configs of one set of options. Each method that returns a `Net` is one."""

    config: Config
    backbone: BackboneFactory | None = None
    loss: CustomLoss | None = None

    def test(self, operators: Operators, whitened: bool = False) -> Net:
        """Images to `features` as the loss sees them, and to unit `embeddings`."""
        network = self._network(operators, training=False)
        with operators.autocast():
            features = network(self._images(-1))
        weights = dict(network.state_dict())
        embeddings = normalize(features)
        if whitened:
            mean = paddle.create_parameter([network.width], "float32")
            matrix = paddle.create_parameter([network.width] * 2, "float32")
            weights |= {"whitening.mean": mean, "whitening.matrix": matrix}
            embeddings = normalize((embeddings - mean) @ matrix)
        return Net({"embeddings": embeddings, "features": features}, {"weights": weights})

    def frozen_part(self, operators: Operators) -> Net:
        """Images to the outputs of the frozen stages."""
        network = self._network(operators, training=False)
        with operators.autocast():
            return Net({"frozen": network.frozen_part(self._images(-1))})

    def trained_part(self, operators: Operators, frozen_shape: tuple[int, ...]) -> Net:
        """Outputs of the frozen stages to unit `embeddings`."""
        network = self._network(operators, training=False)
        with operators.autocast():
            features = network.trained_part(paddle.static.data("inputs", [-1, *frozen_shape]))
        return Net({"embeddings": normalize(features)}, {"weights": dict(network.state_dict())})

    def train(
        self,
        operators: Operators,
        ranks: Ranks,
        frozen_shape: tuple[int, ...] | None = None,
        updates: bool = True,
    ) -> Net:
        """The test config plus the loss and the optimizer.

        With `frozen_shape`, it is fed the frozen stages' outputs in place of images. Without
        `updates`, it only adds its gradients to those that the next update will use.
        """
        batch_size = self.config.train_batch_size
        own_size = batch_size // ranks.count
        network = self._network(operators, training=True)
        with operators.autocast():
            features = (
                network.trained_part(paddle.static.data("inputs", [own_size, *frozen_shape]))
                if frozen_shape
                else network(self._images(own_size))
            )
        # Every rank computes the whole batch's loss, so pairs are mined across ranks.
        features = ranks.gather_in_program(features)
        objective = self._objective(network.width)
        outputs = _loss_outputs(objective, features, batch_size)
        outputs[f"{PROBE}spread"] = normalize(detached(features)).var(axis=0, unbiased=False).sum()
        weights = dict(network.state_dict())
        weights |= {f"loss.{name}": each for name, each in objective.state_dict().items()}
        update = append_update(outputs["loss"], weights, self.config, operators, ranks, updates)
        return Net(outputs | update.outputs, {"weights": weights} | update.persistables)

    def average(self, operators: Operators) -> Net:
        """A program of its own: within one, the executor may read a weight before its update."""
        return append_average(self._network(operators, training=True).state_dict())

    def validation_loss(self, operators: Operators, width: int, batch_size: int) -> Net:
        objective = self._objective(width)
        for layer in objective.sublayers(include_self=True):
            layer.training = False
        features = paddle.static.data("inputs", [batch_size, width])
        return Net(_loss_outputs(objective, features, batch_size))

    def _images(self, batch_size: int) -> Value:
        channels, height, width = self.config.image_shape
        return paddle.static.data("inputs", [batch_size, height, width, channels], "uint8")

    def _network(self, operators: Operators, training: bool) -> Network:
        config = self.config
        return build_network(
            operators,
            custom_backbone(self.backbone) if self.backbone else config.model,
            config.image_shape,
            config.embedding_size,
            config.pooling,
            config.bn_neck,
            config.frozen_stages,
            config.freeze_bn,
            training,
            **{name: getattr(config, name) for name in MODELS[config.model].options},
        )

    def _objective(self, width: int) -> Objective:
        terms = [] if self.loss and not self.config.losses else self.config.terms()
        # Counters of its own, so that its names are the same with and without a network.
        with paddle.utils.unique_name.guard("loss_"):
            return Objective(terms, self.config.class_dim or 1, width, self.loss)


def _loss_outputs(objective: Objective, features: Value, batch_size: int) -> dict[str, Value]:
    loss = objective(features, paddle.static.data("labels", [batch_size], "int64"))
    return {"loss": loss.value, **loss.logged}
