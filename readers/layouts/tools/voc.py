"""Pascal VOC: for each image, an XML file of objects with a name and a bndbox."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from metric_learning.errors import InputError
from metric_learning.readers.decode import EXTENSIONS
from metric_learning.readers.layouts import documents, text
from metric_learning.readers.layouts.documents import number
from metric_learning.readers.layouts.folders import existing
from metric_learning.readers.layouts.locate import photo_of
from metric_learning.readers.layouts.parts import PART_NAMES, grouped_by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools.objects import (
    Objects,
    at_any_depth,
    first_recognised,
    in_usual_places,
    read_files,
)

MAX_BYTES = 16 << 20
_ROOT = re.compile(rb"<(?:\w+:)?annotation[\s/>]")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def recognises(file: Path) -> bool:
    if _is_blank(file):
        suffixes = (*EXTENSIONS, *map(str.upper, EXTENSIONS))
        has_photo = any(os.path.isfile(file.with_suffix(suffix)) for suffix in suffixes)
        return has_photo or file.parent.name.lower() == "annotations"
    return bool(_ROOT.search(documents.ends(file)[:4096]))


def _is_blank(file: Path) -> bool:
    is_small = os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size < 16
    return is_small and not documents.ends(file).strip()


def find(folder: Path, reading: Reading) -> list[Path]:
    return first_recognised(in_usual_places(folder, ".xml"), recognises)


def find_below(folder: Path, reading: Reading) -> list[Path]:
    return first_recognised(at_any_depth(folder, ".xml", reading), recognises)


def read(source: Path, reading: Reading) -> Parts:
    parts = {"train": [source]}
    if source.is_dir():
        files = [f for f in at_any_depth(source, ".xml", reading) if recognises(f)]
        parts = _image_sets(source, files, reading) or grouped_by_part(files, source)
    return read_files(parts, _add_objects, source, reading)


def _image_sets(folder: Path, files: list[Path], reading: Reading) -> dict[str, list[Path]]:
    """The parts that ImageSets/Main lists."""
    lists = {
        name: found[0]
        for name in ("train", "val", "test", "trainval")
        if reading.in_parts and (found := existing(folder, f"ImageSets/Main/{name}.txt"))
    }
    if (both := lists.pop("trainval", None)) and "train" not in lists:
        lists = {"train": both} | {name: file for name, file in lists.items() if name == "test"}
    by_name, parts = {file.stem: file for file in files}, {}
    for part, file in lists.items():
        names = [name for line in text.lines(file, reading) if (name := line.strip())]
        reading.leave_out(
            f"name in {file} with no XML file", [x for x in names if x not in by_name]
        )
        parts[PART_NAMES[part]] = [by_name[name] for name in names if name in by_name]
    unlisted = sorted(map(str, set(files).difference(*parts.values()))) if parts else []
    reading.used.update(map(os.path.abspath, unlisted))
    reading.leave_out("file that ImageSets/Main does not list", unlisted)
    return parts


def _add_objects(objects: Objects, file: Path, reading: Reading) -> None:
    if _is_blank(file):
        reading.use(file)
        objects.empty_photos.append(photo_of(file, "", reading))
        return
    annotation, lines = documents.read_xml(file, reading, MAX_BYTES)
    if annotation.tag != "annotation":
        raise InputError(
            f"{file} is neither Pascal VOC, whose root is <annotation>, nor CVAT's, whose root is "
            "<annotations>. Export it as one of those."
        )
    photo = photo_of(file, annotation.findtext("filename", ""), reading)
    if annotation.find("object") is None:
        objects.empty_photos.append(photo)
    for element in annotation.iterfind("object"):
        place, label = f"{file}, line {lines[element]}", element.findtext("name", "").strip()
        corners = [number(element.findtext(f"bndbox/{corner}")) for corner in _CORNERS]
        if not label or None in corners:
            raise InputError(
                f"{place}: an <object> needs a <name>, and a <bndbox> with numbers in "
                f"{', '.join(_CORNERS)}. Fix or remove it."
            )
        left, top, right, bottom = (corner or 0 for corner in corners)
        attributes = _attributes(element)
        # The first pixel is 1, 1, and the last one is inside the box.
        level = max(left - 1, 0), max(top - 1, 0), right, bottom
        angle = number(attributes.get("rotation")) or 0
        objects.add(place, photo, label, (*level, angle), attributes)
        width, height = (annotation.findtext(f"size/{side}") for side in ("width", "height"))
        objects.sizes[photo] = number(width), number(height)


def _attributes(element: Element) -> dict[str, str]:
    """VOC's own two flags, and the attributes that CVAT adds."""
    pairs = [(key, element.findtext(key, "")) for key in ("difficult", "truncated")]
    added = element.iterfind("attributes/attribute")
    pairs += [(each.findtext("name", ""), each.findtext("value", "")) for each in added]
    return {key.strip(): value.strip() for key, value in pairs if key.strip() and value.strip()}
