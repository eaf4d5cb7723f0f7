"""Holding classes or photos out of training, so that a score says how well new ones are found."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import counted, examples
from metric_learning.readers.catalogue import sample_photos
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.digests import photo_digests
from metric_learning.readers.sightings import (
    LEAST_CLASSES,
    components,
    equal_keys,
    find_sightings,
    groupings,
    original_of,
)

_LEAST_SAMPLE_PHOTOS = 10  # fewer say less than synthetic views do
_PARTS = ("test", "validation")


@dataclass(frozen=True)
class Split:
    """What is taken out of the training part: classes by name, or photos by digest."""

    test: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    test_photos: tuple[str, ...] = ()
    validation_photos: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(self.as_dict().values())

    def as_dict(self) -> dict[str, list[str]]:
        return {key: list(held) for key, held in asdict(self).items() if held or key in _PARTS}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Sequence[str]]) -> "Split":
        return cls(**{key: tuple(stored.get(key, ())) for key in cls.__dataclass_fields__})

    def describe(self) -> str:
        """Empty when nothing is held out."""
        return "; ".join(
            f"{counted(len(held), 'class')} held out for {key}: {examples(held, 8)}"
            if key in _PARTS
            else f"{counted(len(held), 'photo')} held out for {key.removesuffix('_photos')}"
            for key, held in self.as_dict().items()
            if held
        )


def choose_split(
    dataset: Dataset,
    test_fraction: float,
    validation_fraction: float,
    seed: int,
    by: str = "classes",
    is_catalogue: bool = False,
    trained: tuple[Collection[str], Collection[str]] = ((), ()),
) -> Split:
    """`test_fraction` counts only for data without parts.

    `trained` are the classes and the photos that the first weights have learnt from. Others are
    held out wherever there are enough.
    """
    if validation_fraction and dataset.validation is not None:
        raise InputError(
            "--validation_fraction: the data has its own validation part. Leave the option out."
        )
    fractions = {
        "test": 0 if dataset.has_parts else test_fraction,
        "validation": validation_fraction,
    }
    if dataset.train is None or not any(fractions.values()):
        return Split()
    if by == "photos":
        return _photo_split(dataset.train, fractions, seed, is_catalogue, trained[1])
    # Synthetic views give even a lone picture its queries.
    sizes = {name: size + is_catalogue for name, size in dataset.train.class_sizes.items()}
    held = {}
    for part, fraction in fractions.items():
        names = (
            _hold_out(dataset.train, sizes, fraction, part, seed, trained[0]) if fraction else []
        )
        for name in names:
            del sizes[name]
        held[part] = tuple(sorted(names))
    return Split(**held)


def _lot(seed: int, name: str) -> bytes:
    """Choosing by hash lets a class or a photo keep its side when others are added."""
    return hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest()


def _photo_split(
    images: Images,
    fractions: dict[str, float],
    seed: int,
    is_catalogue: bool,
    trained: Collection[str],
) -> Split:
    digests, held = photo_digests(images), {}
    labels = np.asarray(images.labels).tolist()
    if is_catalogue and fractions["test"]:
        samples = {digests[row] for row in sample_photos(images).tolist()}.difference(trained)
        held["test_photos"] = tuple(sorted(samples)) * (len(samples) >= _LEAST_SAMPLE_PHOTOS)
        fractions = fractions | {"test": 0}
    if not any(fractions.values()):
        return Split(**held)
    # A photo stays on one side even where it has several labels.
    photos = [equal_keys(digests), equal_keys(map(original_of, images.paths))]
    for ids in groupings(images):
        numbers = components([*photos, equal_keys(zip(labels, ids, strict=True))], len(images))
        members: dict[int, list[int]] = {}
        for row, number in enumerate(numbers.tolist()):
            members.setdefault(number, []).append(row)
        groups = sorted(
            members.values(), key=lambda rows: _lot(seed, min(digests[r] for r in rows))
        )
        found = dict(held)
        for part in filter(fractions.get, fractions):
            taken = set().union(*found.values())
            groups = [rows for rows in groups if not any(digests[row] in taken for row in rows)]
            sizes = Counter(labels[row] for rows in groups for row in rows)
            new = [rows for rows in groups if not any(digests[row] in trained for row in rows)]
            chosen = _some_of_each(new, labels, sizes, fractions[part])
            if len({labels[row] for row in chosen}) < LEAST_CLASSES:
                break
            found[f"{part}_photos"] = tuple(sorted({digests[row] for row in chosen}))
        else:
            return Split(**found)
    unseen = " that --pretrained_model was not trained on" * (len(new) < len(groups))
    raise InputError(
        f"--split photos needs {LEAST_CLASSES} classes with photos{unseen} to spare for the {part} "
        "part. Near-duplicates count as one photo.\n"
        f"Add other photos of each class, or give --{part}_fraction 0."
    )


def _some_of_each(
    groups: list[list[int]], labels: list[str], sizes: Counter[str], fraction: float
) -> list[int]:
    """The rows of whole groups: about this share of each class, and never all of one."""
    chosen: list[int] = []
    held: Counter[str] = Counter()
    for rows in groups:
        counts = Counter(labels[row] for row in rows)
        wanted = sum(max(1, fraction * sizes[name]) - held[name] for name in counts)
        leaves_some = all(held[name] + count < sizes[name] for name, count in counts.items())
        if leaves_some and len(rows) <= 2 * wanted:  # it brings the share nearer
            chosen += rows
            held.update(counts)
    return chosen


def _linked_classes(images: Images) -> dict[str, int]:
    """A number for each class, shared by those that are joined through boxes in one photo."""
    if images.boxes is None or images.labels is None:
        return {}
    labels = images.labels.tolist()
    links = [equal_keys(labels), equal_keys(map(original_of, images.paths))]
    return dict(zip(labels, components(links, len(images)).tolist(), strict=True))


def _seen_twice(images: Images, names: list[str], wanted: int) -> set[str]:
    """The first classes with several sightings. Only as many are examined as that takes."""
    labels, found = np.asarray(images.labels), set[str]()
    for start in range(0, len(names), wanted):
        rows = np.isin(labels, names[start : start + wanted])
        sightings = set(
            zip(labels[rows].tolist(), find_sightings(images.take(rows)).ids, strict=True)
        )
        found |= {name for name, n in Counter(name for name, _ in sightings).items() if n > 1}
        if len(found) >= wanted:
            break
    return found


def _hold_out(
    images: Images,
    sizes: dict[str, int],
    fraction: float,
    part: str,
    seed: int,
    trained: Collection[str],
) -> list[str]:
    option = f"{part}_fraction"
    answerable = [name for name, size in sizes.items() if size > 1]
    wanted = max(LEAST_CLASSES, round(fraction * len(answerable)))
    if wanted > len(answerable) or len(sizes) - wanted < LEAST_CLASSES:
        raise InputError(
            f"--{option} {fraction:g} cannot be held out of {counted(len(sizes), 'class')} "
            f"({len(answerable):,} with more than one image): that takes {wanted:,} classes with "
            f"two images or more, and {LEAST_CLASSES} others to train on.\n"
            f"Add classes, hold out photos with --split photos, or lower --{option}; 0 holds "
            "nothing out."
        )
    if len(unseen := [name for name in answerable if name not in trained]) >= LEAST_CLASSES:
        answerable, wanted = unseen, min(wanted, len(unseen))
    answerable.sort(key=lambda name: _lot(seed, name))
    seen_twice = _seen_twice(images, answerable, wanted)
    answerable.sort(key=lambda name: name not in seen_twice)
    if not (linked := _linked_classes(images)):
        return answerable[:wanted]
    # Classes that share a photo go together: first the groups that fit, then up to twice as many.
    groups: dict[int, list[str]] = {linked[name]: [] for name in answerable}
    for name in sizes:
        groups.get(linked[name], []).append(name)
    chosen: list[str] = []
    for limit in (wanted, min(2 * wanted, len(sizes) - LEAST_CLASSES)):
        for number, group in list(groups.items()):
            if len(chosen) < wanted and len(chosen) + len(group) <= limit:
                chosen += groups.pop(number)
        if sum(sizes[name] > 1 for name in chosen) >= max(LEAST_CLASSES, wanted / 2):
            return chosen
    return sorted(answerable, key=lambda name: (name not in chosen, linked[name]))[:wanted]


def apply_split(dataset: Dataset, split: Split) -> Dataset:
    """Held-out classes are searched among themselves, and photos among the training images."""
    images = dataset.train
    if images is None or images.labels is None:
        return dataset
    by_photos = bool(split.test_photos or split.validation_photos)
    keys = photo_digests(images) if by_photos else images.labels.tolist()
    masks = {}
    for key, held in split.as_dict().items():
        if wanted := set(held):
            part = key.removesuffix("_photos")
            masks[part] = np.array([each in wanted for each in keys])
            if not masks[part].any():
                named = "photos" if by_photos else f"classes ({examples(held)})"
                raise InputError(
                    f"The data has none of the {named} that were held out for {part}. "
                    "Give the data that the run was trained on."
                )
    train = images.take(~np.any([*masks.values()], axis=0)) if masks else images
    parts = {
        part: Retrieval(images.take(mask), train if by_photos else None)
        for part, mask in masks.items()
    }
    return replace(
        dataset,
        train=train,
        validation=parts.get("validation", dataset.validation),
        test=parts.get("test", dataset.test),
        has_parts=True,
    )
