"""What a program will take, worked out from its shapes before it runs."""

import math

from paddle.autograd.backward_utils import ValueSet
from paddle.base import core
from paddle.pir import Value

from metric_learning.graph.executor import Program

_VIEWS = ("_", "reshape", "flatten", "squeeze")
"""Endings of the operators that work in place, or only rename their input's memory."""


def peak_bytes(program: Program, batch_size: int = 1) -> int:
    """The persistables, and the most that the other tensors come to at one time.

    A lower bound: operators' own scratch memory is not in it. `batch_size` is for an open one.
    """
    persistent = live = peak = 0
    needed = ValueSet()
    for operator in reversed(program.main.global_block().ops):
        is_view = operator.name().endswith(_VIEWS)
        for value in filter(_is_tensor, operator.operands_source()):
            if not value.persistable and value not in needed:
                needed.add(value)
                live += _bytes(value, batch_size)
        if not is_view:
            peak = max(peak, live)
        for value in filter(_is_tensor, operator.results()):
            if value.persistable and not is_view:
                persistent += _bytes(value, batch_size)
            elif value in needed:
                live -= _bytes(value, batch_size)
    return persistent + peak


def all_reduced_bytes(program: Program) -> int:
    operators = program.main.global_block().ops
    return sum(
        _bytes(each.operand_source(0), 1) for each in operators if "all_reduce" in each.name()
    )


def _is_tensor(value: Value) -> bool:
    return value.initialized() and value.is_dense_tensor_type()


def _bytes(value: Value, batch_size: int) -> int:
    shape = [*value.shape]
    open_size = batch_size if shape and shape[0] < 0 else 1
    return abs(math.prod(shape)) * open_size * core.size_of_dtype(value.dtype)
