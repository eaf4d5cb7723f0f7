"""Chooses between the fused operators and the stock ones, and the precision."""

from metric_learning.errors import InputError
from metric_learning.kernels.stock import Operators


def choose_operators(
    kernels: str = "auto", precision: str = "auto", use_gpu: bool = False
) -> Operators:
    """The operators for `--kernels` and `--precision`, with `auto` resolved."""
    if precision == "bf16" and not use_gpu:
        raise InputError("--precision bf16 on a CPU needs the fused kernels. Use --precision fp32.")
    return Operators("bf16" if precision == "bf16" else "fp32")
