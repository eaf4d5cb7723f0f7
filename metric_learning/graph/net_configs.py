"""The network and the loss as net configs. Every program is built from these pieces."""

from dataclasses import dataclass

import paddle
from paddle.nn.functional import normalize
from paddle.pir import Value

from metric_learning.checkpoint.model import BackboneFactory
from metric_learning.config.model import Architecture
from metric_learning.config.training import Config
from metric_learning.graph.embedding_net import (
    FrozenInput,
    embedding_net,
    image_input,
    network_of,
    unit_vectors,
)
from metric_learning.graph.executor import Net
from metric_learning.graph.finding_net import finder_of
from metric_learning.graph.ranks import Ranks
from metric_learning.graph.update import PROBE, append_average, append_update
from metric_learning.kernels.stock import Operators
from metric_learning.losses.boxes import box_loss
from metric_learning.losses.distillation import distillation_loss
from metric_learning.losses.masked import detached
from metric_learning.losses.objective import CustomLoss, Objective
from metric_learning.models.network import Network

FINDER_BACKBONE_RATE = 0.03
"""Of the head's, which starts from nothing. That rate would wipe out pretrained weights."""


@dataclass(frozen=True)
class NetConfigs:
    """The net configs of one set of options. Each method that returns a `Net` is one."""

    config: Config
    architecture: Architecture
    backbone: BackboneFactory | None = None
    loss: CustomLoss | None = None

    def test(self, operators: Operators, frozen: FrozenInput | None = None) -> Net:
        return embedding_net(self.architecture, self.backbone, operators, frozen=frozen)

    def frozen_part(self, operators: Operators) -> Net:
        """Images to the outputs of the frozen stages."""
        network = self._network(operators, training=False)
        with operators.autocast():
            outputs = network.frozen_part(image_input(self.architecture))
        return Net({"frozen": outputs}, {"frozen": network.frozen_weights()})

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
        own_size = self.config.train_batch_size // ranks.count
        network = self._network(operators, training=True)
        with operators.autocast():
            features = (
                network.trained_part(paddle.static.data("inputs", [own_size, *frozen_shape]))
                if frozen_shape
                else network(image_input(self.architecture, own_size))
            )
        # Every rank computes the whole batch's loss, so pairs are mined across ranks.
        loss = self._loss(ranks.gather_in_program(features))
        outputs = loss.outputs
        weights = dict(network.state_dict()) | loss.persistables.get("weights", {})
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

    def _network(self, operators: Operators, training: bool) -> Network:
        config = self.config
        tuning = config.frozen_stages, config.freeze_bn, training, config.tune_pooling
        return network_of(self.architecture, self.backbone, operators, *tuning)

    def _loss(self, features: Value) -> Net:
        objective = self._objective(features.shape[1])
        outputs = _loss_outputs(objective, features, self.config.train_batch_size)
        outputs[f"{PROBE}spread"] = normalize(detached(features)).var(axis=0, unbiased=False).sum()
        weights = {f"loss.{name}": each for name, each in objective.state_dict().items()}
        return Net(outputs, {"weights": weights})

    def _objective(self, width: int) -> Objective:
        terms = [] if self.loss and not self.config.losses else self.config.terms()
        # Counters of its own, so that its names are the same with and without a network.
        with paddle.utils.unique_name.guard("loss_"):
            return Objective(terms, self.config.class_dim or 1, width, self.loss)


class FinderConfigs(NetConfigs):
    def _network(self, operators: Operators, training: bool) -> Network:
        frozen = self.config.frozen_stages, self.config.freeze_bn
        network = finder_of(self.architecture, operators, *frozen, training)
        if str(self.config.pretrained_model) != "none":
            for weight in network.backbone.parameters():
                weight.optimize_attr = {"learning_rate": FINDER_BACKBONE_RATE}
        return network

    def _loss(self, features: Value) -> Net:
        return Net(box_loss(features, paddle.static.data("labels", [*features.shape[:2], 6])))


@dataclass(frozen=True)
class StudentConfigs(NetConfigs):
    """A student has its teacher's whitening, so its loss compares the vectors that users get."""

    whitened: bool = False

    def test(self, operators: Operators, frozen: FrozenInput | None = None) -> Net:
        return embedding_net(self.architecture, self.backbone, operators, self.whitened, frozen)

    def _loss(self, features: Value) -> Net:
        head, teachers = (
            unit_vectors(features, self.whitened),
            paddle.static.data("labels", features.shape),
        )
        return Net(distillation_loss(head.outputs["embeddings"], teachers), head.persistables)


def _loss_outputs(objective: Objective, features: Value, batch_size: int) -> dict[str, Value]:
    loss = objective(features, paddle.static.data("labels", [batch_size], "int64"))
    return {"loss": loss.value, **loss.logged}
