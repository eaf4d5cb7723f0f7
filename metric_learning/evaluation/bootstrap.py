"""95% intervals from drawing classes again: images of one class succeed and fail together."""

import numpy as np

RESAMPLES = 2000
_CELLS_AT_ONCE = 1 << 21

Interval = tuple[float, float]


def intervals(per_query: dict[str, np.ndarray], classes: np.ndarray) -> dict[str, Interval]:
    """An interval for the mean of each array. There is none with fewer than two classes."""
    _, classes = np.unique(classes, return_inverse=True)
    sizes = np.bincount(classes)
    count = len(sizes)
    if count < 2:
        return {}
    totals = np.stack([sizes, *(np.bincount(classes, each) for each in per_query.values())], 1)
    rng = np.random.default_rng(0)
    step = max(1, _CELLS_AT_ONCE // count)
    sums = []
    for start in range(0, RESAMPLES, step):
        draws = rng.integers(count, size=(min(step, RESAMPLES - start), count))
        sums.append(np.stack([np.bincount(draw, minlength=count) for draw in draws]) @ totals)
    resampled = np.concatenate(sums)
    tail = _tail(count)
    low, high = np.quantile(resampled[:, 1:] / resampled[:, :1], [tail, 1 - tail], axis=0)
    return {name: (float(low[i]), float(high[i])) for i, name in enumerate(per_query)}


def _tail(classes: int) -> float:
    """2.5%, made smaller for few classes, where plain percentiles give too narrow an interval."""
    if classes > 200:
        return 0.025
    from scipy.special import ndtr, stdtrit

    return float(ndtr(np.sqrt(classes / (classes - 1)) * stdtrit(classes - 1, 0.025)))
