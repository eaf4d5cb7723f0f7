"""The compiled operators, loaded into this process."""

import ctypes
from dataclasses import dataclass
from functools import cache

import paddle
from paddle.base import core
from paddle.pir import Value

from metric_learning.kernels import threads
from metric_learning.kernels.build import BuildError, built_library

PRECISIONS = ("fp32", "bf16", "int8")
"""In the order of `Number` in cpp/simd.h."""
AS_CONVOLUTION = -1
"""By cpp/convolution.h, which has oneDNN's products, and takes any width."""


class Library:
    """Adds the operators of cpp/ to programs."""

    def __init__(self) -> None:
        path = str(built_library())
        try:
            self._native = ctypes.CDLL(path)
        except OSError as error:
            raise BuildError(f"{error}; delete that file to have it built again") from error
        self._native.fused_register_operators()
        core.load_op_meta_info_and_register_op(path)
        threads.follow(self._native.fused_set_threads)
        self.has_bf16 = bool(self._native.fused_has_bf16())
        self.fast_products = {
            name for number, name in enumerate(PRECISIONS) if self._native.fused_has_dot(number)
        }
        """The precisions that the CPU has a dot product for, in cpp/words.h."""

    def call(self, name: str, *inputs: Value | None, **attributes: float) -> list[Value]:
        """The outputs of the operator `name`. An input may be None where the operator allows it."""
        given = [_absent() if value is None else value for value in inputs]
        values = [float(value) for value in attributes.values()]
        return paddle._C_ops._run_custom_op(
            f"metric_learning_{name}", *given, ["", *attributes], [0.0, *values]
        )

    def forget_packed_weights(self) -> None:
        self._native.fused_forget_weights()


@dataclass(frozen=True)
class Products:
    """The numbers that a transformer's matrix products are taken in.

    These are values of the operators' `products` attribute: places in PRECISIONS, or
    AS_CONVOLUTION.
    """

    own_floats: int
    """For attention and the patches, which have no other way."""
    best_floats: int
    frozen: int

    @classmethod
    def at(cls, library: Library, precision: str, storage: str) -> "Products":
        floats = PRECISIONS.index(storage if storage in library.fast_products else "fp32")
        # oneDNN has code for instructions that an older compiler does not know.
        onednn_wins = library.has_bf16 and storage not in library.fast_products
        best = AS_CONVOLUTION if onednn_wins else floats
        return cls(floats, best, PRECISIONS.index("int8") if precision == "int8" else best)


@cache
def load_library() -> Library:
    """The process's one Library, built if need be. Raises BuildError."""
    return Library()


def needs_gradient(*values: Value | None) -> bool:
    return any(value is not None and not value.stop_gradient for value in values)


def _absent() -> Value:
    # Paddle's optional inputs cannot have gradients, so an empty tensor takes their place.
    nothing = paddle.empty([0], "float32")
    nothing.stop_gradient = True
    return nothing
