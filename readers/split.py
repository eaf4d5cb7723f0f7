"""Holding classes out of training, so that a score says how well new classes are found."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.wording import counted, examples

_LEAST_CLASSES = 2  # with one class every answer is right, and there is nothing to tell apart


@dataclass(frozen=True)
class Split:
    """The names of the classes that are taken out of the training part."""

    test: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, list[str]]:
        return {"test": list(self.test), "validation": list(self.validation)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Sequence[str]]) -> "Split":
        return cls(tuple(stored.get("test", ())), tuple(stored.get("validation", ())))

    def describe(self) -> str:
        """Empty when nothing is held out."""
        return "; ".join(
            f"{counted(len(names), 'class')} held out for {part}: {examples(names, 8)}"
            for part, names in self.as_dict().items()
            if names
        )


def choose_split(
    dataset: Dataset, test_fraction: float, validation_fraction: float, seed: int
) -> Split:
    """`test_fraction` counts only for data without parts."""
    if validation_fraction and dataset.validation is not None:
        raise InputError(
            "--validation_fraction: the data has its own validation part. Leave the option out."
        )
    sizes = {} if dataset.train is None else dict(dataset.train.class_sizes)
    linked = {} if dataset.train is None else _linked_classes(dataset.train)

    def hold_out(option: str, fraction: float) -> tuple[str, ...]:
        names = _hold_out(sizes, linked, fraction, option, seed) if fraction else []
        for name in names:
            del sizes[name]
        return tuple(sorted(names))

    test = () if dataset.has_parts else hold_out("test_fraction", test_fraction)
    return Split(test, hold_out("validation_fraction", validation_fraction))


def _linked_classes(images: Images) -> dict[str, int]:
    """A number for each class, shared by those that are joined through boxes in one photo."""
    if images.boxes is None or images.labels is None:
        return {}
    from scipy.sparse import coo_array, csgraph  # slow to import

    names, classes = np.unique(images.labels, return_inverse=True)
    first: dict[str, int] = {}
    others = [first.setdefault(*pair) for pair in zip(images.paths, classes.tolist(), strict=True)]
    links = coo_array((np.ones(len(others)), (classes, others)), shape=(len(names), len(names)))
    numbers = csgraph.connected_components(links, directed=False)[1]
    return dict(zip(names.tolist(), numbers.tolist(), strict=True))


def _hold_out(
    sizes: dict[str, int], linked: dict[str, int], fraction: float, option: str, seed: int
) -> list[str]:
    answerable = [name for name, size in sizes.items() if size > 1]
    wanted = max(_LEAST_CLASSES, round(fraction * len(answerable)))
    if wanted > len(answerable) or len(sizes) - wanted < _LEAST_CLASSES:
        raise InputError(
            f"--{option} {fraction:g} cannot be held out of {counted(len(sizes), 'class')} "
            f"({len(answerable):,} with more than one image): that takes {wanted:,} classes with "
            f"two images or more, and {_LEAST_CLASSES} others to train on.\n"
            f"Add classes, or lower --{option}; 0 holds nothing out."
        )

    # By hash, so that a class keeps its side when others are added.
    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest()

    answerable.sort(key=lot)
    if not linked:
        return answerable[:wanted]
    together = _whole_photos(answerable, sizes, linked, wanted)
    lacking = wanted - sum(sizes[name] > 1 for name in together)
    if wanted - lacking >= max(_LEAST_CLASSES, wanted / 2):
        return together
    taken = set(together)
    rest = sorted((name for name in answerable if name not in taken), key=linked.__getitem__)
    fits = len(sizes) - len(together) - lacking >= _LEAST_CLASSES
    return together + rest[:lacking] if fits else answerable[:wanted]


def _whole_photos(
    answerable: list[str], sizes: dict[str, int], linked: dict[str, int], wanted: int
) -> list[str]:
    """About `wanted` classes, and at most twice that, which share no photo with the others."""
    groups: dict[int, list[str]] = {linked[name]: [] for name in answerable}
    for name in sizes:
        groups.get(linked[name], []).append(name)
    chosen: list[str] = []
    scored, most = 0, len(sizes) - _LEAST_CLASSES
    for limit in (wanted, 2 * wanted):
        for number, group in list(groups.items()):
            count = sum(sizes[name] > 1 for name in group)
            if scored < wanted and scored + count <= limit and len(chosen) + len(group) <= most:
                chosen += groups.pop(number)
                scored += count
        if scored >= max(_LEAST_CLASSES, 0.75 * wanted):
            break
    return chosen


def apply_split(dataset: Dataset, split: Split) -> Dataset:
    pile = dataset.train
    if pile is None or pile.labels is None:
        return dataset
    kept, held = np.ones(len(pile), bool), {}
    for part, names in split.as_dict().items():
        if names:
            wanted = set(names)
            chosen = np.array([label in wanted for label in pile.labels.tolist()])
            if not chosen.any():
                raise InputError(
                    f"The data has none of the classes that were held out for {part} "
                    f"({examples(names)}). Give the data that the run was trained on."
                )
            held[part] = Retrieval(pile.take(chosen))
            kept &= ~chosen
    return replace(
        dataset,
        train=pile.take(kept) if held else pile,
        validation=held.get("validation", dataset.validation),
        test=held.get("test", dataset.test),
        has_parts=True,
    )
