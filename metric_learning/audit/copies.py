"""Finds the same picture in several files, in time that grows as N log N."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from metric_learning.threads import small_products

_ORDERS = 16  # sortings, each of which gives a pair of copies another chance to be adjacent
_BITS = 48  # planes in each sorting, enough to part a million rows
_WINDOW = 4  # rows after each that it is compared with
_MAX_FAILED_LOOKS = 4  # for each row, so that many look-alikes do not take quadratic time
_BLOCK = 8192  # rows at a time


@small_products()
def similar_pairs(directions: np.ndarray, least: float = 0.97) -> np.ndarray:
    """Pairs of rows whose unit vectors have at least this cosine, the most alike first.

    The rows are sorted by their sides of random planes, and each is compared with the next few
    only. Near vectors share a long run of sides, and so are adjacent in some of the orders.
    """
    count, rng = len(directions), np.random.default_rng(0)
    centre = directions.mean(axis=0)  # planes through it divide even pictures that are all alike
    keys, similarities = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for _ in range(_ORDERS):
        planes = rng.standard_normal((directions.shape[1], _BITS), np.float32)
        codes = np.zeros((count, 8), np.uint8)
        for start in range(0, count, _BLOCK):
            sides = directions[start : start + _BLOCK] @ planes > centre @ planes
            codes[start : start + _BLOCK, : _BITS // 8] = np.packbits(sides, axis=1)
        order = np.argsort(codes.view(">u8").ravel().astype(np.uint64))
        for start in range(0, count, _BLOCK):
            rows = order[start : start + _BLOCK + _WINDOW]
            block = directions[rows]
            for step in range(1, _WINDOW + 1):
                similarity = np.einsum("ij,ij->i", block[:-step], block[step:])
                near = np.flatnonzero(similarity >= least)
                low, high = np.sort([rows[near], rows[near + step]], axis=0)
                keys.append(low * count + high)
                similarities.append(similarity[near])
        distinct, first = np.unique(np.concatenate(keys), return_index=True)
        keys, similarities = [distinct], [np.concatenate(similarities)[first]]
    best_first = keys[0][np.argsort(-similarities[0], kind="stable")]
    return np.column_stack(np.divmod(best_first, count))


class Copies:
    """Groups of rows that show one picture. Rows with equal digests start in one."""

    def __init__(self, digests: Sequence[bytes]) -> None:
        first_with: dict[bytes, int] = {}
        self._parents = [first_with.setdefault(digest, row) for row, digest in enumerate(digests)]
        self.distinct = np.array(list(first_with.values()))

    def join(self, pairs: np.ndarray, same: Callable[[int, int], bool]) -> set[int]:
        """The rows that were joined. `same` takes the close look, at most a few times a row."""
        failed: Counter[int] = Counter()
        joined = set()
        for pair in tqdm(pairs, desc="comparing images", disable=None, leave=False):
            one, other = pair.tolist()
            is_hopeless = max(failed[one], failed[other]) >= _MAX_FAILED_LOOKS
            if is_hopeless or self.root(one) == self.root(other):
                continue
            if same(one, other):
                self._parents[self.root(other)] = self.root(one)
                joined |= {one, other}
            else:
                failed.update((one, other))
        return joined

    def groups(self) -> list[list[int]]:
        groups = defaultdict(list)
        for row in range(len(self._parents)):
            groups[self.root(row)].append(row)
        return [rows for rows in groups.values() if len(rows) > 1]

    def root(self, row: int) -> int:
        while self._parents[row] != row:
            self._parents[row] = row = self._parents[self._parents[row]]
        return row
