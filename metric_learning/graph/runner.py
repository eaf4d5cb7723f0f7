"""A program made ready to run, once.

`paddle.static.Executor.run` finds this object again at every call by printing the whole program,
which takes as long as a third of one image's pass through a transformer.
"""

from collections.abc import Mapping

import numpy as np
import paddle
from paddle.base import core
from paddle.pir import IrMapping, Value

from metric_learning.checkpoint.format import Tensors
from metric_learning.graph.process_state import static_mode


class Runner:
    def __init__(
        self,
        program: paddle.static.Program,
        outputs: Mapping[str, Value],
        place: core.CPUPlace | core.CUDAPlace,
        scope: core._Scope,
    ) -> None:
        self._outputs, self._place, self._scope = [*outputs], place, scope
        operators = program.global_block().ops
        self._inputs = [
            each.attrs()["name"]
            for each in operators
            if each.name() == "pd_op.data" and not each.result(0).persistable
        ]
        with static_mode():
            copies = IrMapping()
            self._program = program.clone(copies)
            with paddle.static.program_guard(self._program):
                for column, value in enumerate(outputs.values()):
                    fetched = paddle._pir_ops.fetch(copies.look_up(value), f"fetch{column}", column)
                    fetched.persistable = True
            any_place = core.Place()
            any_place.set_place(place)
            self._plan = core.Plan([core.Job("default")], {"default": self._program})
            self._executor = core.StandaloneExecutor(any_place, self._plan, scope)

    def run(self, feed: Tensors) -> Tensors:
        for name in self._inputs:
            tensor = core.DenseTensor()
            tensor.set(feed[name], self._place)
            core.set_feed_variable(self._scope, tensor, name, 0)
        values = self._executor.run(self._inputs, False)._move_to_list()
        return {name: np.array(each) for name, each in zip(self._outputs, values, strict=True)}
