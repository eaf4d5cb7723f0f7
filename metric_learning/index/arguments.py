"""A caller's labels, attributes and ids, checked."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any, cast

import numpy as np

from metric_learning.errors import InputError, UnknownImage
from metric_learning.inference.inputs import boxed
from metric_learning.inference.tiles import MOST_THINGS
from metric_learning.messages import quoted
from metric_learning.readers.images import Images
from metric_learning.readers.labels import (
    MAX_ATTRIBUTE_LENGTH,
    MAX_ATTRIBUTES,
    check_label_length,
    label_array,
)

Boxes = Sequence[int] | Sequence[Sequence[int]] | None
Ids = int | Iterable[int]


def checked_label(label: Any) -> str:
    """As the readers would spell it. "" is no label."""
    text = "" if label == "" else str(label_array([label], 1, "label")[0])
    check_label_length(text)
    return text


def checked_attributes(given: Mapping[str, Any] | None) -> dict[str, str]:
    """Numbers become text."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > MAX_ATTRIBUTES:
        raise InputError(
            f"attributes: give a dict of at most {MAX_ATTRIBUTES} names and their values."
        )
    for key, value in given.items():
        if not (isinstance(key, str) and key and isinstance(value, str | Number)):
            raise InputError(
                f"attributes: {quoted(str(key))} needs a name, and text or a number as its value."
            )
        if len(key) + len(str(value)) > MAX_ATTRIBUTE_LENGTH:
            raise InputError(
                f"attributes: {quoted(key)} is over {MAX_ATTRIBUTE_LENGTH:,} characters. "
                "Shorten it."
            )
    return {key: str(value) for key, value in given.items()}


def merged_attributes(held: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    merged = {**held, **given}
    if len(merged) > max(MAX_ATTRIBUTES, len(held)):
        raise InputError(
            f"attributes: an image may have {MAX_ATTRIBUTES}, and this makes {len(merged)}. "
            "Delete some first."
        )
    return merged


def checked_ids(given: Ids) -> list[int]:
    try:
        ids = [operator.index(id) for id in (given if isinstance(given, Iterable) else [given])]
    except TypeError:
        raise InputError("ids: give whole numbers, as `add` and `search` return them.") from None
    if unknown := [id for id in ids if not 0 < id < 2**63]:
        raise UnknownImage(unknown[0])
    return ids


def checked_count(given: Any, name: str, least: int = 0) -> int:
    if not hasattr(given, "__index__") or given < least:
        raise InputError(f"{name} {given!r}: give a whole number of {least} or more.")
    return min(operator.index(given), 2**62)


def cut_to(parts: list[Images], box: Boxes) -> list[Images]:
    """One box for each image, or each of several boxes of one image after another."""
    if not (isinstance(box, Sequence | np.ndarray) and len(box) and np.ndim(box[0])):
        return boxed(parts, cast(Sequence[int] | None, box))
    if len(box) > MOST_THINGS:
        raise InputError(f"box: give at most {MOST_THINGS:,} boxes.")
    photos = [part.take([row]) for part in parts for row in range(len(part))]
    return [boxed([photo], cast(Sequence[int], each))[0] for photo in photos for each in box]
