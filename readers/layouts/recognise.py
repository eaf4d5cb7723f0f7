"""The layouts that a folder can have, and which of them it has."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import folders, listed, published


@dataclass(frozen=True)
class Published:
    name: str
    signs: tuple[str, ...]
    """Any of these files or folders gives the layout away."""
    read: Callable[[Path, Path], dict[str, Images]]
    """From the folder and the root of the images, the parts."""


PUBLISHED = (
    Published(
        "Stanford Online Products",
        ("Ebay_train.txt", "Ebay_test.txt"),
        published.stanford_online_products,
    ),
    Published("CUB-200-2011", ("image_class_labels.txt",), published.cub),
    Published("Cars196", ("cars_annos.mat",), published.cars196),
    Published(
        "In-Shop", ("list_eval_partition.txt", "Eval/list_eval_partition.txt"), published.in_shop
    ),
    Published("Market-1501", ("bounding_box_train", "bounding_box_test"), published.market1501),
)

LOOKED_FOR = "\n  ".join(
    [
        "Looked for:",
        "class folders: <class>/*.jpg",
        "split folders: train/<class>/, with val/, test/, or query/ and gallery/",
        "lists: train.txt, with val.txt, test.txt, or query.txt and gallery.txt",
        "a table: a .csv file with the columns path and label",
        "arrays: an .npz file with images and labels",
        *(f"{layout.name}: {layout.signs[0]}" for layout in PUBLISHED),
    ]
)


@dataclass(frozen=True)
class Found:
    """A folder's layout: a published one, one file that holds it all, or else only a name."""

    name: str
    sign: str
    published: Published | None = None
    file: Path | None = None


def recognise(folder: Path) -> Found:
    """A file that lists the images outranks the folders that they lie in."""
    found = [
        Found(layout.name, signs[0], published=layout)
        for layout in PUBLISHED
        if (signs := [sign for sign in layout.signs if (folder / sign).exists()])
    ]
    if lists := listed.part_files(folder):
        found.append(Found("lists", ", ".join(file.name for file in lists.values())))
    found += [Found("a table", file.name, file=file) for file in listed.tables_in(folder)]
    if not found and not folders.holds_images(folder):
        files = [Path(entry.path) for entry in folders.entries(folder)]
        found = [Found("arrays", f.name, file=f) for f in files if f.suffix.lower() == ".npz"]
        if not found:
            raise fits_none(folder, "it holds no image and no list of images")
    if len(found) > 1:
        raise fits_several(folder, found)
    if found:
        return found[0]
    return Found("split folders" if folders.part_folders(folder) else "class folders", "")


def check_lists_match_folders(folder: Path, parts: dict[str, Images]) -> None:
    """Lists beside split folders may describe those folders, but not other images."""
    rivals = folders.part_folders(folder).values()
    inside = tuple(os.path.join(os.path.abspath(rival), "") for rival in rivals)
    paths = (path for part in parts.values() for path in part.paths)
    if inside and not any(os.path.abspath(path).startswith(inside) for path in paths):
        lists = ", ".join(file.name for file in listed.part_files(folder).values())
        names = ", ".join(f"{rival.name}/" for rival in rivals)
        raise fits_several(
            folder,
            [Found("lists", lists), Found("split folders", names)],
            " If the lists' paths start inside those folders, begin each with its folder's name.",
        )


def fits_none(folder: Path, cause: str) -> InputError:
    return InputError(
        f"{folder} fits no layout: {cause}. {LOOKED_FOR}\n"
        "A list under another name can be given itself: --data FILE."
    )


def fits_several(folder: Path, found: list[Found], advice: str = "") -> InputError:
    layouts = " and ".join(f"{layout.name} ({layout.sign})" for layout in found)
    return InputError(
        f"{folder} fits more than one layout: {layouts}.\n"
        f"Move all but one away, or give --data the one list or table to read.{advice}"
    )
