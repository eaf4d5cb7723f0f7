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
    needs_ours = precision in ("bf16", "int8")
    if kernels == "stock":
        if needs_ours:
            raise InputError(
                f"--precision {precision} on a CPU needs the fused kernels. "
                "Leave out --kernels stock."
            )
        return Operators()
    if kernels == "fused" or needs_ours:
        option = "--kernels fused" if kernels == "fused" else f"--precision {precision}"
        library = _required_library(option)
    elif (found := _library_or_warning()) is not None:
        library = found
    else:
        return Operators()
    if precision == "int8" and precision not in library.fast_products:
        _log.warning("This CPU has no VNNI instructions, so int8 gains nothing and is not used.")
        precision = "auto"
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
