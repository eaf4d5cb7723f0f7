"""Turns series of numbers into the coordinates that the chart template draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

_SIZE = (480, 280)  # width and height, in SVG units
_ACROSS = (48, 466)  # the plot's left and right, which leave room for the ticks
_DOWN = (12, 240)  # its top and bottom
_MOST_POINTS = 400  # of a curve; about one a unit


@dataclass(frozen=True)
class Series:
    name: str
    x: Any
    y: Any
    style: Literal["line", "area", "dots"] = "line"


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()

    @classmethod
    def covering(cls, title: str, values: Any, whole: bool = False) -> "Axis":
        """An axis with round ticks that holds all the values."""
        low, high = float(np.min(values)), float(np.max(values))
        rough = (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(power * m for m in (1, 2, 5, 10) if power * m >= rough), whole)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        ticks = [(i * step, f"{i * step:g}") for i in range(first, last + 1)]
        return cls(title, first * step, last * step, ticks)

    def place(self, values: Any, start: float, end: float) -> Any:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.round(start + share * (end - start), 1)


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    frame = (*_SIZE, *_ACROSS, *_DOWN)

    def across(self, values: Any) -> Any:
        return self.x.place(values, *_ACROSS)

    def up(self, values: Any) -> Any:
        return self.y.place(values, *reversed(_DOWN))

    def points(self, series: Series) -> list[tuple[float, float]]:
        return list(zip(self.across(series.x).tolist(), self.up(series.y).tolist(), strict=True))


def curve(title: str, note: str, points: dict[str, list[tuple[float, float]]]) -> Chart:
    """Values against the iteration. A long series is averaged down to what can be seen."""
    series = []
    for name, pairs in points.items():
        parts = np.array_split(np.array(pairs), min(len(pairs), _MOST_POINTS))
        series.append(Series(name, *np.array([part.mean(axis=0) for part in parts]).T))
    x = Axis.covering("iteration", np.concatenate([[0], *(each.x for each in series)]), whole=True)
    y = Axis.covering("", np.concatenate([each.y for each in series]))
    return Chart(title, note, x, y, series)
