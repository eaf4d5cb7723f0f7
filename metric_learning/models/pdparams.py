"""Paddle's .pdparams files, which are pickles, read without running their code."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError

_NUMBER_TYPES = ("f2", "f4", "f8", "i4", "i8")


def read_pdparams(path: Path) -> dict[str, np.ndarray]:
    """The file's arrays as float32."""
    try:
        with path.open("rb") as file:
            stored = _ArrayUnpickler(file, encoding="latin1").load()
        arrays = {name: value for name, value in stored.items() if isinstance(value, _Array)}
        return {str(name): value.array() for name, value in arrays.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} cannot be read as a dictionary of arrays: {error}. "
            "Save the weights with paddle.save(model.state_dict(), path)."
        ) from error


# NumPy's own constructors trust their arguments, so these replace them, and only take notes.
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
