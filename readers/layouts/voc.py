"""Pascal VOC: for each image, an XML file of objects with a name and a bndbox."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from metric_learning.errors import InputError
from metric_learning.readers.layouts import boxes, text
from metric_learning.readers.layouts.folders import entries, existing, is_image, named_folders
from metric_learning.readers.layouts.parts import PART_NAMES, grouped_by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.wording import quoted

MAX_BYTES = 16 << 20
_FILES_TRIED = 20
_PHOTO_FOLDERS = ("jpegimages", "images")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(folder: Path, reading: Reading) -> list[Path]:
    # More than one, so that an empty or stray first file is reported, and does not hide the layout.
    files = _annotation_files(folder)[:_FILES_TRIED]
    return [Path(file) for file in files if _is_annotation(file)][:1]


def _is_annotation(file: str) -> bool:
    if not os.access(file, os.R_OK):
        return False
    with open(file, "rb") as content:
        start = content.read(4096).replace(b"\0", b"")
    return b"<annotation>" in start or b"<annotation " in start


def _annotation_files(folder: Path) -> list[str]:
    places = [folder, *named_folders(folder, *PART_NAMES)]
    inner = ("annotations", *_PHOTO_FOLDERS)
    places += [each for place in places for each in named_folders(place, *inner)]
    files = [e.path for place in places for e in entries(place) if e.name.lower().endswith(".xml")]
    return [file for file in files if os.path.isfile(file)]


def read(source: Path, reading: Reading) -> Parts:
    if source.is_dir():
        files = _annotation_files(source)
        parts = _image_sets(source, files, reading) or grouped_by_part(files, source)
    else:
        parts = {"train": [str(source)]}
    found = {part: boxes.Objects() for part in parts}
    photos: dict[Path, dict[str, str]] = {}
    for part, files in parts.items():
        for file in map(Path, files):
            if file.parent not in photos:
                photos[file.parent] = _photos_near(file.parent, reading)
            _add_objects(found[part], file, photos[file.parent], reading)
    return boxes.as_parts(found, source, reading)


def _image_sets(folder: Path, files: list[str], reading: Reading) -> dict[str, list[str]]:
    """The parts that ImageSets/Main lists."""
    lists = {
        name: found[0]
        for name in ("train", "val", "test", "trainval")
        if reading.labelled and (found := existing(folder, f"ImageSets/Main/{name}.txt"))
    }
    if (both := lists.pop("trainval", None)) and "train" not in lists:
        lists = {"train": both} | {name: file for name, file in lists.items() if name == "test"}
    by_name, parts = {Path(file).stem: file for file in files}, {}
    for part, file in lists.items():
        names = [name for line in text.lines(file, reading) if (name := line.strip())]
        if absent := [name for name in names if name not in by_name]:
            reading.remark(
                f"Left out the names in {file} that have no XML file: {len(absent):,}, "
                f"the first {quoted(absent[0])}."
            )
        parts[PART_NAMES[part]] = [by_name[name] for name in names if name in by_name]
    if parts and (unlisted := set(files).difference(*parts.values())):
        reading.remark(
            f"Left out the files that ImageSets/Main does not list: {len(unlisted):,}, "
            f"the first {min(unlisted)}."
        )
    return parts


def _photos_near(folder: Path, reading: Reading) -> dict[str, str]:
    """The photos that the XML files of this folder may mean, by their names without a suffix."""
    places = [folder, *named_folders(folder, *_PHOTO_FOLDERS)]
    if os.path.basename(os.path.abspath(folder)).lower() == "annotations":
        above = Path(os.path.normpath(folder / os.pardir))
        places += [*named_folders(above, *_PHOTO_FOLDERS), above]
    places = [reading.image_root] if reading.image_root else places
    found = (entry for place in reversed(places) for entry in entries(place))
    return {os.path.splitext(e.name)[0]: e.path for e in found if is_image(e.name)}


def _add_objects(
    objects: boxes.Objects, file: Path, photos: dict[str, str], reading: Reading
) -> None:
    annotation, lines = _parsed(file, reading)
    # <filename> goes stale when photos are renamed, so the XML file's own name comes first.
    name = Path(annotation.findtext("filename", "").strip().replace("\\", "/") or file.stem)
    missing = str((reading.image_root or file.parent) / name.name)
    photo = photos.get(file.stem) or photos.get(name.stem, missing)
    if annotation.find("object") is None:
        objects.leave_out("photo with no box", str(file))
    for element in annotation.iterfind("object"):
        place = f"{file}, line {lines[element]}"
        label = text.checked_label(element.findtext("name", ""), place)
        corners = [_number(element, f"bndbox/{corner}") for corner in _CORNERS]
        if not label or None in corners:
            raise InputError(
                f"{place}: an <object> needs a <name>, and a <bndbox> with numbers in "
                f"{', '.join(_CORNERS)}. Fix or remove it."
            )
        left, top, right, bottom = (corner or 0 for corner in corners)
        flags = {key: element.findtext(key, "").strip() for key in ("difficult", "truncated")}
        # The first pixel is 1, 1, and the last one is inside the box.
        box = max(left - 1, 0), max(top - 1, 0), right, bottom
        objects.add(place, photo, label, box, {key: flag for key, flag in flags.items() if flag})
        objects.sizes[photo] = _number(annotation, "size/width"), _number(annotation, "size/height")


def _number(element: Element, path: str) -> float | None:
    try:
        value = float(element.findtext(path, ""))
    except ValueError:
        return None
    return (int(value) if value.is_integer() else value) if boxes.is_coordinate(value) else None


def _parsed(file: Path, reading: Reading) -> tuple[Element, dict[Element, int]]:
    """The tree, and each element's line."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares an entity, and entities are not read")

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    with text.within_limit(file, MAX_BYTES):
        content = text.whole(file, reading, MAX_BYTES) if reading.encoding else file.read_bytes()
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise InputError(
            f"{file}, line {parser.CurrentLineNumber}: not plain XML ({cause}). Fix it, or "
            "name its --encoding if that is not UTF-8."
        ) from None
    root = builder.close()
    if root.tag != "annotation":
        raise InputError(f"{file} is not Pascal VOC, whose root is <annotation>. Move it away.")
    return root, lines
