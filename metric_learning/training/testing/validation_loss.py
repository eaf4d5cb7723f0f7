"""The training loss on the validation part, where it is defined."""

import math
from functools import partial

import numpy as np

from metric_learning.graph.executor import Executor, Program
from metric_learning.graph.net_configs import NetConfigs
from metric_learning.training.data.reading import make_sampler
from metric_learning.training.planning.plan import Plan


class ValidationLoss:
    """A classifier knows only the training classes; a pair loss takes any."""

    def __init__(self, plan: Plan, nets: NetConfigs, executor: Executor) -> None:
        self._plan, self._nets, self._executor = plan, nets, executor
        self._programs: dict[int, Program] = {}

    def __call__(self, features: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        config, known = self._plan.config, self._plan.data.class_rows
        names, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        is_known = np.isin(names, known)
        needs_known = config.has_classifier or self._plan.own.loss
        if needs_known and not is_known.all():
            return {}
        numbers = np.where(
            is_known, np.searchsorted(known, names), len(known) + np.arange(len(names))
        )
        size = config.train_batch_size
        if config.needs_pairs:
            rows = np.flatnonzero(sizes[classes] > 1)
            sampler = make_sampler(config, classes[rows])
            batches = [rows[sampler(index)] for index in range(math.ceil(len(rows) / size))]
        else:
            batches = np.split(np.arange(len(labels)), range(size, len(labels), size))
        outputs = [self._run(features[rows], numbers[classes[rows]]) for rows in batches]
        weights = [len(rows) for rows in batches]
        return {
            name: float(np.average([each[name].item() for each in outputs], weights=weights))
            for name in outputs[0]
        }

    def _run(self, features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        size, width = features.shape
        if size not in self._programs:
            net = partial(self._nets.validation_loss, width=width, batch_size=size)
            self._programs[size] = self._executor.build(net)
        return self._executor.run(self._programs[size], {"inputs": features, "labels": labels})
