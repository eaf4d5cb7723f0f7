"""The options of the commands that use a model."""

import os
import warnings
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from metric_learning.config.base import Options, one_of
from metric_learning.config.model import DeviceOptions, ModelChoice
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError

Rate = Annotated[float, Field(gt=0, lt=1)]
DEFAULT_FALSE_MATCH_RATE = 0.05
IndexPlace = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda place: os.fspath(place) if isinstance(place, Path) else place),
]


class ServingOptions(ModelChoice, DeviceOptions):
    """Model (--checkpoint or --model) and hardware"""

    @property
    def names_a_model(self) -> bool:
        return bool(self.model_fields_set & (ModelChoice.model_fields.keys() - {"batch_size"}))


class RuntimeOptions(DeviceOptions):
    """How a model runs that is already chosen."""

    batch_size: PositiveInt = 32
    """Images in one forward pass."""


class ExportOptions(Options):
    """Export"""

    output: Path
    """The folder to write. An earlier export there is replaced."""
    format: Annotated[str, one_of(["paddle", "onnx"])] = "paddle"
    """paddle (an inference model) or onnx."""
    false_match_rate: Rate = DEFAULT_FALSE_MATCH_RATE
    """The share of unknown queries that the stored threshold lets match."""
    precision: Annotated[str, one_of(["fp32", "int8"])] = "fp32"
    """int8 quantises a transformer's linear layers, for ONNX Runtime."""

    @model_validator(mode="before")
    @classmethod
    def _int8_is_onnx(cls, given: Any) -> Any:
        if str(given.get("precision")).lower() != "int8":
            return given
        if str(given.get("format", "onnx")).lower() != "onnx":
            raise ValueError("--precision int8 writes ONNX. Leave out --format")
        return given | {"format": "onnx"}


class IndexLocation(Options):
    """Index"""

    index: IndexPlace = Field(repr=False)
    """The index's folder, or its database: postgresql://USER@HOST/DATABASE."""


class SearchMethod(Options):
    """Search method"""

    approximate: bool | None = None
    """True: faster search for large galleries; False: exact. Left out: as it is, at first exact."""
    local_features: bool | None = None
    """Also match keypoints, or never. Left out: as it is; at first the index tries if they help."""


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the field hides pydantic's deprecated json()

    class JsonOption(Options):
        """Output"""

        json: bool = Field(False, description="Print JSON.")  # type: ignore[assignment]


def given_among(options: Options, group: type[Options]) -> dict[str, Any]:
    """The options of this group that were given."""
    return {name: x for name, x in given_values(options).items() if name in group.model_fields}


def key_values(words: tuple[str, ...], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = (part.strip() for part in word.partition("="))
        if not (key and equals):
            raise InputError(f"{flag} {word!r}: write KEY=VALUE, such as shelf=A3.")
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{flag} has two values for {key!r}, and an image has one. Give one.")
    return pairs
