"""Walks folders as a file manager shows them, and reads class folders and split folders."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples
from metric_learning.readers.decode import (
    EXTENSIONS,
    UNREAD_EXTENSIONS,
    VIDEO_ADVICE,
    VIDEO_EXTENSIONS,
)
from metric_learning.readers.images import Images
from metric_learning.readers.labels import GROUP_ADVICE, clean_label
from metric_learning.readers.layouts.parts import PART_NAMES, by_part
from metric_learning.readers.layouts.reading import Parts, Reading, once_a_folder
from metric_learning.store.location import DATABASE_FILE, FORMAT_1_FILE

MAX_DEPTH = 32  # folders
MAX_LINKS = 100  # ways to reach one folder; links to links multiply
# Recycle bins, snapshots and thumbnails, in lower case. Most others begin with a full stop.
_SYSTEM_FOLDERS = {
    *("__macosx", "network trash folder", "temporary items"),  # macOS
    *("$recycle.bin", "recycler", "system volume information"),  # Windows
    *("#recycle", "#snapshot", "@eadir", "@sharesnap", "@tmp"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
    *("~snapshot", "lost+found"),  # NetApp, Linux
}
# The files by which a folder of our own is known: an index, a checkpoint, an export or a run.
_OWN_FOLDERS = (
    *({DATABASE_FILE}, {FORMAT_1_FILE, "writer.lock"}, {"checkpoint.json", "weights.safetensors"}),
    *({"embedder.json"}, {"config.yaml", "train.log"}, {"config.yaml", "metrics.jsonl"}),
)


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is hidden or a storage system's own, and so no data."""
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def entries(folder: str | Path) -> list[os.DirEntry]:
    """What a file manager shows, by name."""
    try:
        with os.scandir(folder) as found:
            shown = [entry for entry in found if not is_hidden(entry.name)]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    return sorted(shown, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry) -> bool | None:
    """None for a link that cannot be followed, as when it leads to itself."""
    try:
        return entry.is_dir()
    except OSError:
        return None


def existing(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if os.path.exists(folder / name)]


def subfolders(folder: str | Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if _is_folder(entry)]


def named_folders(folder: Path, *names: str) -> list[Path]:
    """The subfolders with one of these names, in any letter case."""
    return [inner for inner in subfolders(folder) if inner.name.lower() in names]


def files_ending(folder: Path, *suffixes: str) -> list[Path]:
    found = (entry for entry in entries(folder) if entry.name.lower().endswith(suffixes))
    return [Path(entry.path) for entry in found if os.path.isfile(entry)]


def is_image(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def is_own(inside: list[os.DirEntry]) -> bool:
    """Whether these are the entries of a folder that we wrote, in which nothing is data."""
    names = {entry.name for entry in inside}
    return any(signs <= names for signs in _OWN_FOLDERS)


def _walk(
    top: str, loops: list[str], refusals: list[InputError] | None = None
) -> Iterator[tuple[str, str]]:
    """Each file, and the path of its folder. Links are followed, or in a circle go to `loops`."""
    visits: Counter[str] = Counter()

    def under(folder: str, label: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        real = os.path.realpath(folder)
        if real in above:
            loops.append(folder)
            return
        if len(above) > MAX_DEPTH:
            raise InputError(f"{folder} is nested past the limit of {MAX_DEPTH} folders. Move it.")
        visits[real] += 1
        if visits[real] > MAX_LINKS:
            raise InputError(f"Links lead to {real} in over {MAX_LINKS} ways. Remove some.")
        try:
            inside = entries(folder)
        except InputError as error:
            if refusals is None:
                raise
            refusals.append(error)
            return
        for entry in [] if above and is_own(inside) else inside:
            is_folder = _is_folder(entry)
            if is_folder is None:
                loops.append(entry.path)
            elif not is_folder:
                yield entry.path.removeprefix("./"), label
            else:
                inner = f"{label}/{clean_label(entry.name) or entry.name}".lstrip("/")
                yield from under(entry.path, inner, (*above, real))

    return under(top, "", ())


def holds_images(folder: str | os.PathLike) -> bool:
    return any(is_image(path) for path, _ in _walk(os.fspath(folder), []))


@once_a_folder
def _listed(folder: Path, reading: Reading) -> tuple[list[tuple[str, str]], list[str], list]:
    """The files with their folders' paths, the links in a circle, and the refusals."""
    loops, refusals = list[str](), list[InputError]()
    return sorted(_walk(str(folder), loops, refusals=refusals)), loops, refusals


def listing(folder: Path, reading: Reading) -> list[str]:
    """The files at any depth, sorted, but for those in folders that may not be read."""
    return [path for path, _ in _listed(folder, reading)[0]]


def name_unread(files: list[str], reading: Reading) -> None:
    for what, extensions, fix in (
        ("picture in camera RAW or another unread format", UNREAD_EXTENSIONS, "Convert to JPEG."),
        ("video", VIDEO_EXTENSIONS, VIDEO_ADVICE),
    ):
        reading.leave_out(what, [path for path in files if path.lower().endswith(extensions)], fix)


def holds_classes(folder: Path) -> bool:
    return any(map(holds_images, subfolders(folder)))


def _images(folder: Path, reading: Reading) -> list[tuple[str, str]]:
    files, loops, refusals = _listed(folder, reading)
    if refusals:
        raise refusals[0]
    reading.leave_out("link that leads in a circle", loops)
    name_unread([path for path, _ in files], reading)
    return [(path, label) for path, label in files if is_image(path)]


def image_files(folder: Path, reading: Reading) -> list[str]:
    """The images at any depth, sorted."""
    return [path for path, _ in _images(folder, reading)]


def read_folder(folder: Path, reading: Reading) -> Images:
    """The images at any depth, sorted, each labelled with its folder's path."""
    files = _images(folder, reading)
    if not files:
        cause = f"{folder} holds no image ({' '.join(EXTENSIONS)})."
        raise InputError(" ".join([cause, *reading.remarks]))
    loose = [path for path, label in files if not label]
    if len(loose) == len(files):
        if reading.labelled:
            cause = (
                f"{folder} holds images, but no class folders, so they have no labels. Put each "
                "class in a folder of its own, or give a list or a table with their labels."
            )
            raise InputError("\n".join([cause, *reading.remarks, GROUP_ADVICE]))
        return Images(loose)
    if reading.labelled:
        reading.leave_out("image in no class folder", loose)
        files = [(path, label) for path, label in files if label]
    elif loose:
        reading.remark(f"Images in no class folder have no label: {examples(loose)}.")
    return Images([path for path, _ in files], np.array([label for _, label in files]))


def find_classes(folder: Path, reading: Reading) -> list[Path]:
    return [folder] if holds_images(folder) else []


def read_classes(folder: Path, reading: Reading) -> Parts:
    return {"train": read_folder(folder, reading)}


def find_parts(folder: Path, reading: Reading) -> list[Path]:
    """train/, test/ and their kin. Class folders have none, even if a class is called "train"."""
    named = list(filter(holds_images, named_folders(folder, *PART_NAMES)))
    others = named and any(holds_images(x) for x in subfolders(folder) if x not in named)
    return [] if others and sum(map(holds_classes, named)) < 2 else named


def read_parts(folder: Path, reading: Reading) -> Parts:
    places = by_part((inner.name, inner) for inner in find_parts(folder, reading))
    parts = {name: read_folder(place, reading) for name, place in places.items()}
    others = [
        entry.path
        for entry in entries(folder)
        if Path(entry.path) not in places.values()
        and (holds_images(entry) if os.path.isdir(entry) else is_image(entry.name))
    ]
    reading.leave_out("folder or image that is in no part", others)
    return parts
