"""What the train programs are fed at each update."""

from collections.abc import Generator
from contextlib import closing

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.config.training import can_turn_classes
from metric_learning.graph.ranks import Ranks
from metric_learning.readers.turns import as_turned_classes
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.data.views import ViewCache
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase, phases

_VIEW_STREAM = 5  # the readers' random streams are 1 to 4
_TURN_STREAM = 6


def feed(
    plan: Plan, reading: BatchReader, views: ViewCache, ranks: Ranks
) -> Generator[list[Tensors], None, None]:
    """For each update from the plan's iteration on: this rank's inputs, with all ranks' labels."""
    config, all_phases = plan.config, phases(plan.config)
    each, first = config.accumulation_steps, plan.progress.iteration
    ends = [*(phase.start for phase in all_phases[1:]), config.total_iter_num]
    for phase, end in zip(all_phases, ends, strict=True):
        updates = range(max(first, phase.start), min(end, config.total_iter_num))
        numbers = range(updates.start * each, updates.stop * each)
        with closing(_batches(phase, numbers, reading, views, ranks)) as batches:
            for _ in updates:
                yield [next(batches) for _ in range(each)]


def _batches(
    phase: Phase, numbers: range, reading: BatchReader, views: ViewCache, ranks: Ranks
) -> Generator[Tensors, None, None]:
    config = phase.config
    sampler = reading.sampler(config)
    if views.count:
        features, own = views.features(phase), ranks.share(config.train_batch_size)
        for number in numbers:
            indices = sampler(number)
            rng = np.random.default_rng([config.seed, _VIEW_STREAM, number])
            chosen = rng.integers(views.count, size=len(indices))
            inputs = features[chosen[own], indices[own]].astype(np.float32)
            yield {"inputs": inputs, "labels": views.labels[chosen, indices]}
        return
    batches = reading.augmented(phase, sampler, numbers, config.seed, ranks.rank, ranks.count)
    with closing(batches):
        for number, batch in zip(numbers, batches, strict=True):
            is_whole = len(batch.labels) == config.train_batch_size
            labels = batch.labels if is_whole else reading.classes[sampler(number)]
            images = batch.images
            if config.turned_classes and can_turn_classes(config):
                rng = np.random.default_rng([config.seed, _TURN_STREAM, number])
                images, labels = as_turned_classes(images, labels, ranks.share(len(labels)), rng)
            yield {"inputs": images, "labels": labels}
