"""The net configs of a run."""

from metric_learning.graph.net_configs import NetConfigs
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase


def nets_of(plan: Plan, phase: Phase | None = None) -> NetConfigs:
    config = phase.config if phase else plan.config
    architecture = plan.architecture.at(config.image_shape)
    return NetConfigs(config, architecture, plan.own.backbone, plan.own.loss)
