"""Labels as people type them, and the images that are of no class."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import median

import numpy as np

from metric_learning.errors import InputError, suggestion
from metric_learning.messages import counted, examples, quoted
from metric_learning.readers.images import Images, Omission

log = logging.getLogger(__name__)
MAX_LABEL_BYTES = 2000  # in UTF-8; PostgreSQL indexes values of up to 2,700
MAX_ATTRIBUTES = 200  # of one image
MAX_ATTRIBUTE_LENGTH = 10_000  # characters, in its name and its value together
# Not the joiners U+200C and U+200D, which spell words in Persian and other scripts.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_PLACEHOLDER = re.compile(
    r"unknown|unlabell?ed|unidentified|new.(whale|individual|turtle)|none|null|nan|n/?a|-1|[-?]"
)
GROUP_ADVICE = (
    "To sort photos that have no labels into likely identities, run `metric-learning group "
    "--data PHOTOS --output groups.csv`; that file is then valid --data."
)


def clean_label(label: str) -> str:
    """Labels that look the same are the same: however an accent or a space was encoded."""
    if label.isascii():
        return label.strip()
    visible = re.sub(r"[^\S\x00-\x7f]", " ", _INVISIBLE.sub("", label))
    return unicodedata.normalize("NFC", visible).strip()


def check_label_length(label: str, place: str = "") -> None:
    if len(label.encode(errors="surrogatepass")) > MAX_LABEL_BYTES:
        raise InputError(
            f"{place}{': ' * bool(place)}the label {quoted(label[:40])}... is over the limit of "
            f"{MAX_LABEL_BYTES:,} bytes. Shorten it."
        )


def label_array(labels: Iterable, count: int, name: str = "labels") -> np.ndarray:
    """A caller's labels as strings, one an image."""
    values = np.asarray(labels if hasattr(labels, "__array__") else list(labels))
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has the shape {values.shape}, but there are {count:,} images. "
            "Give one label an image."
        )
    names = []
    for index, value in enumerate(values.ravel().tolist()):
        if value is None or value != value or value == "":
            raise InputError(f"{name}[{index}] is {value!r}. Label that image, or leave it out.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
        names.append(clean_label(text) or text)
    return np.array(names, dtype=str)


def ignoring(parts: Mapping[str, Images], ignored: Iterable | str) -> dict[str, Images]:
    """The parts with these labels made blank. "a,b" is two labels, unless the data has it."""
    known = {label for part in parts.values() for label in part.class_sizes}
    names: list[str] = []
    for given in [ignored] if np.isscalar(ignored) else ignored:
        name = clean_label(str(given))
        names += [name] if name in known else map(clean_label, name.split(","))
    for name in sorted(set(names) - known - {""}):
        log.warning(
            "--ignore_label: no image is labelled %s.%s", quoted(name), suggestion(name, known)
        )
    return {
        role: replace(part, labels=np.where(np.isin(part.labels, names), "", part.labels))
        if names and part.labels is not None
        else part
        for role, part in parts.items()
    }


def with_classes(parts: Mapping[str, Images]) -> tuple[dict[str, Images], list[str]]:
    """The parts without their images of no class, and remarks. A gallery keeps its distractors."""
    kept, remarks = {}, []
    for role, part in parts.items():
        blank = np.full(len(part), True) if part.labels is None else part.labels == ""
        is_gallery = role.endswith("gallery") and not blank.all()
        if blank.any():
            first, fate = int(blank.argmax()), "kept as distractors" if is_gallery else "left out"
            remark = (
                f"{counted(int(blank.sum()), 'image')} of the {len(part):,} in "
                f"{role if len(parts) > 1 else 'the data'} are of no class (no label, or one of "
                f"--ignore_label), and are {fate}. The first is "
                f"{part.place(first)}{quoted(part.paths[first])}."
            )
            remarks.append(remark if is_gallery else Omission(remark))
        if not blank.all():
            kept[role] = part if is_gallery or not blank.any() else part.take(~blank)
    if not kept:
        raise InputError("--ignore_label leaves no image with a class. Ignore fewer labels.")
    return kept, remarks


def catch_all_notes(parts: Iterable[Images]) -> list[str]:
    """Names a class so large that it is probably the images which nobody has identified."""
    sizes: dict[str, int] = {}
    for part in parts:
        for label, size in part.class_sizes.items():
            sizes[label] = sizes.get(label, 0) + size
    total, usual = sum(sizes.values()), median(sizes.values()) if sizes else 0
    return [
        f"One class, {quoted(label)}, holds {size:,} of the {total:,} images ({size / total:.0%}). "
        f"If they do not all show one thing, pass --ignore_label {quoted(label)}, so that they "
        "are not each other's positives."
        for label, size in sizes.items()
        if (size >= 0.25 * total and size >= 3 * usual)
        or (size >= max(2, 0.02 * total) and _PLACEHOLDER.fullmatch(label.lower()))
    ]


def conflict_notes(part: Images) -> list[str]:
    """Names the whole pictures that a list gives two labels, as when products share one."""
    if part.labels is None or part.boxes is not None or len(set(part.paths)) == len(part):
        return []
    pairs = {pair for pair in zip(part.paths, part.labels.tolist(), strict=True) if pair[1]}
    shared = sorted(path for path, count in Counter(path for path, _ in pairs).items() if count > 1)
    if not shared:
        return []
    return [
        f"More than one label is given to {counted(len(shared), 'picture')} ({examples(shared)}). "
        f"The first has {examples(sorted(label for path, label in pairs if path == shared[0]))}."
    ]


def spelling_notes(parts: Iterable[Images]) -> list[str]:
    """Names the labels that may be one label typed in two ways."""
    spellings = defaultdict(set)
    for label in {label for part in parts for label in part.class_sizes}:
        words = unicodedata.normalize("NFKC", label).casefold().rstrip(".").split()
        spellings["".join(words)].add(label)
    mixed = [name for _, x in sorted(spellings.items()) if len(x) > 1 for name in sorted(x)]
    cause = "Labels that differ in letter case, width, spacing or a full stop are separate classes"
    return [f"{cause}: {examples(mixed, 4)}."] if mixed else []


def warn_of_catch_all(parts: Iterable[Images]) -> None:
    for note in catch_all_notes(parts):
        log.warning("%s", note)
