"""From the name by which a list, a table or a tool's file calls an image to its path."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.parts import PART_NAMES
from metric_learning.readers.layouts.reading import Reading, once_a_folder

PHOTO_FOLDERS = ("images", "Images", "JPEGImages", "data")
ANNOTATION_FOLDERS = ("annotations", "labels")
_SAMPLE = 20  # names that are sought on disk to choose one folder for all
_MAX_STEPS = 4  # of a link's last folders and name, by which its download is known
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_OF_A_TOOL = re.compile(r"\.\./|data/|images/+\d+/")
_UPLOAD_PREFIX = "[0-9a-f]{4,8}-"  # Label Studio puts it before the name of an upload
_LINK = re.compile(rf"://|local-files/\?d=|upload/(?:\d+/)?{_UPLOAD_PREFIX}")
_BETWEEN_NAMES = re.compile(
    rf"[\s,;|]+(?=https?://)|(?:{'|'.join(f'(?<=[.]{x[1:]})' for x in EXTENSIONS)})\s*[,;|]\s*",
    re.IGNORECASE,
)


def is_link(name: str) -> bool:
    return bool(_LINK.search(name))


def names_in(cell: str) -> list[str]:
    """A table's cell may hold several names or links."""
    is_plain = not re.search(r"[,;|]|\shttp", cell)
    return [name for name in ([cell] if is_plain else _BETWEEN_NAMES.split(cell)) if name]


def located(
    names: Sequence[str], file: Path, reading: Reading, subset: str = "", labels: Sequence[str] = ()
) -> list[str]:
    """The paths that `file` lists, as they can be opened from the working directory.

    A name may lack its extension, come from another machine, or be a link whose picture has been
    downloaded. What is not found stays as it is written, and is reported with the unreadable files.
    """
    paths = [name.strip().replace("\\", "/").removeprefix("./") for name in names]
    links, absolute, relative = list[int](), list[int](), list[int]()
    for row, name in enumerate(paths):
        (links if is_link(name) else absolute if _ABSOLUTE.match(name) else relative).append(row)
    for rows in filter(None, (links, absolute, relative)):
        alike = [paths[row] for row in rows]
        if rows is links:
            found = _downloads(
                alike, [labels[row] if labels else "" for row in rows], file, reading
            )
        else:
            found = _in_one_folder(alike, file, reading, subset)
        for row, path in zip(rows, found, strict=True):
            paths[row] = path
    return paths


def names_an_image(name: str, file: Path, reading: Reading) -> bool:
    """Tells data from a title."""
    quiet = replace(reading, remarks=[])
    return folders.is_image(name.strip()) or os.path.isfile(located([name], file, quiet)[0])


def photo_of(file: Path, written: str, reading: Reading) -> str:
    """The photo of an annotation file that describes one, and gives it this name."""
    name = Path(written.strip().replace("\\", "/") or file.stem)
    # The written name goes stale when photos are renamed, so the file's own name comes first.
    for key in [name.name] * (name.stem == file.stem) + [file.stem, name.name, name.stem]:
        for folder in _photo_folders(file.parent, reading):
            if photo := _photos_in(folder, reading).get(key):
                return str(folder / photo)
    root = reading.image_root or file.parent
    return os.path.normpath(root / (name if os.path.isfile(root / name) else name.name))


def _in_one_folder(names: list[str], file: Path, reading: Reading, subset: str) -> list[str]:
    """All the names get one rule, so that a missing image is not replaced by its namesake."""

    def paths(some: list[str], folder: Path, dropped: int) -> list[str]:
        start = "" if folder == Path() else os.path.join(folder, "")
        tails = (name.split("/", dropped)[-1] for name in some) if dropped else some
        return [_with_extension(start + tail, reading) for tail in tails]

    def hits(rule: tuple[Path, int]) -> int:
        return sum(map(os.path.isfile, set(paths(sample, *rule))))

    sample, is_absolute = names[:: -(-len(names) // _SAMPLE)], _ABSOLUTE.match(names[0])
    as_written = Path() if is_absolute else reading.image_root or file.parent, 0
    if hits(as_written):
        return paths(names, *as_written)
    is_moved = is_absolute or _OF_A_TOOL.match(names[0])
    depth = min(max(name.count("/") for name in sample), folders.MAX_DEPTH) if is_moved else 0
    words = filter(None, (subset, file.stem, file.stem.rpartition("_")[2]))
    places = _usual_folders(file.parent, list(words), reading)
    rules = [(place, dropped) for dropped in range(depth + 1) for place in places]
    best = max(rules, key=hits, default=as_written)
    found = paths(names, *best)
    needed = len(set(sample)) / 2 if best[1] else 1  # what is left of a path may fit by chance
    if hits(best) < needed or len(set(found)) < len(set(names)):
        return paths(names, *as_written)
    if best[1]:
        reading.remark(f"{file}: {quoted(names[0])} is read as {quoted(found[0])}.")
    return found


def _tops(folder: Path, reading: Reading) -> tuple[list[Path], list[str]]:
    """Where the photos may start from, and the name of the folder if it stands for a part."""
    own = Path(os.path.abspath(folder))
    if reading.image_root:
        return [reading.image_root], []
    if own.parent.name.lower() in ANNOTATION_FOLDERS:
        return [folder, Path(os.path.normpath(folder / os.pardir / os.pardir))], [own.name]
    if own.name.lower() in (*ANNOTATION_FOLDERS, "lists", "splits"):
        return [folder, Path(os.path.normpath(folder / os.pardir))], []
    return [folder], [own.name] * (own.name.lower() in PART_NAMES)


def _usual_folders(folder: Path, words: list[str], reading: Reading) -> list[Path]:
    """Where tools put the photos for the files in `folder`: val2017/, images/default/..."""
    tops, own = _tops(folder, reading)
    inner = [
        name
        for word in (*own, *words)
        for name in (word, f"{word}_images", *(f"{x}/{word}" for x in (*PHOTO_FOLDERS, word)))
    ]
    places = [tops[0], *(top / name for top in tops for name in (*inner, *PHOTO_FOLDERS, ""))]
    places += [Path(os.path.normpath(tops[0] / os.pardir / "images" / word)) for word in own]
    return [place for place in dict.fromkeys(places) if os.path.isdir(place)]


@once_a_folder
def _photo_folders(folder: Path, reading: Reading) -> list[Path]:
    return _usual_folders(folder, [], reading)


@once_a_folder
def _photos_in(folder: Path, reading: Reading) -> dict[str, str]:
    """The images' names, by themselves and without the extension. A JPEG comes before its mask."""
    names = [entry.name for entry in folders.entries(folder)] if os.path.isdir(folder) else []
    photos = sorted(filter(folders.is_image, names), key=lambda name: ".jp" in name[-5:].lower())
    return {key: name for name in photos for key in (name.rpartition(".")[0], name)}


def _with_extension(path: str, reading: Reading) -> str:
    if folders.is_image(path):
        return path
    folder, name = os.path.split(path)
    return os.path.join(folder, _photos_in(Path(folder), reading).get(name, name))


@once_a_folder
def _files_by_ending(folder: Path, reading: Reading) -> dict[tuple[str, ...], list[str]]:
    """The files at any depth, by their name with and without its extension, and folders above."""
    found = defaultdict(list)
    for path in folders.listing(folder, reading):
        *above, name = path.split(os.sep)[-_MAX_STEPS:]
        for key in {name, name.rpartition(".")[0] if folders.is_image(name) else name}:
            for start in range(len(above) + 1):
                found[(*above[start:], key)].append(path)
    return found


def _downloads(links: list[str], labels: list[str], file: Path, reading: Reading) -> list[str]:
    """A link's file lies anywhere below. Namesakes are told apart by their folders."""
    top = _tops(file.parent, reading)[0][-1]
    files, paths, addresses = _files_by_ending(top, reading), [], dict[str, str]()
    for link, label in zip(links, labels, strict=True):
        address, mark, query = link.rpartition("?d=")[2].partition("?")
        *above, name = unquote(address).split("/")[-_MAX_STEPS:]
        undecoded, unprefixed = address.rpartition("/")[2], re.sub(f"^{_UPLOAD_PREFIX}", "", name)
        spellings = [name, undecoded, name + mark + query]  # wget keeps the query
        spellings += [unprefixed] * ("upload/" in address)
        places = [[label], *(above[start:] for start in range(len(above) + 1))]
        keys = ((*place, spelling) for spelling in spellings for place in places)
        found = [link] if os.path.isfile(link) else next(filter(None, map(files.get, keys)), [])
        if len(found) > 1:
            raise InputError(f"{file}: {examples(found)} could each be {quoted(link)}. Keep one.")
        if found and addresses.setdefault(found[0], address) != address:
            raise InputError(
                f"{file}: {quoted(address)} and {quoted(addresses[found[0]])} have one file name. "
                "Download each label's pictures into a folder that is named after it."
            )
        paths.append(found[0] if found else link)
    return paths
