"""Which numbers each of a transformer's matrix products is taken in."""

from dataclasses import dataclass

from metric_learning.kernels.library import PRECISIONS, Library

AS_CONVOLUTION = -1
"""By cpp/convolution.h, which has oneDNN's products, and takes any width."""


@dataclass(frozen=True)
class Products:
    """Values of the operators' `products` attribute: places in PRECISIONS, or AS_CONVOLUTION."""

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
