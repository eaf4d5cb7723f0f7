"""ResNet weights from Paddle's .pdparams files, which are pickles, without running their code."""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError

_NUMBER_TYPES = ("f2", "f4", "f8", "i4", "i8")
_PADDLECV_NAME = re.compile(
    r"(?:res|bn)(?P<stage>[2-5])(?P<letter>[a-z])(?P<number>\d{0,2})_branch(?P<branch>1|2[abc])"
    r"_(?P<part>weights|scale|offset|mean|variance)"
)
_PADDLECV_PARTS = {
    "weights": "weight",
    "scale": "weight",
    "offset": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
_PADDLECV_STEM = {
    "conv1_weights" if part == "weights" else f"bn_conv1_{part}": (
        f"conv1.{name}" if part == "weights" else f"bn1.{name}"
    )
    for part, name in _PADDLECV_PARTS.items()
}


def read_pdparams(path: Path) -> dict[str, np.ndarray]:
    """The file's arrays as float32, under timm's names where they are a ResNet's."""
    try:
        with path.open("rb") as file:
            stored = _ArrayUnpickler(file, encoding="latin1").load()
        arrays = {
            name: value.array() for name, value in stored.items() if isinstance(value, _Array)
        }
        renamed = {_timm_name(name): array for name, array in arrays.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} cannot be read as a dictionary of arrays: {error}. "
            "Save the weights with paddle.save(model.state_dict(), path)."
        ) from error
    if "res2a_branch1_weights" in arrays and "res2a_branch2c_weights" not in arrays:
        raise InputError(
            f"{path}: PaddleCV's ResNet18 and ResNet34 have a convolution on their first shortcut, "
            "which the usual ones lack. Use its ResNet50, or paddle.vision's weights."
        )
    return renamed


def _timm_name(name: str) -> str:
    match = _PADDLECV_NAME.fullmatch(name)
    if match is None:
        name = name.replace("._mean", ".running_mean").replace("._variance", ".running_var")
        return _PADDLECV_STEM.get(name, name)
    # Blocks are a, b, c, ..., or in long stages a, b1, b2, ...
    block = int(match["number"] or ord(match["letter"]) - ord("a"))
    is_conv = match["part"] == "weights"
    if match["branch"] == "1":
        layer = "downsample.0" if is_conv else "downsample.1"
    else:
        layer = f"{'conv' if is_conv else 'bn'}{' abc'.index(match['branch'][1])}"
    return f"layer{int(match['stage']) - 1}.{block}.{layer}.{_PADDLECV_PARTS[match['part']]}"


# NumPy's own constructors trust their arguments, so these stand in for them and only take notes.
class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.shape, self.dtype, self.by_column, self.data = state[-4:]

    def array(self) -> np.ndarray:
        if self.dtype.code not in _NUMBER_TYPES:
            raise ValueError(f"it holds an array of type {self.dtype.code}")
        data = _as_bytes(self.data) if isinstance(self.data, str) else self.data  # Python 2's
        flat = np.frombuffer(data, np.dtype(self.dtype.code).newbyteorder(self.dtype.byte_order))
        shaped = flat.reshape(self.shape, order="F" if self.by_column else "C")
        return shaped.astype(np.float32, order="C")


def _as_bytes(text: str, *_: Any) -> bytes:
    return text.encode("latin1")


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core", ".core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return _Array
            case ("numpy", "dtype"):
                return _Dtype
            case ("collections", "OrderedDict"):
                return OrderedDict
            case ("_codecs", "encode"):
                return _as_bytes
        raise pickle.UnpicklingError(f"it would run {module}.{name}")
