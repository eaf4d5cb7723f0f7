"""Which images are in batch i. It depends on the seed and i alone, so resuming needs no state."""

import logging
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import counted

_ORDER, _MEMBERS = 1, 2  # keep the random streams of one seed apart
LARGE_CLASS = 32
"""A class of this many images seldom repeats one, so more do not earn it more turns."""


def _shuffles(size: int, seed: int) -> Callable[[int], np.ndarray]:
    """A permutation for each epoch. The last few are remembered."""
    return lru_cache(maxsize=3)(
        lambda epoch: np.random.default_rng([seed, _ORDER, epoch]).permutation(size)
    )


class ShuffledSampler:
    """Every image once an epoch, in a new order each time. A batch may span epochs."""

    def __init__(self, classes: np.ndarray, batch_size: int, seed: int) -> None:
        self._count, self._batch_size = len(classes), batch_size
        self._shuffles = _shuffles(len(classes), seed)

    def __call__(self, iteration: int) -> np.ndarray:
        epoch, start = divmod(iteration * self._batch_size, self._count)
        pieces, wanted = [], self._batch_size
        while wanted:
            pieces.append(self._shuffles(epoch)[start : start + wanted])
            epoch, start, wanted = epoch + 1, 0, wanted - len(pieces[-1])
        return np.concatenate(pieces)


class BalancedSampler:
    """Runs of `samples_each_class` images. Every class has its turn once a round, however rare.

    With `by_size`, small classes come up less often, so that they are not learnt by heart.
    """

    def __init__(
        self,
        classes: np.ndarray,
        batch_size: int,
        samples_each_class: int,
        seed: int,
        by_size: bool = False,
    ) -> None:
        if batch_size % samples_each_class:
            raise InputError(
                f"--train_batch_size {batch_size} is not a multiple of --samples_each_class "
                f"{samples_each_class}. Change one of them."
            )
        self._each, self._seed = samples_each_class, seed
        self._runs = batch_size // samples_each_class
        self._by_class = np.argsort(classes, kind="stable")
        self._sizes = np.unique(classes, return_counts=True)[1]
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._shuffles = _shuffles(len(self._sizes), seed)
        weights = np.minimum(self._sizes, LARGE_CLASS)
        is_drawn = by_size and len(weights) > self._runs and weights.min() < weights.max()
        self._chances = weights / weights.sum() if is_drawn else None
        if samples_each_class > 1 and (alone := int((self._sizes == 1).sum())):
            logging.getLogger(__name__).warning(
                "Only one image is in %s. A batch repeats that image, each copy augmented anew, so "
                "it is its own positive.",
                counted(alone, "training class"),
            )

    def __call__(self, iteration: int) -> np.ndarray:
        count = len(self._sizes)
        rng = np.random.default_rng([self._seed, _MEMBERS, iteration])
        if self._chances is None:
            chosen = self._in_turn(iteration)
        else:
            chosen = rng.choice(count, self._runs, replace=False, p=self._chances)
        if count >= self._runs:
            members = _distinct(self._sizes[chosen], self._each, rng)
        else:  # a class comes up several times, and its runs share one draw
            visits = -(-self._runs // count)
            drawn = _distinct(self._sizes[chosen[:count]], visits * self._each, rng)
            members = np.concatenate(np.split(drawn, visits, axis=1))[: self._runs]
        return self._by_class[self._starts[chosen, None] + members].ravel()

    def _in_turn(self, iteration: int) -> np.ndarray:
        count = len(self._sizes)
        round_, turn = divmod(iteration, -(-count // self._runs))
        # The last batch of a round is filled from the round's start, so its classes are distinct.
        places = (turn * self._runs + np.arange(self._runs)) % count
        return self._shuffles(round_)[places]


def few_of_each(classes: np.ndarray, each: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `each` random rows of every class, in the order of the classes."""
    rows = np.lexsort((rng.random(len(classes)), classes))
    turns = np.arange(len(rows)) - np.searchsorted(classes[rows], classes[rows])
    return rows[turns < each]


def sample_with_positives(classes: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `budget` sorted rows: four or more a class where it has them, and no class of one."""
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    lots = rng.permutation(len(sizes))[classes]
    rows = few_of_each(lots, max(4, budget // len(sizes)), rng)
    return np.sort(rows[sizes[classes[rows]] > 1][:budget])


def _distinct(sizes: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """For each size, `wanted` numbers below it, none repeated until all are used."""
    enough = np.maximum(sizes, wanted)
    drawn = np.empty((len(sizes), wanted), np.int64)
    for column in range(wanted):  # Floyd's algorithm, which does not slow with the class's size
        top = enough - wanted + column
        pick = rng.integers(top + 1)
        drawn[:, column] = np.where((drawn[:, :column] == pick[:, None]).any(axis=1), top, pick)
    cycled = (rng.integers(sizes)[:, None] + np.arange(wanted)) % sizes[:, None]
    return np.where(sizes[:, None] < wanted, cycled, rng.permuted(drawn, axis=1))
