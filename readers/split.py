"""Holding classes out of training, so that a score says how well new classes are found."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Dataset, Retrieval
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
    test = () if dataset.has_parts else _hold_out(sizes, test_fraction, "test_fraction", seed)
    for name in test:
        del sizes[name]
    return Split(test, _hold_out(sizes, validation_fraction, "validation_fraction", seed))


def _hold_out(sizes: dict[str, int], fraction: float, option: str, seed: int) -> tuple[str, ...]:
    if not fraction:
        return ()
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

    return tuple(sorted(sorted(answerable, key=lot)[:wanted]))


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
