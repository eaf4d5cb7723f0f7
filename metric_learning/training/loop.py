"""The training loop: take a batch, step, then display, test or save when a counter is due."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from metric_learning.checkpoint.format import Tensors
from metric_learning.graph.ranks import Ranks
from metric_learning.training.interrupts import Interrupted, Interrupts
from metric_learning.training.observers.events import Observers, Step
from metric_learning.training.planning import schedule
from metric_learning.training.planning.plan import Plan
from metric_learning.training.progress import record_step, record_test, take_means
from metric_learning.training.saving.saver import Saver
from metric_learning.training.testing.tester import AnyTester
from metric_learning.training.trainer import Trainer


@dataclass
class Loop:
    plan: Plan
    feed: Iterator[list[Tensors]]
    trainer: Trainer
    tester: AnyTester
    saver: Saver
    observers: Observers
    ranks: Ranks
    interrupts: Interrupts
    spread: float = math.inf
    """Of the last batch's vectors."""

    def run(self) -> None:
        try:
            while not self._test_and_save():
                self.interrupts.check(self.ranks)
                self._step()
        except Interrupted:
            self.saver.save()
            self.ranks.finish()
            raise
        self.ranks.finish()
        self.observers.on_end()

    def _step(self) -> None:
        config, progress, started = self.plan.config, self.plan.progress, time.perf_counter()
        batches = next(self.feed)
        waited = time.perf_counter() - started
        lr = schedule.learning_rate(config, progress)
        values, probes = self.trainer.step(progress.iteration, batches, lr)
        record_step(progress, values)
        self.spread = probes.get("spread", math.inf)
        seconds = time.perf_counter() - started
        step = Step(progress.iteration, lr, values, probes, batches, seconds, waited)
        self.observers.on_step(step)
        if schedule.is_due(config.display_iter_step, progress.iteration):
            means = take_means(progress)
            self.observers.on_display(progress.iteration, {"lr": lr, **means})
        before, now = (
            schedule.epoch_at(config, progress.iteration - n, len(self.plan.images)) for n in (1, 0)
        )
        if int(now) > int(before):
            self.observers.on_epoch(progress.iteration)

    def _test_and_save(self) -> bool:
        """Does what is due at this iteration, and says whether the run is over."""
        config, progress = self.plan.config, self.plan.progress
        is_last = self._is_last()
        overlay = self.tester.overlay()
        test = None
        is_due = schedule.test_is_due(config, progress, is_last, self.plan.task.tests_often)
        if self.tester.parts and is_due:
            test = self.tester.test(overlay, self.spread, self.observers.on_test_batch)
            is_best = record_test(self.plan, test.tested)
            self.observers.on_test(test)
            if is_best:
                self.saver.save(test, overlay, name="best")
            is_last = self._is_last()
        if is_last or schedule.save_is_due(config, progress):
            self.saver.save(test, overlay)
        return is_last

    def _is_last(self) -> bool:
        is_finished = schedule.is_finished(self.plan.config, self.plan.progress)
        return self.ranks.any(is_finished or self.observers.wants_stop())
