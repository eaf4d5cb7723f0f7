"""Weights as Paddle 1 saved them: a folder with one file for each tensor, named after it.

A file holds a version (uint32, 0), the number of levels of sequence offsets (uint64, 0 for a
weight), another version, the length (int32) of a protobuf TensorDesc, that, and the raw values.
"""

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError

_HEADER = struct.Struct("<16si")
_MAX_DESCRIPTION = 256
_TYPE_KEY = 1 << 3  # protobuf's key of field 1, a varint
_DIMENSION_KEY = 2 << 3  # and of field 2
_TYPES = {4: "<f2", 5: "<f4", 6: "<f8"}
# Beside them lie the optimizer's state, counters, and perhaps the program.
_WEIGHT = re.compile(r"\w+_(weights|scale|offset|mean|variance)|fc_\d+\.[wb]_0")


def tensor_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if _WEIGHT.fullmatch(file.name))


def read_tensor(file: Path) -> np.ndarray:
    """As float32."""
    try:
        if not file.is_file():
            raise ValueError("it is no file")
        with file.open("rb") as content:
            versions, length = _HEADER.unpack(content.read(_HEADER.size))
            if any(versions) or not 0 < length <= _MAX_DESCRIPTION:
                raise ValueError("it does not start as one")
            dtype, shape = _described(content.read(length))
            wanted, there = math.prod(shape) * dtype.itemsize, file.stat().st_size - content.tell()
            if wanted != there:
                raise ValueError(f"its shape {shape} needs {wanted:,} bytes, and it has {there:,}")
            return np.fromfile(content, dtype).reshape(shape).astype(np.float32, copy=False)
    except (OSError, ValueError, struct.error) as error:
        raise InputError(
            f"{file} cannot be read as a Paddle tensor: {error}. Download or unpack it again."
        ) from None


def _described(description: bytes) -> tuple[np.dtype, list[int]]:
    numbers = list(_varints(description))
    fields = list(zip(numbers[::2], numbers[1::2], strict=False))
    if (code := _TYPES.get(dict(fields).get(_TYPE_KEY, 0))) is None:
        raise ValueError("its values are not floating-point numbers")
    return np.dtype(code), [value for key, value in fields if key == _DIMENSION_KEY]


def _varints(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0
