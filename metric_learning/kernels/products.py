"""Which numbers each of a transformer's matrix products is taken in."""

from dataclasses import dataclass

from metric_learning.kernels.library import PRECISIONS, Library

AS_CONVOLUTION = -1
"""By cpp/convolution.h, which has oneDNN's products, and takes any width."""


@dataclass(frozen=True)
class Products:
    """Values of the operators' `products` attribute: places in PRECISIONS, or AS_CONVOLUTION."""

    attention: int
    trained: int
    frozen: int
    frozen_single_token: int

    @classmethod
    def at(cls, library: Library, precision: str, storage: str) -> "Products":
        floats = PRECISIONS.index(storage if storage in library.fast_products else "fp32")
        uses_onednn = storage == "bf16" and library.has_bf16
        # Only oneDNN has code for AMX's matrix units.
        beats_ours = uses_onednn and (library.has_amx or storage not in library.fast_products)
        frozen = AS_CONVOLUTION if beats_ours else floats
        return cls(
            attention=floats,
            trained=AS_CONVOLUTION if uses_onednn else floats,
            frozen=PRECISIONS.index("int8") if precision == "int8" else frozen,
            frozen_single_token=frozen,  # the vector itself: rounding costs most, and saves nothing
        )
