"""The train programs of a run, and the state that they keep in the scope."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from metric_learning.checkpoint.format import Checkpoint, Tensors
from metric_learning.checkpoint.model import matching
from metric_learning.errors import InputError, RunError
from metric_learning.graph.encoder import require_fit
from metric_learning.graph.executor import Executor, Program
from metric_learning.graph.footprint import all_reduced_bytes
from metric_learning.graph.ranks import Ranks
from metric_learning.graph.update import LOSS_SCALE, PROBE
from metric_learning.kernels.layers import is_statistic
from metric_learning.training import memory
from metric_learning.training.blending import blends
from metric_learning.training.data.views import ViewCache
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase, phase_at, phases

Values = dict[str, float]
GROUPS = ("weights", "optimizer", "averaged")


class Trainer:
    def __init__(self, plan: Plan, executor: Executor, ranks: Ranks, views: ViewCache) -> None:
        self._plan, self._config = plan, plan.config
        self._executor, self._ranks, self.views = executor, ranks, views

        def programs(phase: Phase) -> list[Program]:
            """One for each batch of an update. Only the last changes the weights."""
            nets = plan.nets(phase)
            net = partial(nets.train, ranks=ranks, frozen_shape=views.shape(phase))
            earlier = plan.config.accumulation_steps - 1
            adding = [executor.build(partial(net, updates=False))] if earlier else []
            built = [*adding * earlier, executor.build(net)]
            memory.check_step(plan, executor, phase, built)
            return built

        self._programs = {phase.start: programs(phase) for phase in phases(plan.config)}
        self.program = self._programs[0][-1]
        self._persistables = {"averaged": {}, **self.program.persistables}
        self._average: Program | None = None
        if plan.config.ema_decay:
            self._average = executor.build(plan.nets().average)
            self._persistables |= self._average.persistables
            executor.initialize(self._average, plan.config.seed)
        executor.initialize(self.program, plan.config.seed)
        self.at_random = set(self._persistables["weights"])
        """The weights that came from no checkpoint and no pretrained model."""
        if plan.resumed:
            self._restore(plan.resumed)
        else:
            source, shapes = str(plan.config.pretrained_model), self.program.shapes("weights")
            if plan.pretrained:
                self.write("weights", matching(plan.pretrained, shapes, source))
                plan.pretrained.clear()
            self.write("weights", plan.task.fixed_weights())
            self._start_average()
        for group in ("weights", "averaged") if ranks.count > 1 else ():
            executor.write(self._persistables[group], ranks.broadcast_all(self.read(group)))
        self.first_weights = self._first_weights() if blends(plan.config) else {}
        """The network's trained weights, as they were before the run's first step."""

    def sent_bytes(self, iteration: int) -> float:
        """By each rank, for one update. A ring all-reduce passes each share round twice."""
        programs, count = self._programs[phase_at(self._config, iteration).start], self._ranks.count
        return sum(map(all_reduced_bytes, programs)) * 2 * (count - 1) / count

    def check_test_program(self, test_program: Program) -> None:
        memory.check_test(self._plan, self._executor, test_program)
        for programs in self._programs.values():
            if not test_program.shapes("weights").items() <= programs[-1].shapes("weights").items():
                raise InputError(
                    f"--stages: {self._config.model}'s weights depend on the image's size, so a "
                    "stage cannot change image_shape this much. Keep to --image_shape."
                )

    def step(self, iteration: int, batches: Sequence[Tensors], lr: float) -> tuple[Values, Values]:
        """Makes update number `iteration + 1`, and gives the logged values and the probes."""
        config, outputs = self._config, []
        self._executor.set(self._persistables["lr"]["lr"], np.array(lr, np.float32))
        programs = self._programs[phase_at(config, iteration).start]
        self._ranks.barrier()
        for index, (program, feed) in enumerate(zip(programs, batches, strict=True)):
            seed = hash((config.seed, iteration, index, self._ranks.rank)) % 2**31
            outputs.append(self._executor.run(program, feed, seed))
        if self._average:
            # A short memory at first, so that the average does not cling to the start.
            decay = min(config.ema_decay, (1 + iteration) / (10 + iteration))
            self._executor.run(self._average, {"share": np.array([1 - decay], np.float32)})
        values = {
            name: float(np.mean([each[name] for each in outputs if name in each]))
            for name in outputs[-1]
        }
        if not math.isfinite(values["loss"]):
            raise _diverged(f"the loss is {values['loss']} at iteration {iteration + 1}")
        probes = {
            name.removeprefix(PROBE): values.pop(name)
            for name in [*values]
            if name.startswith(PROBE)
        }
        return values, probes

    def read(self, group: str) -> Tensors:
        return self._executor.read(self._persistables[group])

    def write(self, group: str, tensors: Tensors) -> None:
        self._executor.write(self._persistables[group], tensors)
        if group == "weights":
            self.at_random -= tensors.keys()

    def state(self) -> dict[str, Tensors]:
        state = {group: self.read(group) for group in GROUPS}
        for tensors in state.values():
            for name, tensor in tensors.items():
                if not np.isfinite(tensor).all():
                    raise _diverged(f"{name} holds NaN or infinity")
        return state | {"first": self.first_weights}

    def share_statistics(self) -> None:
        """Each rank's batch norm has seen its own images; rank 0's statistics are saved."""
        for group in ("weights", "averaged") if self._ranks.count > 1 else ():
            named = self._persistables[group].items()
            own = self._executor.read({name: each for name, each in named if is_statistic(name)})
            self.write(group, self._ranks.broadcast_all(own))

    def _first_weights(self) -> Tensors:
        trained = {name for each in self._programs.values() for name in each[-1].shapes("trained")}
        moving = {
            name: persistable
            for name, persistable in self._persistables["weights"].items()
            if _of_network(name) and (name in trained or is_statistic(name))
        }
        resumed = self._plan.resumed
        return self._executor.read(moving) | (resumed.tensors("first") if resumed else {})

    def _start_average(self) -> None:
        weights = self._persistables["weights"]
        averaged = {name: weights[name] for name in self._persistables["averaged"]}
        self.write("averaged", self._executor.read(averaged))

    def _restore(self, checkpoint: Checkpoint) -> None:
        config = self._config
        for group in GROUPS:
            if group == "optimizer" and config.reset_optimizer:
                continue
            tensors, shapes = checkpoint.tensors(group), self.program.shapes(group)
            if config.reset_classifier:
                tensors = {name: each for name, each in tensors.items() if _of_network(name)}
                shapes = {name: each for name, each in shapes.items() if _of_network(name)}
            if (LOSS_SCALE in tensors) != (LOSS_SCALE in shapes):  # the precision has changed
                tensors.pop(LOSS_SCALE, None)
                shapes.pop(LOSS_SCALE, None)
            if group == "averaged":  # it may have been turned on or off, or cover other stages
                self._start_average()
                tensors = {
                    name: tensors[name] for name in tensors.keys() & self._persistables[group]
                }
            else:
                require_fit(tensors, shapes, str(checkpoint.folder))
            self.write(group, tensors)


def _of_network(name: str) -> bool:
    return not name.startswith("loss.")


def _diverged(finding: str) -> RunError:
    return RunError(
        f"{finding}, so the run has stopped. Its checkpoints so far are whole.\n"
        "Lower --lr, or add --warmup_iter_num or --clip_norm."
    )
