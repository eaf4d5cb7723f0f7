"""CVAT's XML: <image> elements that hold shapes, or <track> elements that follow one thing."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from metric_learning.errors import InputError
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.documents import number, numbers
from metric_learning.readers.layouts.folders import files_ending, named_folders
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import PART_NAMES, one_for_each_part, part_in
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools import boxes

MAX_BYTES = 512 << 20
_ROOT = re.compile(rb"<(?:\w+:)?annotations[\s>].*<(?:\w+:)?(?:meta|image|track)[\s>]", re.DOTALL)
_SHAPES = {
    "box": (("xtl", "ytl", "xbr", "ybr"), lambda *edges: edges),
    "ellipse": (("cx", "cy", "rx", "ry"), lambda x, y, rx, ry: (x - rx, y - ry, x + rx, y + ry)),
    "mask": (("left", "top", "width", "height"), geometry.from_size),
}


def recognises(file: Path) -> bool:
    return bool(_ROOT.search(documents.ends(file)[:4096]))


def find(folder: Path, reading: Reading) -> list[Path]:
    places = [folder, *named_folders(folder, "annotations", *PART_NAMES)]
    return [file for place in places for file in files_ending(place, ".xml") if recognises(file)]


def read(source: Path, reading: Reading) -> Parts:
    files = find(source, reading) if source.is_dir() else [source]
    found: dict[str, boxes.Objects] = defaultdict(boxes.Objects)
    for part, file in one_for_each_part(files, source, "CVAT").items():
        root, lines = documents.read_xml(file, reading, MAX_BYTES)
        subsets = defaultdict(list)
        for image in [*root.iterfind("image"), *_frames(root, file, lines)]:
            subsets[image.get("subset", "")].append(image)
        for subset, images in subsets.items():
            names = [image.get("name", "").strip() for image in images]
            if "" in names:
                line = lines[images[names.index("")]]
                raise InputError(f"{file}, line {line}: an <image> needs a name. Export it again.")
            tops = file.parent, file.parent.parent
            places = [top / name for top in tops for name in (f"images/{subset}", subset, "images")]
            objects = found[(len(files) == 1 and part_in(subset)) or part]
            for image, photo in zip(images, located(names, file, reading, places), strict=True):
                _add_objects(objects, image, photo, file, lines)
    ordered = {part: found[part] for part in PART_NAMES.values() if part in found}
    return boxes.as_parts(ordered, source, reading)


def _frames(root: Element, file: Path, lines: dict[Element, int]) -> list[Element]:
    """A video's tracks, as the images under whose names CVAT exports its frames."""
    frames: dict[tuple[int, str], Element] = {}
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") == "1" or shape.tag in ("attribute", "track"):
                continue
            place, subset = f"{file}, line {lines[shape]}", track.get("subset", "")
            frame = int(numbers([shape.get("frame")], place, "frame", "its number", 1)[0])
            image = Element("image", name=f"frame_{frame:06}", subset=subset)
            shape.attrib |= {"label": track.get("label", ""), "track": track.get("id", "")}
            frames.setdefault((frame, subset), image).append(shape)
    return [frames[key] for key in sorted(frames)]


def _add_objects(
    objects: boxes.Objects, image: Element, photo: str, file: Path, lines: dict[Element, int]
) -> None:
    if not len(image):
        objects.add_empty(photo)
    for shape in image:
        place, label = f"{file}, line {lines[shape]}", shape.get("label", "").strip()
        pairs = [(x.get("name", ""), (x.text or "").strip()) for x in shape.iterfind("attribute")]
        pairs += [(key, shape.get(key, "")) for key in ("track", "group_id")]
        attributes = {key: value for key, value in pairs if key and value}
        if shape.tag == "tag" and len(image) == 1:
            objects.add(place, photo, label, None, attributes)
        elif shape.tag in (*_SHAPES, "polygon"):
            objects.add(place, photo, label, _region(shape, place), attributes)
            objects.sizes[photo] = number(image.get("width")), number(image.get("height"))
        else:
            objects.leave_out(f"<{shape.tag}>", place)


def _region(shape: Element, place: str) -> geometry.Region:
    if shape.tag == "polygon":
        points = re.split("[,;]", shape.get("points", ""))
        return geometry.around(numbers(points, place, "points", "x,y;x,y and so on"))
    names, to_edges = _SHAPES[shape.tag]
    values = [*map(shape.get, names), shape.get("rotation") or "0"]
    *level, angle = numbers(values, place, ", ".join((*names, "rotation")), "numbers", 5)
    return *to_edges(*level), angle
