"""Chooses between the fused operators and the stock ones, and the precision."""

import logging
from functools import cache

from metric_learning.errors import InputError
from metric_learning.kernels.build import BuildError
from metric_learning.kernels.fused import FusedOperators
from metric_learning.kernels.library import Library, load_library
from metric_learning.kernels.stock import Operators

_log = logging.getLogger(__name__)


def choose_operators(kernels: str = "auto", precision: str = "auto") -> Operators:
    """The CPU's operators for `--kernels` and `--precision`, with `auto` resolved."""
    if precision == "fp16":
        raise InputError("--precision fp16 is for GPUs. On a CPU, give bf16 or fp32.")
    if precision == "int8":
        floats = choose_operators(kernels)
        if (rounded := floats.in_int8()) is None:
            _log.warning("int8 needs the fused kernels and a CPU with VNNI, so floats are used.")
        return rounded or floats
    if kernels == "stock":
        if precision == "bf16":
            raise InputError(
                "--precision bf16 on a CPU needs the fused kernels. Leave out --kernels stock."
            )
        return Operators()
    if kernels == "fused" or precision == "bf16":
        library = _required_library("--kernels fused" if kernels == "fused" else "--precision bf16")
    elif (found := _library_or_warning()) is not None:
        library = found
    else:
        return Operators()
    if precision == "auto":
        precision = "bf16" if library.has_bf16 else "fp32"
    elif precision == "bf16" and not library.has_bf16:
        _log.warning("This CPU has no bf16 instructions: --precision bf16 saves only memory.")
    return FusedOperators(library, precision)


def _required_library(option: str) -> Library:
    try:
        return load_library()
    except BuildError as error:
        raise InputError(f"{option} needs the fused kernels, but {error}.") from error


@cache
def _library_or_warning() -> Library | None:
    try:
        return load_library()
    except BuildError as error:
        _log.warning(
            "The fused CPU kernels are unavailable: %s. Using Paddle's stock operators, which "
            "train several times slower (--kernels stock hides this).",
            error,
        )
        return None
